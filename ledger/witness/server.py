"""The witness on HTTP."""

import asyncio
import socket
from http import HTTPStatus

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.witness.cosigner import Cosigner, Reply

MAX_REQUEST_BYTES = 1 << 17
BODY_WAIT_SECONDS = 10


def application(cosigner: Cosigner) -> Starlette:
    async def answer(request: Request) -> Reply:
        body = b""
        try:
            async with asyncio.timeout(BODY_WAIT_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > MAX_REQUEST_BYTES:
                        return Reply(HTTPStatus(413), b"a request may have 128 KiB at most\n")
        except (TimeoutError, ClientDisconnect):
            return Reply(HTTPStatus.REQUEST_TIMEOUT, b"the request did not arrive in time\n")
        return await run_in_threadpool(cosigner.add_checkpoint, body)

    async def add_checkpoint(request: Request) -> Response:
        reply = await answer(request)
        return Response(reply.body, reply.status, {"Content-Type": reply.content_type})

    return Starlette(routes=[Route("/add-checkpoint", add_checkpoint, methods=["POST"])])


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    # asyncio sets this only on sockets that it made, and without it each reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server(cosigner: Cosigner) -> uvicorn.Server:
    """Call its `run` with a socket from `listen`. It stops cleanly on SIGTERM."""
    config = uvicorn.Config(application(cosigner), log_level="warning", lifespan="off", timeout_graceful_shutdown=5)
    return uvicorn.Server(config)
