"""The witness on HTTP."""

from collections.abc import Iterable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ledger.serving import read_body
from ledger.witness.cosigner import Cosigner, Reply

MAX_REQUEST_BYTES = 1 << 17


def application(cosigner: Cosigner, more_routes: Iterable[Route] = ()) -> Starlette:
    async def add_checkpoint(request: Request) -> Response:
        return _response(await run_in_threadpool(cosigner.add_checkpoint, await read_body(request, MAX_REQUEST_BYTES)))

    async def newest(request: Request) -> Response:
        return _response(await run_in_threadpool(cosigner.newest, request.path_params["origin_hash"]))

    routes = [Route("/add-checkpoint", add_checkpoint, methods=["POST"]), Route("/{origin_hash}/checkpoint", newest)]
    return Starlette(routes=[*routes, *more_routes])


def _response(reply: Reply) -> Response:
    return Response(reply.body, reply.status, {"Content-Type": reply.content_type, "Cache-Control": "no-store"})
