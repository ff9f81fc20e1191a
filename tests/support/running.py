"""What the tests of unattended jobs share: a clock that sleeping moves, models as files, and a webhook."""

import json
from pathlib import Path

import pytest

from ledger.running.service import Service
from support.mocks import Mock, response

NO_CHANGE = 'return [key | {"forecast": task.latest[key["series"]]} for key in task.keys]'


@pytest.fixture
def hurried(clock, monkeypatch):
    """A job's sleep moves the clock, and then runs `clock.on_waking`."""

    def sleep_until(service, instant):
        clock.instant = max(clock.instant, instant)
        clock.on_waking()
        service.check_stop()

    clock.on_waking = lambda: None
    monkeypatch.setattr(Service, "sleep_until", sleep_until)
    return clock


def function(desk, *lines):
    """The place of a model with these lines. It notes each origin for `origins_run`."""
    note = f"open({str(desk.folder / 'runs')!r}, 'a').write(task.keys[0]['origin_at'] + '\\n')"
    body = "".join(f"    {line}\n" for line in (note, *(lines or [NO_CHANGE])))
    return f"{desk.file('model.py', 'def predict(task):' + chr(10) + body)}:predict"


def origins_run(desk):
    return (desk.folder / "runs").read_text().split() if (desk.folder / "runs").exists() else []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Webhook(Mock):
    """Answers with `status`, and keeps the `alerts` that it accepts."""

    def __init__(self):
        super().__init__(self._take)
        self.alerts, self.status = [], 200
        self.url += "/hooks/s3cr3t"

    def _take(self, body):
        if (status := self.status) == 200:
            self.alerts.append(json.loads(body))
        return response(status)

    @property
    def heard(self):
        return [(each["trouble"], each["state"]) for each in self.alerts]
