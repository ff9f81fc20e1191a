"""The operator's requests to mirrors: uploading new entries, and reading them back.

As in C2SP's tlog-mirror, an upload comes in pages that each stand alone, and the mirror says where to go on. The
messages are those of `sync`, because that protocol has no room for an entry of over 64 KiB.
"""

import time
from base64 import b64encode
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, suppress
from hashlib import sha256
from http import HTTPStatus
from threading import Thread
from typing import TypeVar

import msgspec

from ledger.client.messages import MAX_PAGE_BYTES, Head, Page, Span
from ledger.client.replicas import page_of
from ledger.client.server_view import SignedHead
from ledger.entries.anchors import anchored_size
from ledger.errors import ForkError, LedgerError, NotFoundError, UnavailableError, VerificationError
from ledger.fetching import fetch, new_pool
from ledger.keys import PrivateKey, public_key
from ledger.progress import Progress, unwatched
from ledger.store.snapshot import Snapshot
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.memory import check_held
from ledger.urls import shown_url

T = TypeVar("T")
Snapshots = Callable[[], AbstractContextManager[Snapshot]]
WAIT_SECONDS = 2.0  # the most that a dead mirror delays a cosignature
PATIENT_SECONDS = 300.0  # for a mirror that replays a long log
_BYTES_A_SECOND = 1 << 20  # the speed at which a large entry is expected to travel
_NOT_MIRRORED = (
    "it does not mirror this ledger. Send its owner the key that `ledger key show --log` prints, for "
    "`ledger witness init --log KEY --mirror`"
)


def request_statement(method: str, resource: str, query: str) -> bytes:
    """Return what the log key signs to make a request. No checkpoint can look like it, since no log's name has spaces.

    It needs no time. A repeated upload changes nothing, and a repeated read gives no entry that the first did not.
    """
    return f"prospective-ledger mirror request v1\n{method} {resource}?{query}\n".encode()


class MirrorClient:
    """One log at one mirror. After `read_head` has found a copy there, it is a source for a replica."""

    def __init__(self, url: str, log_key: PrivateKey, wait: float = PATIENT_SECONDS) -> None:
        self._url, self._log_key, self._pool = url, log_key, new_pool(wait)

    def close(self) -> None:
        self._pool.clear()

    @property
    def log(self) -> VerifierKey:
        return self._head.log

    @property
    def checkpoint(self) -> Checkpoint:
        return self._head.checkpoint

    def read_head(self, since: int = 0) -> int:
        """Return the number of entries that the mirror holds. Raises NotFoundError if it does not mirror this log."""
        return self._take(self._ask(list[Head], "head", f"since={since}"))

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        self.read_head(Checkpoint.size_in(note))
        check_held(self._head, note, whose, remedy)

    def page(self, span: Span) -> Page:
        return self._ask(Page, "entries", f"start={span.start}&stop={span.stop}")

    def upload(self, snapshots: Snapshots, progress: Progress = unwatched) -> None:
        """Return once the mirror holds all that the ledger holds now. Raises ForkError if it holds something else."""
        held, goal = self.read_head(), None
        while True:
            with snapshots() as snapshot:
                if held:
                    check_held(snapshot, self.checkpoint.note, "its checkpoint")
                if held >= (goal := goal or snapshot.size()):
                    return
                page = msgspec.json.encode(page_of(snapshot, Span(held, goal), self._log_key))
            query = f"start={held}&sha256={sha256(page).hexdigest()}"
            before, held = held, self._take(self._ask(list[Head], "entries", query, page))
            if held <= before:
                raise UnavailableError("it does not keep what it is sent")
            progress("Uploading", held, goal)

    def _take(self, heads: list[Head]) -> int:
        if not heads:
            return 0
        self._head = SignedHead.open(heads[0], {})
        if self.log.key != public_key(self._log_key):
            raise VerificationError("it answers with another ledger")
        return self.checkpoint.size

    def _ask(self, shape: type[T], name: str, query: str, body: bytes | None = None) -> T:
        method, resource = "POST" if body else "GET", f"{public_key(self._log_key).hex()}/{name}"
        signature = b64encode(self._log_key.sign(request_statement(method, resource, query))).decode()
        headers = {"Authorization": f"Log-Key {signature}", "Content-Type": "application/json"}
        url = f"{self._url}/mirror/{resource}?{query}"
        status, _, answer = fetch(self._pool, method, url, body, headers, MAX_PAGE_BYTES)
        with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            if status == HTTPStatus.OK:
                return msgspec.json.decode(answer, type=shape)
        if status in (HTTPStatus.OK, HTTPStatus.NOT_FOUND):
            raise NotFoundError(_NOT_MIRRORED)
        raise UnavailableError(f"it answered with HTTP status {status}: {answer[:200].decode(errors='replace')!r}")


def upload_to_all(urls: Sequence[str], log_key: PrivateKey, snapshots: Snapshots) -> tuple[list[str], list[str]]:
    """Upload to all mirrors at once, without waiting long for any. Return the notes, and what needs attention."""
    with snapshots() as snapshot:
        size = snapshot.size()
        newest = range(max(anchored_size(snapshot.state), size - 16), size)
        wait = WAIT_SECONDS + sum(map(snapshot.body_size, newest)) / _BYTES_A_SECOND
    failures: dict[str, Exception | None] = dict.fromkeys(urls, LedgerError("it did not answer in time"))

    def upload(url: str) -> None:
        try:
            with closing(MirrorClient(url, log_key, wait)) as mirror:
                mirror.upload(snapshots)
            failures[url] = None
        except (LedgerError, OSError) as error:
            failures[url] = error

    threads, deadline = [Thread(target=upload, args=[url], daemon=True) for url in urls], time.monotonic() + wait
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    failed = {url: error for url, error in failures.items() if error}
    notes: list[str] = []
    attention: list[str] = []
    for url, error in failed.items():
        (attention if isinstance(error, ForkError) else notes).append(f"The mirror {shown_url(url)}: {error}.")
    if len(failed) == len(urls):
        attention.append("No mirror holds the newest entries, so a dead disk would lose them.")
    return notes, attention
