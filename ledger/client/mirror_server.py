"""A witness's copies of the logs that it mirrors, on HTTP. Only a log's own key can write to one or read it."""

import asyncio
import logging
from base64 import b64decode
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from http import HTTPStatus

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.client.messages import MAX_PAGE_BYTES, Head, Page, Span, Upload, Wanted
from ledger.client.mirror_client import request_statement
from ledger.client.replicas import Replica, head_of, page_of
from ledger.errors import ConflictError, LedgerError, NotFoundError, VerificationError
from ledger.serving import read_body, read_query
from ledger.store.database import journals_of
from ledger.store.snapshot import snapshot_of
from ledger.tlog import ed25519
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner, Mirrored


class _Uploaded:
    """One page, as a source for a replica. Its own checkpoint proves that it extends the replica, once replayed."""

    def __init__(self, log: VerifierKey, start: int, page: Page) -> None:
        self.log, self._start, self._page = log, start, Page(page.entries, page.checkpoint, [])
        self.checkpoint = Checkpoint.open((page.checkpoint or "").encode(), log)

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        if Checkpoint.size_in(note) != self._start:
            raise ConflictError("the copy has grown meanwhile")

    def page(self, span: Span) -> Page:
        return self._page


class MirrorService:
    def __init__(self, cosigner: Cosigner) -> None:
        self._cosigner = cosigner
        self._replicas: dict[VerifierKey, Replica] = {}
        self._turns = defaultdict[VerifierKey, asyncio.Lock](asyncio.Lock)  # one page of a log in memory at a time

    @property
    def routes(self) -> list[Route]:
        return [Route("/mirror/{key}/{name}", self._answer, methods=["GET", "POST"])]

    async def _answer(self, request: Request) -> Response:
        try:
            mirrored = await run_in_threadpool(self._authorised, request)
            if request.path_params["name"] == "head":
                answer: object = await run_in_threadpool(_heads, mirrored, read_query(request, Wanted).since)
            else:
                async with self._turns[mirrored.log]:
                    if request.method == "POST":
                        answer = await self._receive(request, mirrored)
                    else:
                        answer = await run_in_threadpool(_page, mirrored, read_query(request, Span))
        except NotFoundError:
            raise HTTPException(HTTPStatus.NOT_FOUND, "it holds no such entries") from None
        except (LedgerError, OSError) as error:
            logging.getLogger("uvicorn.error").error("%r", str(error))  # it may name the owner's paths
            raise HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, "the mirror cannot use its copy") from None
        return Response(msgspec.json.encode(answer), media_type="application/json")

    def _authorised(self, request: Request) -> Mirrored:
        key, name = request.path_params["key"], request.path_params["name"]
        if name not in ("head", "entries") or not (mirrored := self._cosigner.mirrored().get(key)):
            raise HTTPException(HTTPStatus.NOT_FOUND, "this witness does not mirror that log")
        statement = request_statement(request.method, f"{key}/{name}", request.scope["query_string"].decode("latin-1"))
        with suppress(ValueError):
            signature = b64decode(request.headers.get("authorization", "").removeprefix("Log-Key "), validate=True)
            if ed25519.is_signed(mirrored.log.key, statement, signature):
                return mirrored
        raise HTTPException(HTTPStatus.FORBIDDEN, "a request must be signed with the log's key")

    async def _receive(self, request: Request, mirrored: Mirrored) -> list[Head]:
        """Store a page if it starts where the copy ends. Either way, return the copy's head, which is durable."""
        upload, body = read_query(request, Upload), await read_body(request, MAX_PAGE_BYTES)
        return await run_in_threadpool(self._store, mirrored, upload, body)

    def _store(self, mirrored: Mirrored, upload: Upload, body: bytes) -> list[Head]:
        if sha256(body).hexdigest() != upload.sha256:
            raise HTTPException(HTTPStatus.FORBIDDEN, "that is not the page that was signed")
        heads = _heads(mirrored)
        if upload.start != (Checkpoint.size_in(heads[0].checkpoint.encode()) if heads else 0):
            return heads
        if _bytes_used(mirrored) + len(body) > mirrored.most_bytes:
            problem = f"the copy may take {mirrored.most_bytes >> 20:,} MiB; its owner can raise --mirror-limit"
            raise HTTPException(HTTPStatus(413), problem)
        replica = self._replicas.setdefault(mirrored.log, Replica(mirrored.path, self._cosigner.home))
        try:
            page = _Uploaded(mirrored.log, upload.start, msgspec.json.decode(body, type=Page))
            with suppress(ConflictError):
                replica.follow(page, recheck=False)
        except (VerificationError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
            problem = str(error).replace(str(mirrored.path), "at the mirror")
            raise HTTPException(HTTPStatus.UNPROCESSABLE_ENTITY, problem[:500]) from None
        return _heads(mirrored)


def _heads(mirrored: Mirrored, since: int = 0) -> list[Head]:
    """Return a list with the copy's head, or an empty one if there is no copy yet."""
    if not mirrored.path.exists():
        return []
    with snapshot_of(mirrored.path) as snapshot:
        return [head_of(snapshot, [since])]


def _page(mirrored: Mirrored, span: Span) -> Page:
    with snapshot_of(mirrored.path) as snapshot:
        return page_of(snapshot, span, None)


def _bytes_used(mirrored: Mirrored) -> int:
    used = 0
    for path in (mirrored.path, *journals_of(mirrored.path)):
        with suppress(FileNotFoundError):
            used += path.stat().st_size
    return used
