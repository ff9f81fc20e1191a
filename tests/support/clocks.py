"""A machine whose clock can be wrong, among others whose clocks are right."""

import threading
from contextlib import contextmanager
from types import SimpleNamespace

from ledger.times import DAY


class Clocks:
    """The true time, and the error of the log's machine. A server is every thread but the test's own."""

    def __init__(self, clock, monkeypatch):
        self.true, self.error, self.is_local, self.is_noticed = clock, 0, False, True
        monkeypatch.setattr("ledger.times.time", self)
        monkeypatch.setattr("ledger.witness.cosigner.times", SimpleNamespace(now=lambda: clock.instant))
        monkeypatch.setattr("ledger.witness.clock.monotonic_ns", self.monotonic_ns)

    def time_ns(self):
        is_server = self.is_local or threading.current_thread() is not threading.main_thread()
        return self.true.time_ns() + 1000 * self.error * is_server

    def monotonic_ns(self):
        return self.true.time_ns() if self.is_noticed else self.time_ns()

    def set_day(self, offset, minutes=1):
        self.true.set_day(offset, minutes)

    @contextmanager
    def ahead(self, days=1, *, is_noticed):
        self.error, self.is_noticed = days * DAY, is_noticed
        yield
        self.error, self.is_noticed = 0, True
