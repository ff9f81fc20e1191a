from importlib import import_module
from types import SimpleNamespace

import pytest

from ledger.running.service import Service
from ledger.times import SECOND
from support.exchanges import only_loopback  # noqa: F401
from support.served import impatient, start  # noqa: F401


@pytest.fixture(autouse=True)
def oracle(desk, clock, monkeypatch, only_loopback):  # noqa: F811
    """A new ledger, five minutes after the first origin. The feed and ccxt sleep by moving the test's clock."""

    def sleep(seconds):
        clock.instant += round(max(seconds, 0) * SECOND)

    monkeypatch.setattr(Service, "sleep", lambda service, seconds: sleep(seconds))
    monkeypatch.setattr(
        import_module("ccxt.base.exchange"),
        "time",
        SimpleNamespace(sleep=sleep, time=lambda: clock.instant / SECOND, time_ns=clock.time_ns),
    )
    clock.set(0, 5)
    desk.run("init")
    return desk
