"""Running a feed, and reading back what it logged."""

from threading import Event
from unittest.mock import patch

import ledger
from ledger.entries.datasets import series_of
from ledger.running.service import Service
from ledger.study.outcomes import read_logged
from ledger.times import FIRST_INSTANT, SECOND, now


def logged(desk, name, series=None):
    """Every value that a series has had, oldest first, by Unix second."""
    values = {}
    with desk.ledger() as access, access.snapshot() as log:
        found = read_logged(log, name, [series or (series_of(log.state, name) or [name])[0]], FIRST_INSTANT, now())
    for instant, value in zip(found.instants.tolist(), found.values.tolist(), strict=True):
        values.setdefault(instant // SECOND, []).append(value)
    return values


def serve_until(desk, end, meanwhile=lambda: None, **options):
    """Run a feed as a service until the test's clock would pass an instant. Returns the lines that it reported."""
    stop, lines = Event(), []

    def sleep_until(service, wake):
        if wake > end:
            stop.set()
        service.check_stop()
        service.sleep((wake - now()) / SECOND)
        meanwhile()

    with (
        patch.object(Service, "sleep_until", sleep_until),
        ledger.open(desk.env["LEDGER"], home=desk.home, warn=False) as book,
    ):
        ledger.feed(book, stop=stop, report=lines.append, **options)
    return lines
