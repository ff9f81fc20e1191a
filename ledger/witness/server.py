"""The witness on HTTP."""

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.serving import read_body
from ledger.witness.cosigner import Cosigner

MAX_REQUEST_BYTES = 1 << 17


def application(cosigner: Cosigner) -> Starlette:
    async def add_checkpoint(request: Request) -> Response:
        reply = await run_in_threadpool(cosigner.add_checkpoint, await read_body(request, MAX_REQUEST_BYTES))
        return Response(reply.body, reply.status, {"Content-Type": reply.content_type})

    return Starlette(routes=[Route("/add-checkpoint", add_checkpoint, methods=["POST"])])
