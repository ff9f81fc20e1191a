"""What a feed reads from, and the two sources that give a table's bytes: a URL and a command."""

import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

from ledger import times
from ledger.errors import RefusedError, UnavailableError
from ledger.fetching import Answer, fetch, new_pool, retry_after
from ledger.ingest.containers.grids import MAX_TABLE_BYTES
from ledger.running.processes import Command, CommandError, run_command, words_of
from ledger.times import DAY, SECOND, show_instant
from ledger.urls import check_url

WHOLE = ""  # the only part of a source that is asked for all of its series at once
LIMITED_WAIT = 10 * SECOND  # after a rate limit that names no time
_LONGEST_BAN = 3 * DAY  # which is Binance's
_PLACEHOLDER = re.compile(r"\{(since|until)(_s|_ms|_date)?\}")


class SourceError(UnavailableError):
    """A source gave no reading, and must not be asked again before the instant `not_before`."""

    def __init__(self, message: str, not_before: int = 0) -> None:
        super().__init__(message)
        self.not_before = not_before


class Reading(NamedTuple):
    table: bytes | list[dict[str, object]]
    taken_at: int  # a tick that ended later was still running
    saved_at: int | None = None
    failure: SourceError | RefusedError | None = None  # that cut it short


class FeedSource(ABC):
    name: str  # for messages, so it holds no secret
    secret = ""  # what the user gave that may hold a key
    parts: tuple[str, ...] = (WHOLE,)  # the series that are asked for one by one
    has_pages: bool = False  # whether a later `since` may bring what an answer left out

    @abstractmethod
    def read(self, since: Mapping[str, int], step: int, meanwhile: Callable[[], None]) -> Reading:
        """Return at least the values from each part's instant on, if it has them. `meanwhile` may raise to end it."""

    def close(self) -> None:  # noqa: B027
        """Let go of any connection."""


class UrlSource(FeedSource):
    def __init__(self, url: str, timeout: float) -> None:
        try:
            self._url = check_url(url)
        except RefusedError:  # whose message shows the path, which may hold a key
            raise RefusedError("--url is not like https://example.com/bars.csv, with no user name") from None
        self.name, self.has_pages, self._pool = urlsplit(url).netloc, "{since" in url, new_pool(timeout)
        self.secret = url.partition(self.name)[2]

    def read(self, since: Mapping[str, int], step: int, meanwhile: Callable[[], None]) -> Reading:
        started = times.now()
        url = _filled(self._url, since[WHOLE], started)
        try:
            answer = fetch(self._pool, "GET", url, None, {"Cache-Control": "no-cache"}, MAX_TABLE_BYTES)
        except UnavailableError as error:
            path = urlsplit(url).path  # which a library's message may repeat
            raise SourceError(f"{self.name}: {str(error).replace(path, '/...') if path[1:] else error}") from None
        check_no_redirect(self.name, answer)
        if pause := pause_in(self.name, answer):
            raise pause
        if answer.status not in (HTTPStatus.OK, HTTPStatus.NO_CONTENT):
            error_type = SourceError if answer.status >= 500 or answer.status == 408 else RefusedError
            raise error_type(f"{self.name} answered with the status {answer.status}")
        return Reading(answer.body, min(started, time_in(answer, "date") or started), time_in(answer, "last-modified"))

    def close(self) -> None:
        self._pool.clear()


class CommandSource(FeedSource):
    name = "the command"

    def __init__(self, command: Command, timeout: float) -> None:
        self._words, self._timeout = words_of(command), timeout
        if not shutil.which(self._words[0]):
            raise RefusedError("the command's first word is not a program; give each word on its own, after --")
        self.secret = " ".join(self._words[1:])
        self.has_pages = any("{since" in word for word in self._words)

    def read(self, since: Mapping[str, int], step: int, meanwhile: Callable[[], None]) -> Reading:
        started = times.now()
        words = [_filled(word, since[WHOLE], started) for word in self._words]
        try:
            return Reading(run_command(words, self._timeout, limit=MAX_TABLE_BYTES, meanwhile=meanwhile), started)
        except CommandError as error:
            raise SourceError(f"{self.name} {error}") from None


def check_no_redirect(name: str, answer: Answer) -> None:
    if answer.status // 100 == 3:
        raise RefusedError(f"{name} points to another address, and no redirect is followed; give that address instead")


def pause_in(name: str, answer: Answer) -> SourceError | None:
    """Return the error of an answer that is a rate limit or a ban, or that says when to come back."""
    asked = retry_after(answer.headers) if answer.status >= 400 else None
    if asked is None and answer.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.IM_A_TEAPOT):
        return None
    wait = LIMITED_WAIT if asked is None else int(min(asked * SECOND, _LONGEST_BAN))
    text = f"{name} answered with the status {answer.status}, and is left alone for {times.show_duration(wait)}"
    return SourceError(text, times.now() + wait)


def time_in(answer: Answer, header: str) -> int | None:
    with suppress(ValueError, TypeError, OverflowError, RefusedError):
        return times.instant_of(parsedate_to_datetime(answer.headers.get(header, "")))
    return None


def _filled(template: str, since: int, until: int) -> str:
    def spelled(match: re.Match[str]) -> str:
        seconds = (since if match[1] == "since" else until) // SECOND
        text = show_instant(seconds * SECOND)
        return {"_s": str(seconds), "_ms": str(seconds * 1000), "_date": text[:10]}.get(match[2], text)

    return _PLACEHOLDER.sub(spelled, template)
