"""The feed as a job: its options, when it polls, and which of its troubles are alerts."""

import os
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256
from typing import Any, Unpack

from ledger import times
from ledger.client.book import Ledger
from ledger.client.keywords import Observing, Time
from ledger.entries.schedules import HOURS
from ledger.entries.terms_v3 import LISTED
from ledger.errors import RefusedError, UnavailableError
from ledger.files import try_load, try_save
from ledger.ingest.options import instant
from ledger.running.feed.exchanges import ExchangeSource
from ledger.running.feed.polling import FeedMemory, Findings, Poller
from ledger.running.feed.sources import CommandSource, FeedSource, SourceError, UrlSource
from ledger.running.feed.targets import Dataset, HourlyPrices
from ledger.running.processes import Command
from ledger.running.service import PATIENCE_SECONDS, Service, Serving, split_serving
from ledger.times import HOUR, MINUTE, SECOND

_SHORTEST_WAIT = 2 * SECOND  # between two polls, and after a tick's end
_LONGEST_RETRY = 5 * MINUTE
_PREFIX = "feed "


class Feeding(Observing, Serving, total=False):
    """How to read and log a source's tables, and how the job runs."""


def feed(
    book: Ledger,
    *,
    dataset: str | None = None,
    exchange: str | None = None,
    symbol: str | Sequence[str] = (),
    exchange_url: str | None = None,
    url: str | None = None,
    command: Command | None = None,
    since: Time | None = None,
    timeout: float = 60,
    **how: Unpack[Feeding],
) -> tuple[str, ...]:
    """As an oracle, keep a `dataset` or an hourly `series` current from an `exchange`, a `url` or a `command`.

    It runs until it is stopped, or `once`, and returns what then needs attention. The keywords are the options of
    `ledger feed`. Raises RefusedError if they are wrong, or the first reading is. With `once`, it raises
    UnavailableError if the source or the ledger stays out of reach.
    """
    serving, rest = split_serving(how)
    reading: Any = {name: x for name, x in rest.items() if x}
    series, symbols = reading.get("series"), [symbol] if isinstance(symbol, str) else [*symbol]
    if not (name := dataset or series):
        raise RefusedError("give --dataset NAME for any table of outcomes, or --series NAME for hourly prices")
    if [bool(exchange), bool(url), bool(command)].count(True) != 1:
        raise RefusedError("give one source: --exchange NAME with --symbol, --url URL, or a command after --")
    if not 0 < timeout <= 86_400:
        raise RefusedError("--timeout must be above 0 seconds, and a day at most")
    given = {*reading, *(["symbol"] if symbols else ()), *(["exchange-url"] if exchange_url else ())}
    for options, is_allowed, why in [
        ({"confirm", "revert"}, False, "is not for a feed, which takes a second reading instead"),
        ({"step", "domain", "protocol"}, dataset, "needs --dataset NAME"),
        ({"symbol", "exchange-url"}, exchange, "needs --exchange NAME"),
        ({"label", "timezone", "select", "column", "sheet"}, not exchange, "is for a URL or a command"),
    ]:
        if options & given and not is_allowed:
            raise RefusedError(f"--{min(options & given)} {why}")
    first = _instant(since)
    service = Service(book, f"feed {name}" + (f" {series}" if dataset and series else ""), **serving)
    source: FeedSource
    if exchange:
        if not symbols or (series and symbols[1:]):
            raise RefusedError("give one --symbol, such as BTC/USD, or several with --dataset and no --series")
        markets = {series or each: each for each in symbols}
        source = ExchangeSource(exchange, markets, exchange_url, timeout, is_named=not series)
    else:
        source = UrlSource(url, timeout) if url else CommandSource(command or "", timeout)
    if dataset is None:
        del reading["series"]
    access, settings = book.access, (exchange, symbols, exchange_url, url, command, first, sorted(reading.items()))
    target = Dataset(access, name, reading, are_bars=bool(exchange)) if dataset else HourlyPrices(access, name, reading)
    memory = FeedMemory(sha256(os.fsencode(repr(settings))).hexdigest())
    with closing(source):
        job = _Job(service, Poller(access, source, target, first, memory, service.report, service.check_stop))
        attention = service.run(job.step)
    book.warn(attention, depth=3)
    return attention


class _Job:
    def __init__(self, service: Service, poller: Poller) -> None:
        self._service, self._poller = service, poller
        self._path = service.folder / f"memory-{poller.memory.settings[:16]}.json"  # a dataset may have several feeds
        self._failing_since: int | None = None
        poller.memory = try_load(self._path, FeedMemory) or poller.memory

    def step(self) -> int:
        """Poll, and return when to poll again. One shot goes on for a while if that is likely to finish its work."""
        service, poller, waited = self._service, self._poller, 0.0
        events: dict[str, str] = {}
        while True:
            poller.found = found = Findings(events)
            failure = self._try()
            wake, is_urgent = self._next(failure)
            wait = (wake - times.now()) / SECOND
            if not (service.once and is_urgent and waited + wait <= PATIENCE_SECONDS):
                break
            service.sleep(wait)
            waited += wait
        troubles = events | found.conditions
        if service.once and poller.memory.held:
            troubles.setdefault("held", "A value is held back until the next run reads it again.")
        if failure is None:
            service.alerts.update({_PREFIX + name: text for name, text in troubles.items()}, _PREFIX)
            return wake
        if not service.once and times.now() - (self._failing_since or 0) >= PATIENCE_SECONDS * SECOND:
            troubles["source"] = f"The poll keeps failing: {failure}."
        for name, text in troubles.items():
            service.alerts.start(_PREFIX + name, text)
        if service.once:
            raise failure
        return wake

    def _try(self) -> UnavailableError | RefusedError | None:
        """Poll, and return a failure that a later poll may not have."""
        memory, once = self._poller.memory, self._service.once
        if times.now() < memory.not_before:
            until = times.show_second(memory.not_before)
            return self._failed(SourceError(f"{self._poller.source.name} asked to be left alone until {until}"))
        try:
            self._poller.poll()
        except SourceError as error:
            memory.not_before = error.not_before
            return self._failed(error)
        except UnavailableError as error:
            if not once:  # the service asks the ledger again sooner than we would ask a source
                raise
            return self._failed(error)
        except RefusedError as error:
            if once or not memory.has_worked:
                raise
            return self._failed(error)
        finally:
            try_save(self._path, memory)
        self._failing_since = None
        return None

    def _failed(self, error: UnavailableError | RefusedError) -> UnavailableError | RefusedError:
        if self._failing_since is None:
            self._failing_since = times.now()
            self._service.report(f"The poll failed: {error}.")
        return error

    def _next(self, failure: Exception | None) -> tuple[int, bool]:
        """Return when to poll next, and whether that is to finish what this poll could not."""
        poller, now = self._poller, times.now()
        terms = poller.target.calendar
        calendar = terms.calendar() if terms and terms.step != LISTED else HOURS
        tick = calendar.ended_by(now)
        wake, late = min(calendar.end(tick + 1) + _SHORTEST_WAIT, now + HOUR), now - calendar.end(tick)
        if failure:
            wait = min((now - (self._failing_since or now)) // 2, _LONGEST_RETRY)
            return max(min(wake, now + max(wait, _SHORTEST_WAIT)), poller.memory.not_before), True
        if poller.found.is_behind:
            wake = min(wake, now + max(late // 2, _SHORTEST_WAIT))
        if poller.memory.held:
            return min(wake, now + poller.patience + SECOND), True  # a source's clock has whole seconds
        return wake, poller.found.is_behind and late < min(MINUTE, poller.step // 2)


def _instant(since: Time | None) -> int | None:
    if since is None:
        return None
    try:
        first = instant(f"{since}T00:00Z" if len(str(since)) == len("2024-01-01") else str(since))
    except ValueError:
        raise RefusedError("--since must be a date like 2024-03-01, or a time with a zone, from 1970 on") from None
    if first > times.now():
        raise RefusedError("--since is in the future")
    return first
