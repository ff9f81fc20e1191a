"""The service's routes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.client.messages import (
    LARGE_BYTES,
    MAX_ENTRY_BYTES,
    MAX_QUESTION_BYTES,
    STATUS_OF,
    Problem,
    Question,
    ReceiptWanted,
    Signed,
    Span,
)
from ledger.client.replicas import page_of
from ledger.errors import FalseVerdictError, LedgerError, RefusedError
from ledger.server.access_control import AccessConfig, AccessControl
from ledger.server.answers import answer
from ledger.server.openapi import description
from ledger.server.sequencer import Sequencer
from ledger.serving import check_headers, read_body, read_query
from ledger.store.snapshot import Snapshot
from ledger.store.writer import Submission

T = TypeVar("T")
Handler = Callable[[Request], Awaitable[Response]]
ProblemPage = Callable[[Request, HTTPException], Response]
_LARGE_AT_ONCE = 4
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class Service:
    def __init__(self, sequencer: Sequencer, config: AccessConfig) -> None:
        self._sequencer, self._control = sequencer, AccessControl(config)
        # Uploads have their own limit, because any reader can copy a member's signature from the log and then send its
        # body slowly. That must not hold up replicas.
        self._uploads, self._log_pages = asyncio.Semaphore(_LARGE_AT_ONCE), asyncio.Semaphore(_LARGE_AT_ONCE)

    def application(self, pages: Mapping[str, Handler] | None = None, problem: ProblemPage | None = None) -> Starlette:
        """Return the application. `pages` are further handlers of GET, by path, and `problem` is an error's page."""

        async def refuse(request: Request, error: Exception) -> Response:
            refusal = _as_refusal(error)
            if problem and "text/html" in request.headers.get("accept", ""):
                response = problem(request, refusal)
            else:
                response = _json(Problem(refusal.detail), refusal.status_code, refusal.headers)
            response.headers["Connection"] = "close"  # so that the server does not wait for the rest of an unread body
            return response

        routes = [
            self._route("GET", "/health", self._health, is_open=True),
            self._route("GET", "/openapi.json", self._openapi, is_open=True),
            self._route("GET", "/v1/checkpoint", self._checkpoint),
            self._route("POST", "/v1/read", self._read),
            self._route("GET", "/v1/log", self._page),
            self._route("POST", "/v1/entries", self._submit),
            self._route("POST", "/v1/receipts", self._receipt),
            *(self._route("GET", path, handler) for path, handler in (pages or {}).items()),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: refuse, LedgerError: refuse})

    def _route(self, method: str, path: str, handler: Handler, *, is_open: bool = False) -> Route:
        async def guarded(request: Request) -> Response:
            self._control.count_request(request)
            check_headers(request)
            if not is_open:
                self._control.check_reader(request)
            return await handler(request)

        return Route(path, guarded, methods=[method])

    async def _health(self, request: Request) -> Response:
        self._sequencer.access.check_in_place()
        await self._sequencer.read(lambda snapshot: snapshot.checkpoint)
        return _json({"status": "ok"})

    async def _openapi(self, request: Request) -> Response:
        return _json(self._description)

    @cached_property
    def _description(self) -> dict[str, Any]:
        return description()

    async def _checkpoint(self, request: Request) -> Response:
        return Response(await self._sequencer.read(Snapshot.note), headers=_HEADERS, media_type="text/plain")

    async def _read(self, request: Request) -> Response:
        question, access = await _message(request, Question), self._sequencer.access
        return await self._sequencer.read(lambda snapshot: _json(answer(snapshot, question, access.peers)))

    async def _page(self, request: Request) -> Response:
        span = read_query(request, Span)
        async with self._log_pages:
            return await self._sequencer.read(
                lambda snapshot: _json(page_of(snapshot, span, self._sequencer.access.log_key))
            )

    async def _submit(self, request: Request) -> Response:
        signed = read_query(request, Signed)
        submission = Submission(signed.kind, b"", signed.body_sha256, signed.author, signed.signature, signed.format)
        member, landed = await run_in_threadpool(self._sequencer.signer, submission)
        self._control.check_member(member)
        if not landed:
            # Large bodies take turns, which bounds memory, and no hourly commit waits for one.
            is_small = int(request.headers.get("content-length", MAX_ENTRY_BYTES)) <= LARGE_BYTES
            is_small &= "transfer-encoding" not in request.headers
            async with nullcontext() if is_small else self._uploads:
                landed = await self._sequencer.submit(
                    replace(submission, body=await read_body(request, MAX_ENTRY_BYTES))
                )
        if not landed.repeated:
            self._control.count_entry(member)
        return _json(await self._sequencer.acknowledge(landed, signed.since))

    async def _receipt(self, request: Request) -> Response:
        wanted = await _message(request, ReceiptWanted)
        return _json(
            await self._sequencer.acknowledge(await run_in_threadpool(self._sequencer.landed, wanted), wanted.since)
        )


async def _message(request: Request, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(await read_body(request, MAX_QUESTION_BYTES), type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the request is malformed: {str(error)[:200]}") from error


def _json(value: object, status: int = HTTPStatus.OK, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(value), status, _HEADERS | dict(headers or {}), "application/json")


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, FalseVerdictError):
        error = RefusedError(str(error))
    if isinstance(error, RefusedError):
        return HTTPException(STATUS_OF[type(error)], str(error)[:2000])
    logging.getLogger("uvicorn.error").error("%r", str(error))  # it may name the operator's paths
    problem = "the server cannot use its ledger now; its operator's log says why"
    return HTTPException(HTTPStatus.SERVICE_UNAVAILABLE, problem)
