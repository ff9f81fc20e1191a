"""Read-only pages. Costly ones are made once for each state of the log, however many visitors ask."""

import asyncio
import gzip
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Generic, Protocol, TypeVar
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ledger import times
from ledger.client.listing import FILTERS, Description, Heading, describe_entry, heading_at, matching
from ledger.entries.base import Body
from ledger.entries.studies import STUDIES
from ledger.errors import LedgerError
from ledger.keys import PrivateKey
from ledger.server.access_control import NEEDS_TOKEN
from ledger.server.application import Handler
from ledger.server.sequencer import Sequencer
from ledger.store.snapshot import Snapshot
from ledger.times import HOUR, MINUTE
from ledger.trust.receipts import make_receipt
from ledger.witness.peers import Peers, need_of_study

T = TypeVar("T")
ENTRIES_A_PAGE = 50
MOST_BODY_BYTES = 1 << 18
_CLOCK_STEP = MINUTE  # deadlines pass, and feeds age, with no new entry
_LIGHT_SECONDS, _REST, _MOST_REST_SECONDS = 0.5, 4, 10  # longer work is followed by a rest of so many times the excess
_PATIENCE_SECONDS = 3.0  # for a newer page, after which a visitor gets the older one
_BUILDS_AT_ONCE = 2  # of studies' pages, and of reports, which bounds memory
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page carries the rest of its policy itself
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_RELOAD = {"Refresh": "5"}
_FOR_BROWSERS = {
    HTTPStatus.NOT_FOUND.phrase: "there is no such page",
    NEEDS_TOKEN: "reload this page, and give the ledger's read token as the password, with any user name",
}


@dataclass(frozen=True)
class Overview:
    index: str
    studies: Sequence[str]
    published: Mapping[str, object]  # for each report, a value that changes whenever it must be made again


@dataclass(frozen=True)
class Search:
    """What a list of entries offers on a server: its filters, and the links to its other pages."""

    given: Mapping[str, str] | None  # None on a static host, which cannot filter
    studies: Sequence[str]
    models: Sequence[str]
    newest: str | None
    older: str | None


class Site(Protocol):
    """Renders the pages as HTML. `scoring` supplies it, so that this package does not import the scorer."""

    def overview(self, now: int) -> Overview: ...

    def study(self, name: str, now: int, *, with_scores: bool = True) -> str: ...

    def report(self, study: str) -> str: ...

    def entries(self, headings: Sequence[Heading], size: int, search: Search | None = None) -> str: ...

    def entry(self, shown: Description, receipt: bytes, size: int) -> str: ...

    def problem(self, title: str, text: str, root: str) -> str: ...

    def outdated(self, page: str) -> str: ...


class _Cached(Generic[T]):
    """The result of costly work, which is done once for each version. A failure is kept too, as None."""

    def __init__(self, work: Callable[[], T], turns: asyncio.Semaphore) -> None:
        self._work, self._turns = work, turns
        self.value: T | None = None
        self._version: object = None
        self._task: asyncio.Task[None] | None = None
        self._retry_at, self._rest_until = 0, 0.0

    async def update(self, version: object, *, must_wait: bool = False) -> bool:
        """Start the work if it is due, wait a while for it, and return whether `value` is now of this version."""
        for _ in range(2):  # work that is under way may be for an earlier version
            if self._version == version and (self.value is not None or times.now() < self._retry_at):
                break
            if not self._task and (must_wait or time.monotonic() >= self._rest_until):
                self._task = asyncio.create_task(self._make(version))
            patience = None if must_wait or self.value is None else _PATIENCE_SECONDS
            if not (self._task and (await asyncio.wait([self._task], timeout=patience))[0]):
                break
        return self._version == version

    async def _make(self, version: object) -> None:
        async with self._turns:
            started = time.monotonic()
            try:
                self.value = await run_in_threadpool(self._work)
            except Exception as error:
                self.value, is_expected = None, isinstance(error, LedgerError | OSError | MemoryError)
                logging.getLogger("uvicorn.error").error("%r", str(error), exc_info=not is_expected)
        rest = min(_REST * (time.monotonic() - started - _LIGHT_SECONDS), _MOST_REST_SECONDS)
        self._version, self._task, self._rest_until = version, None, time.monotonic() + rest
        self._retry_at = times.now() + HOUR  # a failure may pass, as a full disk does


class Pages:
    def __init__(self, sequencer: Sequencer, site: Site) -> None:
        self._sequencer, self._site = sequencer, site
        self._overview = _Cached(lambda: site.overview(times.now()), asyncio.Semaphore())
        self._studies: dict[tuple[str, bool], _Cached[str]] = {}
        self._reports: dict[str, _Cached[bytes]] = {}
        self._study_turns, self._report_turns = (asyncio.Semaphore(_BUILDS_AT_ONCE) for _ in range(2))

    @property
    def handlers(self) -> dict[str, Handler]:
        return {
            "/": self._index,
            "/studies/{name}": self._study,
            "/studies/{name}/report": self._report,
            "/entries": self._entries,
            "/entries/{index}": self._entry,
            "/entries/{index}/receipt": self._entry,
        }

    def problem(self, request: Request, error: HTTPException) -> Response:
        """Return a refusal as a page."""
        status, root = HTTPStatus(error.status_code), "../" * (request.url.path.count("/") - 1) or "./"
        text = _FOR_BROWSERS.get(error.detail, error.detail)
        page = self._site.problem(status.phrase.capitalize(), f"{text[:1].upper()}{text[1:]}.", root)
        return HTMLResponse(page, status, _HEADERS | dict(error.headers or {}))

    async def _index(self, request: Request) -> Response:
        is_current = await self._overview.update(await self._version())
        return self._dated(_verified(self._overview.value).index, is_current)

    async def _study(self, request: Request) -> Response:
        name = request.path_params["name"]
        if not await self._sequencer.read(lambda snapshot: STUDIES.get(snapshot.state, name)):
            raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such study")
        with_scores = "scores" in request.query_params
        made = _Cached(lambda: self._site.study(name, times.now(), with_scores=with_scores), self._study_turns)
        page = self._studies.setdefault((name, with_scores), made)
        is_current = await page.update(await self._version())
        return self._dated(_verified(page.value), is_current)

    async def _report(self, request: Request) -> Response:
        name, is_current = request.path_params["name"], await self._overview.update(await self._version())
        if name not in (published := _verified(self._overview.value).published):
            raise HTTPException(HTTPStatus.NOT_FOUND, "a study has its report here once its verdict is published")
        made = _Cached(lambda: gzip.compress(self._site.report(name).encode()), self._report_turns)
        await (report := self._reports.setdefault(name, made)).update(published[name], must_wait=True)
        packed = _verified(report.value, "this study's verdict")
        if is_current and "gzip" in request.headers.get("accept-encoding", ""):
            return HTMLResponse(packed, headers=_HEADERS | {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
        return self._dated((await run_in_threadpool(gzip.decompress, packed)).decode(), is_current)

    async def _entries(self, request: Request) -> Response:
        given = {name: text for name in FILTERS if (text := request.query_params.get(name, "").strip())}

        def link(**more: int) -> str:
            return f"entries?{urlencode(given | more)}"

        def page(snapshot: Snapshot) -> Response:
            before, state = _number(request.query_params.get("before", "")) or None, snapshot.state
            found = matching(snapshot, given, ENTRIES_A_PAGE + 1, before)[::-1]
            older = link(before=found[ENTRIES_A_PAGE - 1]) if found[ENTRIES_A_PAGE:] else None
            search = Search(given, state.names("study/"), state.names("model/"), link() if before else None, older)
            headings = [heading_at(snapshot, each, MOST_BODY_BYTES) for each in found[:ENTRIES_A_PAGE]]
            return _html(self._site.entries(headings, snapshot.size(), search))

        return await self._sequencer.read(page)

    async def _entry(self, request: Request) -> Response:
        def page(snapshot: Snapshot) -> Response:
            index = _number(request.path_params["index"])
            if index is None or index >= snapshot.size():
                raise HTTPException(HTTPStatus.NOT_FOUND, "there is no such entry")
            access = self._sequencer.access
            shown, receipt = entry_and_receipt(snapshot, index, access.peers, access.log_key)
            if not request.url.path.endswith("/receipt"):
                return _html(self._site.entry(shown, receipt, snapshot.size()))
            saved_as = {"Content-Disposition": f'attachment; filename="{index}.tlog-proof"'}
            return Response(receipt, headers=_HEADERS | saved_as, media_type="text/plain")

        return await self._sequencer.read(page)

    async def _version(self) -> object:
        return await self._sequencer.read(Snapshot.size), times.now() // _CLOCK_STEP

    def _dated(self, page: str, is_current: bool) -> Response:
        return _html(page) if is_current else HTMLResponse(self._site.outdated(page), headers=_HEADERS | _RELOAD)


def entry_and_receipt(
    snapshot: Snapshot, index: int, peers: Peers, log_key: PrivateKey | None = None
) -> tuple[Description, bytes]:
    shown = describe_entry(snapshot, index, MOST_BODY_BYTES)
    need = isinstance(shown.body, Body) and need_of_study(snapshot.state, shown.body, shown.leaf.time, index)
    return shown, make_receipt(snapshot, index, (need or peers.usual_need).quorum, log_key)


def _verified(made: T | None, what: str = "the ledger") -> T:
    if made is None:
        text = f"this is not shown, because {what} could not be verified. `ledger verify` says why"
        raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, text)
    return made


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else None


def _html(page: str) -> Response:
    return HTMLResponse(page, headers=_HEADERS)
