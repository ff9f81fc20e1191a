"""One request to a host that the user named, with an answer of bounded size and time."""

import os
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import urllib3

from ledger.errors import UnavailableError
from ledger.urls import without_secrets

_LEAST_BYTES_A_SECOND = 1 << 14


class Answer(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes


def new_pool(wait: float) -> urllib3.PoolManager:
    """Return a pool that follows no redirect, so it calls only hosts that the user named."""
    return urllib3.PoolManager(retries=False, timeout=urllib3.Timeout(connect=min(wait, 10), read=wait))


def fetch(
    pool: urllib3.PoolManager, method: str, url: str, body: bytes | None, headers: Mapping[str, str], limit: int
) -> Answer:
    """Send one request and return the answer, whatever its status.

    Raises UnavailableError if the host cannot be reached, answers too slowly, or sends more than `limit` bytes.
    """
    answer = bytearray()
    try:
        with (
            _route(pool, url) as route,
            route.request(method, url, body=body, headers=headers, redirect=False, preload_content=False) as response,
        ):
            started = time.monotonic()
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


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a Retry-After header asks for, as a number or a date, or None without a sound one."""
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return urllib3.Retry().parse_retry_after(headers.get("retry-after", ""))
    return None


def _route(pool: urllib3.PoolManager, url: str) -> AbstractContextManager[urllib3.PoolManager]:
    """Return the pool or, if the user has opted in, one like it for the proxy that the system's settings name."""
    if os.environ.get("LEDGER_USE_PROXY") != "1":
        return nullcontext(pool)
    from urllib.request import getproxies, proxy_bypass  # slow to import

    target = urlsplit(url)
    if not (setting := getproxies().get(target.scheme)) or proxy_bypass(target.netloc):
        return nullcontext(pool)
    try:
        proxy = urllib3.util.parse_url(setting if "://" in setting else f"http://{setting}")
        login = urllib3.make_headers(proxy_basic_auth=unquote(proxy.auth)) if proxy.auth else None
        return urllib3.ProxyManager(proxy._replace(auth=None).url, proxy_headers=login, **pool.connection_pool_kw)
    except ValueError:  # its message may quote a password
        raise UnavailableError(f"{target.scheme.upper()}_PROXY is not like http://proxy.example.com:3128") from None
