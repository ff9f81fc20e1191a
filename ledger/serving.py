"""Running an application under uvicorn, with limits on how slow a client may be."""

import asyncio
import signal
import socket
from http import HTTPStatus
from typing import Any, TypeVar

import msgspec
import uvicorn
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ledger.errors import UnavailableError

T = TypeVar("T")
MAX_CONNECTIONS = 1000
MAX_HEADER_BYTES = 64 << 10
PATIENCE_SECONDS = 10.0  # for a request's headers, and for its body to start
LEAST_BYTES_A_SECOND = 1 << 16
SHUTDOWN_SECONDS = 15


class _Impatient(H11Protocol):
    """Closes connections that send no request or take no answer, for which uvicorn would wait for ever.

    uvicorn has no public way to do this. This class rests on its `transport`, `loop` and `cycle`, which is why its
    version is capped.
    """

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._watch(None, 0)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watchdog.cancel()
        super().connection_lost(exc)

    def _watch(self, idle_since: object, unsent_before: int) -> None:
        """Look at the connection, twice in the time allowed, and close it if nothing has changed since the last look.

        `idle_since` is the request after which it was idle at that look, or None if it was busy.
        """
        unsent, last = self.transport.get_write_buffer_size(), self.cycle or self
        is_idle = not unsent and (not self.cycle or self.cycle.response_complete)
        is_stalled = 0 < unsent <= unsent_before < unsent + LEAST_BYTES_A_SECOND
        if is_stalled or (is_idle and idle_since is last):
            self.transport.abort()
        wait = PATIENCE_SECONDS if last is self else PATIENCE_SECONDS / 2
        self._watchdog = self.loop.call_later(wait, self._watch, last if is_idle else None, unsent)


def check_headers(request: Request) -> None:
    """Refuse headers that are too large. uvicorn's own limit applies only while they are incomplete."""
    if sum(len(name) + len(value) for name, value in request.headers.raw) > MAX_HEADER_BYTES:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the headers may have {MAX_HEADER_BYTES >> 10} KiB at most")


def read_query(request: Request, shape: type[T]) -> T:
    """Return a request's query as a message, or raise HTTPException if it is malformed."""
    try:
        return msgspec.convert(dict(request.query_params), shape, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise HTTPException(HTTPStatus.BAD_REQUEST, f"the query is malformed: {str(error)[:200]}") from error


async def read_body(request: Request, limit: int) -> bytes:
    """Return a request's body, or raise HTTPException if it is too large or too slow."""
    too_large = HTTPException(HTTPStatus(413), f"the request may have {limit >> 10:,} KiB at most")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body, deadline = bytearray(), asyncio.get_running_loop().time() + PATIENCE_SECONDS
    try:
        async with asyncio.timeout_at(deadline) as timeout:
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
                timeout.reschedule(deadline + len(body) / LEAST_BYTES_A_SECOND)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(HTTPStatus.REQUEST_TIMEOUT, "the request did not arrive in time") from None
    return bytes(body)


def listen(host: str, port: int) -> socket.socket:
    """Return a listening socket. Raises UnavailableError if the address cannot be used."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except (OSError, TypeError) as error:
        raise UnavailableError(f"cannot listen on {host}, port {port}: {error}") from error
    # asyncio sets this only on sockets that it made, and without it each reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def server_for(application: ASGIApp) -> uvicorn.Server:
    """Return a uvicorn server with this module's limits. It is not yet running."""
    config = uvicorn.Config(
        application,
        http=_Impatient,
        loop="asyncio",  # and not uvloop, which ccxt installs
        ws="none",
        lifespan="off",
        log_level="error",
        server_header=False,
        forwarded_allow_ips=["127.0.0.1", "::1"],  # whatever the environment says
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


def serve_until_stopped(application: ASGIApp, listener: socket.socket) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests under way and return."""
    server = server_for(application)
    for number in (signal.SIGTERM, signal.SIGINT):
        # uvicorn raises the signal again once it has stopped, which would end the process before it cleans up.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    server.run([listener])
