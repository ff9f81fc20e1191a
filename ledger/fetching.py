"""One request to a host that the user named, with an answer of bounded size and time."""

import time
from collections.abc import Mapping
from typing import NamedTuple

import urllib3

from ledger.errors import UnavailableError
from ledger.urls import without_secrets

_LEAST_BYTES_A_SECOND = 1 << 14


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def new_pool(wait: float) -> urllib3.PoolManager:
    """Return a pool that follows no redirect and uses no proxy, so it calls only hosts that the user named."""
    return urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(connect=min(wait, 10), read=wait))


def fetch(
    pool: urllib3.PoolManager, method: str, url: str, body: bytes | None, headers: Mapping[str, str], limit: int
) -> Answer:
    """Send one request and return the answer, whatever its status.

    Raises UnavailableError if the host cannot be reached, answers too slowly, or sends more than `limit` bytes.
    """
    answer = bytearray()
    try:
        response = pool.request(method, url, body=body, headers=headers, redirect=False, preload_content=False)
        started = time.monotonic()
        with response:
            # Not `read`, which takes a chunk of length -1 to mean everything, whatever limit it is given.
            while piece := response.read1(1 << 16, decode_content=False):
                answer += piece
                if len(answer) > limit:
                    raise UnavailableError(f"its answer is over the limit of {limit >> 10:,} KiB")
                if len(answer) < (time.monotonic() - started - 10) * _LEAST_BYTES_A_SECOND:
                    raise UnavailableError("it answers too slowly")
    except (urllib3.exceptions.HTTPError, OSError) as error:
        cause = without_secrets(str(error.__cause__ or error), url)
        raise UnavailableError(f"it cannot be reached: {cause[:200]}") from error
    return Answer(response.status, response.headers, bytes(answer))
