"""Requests to a ledger's server. Every request is safe to send twice, so each is retried."""

import os
import random
import time
from base64 import b64encode
from contextlib import suppress
from http import HTTPStatus
from itertools import count
from typing import TypeVar
from urllib.parse import urlencode

import msgspec
from urllib3 import PoolManager
from urllib3.exceptions import SSLError

from ledger.client.messages import LARGE_BYTES, STATUS_OF, Message, Problem
from ledger.entries.admission import MAX_BODY_BYTES
from ledger.errors import LedgerError, NotAllowedError, RefusedError, UnavailableError
from ledger.fetching import Answer, fetch, new_pool, retry_after
from ledger.urls import shown_url

T = TypeVar("T")
RETRY_SECONDS = 12.0  # outlasts a restart, and the window of a rate limit
ANSWER_SECONDS = 30.0  # so that a dead connection does not use up a forecast's grace
SLOW_ANSWER_SECONDS = 300.0
_MAX_ANSWER_BYTES = 2 * MAX_BODY_BYTES
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)
_ERRORS: dict[int, type[LedgerError]] = {status: error for error, status in STATUS_OF.items()}
_ERRORS |= {400: RefusedError, 401: NotAllowedError, 413: RefusedError}


class StrangeAnswerError(UnavailableError):
    """Something answered, and it was not a ledger's server."""


class HttpClient:
    def __init__(self, url: str, token: str | None) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise RefusedError("the read token has a character that no token has; copy it again")
        wait = _answer_seconds()
        self.url, self._pool, self._slow_pool = url, new_pool(wait), new_pool(max(wait, SLOW_ANSWER_SECONDS))
        self._shown = shown_url(url)
        self._headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})

    def close(self) -> None:
        self._pool.clear()
        self._slow_pool.clear()

    def ask(
        self,
        path: str,
        shape: type[T],
        body: Message | bytes | None = None,
        query: Message | None = None,
        *,
        is_slow: bool = False,
    ) -> T:
        fields = msgspec.structs.asdict(query) if query else {}
        encoded = urlencode({name: b64encode(x) if isinstance(x, bytes) else x for name, x in fields.items()})
        content = msgspec.json.encode(body) if isinstance(body, Message) else body
        pool = self._slow_pool if is_slow or len(content or b"") > LARGE_BYTES else self._pool
        answer = self._persist(pool, f"{self.url}{path}?{encoded}" if encoded else self.url + path, content)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if answer.status == HTTPStatus.OK:
                return msgspec.json.decode(answer.body, type=shape)
            problem = msgspec.json.decode(answer.body, type=Problem).error[:2000]
            if answer.status in _WORTH_RETRYING:
                raise UnavailableError(f"{self._shown}: {problem}. It is safe to retry")
            if answer.status in _ERRORS:
                raise _ERRORS[answer.status](f"{self._shown} says: {problem}")
        moved = f", and points to {shown_url(answer.headers['location'])[:200]}" if "location" in answer.headers else ""
        raise (UnavailableError if answer.status in _WORTH_RETRYING else StrangeAnswerError)(
            f"{self._shown} did not answer as `ledger serve` does: its status was {answer.status}{moved}"
        )

    def _persist(self, pool: PoolManager, url: str, body: bytes | None) -> Answer:
        method, first_failure = "GET" if body is None else "POST", None
        for attempt in count():
            wait = min(0.05 * 2**attempt, 2) * random.uniform(0.5, 1)
            try:
                answer = fetch(pool, method, url, body, self._headers, _MAX_ANSWER_BYTES)
            except UnavailableError as error:
                failure: Answer | UnavailableError = error
            else:
                if answer.status not in _WORTH_RETRYING:
                    return answer
                failure = answer
                wait += retry_after(answer.headers) or 0
            first_failure = first_failure or time.monotonic()
            if time.monotonic() + wait > first_failure + RETRY_SECONDS or _is_hopeless(failure):
                break
            time.sleep(wait)
        if isinstance(failure, Answer):
            return failure
        raise UnavailableError(f"{self._shown}: {failure}. It is safe to retry: nothing lands twice") from failure


def _answer_seconds() -> float:
    with suppress(ValueError):
        if 0 < (seconds := float(os.environ.get("LEDGER_TIMEOUT") or ANSWER_SECONDS)) <= 86_400:
            return seconds
    raise RefusedError("LEDGER_TIMEOUT must be a number of seconds above 0, and at most a day")


def _is_hopeless(failure: Answer | UnavailableError) -> bool:
    """Whether a retry is pointless, as it is after a false certificate or an oversized answer."""
    return isinstance(failure, Exception) and isinstance(failure.__cause__, SSLError | None)
