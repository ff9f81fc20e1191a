"""Read-only pages. Costly ones are made once for each state of the log, however many visitors ask."""

import asyncio
import gzip
import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Protocol, TypeVar

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ledger import times
from ledger.client.listing import Description, Heading, describe_entry, heading_at
from ledger.entries.base import Body
from ledger.errors import LedgerError
from ledger.server.application import Handler
from ledger.server.sequencer import Sequencer
from ledger.store.snapshot import Snapshot
from ledger.times import HOUR, MINUTE
from ledger.trust.receipts import make_receipt
from ledger.witness.peers import need_of_study

T = TypeVar("T")
ENTRIES_A_PAGE = 50
MOST_BODY_BYTES = 1 << 18
_CLOCK_STEP = 5 * MINUTE  # deadlines pass, and feeds age, with no new entry
_LIGHT_SECONDS, _REST = 0.5, 20  # longer work is followed by a rest of so many times the excess
_HEADERS = {
    "Cache-Control": "no-cache",
    "Content-Security-Policy": "frame-ancestors 'none'",  # each page carries the rest of its policy itself
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Overview:
    index: str
    studies: Mapping[str, str]
    published: Collection[str]
    lives: bytes  # changes whenever something happens to a study, which every report must show


@dataclass(frozen=True)
class _Made:
    lives: bytes
    packed: bytes | None
    at: int

    def serves(self, lives: bytes) -> bool:
        """Return whether this report is still current. A failure expires, because it may pass, as a full disk does."""
        return self.lives == lives and bool(self.packed or times.now() < self.at + HOUR)


class Site(Protocol):
    """Renders the pages as HTML. `scoring` supplies it, so that this package does not import the scorer."""

    def overview(self, now: int) -> Overview: ...

    def report(self, study: str) -> str: ...

    def entries(self, headings: Sequence[Heading], size: int) -> str: ...

    def entry(self, shown: Description, receipt: bytes, size: int) -> str: ...

    def problem(self, text: str) -> str: ...


class Pages:
    def __init__(self, sequencer: Sequencer, site: Site) -> None:
        self._sequencer, self._site = sequencer, site
        # The log size and time step that it was made for, and the overview.
        self._overview: tuple[object, Overview | None] = None, None
        self._reports: dict[str, _Made] = {}
        self._rest_until = 0.0
        self._one_overview, self._one_report = asyncio.Lock(), asyncio.Lock()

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

    async def _index(self, request: Request) -> Response:
        overview = await self._current()
        return _html(overview.index) if overview else self._unverified()

    async def _study(self, request: Request) -> Response:
        if not (overview := await self._current()):
            return self._unverified()
        page = overview.studies.get(request.path_params["name"])
        return _html(page) if page else self._absent("There is no such study.")

    async def _report(self, request: Request) -> Response:
        name = request.path_params["name"]
        if not (overview := await self._current()):
            return self._unverified()
        if name not in overview.published:
            return self._absent("A study has its report here once its verdict is published.")
        if not self._has_report(name, overview.lives):
            async with self._one_report:
                lives = (self._overview[1] or overview).lives  # which may have moved on during the wait
                if not self._has_report(name, lives):
                    packed = await _attempt(lambda: gzip.compress(self._site.report(name).encode()))
                    self._reports[name] = _Made(lives, packed, times.now())
        if not (packed := self._reports[name].packed):
            return self._unverified("this study's verdict")
        if "gzip" in request.headers.get("accept-encoding", ""):
            return HTMLResponse(packed, headers=_HEADERS | {"Content-Encoding": "gzip", "Vary": "Accept-Encoding"})
        return _html(await run_in_threadpool(gzip.decompress, packed))

    def _has_report(self, name: str, lives: bytes) -> bool:
        return name in self._reports and self._reports[name].serves(lives)

    async def _entries(self, request: Request) -> Response:
        def page(snapshot: Snapshot) -> Response:
            size = snapshot.size()
            stop = min(_number(request.query_params.get("before", "")) or size, size)
            positions = range(stop - 1, max(stop - ENTRIES_A_PAGE, 0) - 1, -1)
            return _html(self._site.entries([heading_at(snapshot, each, MOST_BODY_BYTES) for each in positions], size))

        return await self._sequencer.read(page)

    async def _entry(self, request: Request) -> Response:
        def page(snapshot: Snapshot) -> Response:
            index = _number(request.path_params["index"])
            if index is None or index >= snapshot.size():
                return self._absent("There is no such entry.")
            shown, access = describe_entry(snapshot, index, MOST_BODY_BYTES), self._sequencer.access
            need = isinstance(shown.body, Body) and need_of_study(snapshot.state, shown.body, shown.leaf.time, index)
            receipt = make_receipt(snapshot, index, (need or access.peers.usual_need).quorum, access.log_key)
            if not request.url.path.endswith("/receipt"):
                return _html(self._site.entry(shown, receipt, snapshot.size()))
            saved_as = {"Content-Disposition": f'attachment; filename="{index}.tlog-proof"'}
            return Response(receipt, headers=_HEADERS | saved_as, media_type="text/plain")

        return await self._sequencer.read(page)

    async def _current(self) -> Overview | None:
        if self._overview[1] and self._one_overview.locked():
            return self._overview[1]  # each page says how old it is
        async with self._one_overview:
            now, started = times.now(), time.monotonic()
            wanted = await self._sequencer.read(Snapshot.size), now // _CLOCK_STEP
            if wanted != self._overview[0] and started >= self._rest_until:
                self._overview = wanted, await _attempt(lambda: self._site.overview(now))
                self._rest_until = time.monotonic() + _REST * (time.monotonic() - started - _LIGHT_SECONDS)
        return self._overview[1]

    def _absent(self, text: str) -> Response:
        return _html(self._site.problem(text), HTTPStatus.NOT_FOUND)

    def _unverified(self, what: str = "the ledger") -> Response:
        text = f"This is not shown, because {what} could not be verified. `ledger verify` says why."
        return _html(self._site.problem(text), HTTPStatus.SERVICE_UNAVAILABLE)


async def _attempt(work: Callable[[], T]) -> T | None:
    """Return the result of `work`, or log its error and return None.

    Callers cache a failure like a result, or each visitor would repeat it.
    """
    try:
        return await run_in_threadpool(work)
    except Exception as error:
        is_expected = isinstance(error, LedgerError | OSError | MemoryError)
        logging.getLogger("uvicorn.error").error("%r", str(error), exc_info=not is_expected)
        return None


def _number(text: str) -> int | None:
    return int(text) if text.isascii() and text.isdigit() and len(text) < 16 else None


def _html(page: str | bytes, status: int = HTTPStatus.OK) -> Response:
    return HTMLResponse(page, status, _HEADERS)
