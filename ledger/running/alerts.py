"""Alerts to a webhook or a command: one when a trouble starts, and one when it ends."""

import html
import secrets
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Literal, Self

import msgspec

from ledger import times
from ledger.errors import RefusedError, UnavailableError
from ledger.files import try_load, try_save
from ledger.running.processes import Command, run_command, words_of
from ledger.urls import check_url
from ledger.wording import printable

Report = Callable[[str], None]
SEND_SECONDS = 10.0
RETRY_SECONDS = 1.0, 300.0  # the first wait and the longest
MAX_UNSENT = 200  # for each destination; beyond that, the oldest are dropped
MAX_MESSAGE_LENGTH = 1500


class Alert(msgspec.Struct, frozen=True):
    id: str  # the same in each try, so that a receiver can drop a repeat
    source: str
    trouble: str
    state: Literal["started", "ended"]
    message: str
    time: str

    @property
    def line(self) -> str:
        return f"{'TROUBLE' if self.state == 'started' else 'OVER'} ({self.source}): {self.message}"


class _Kept(msgspec.Struct):
    troubles: dict[str, str] = {}
    unsent: dict[str, list[Alert]] = {}  # by kind of destination, so that no secret is written


def senders_to(url: str | None, command: Command | None) -> dict[str, Callable[[Alert], None]]:
    """Return a function for each destination that is given. Raises RefusedError if one is malformed."""
    senders: dict[str, Callable[[Alert], None]] = {}
    if url:
        try:
            senders["webhook"] = partial(_post, check_url(url.strip()))
        except RefusedError:  # whose message shows the path, which is a webhook's secret
            raise RefusedError("the alerts' URL is not like https://example.com/hook, with no user name") from None
    if command:
        senders["command"] = partial(_hand_over, words_of(command))
    return senders


def _post(url: str, alert: Alert) -> None:
    from ledger.fetching import fetch, new_pool  # an HTTP client is slow to import

    # Chat services show `text`, in which <...> would be a link and @name would call someone.
    text = html.escape(alert.line, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")
    body = msgspec.json.encode({"text": text, "mrkdwn": False, **msgspec.structs.asdict(alert)})
    try:
        with new_pool(SEND_SECONDS) as pool:
            status = fetch(pool, "POST", url, body, {"Content-Type": "application/json"}, 1 << 20).status
    except (UnavailableError, ValueError):  # whose message may show part of the URL
        raise UnavailableError("cannot be reached") from None
    if status // 100 != 2:
        raise UnavailableError(f"answered with the status {status}")


def _hand_over(words: list[str], alert: Alert) -> None:
    variables = {f"LEDGER_ALERT_{name.upper()}": value for name, value in msgspec.structs.asdict(alert).items()}
    run_command(words, SEND_SECONDS, given=f"{alert.line}\n".encode(), variables=variables)


class Alerts:
    """The troubles of one `source`, kept in a file. A trouble has a lasting name, and a message that may change.

    Within `with`, a thread for each destination sends alerts in order and retries them, so no caller waits for one.
    Leaving the block tries once more, and what is still unsent waits in the file for the next run.
    """

    def __init__(self, path: Path, source: str, senders: Mapping[str, Callable[[Alert], None]], report: Report) -> None:
        self._path, self._source, self._report = path, source, report
        self._changed, self._closing = threading.Condition(), False
        self._threads = [threading.Thread(target=self._send, args=each, daemon=True) for each in senders.items()]
        self._kept = try_load(path, _Kept) or _Kept()  # at worst, a trouble is announced again
        for kind in senders.keys() - self._kept.unsent.keys():  # a new destination has heard of nothing yet
            self._kept.unsent[kind] = [self._alert(name, "started", text) for name, text in self.troubles.items()]
        self._kept.unsent = {kind: self._kept.unsent[kind] for kind in senders}

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(2 * SEND_SECONDS)

    @property
    def troubles(self) -> dict[str, str]:
        """The message of each trouble that has started and not ended."""
        return dict(self._kept.troubles)

    @property
    def attention(self) -> tuple[str, ...]:
        """The messages of the troubles, and one for each destination that has alerts waiting."""
        waiting = [kind for kind, alerts in self._kept.unsent.items() if alerts]
        return *self.troubles.values(), *(f"An alert has not reached the {kind}; it is kept." for kind in waiting)

    def start(self, trouble: str, message: str) -> None:
        """Announce a trouble, unless it has already started."""
        trouble, message = printable(trouble), printable(message)[:MAX_MESSAGE_LENGTH]
        with self._changed:
            before, self._kept.troubles[trouble] = self._kept.troubles.get(trouble), message
            if before is None:
                self._announce(self._alert(trouble, "started", message))
            if before != message:
                self._save()

    def end(self, trouble: str) -> None:
        """Announce that a trouble is over, if it had started."""
        with self._changed:
            if (message := self._kept.troubles.pop(trouble := printable(trouble), None)) is not None:
                self._announce(self._alert(trouble, "ended", message))
                self._save()

    def update(self, troubles: Mapping[str, str], prefix: str = "") -> None:
        """Start these troubles, and end every other whose name begins with `prefix`."""
        for name in sorted(self.troubles.keys() - set(map(printable, troubles))):
            if name.startswith(prefix):
                self.end(name)
        for name, message in troubles.items():
            self.start(name, message)

    def _alert(self, trouble: str, state: Literal["started", "ended"], message: str) -> Alert:
        now = times.show_second(times.now())
        return Alert(secrets.token_hex(8), printable(self._source), trouble, state, message, now)

    def _announce(self, alert: Alert) -> None:
        self._report(alert.line)
        for queue in self._kept.unsent.values():
            queue[:] = [*queue, alert][-MAX_UNSENT:]
        self._changed.notify_all()

    def _save(self) -> None:
        try_save(self._path, self._kept)

    def _send(self, kind: str, send: Callable[[Alert], None]) -> None:
        queue, wait = self._kept.unsent[kind], RETRY_SECONDS[0]
        while True:
            with self._changed:
                self._changed.wait_for(lambda: queue or self._closing)
                if not queue:
                    return
                alert = queue[0]
            try:
                send(alert)
            except (UnavailableError, OSError) as error:
                if wait == RETRY_SECONDS[0]:
                    self._report(f"An alert will be sent again, because the {kind} {error}.")
                with self._changed:
                    if self._closing:
                        return
                    self._changed.wait_for(lambda: self._closing, wait)
                wait = min(2 * wait, RETRY_SECONDS[1])
            else:
                wait = RETRY_SECONDS[0]
                with self._changed:
                    queue[:] = [each for each in queue if each is not alert]
                    self._save()
