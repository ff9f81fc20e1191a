"""The loop of a job that runs until it is stopped, or once for a scheduler."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ledger import times
from ledger.client.arguments import is_url
from ledger.errors import LedgerError, RefusedError, UnavailableError
from ledger.files import make_private
from ledger.running.alerts import Alerts, Report, senders_to
from ledger.running.processes import Command

if TYPE_CHECKING:
    from ledger.client.book import Ledger

Step = Callable[[], int | None]  # does what is due, and returns the instant at which to be called again, if ever
PATIENCE_SECONDS = 60.0  # for which a service's steps may fail before that is a trouble
_BLOCKED = "blocked"


class Serving(TypedDict, total=False):
    """How a job runs, as the options of the same names say.

    Setting `stop` ends it from another thread, and `report` is given a line for each thing that it does.
    """

    once: bool
    alert_url: str | None
    alert_command: Command | None
    stop: threading.Event | None
    report: Report | None


def split_serving(how: Mapping[str, object]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the keywords of `Serving`, and the rest."""
    rest = dict(how)
    return {name: rest.pop(name) for name in Serving.__optional_keys__ & rest.keys()}, rest


class _Stopped(BaseException):
    """Not an Exception, so that nothing between a sleep and the loop catches it."""


class Service:
    """One job on one ledger. `name` tells it from others in alerts, and `folder` keeps what it must remember."""

    alerts: Alerts  # while it runs

    def __init__(
        self,
        book: "Ledger",
        name: str,
        *,
        once: bool = False,
        alert_url: str | None = None,
        alert_command: Command | None = None,
        stop: threading.Event | None = None,
        report: Report | None = None,
    ) -> None:
        self.name, self.once, self._report = name, once, report
        self._stop, self._signalled = stop or threading.Event(), False
        self._senders = senders_to(
            alert_url or os.environ.get("LEDGER_ALERT_URL"), alert_command or os.environ.get("LEDGER_ALERT_COMMAND")
        )
        # By its place and not its key, so that an alert can say that it is out of reach.
        place = book.place if is_url(book.place) else Path(book.place).resolve()
        self.folder = book.home / "running" / sha256(os.fsencode(f"{place}\n{name}")).hexdigest()[:32]

    def run(self, step: Step) -> tuple[str, ...]:
        """Take one step if `once`, and otherwise all, until SIGTERM or `stop`. Return what then needs attention.

        A service outlasts a step that is unavailable, and one that is refused after another has worked. Any other
        error is alerted and raised. Raises UnavailableError if the same job is already running from this home.
        """
        with self._alone(), Alerts(self.folder / "alerts.json", self.name, self._senders, self.report) as self.alerts:
            try:
                with suppress(_Stopped), self._stopping_on_sigterm():
                    self._loop(step)
            except Exception as error:
                self.alerts.start(_BLOCKED, f"It has stopped: {_cause(error)}")
                raise
        return self.alerts.attention

    def report(self, line: str) -> None:
        with suppress(OSError):  # a log on a full disk, or a closed pipe, must cost neither a round nor an alert
            if self._report:
                self._report(line)

    def sleep_until(self, instant: int) -> None:
        """Sleep in short naps, so that neither a change of the clock nor a suspended machine makes it oversleep."""
        self.check_stop()
        while (left := instant - times.now()) > 0:
            self._stop.wait(min(left / times.SECOND, 1))
            self.check_stop()

    def sleep(self, seconds: float) -> None:
        """Sleep for a time, whatever the clock does."""
        self._stop.wait(max(seconds, 0))
        self.check_stop()

    def check_stop(self) -> None:
        """Leave the step if the job has been told to stop. Pass it to `run_command` as `meanwhile`."""
        if self._signalled or self._stop.is_set():
            raise _Stopped

    def _loop(self, step: Step) -> None:
        has_worked, failing_since = False, None
        while True:
            try:
                wake = step()
            except (UnavailableError, OSError, RefusedError) as error:
                if self.once or (isinstance(error, RefusedError) and not has_worked):
                    raise
                if failing_since is None:
                    failing_since = time.monotonic()
                    self.report(f"Trying again: {_cause(error)}")
                if (failing := time.monotonic() - failing_since) >= PATIENCE_SECONDS:
                    self.alerts.start(_BLOCKED, f"It keeps failing: {_cause(error)}")
                self.sleep(min(1 + failing / 10, 10))
                continue
            has_worked, failing_since = True, None
            self.alerts.end(_BLOCKED)
            if self.once or wake is None:
                return
            self.sleep_until(wake)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        from filelock import FileLock, Timeout  # slow to import

        make_private(self.folder.parent.parent, self.folder.parent, self.folder)
        with ExitStack() as stack:
            try:
                stack.enter_context(FileLock(self.folder / "lock", timeout=1))
            except Timeout:
                raise UnavailableError(f"`{self.name}` is already running on this ledger") from None
            yield

    @contextmanager
    def _stopping_on_sigterm(self) -> Iterator[None]:
        def stop(*_: object) -> None:
            self._signalled = True
            raise _Stopped  # anywhere, since a write lands whole or not at all

        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
            yield


def _cause(error: Exception) -> str:
    """Only our own messages are known to hold no secret."""
    if isinstance(error, LedgerError):
        return f"{error}."
    return f"{(isinstance(error, OSError) and error.strerror) or type(error).__name__}."
