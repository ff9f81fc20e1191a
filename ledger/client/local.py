"""A ledger in a file: founding it, and writing to it with the log's own key."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.drafts import Drafter, Signing, View
from ledger.entries.anchors import Anchor
from ledger.entries.base import Role, check_name
from ledger.entries.members import Genesis, authorise
from ledger.entries.studies import AnyStudy
from ledger.errors import LedgerError, RefusedError, VerificationError
from ledger.files import check_parent
from ledger.keys import DEFAULT_KEY, Keyring, PrivateKey, public_key
from ledger.progress import Progress, unwatched
from ledger.store.connections import check_no_leftovers
from ledger.store.database import check_locks
from ledger.store.replay_state import CLOCK_TOLERANCE, ReplayCache
from ledger.store.snapshot import Readers, Snapshot, snapshot_of
from ledger.store.writer import Submission, Tip, Writer, found
from ledger.tlog.note import VerifierKey
from ledger.trust.memory import Memory, check_held, name_of_log, name_of_place
from ledger.trust.receipts import make_receipt
from ledger.witness.clock import ClockReading, LogClock
from ledger.witness.peers import Need, Peers, need_of_study

if TYPE_CHECKING:
    from ledger.client.replicas import ReplicaSource
    from ledger.witness.anchoring import Anchoring

_RESTORED = (
    "Writing here would fork the log, so nothing was written. Run `ledger restore` with a mirror or the newest copy of "
    "the ledger, with its -wal file. If it is lost for good, start a new ledger; or run `ledger forget --signed` to go "
    "on here, and every witness and reader who saw the lost entries will refuse this one"
)


class FileAccess(Access):
    def __init__(self, path: Path, keyring: Keyring, key_name: str = DEFAULT_KEY) -> None:
        super().__init__(keyring, key_name)
        self.path, self.anchors_later = path, bool(when := os.environ.get("LEDGER_ANCHOR"))
        if when and when != "later":
            raise RefusedError("LEDGER_ANCHOR must be `later`, or unset")
        self.signed = Memory(keyring.home / "signed.db", hasty=True)
        self._writer: Writer | None = None
        self._writing = Lock()

    def __str__(self) -> str:
        return str(self.path)

    def close(self) -> None:
        with self._writing:
            for resource in (vars(self).get("readers"), self._writer, self.signed, self.seen):
                if resource:
                    resource.close()
            self._writer = None

    @property
    def exists(self) -> bool:
        return self.path.exists()

    def view(self, study: str | None = None, *, to_sign: bool = False) -> AbstractContextManager[Snapshot]:
        return self.snapshot()

    def snapshot(self) -> AbstractContextManager[Snapshot]:
        """Return a snapshot. After a first write the file stays open, because more are likely to follow."""
        return self.readers.snapshot() if self._writer else snapshot_of(self.path)

    @cached_property
    def readers(self) -> Readers:
        return Readers(self.path, self.log)

    def file(self, progress: Progress = unwatched) -> Path:
        return self.path

    @contextmanager
    def source(self) -> Iterator["ReplicaSource"]:
        from ledger.client.replicas import FileSource

        with self.snapshot() as snapshot:
            yield FileSource(snapshot)

    def forget(self) -> bool:
        ReplayCache(self.keyring.home).discard(self.log)
        return self.seen.forget(name_of_place(self.path)) | self.seen.forget(name_of_log(self.log))

    @cached_property
    def log_key(self) -> PrivateKey:
        return self.keyring.log_key(self.log)

    @cached_property
    def peers_path(self) -> Path:
        return self.keyring.log_path(self.log.key).with_suffix(".json")

    @property
    def peers(self) -> Peers:
        """Read each time, so that a server or a notebook sees a witness that was added meanwhile."""
        return Peers.load(self.peers_path)

    @property
    def usual_witnesses(self) -> tuple[str, ...]:
        return tuple(self.peers.witnesses)

    @property
    def witness_rates(self) -> dict[str, int]:
        return self.peers.rates

    def time_of(self, reading: ClockReading) -> int:
        """Return the time to log for a reading of this machine's clock. After a jump it asks the witnesses."""
        return self._clock.time_of(reading) if self.peers_path.exists() and not self.anchors_later else reading.wall

    @cached_property
    def _clock(self) -> LogClock:
        def ask() -> int | None:  # asking gets the log cosigned, which a user who anchors later does not want yet
            return None if self.anchors_later else self.catch_up(0, self.peers).witnesses_time()

        return LogClock(self.peers_path.with_suffix(".clock"), ask)

    def write(self, role: Role | None, drafter: Drafter, view: View | None = None) -> Landed:
        _ = self.log_key, self._accepted or next(self.keyring.member_keys(self.key_name))  # passphrases before the lock
        peers, now = self.peers, self.time_of(reading := ClockReading.now())
        with self._transaction() as (snapshot, tip):
            key = self.key_in(snapshot.state)
            signing = Signing(authorise(snapshot.state, public_key(key), role), now)
            content, notes, attention, timing = drafter(snapshot, signing)
            if isinstance(content, int):
                landed = Landed.at(snapshot, content)
            else:
                landed = _append(snapshot, tip, Submission.sign(content, tip.log, key), signing.time)
                landed = landed.adding(notes, attention)
            need = need_of(snapshot, landed, peers)
        if (ahead := tip.chain.time - now) > CLOCK_TOLERANCE:
            landed = landed.adding([f"The log's clock is {times.show_duration(ahead)} ahead of this machine's."])
        if ahead := reading.wall - now:
            wrong = f"This machine's clock is {times.show_duration(ahead)} ahead of the witnesses', so it was not used."
            landed = landed.adding([wrong])
        notes, attention = (), ()
        if need and self.anchors_later:
            notes = ("It is not cosigned until you run `ledger anchor`, because LEDGER_ANCHOR=later.",)
        elif need:
            catch_up = self.catch_up(landed.index, peers)
            catch_up.run(wanted_for(landed, need, peers))
            catch_up.report(need, is_new=not landed.repeated)
            landed = replace(landed, witnessed_at=catch_up.met_at(need.quorum))
            notes, attention = tuple(catch_up.notes), tuple(catch_up.attention)
        landed = landed.adding(*timing(landed.time, landed.witnessed_at)).adding(notes, attention)
        return landed.adding(*self.upload()) if peers.mirrors else landed

    def upload(self) -> tuple[list[str], list[str]]:
        """Give the mirrors every entry so far, and return the notes and what needs attention."""
        if not (urls := self.peers.mirrors):
            return [], []
        from ledger.client.mirror_client import upload_to_all  # an HTTP client is slow to import

        return upload_to_all(urls, self.log_key, self.snapshot)

    def append_all(self, submissions: Sequence[tuple[Submission, int]]) -> list[Landed | LedgerError]:
        """Log what others signed, each at its time, with one wait for the disk. One refusal leaves the rest alone."""
        results: list[Landed | LedgerError] = []
        with self._transaction() as (snapshot, tip):
            for submission, time in submissions:
                try:
                    results.append(_append(snapshot, tip, submission, time))
                except RefusedError as error:
                    results.append(error)
        return results

    def receipt(self, landed: Landed) -> bytes:
        with self.snapshot() as snapshot:
            return make_receipt(snapshot, landed.index, need_of(snapshot, landed, self.peers).quorum, self.log_key)

    def catch_up(self, position: int, peers: Peers) -> "Anchoring":
        from ledger.witness.anchoring import Anchoring  # an HTTP client is slow to import

        pauses = self.peers_path.with_suffix(".pauses")
        return Anchoring(self.snapshot, self.append_anchor, peers, self.path, position, pauses, self.upload)

    def anchor(self, newcomer: Peers | None = None) -> Landed:
        """Ask every peer about all that is waiting. A newcomer joins them for good, if it answers first."""
        peers = self.peers.joined_by(newcomer) if newcomer else self.peers
        if not peers.everyone:
            raise RefusedError(
                "LEDGER_HOME names no witness or authority; see `ledger witness add` and `ledger authority add`"
            )
        newest = self.check_can_write()
        catch_up = self.catch_up(newest.index, peers)
        if newcomer:
            catch_up.try_out(newcomer)
            peers.save(self.peers_path)
        else:
            catch_up.run(peers.everyone)
        with self.snapshot() as snapshot:
            catch_up.report(need_of(snapshot, newest, peers), is_new=False)
            anchors = catch_up.anchors[-1:] if newcomer else catch_up.anchors  # only the last can hold a newcomer
            best = max(anchors, key=lambda each: (len(each.witnesses), len(each.tokens)), default=None)
            landed = Landed.at(snapshot, best.position) if best else newest
        return landed.adding(catch_up.notes, catch_up.attention).adding(*self.upload())

    def check_can_write(self) -> Landed:
        """Refuse a restored backup before anyone sees it, and return the newest entry that is not an anchor."""
        _ = self.log_key
        with self._transaction() as (snapshot, _):
            return Landed.at(snapshot, snapshot.last_other_than(Anchor.kind))

    def check_in_place(self) -> None:
        if self._writer:
            self._writer.check_in_place()

    def append_anchor(self, at_position: Callable[[int], Anchor]) -> Anchor:
        now = self.time_of(ClockReading.now())
        with self._transaction() as (snapshot, tip):
            anchor = at_position(tip.chain.size)
            tip.append(snapshot, Submission.sign(anchor, tip.log, tip.log_key), now)
        return anchor

    @contextmanager
    def _transaction(self) -> Iterator[tuple[Snapshot, Tip]]:
        _ = self.readers  # which needs a first snapshot of its own
        with self._writing:
            if not self._writer:
                check_locks(self.signed.path)  # now, because it is written only after the entry has landed
                self._writer = Writer(self.path, self.keyring.log_key)
            with self._writer.transaction() as (snapshot, tip):
                if (last := self.signed.recall(tip.log.text)) and last.note != tip.checkpoint.note:
                    try:
                        check_held(snapshot, last.note, "the last checkpoint signed here", _RESTORED)
                    except VerificationError as error:
                        raise RefusedError(str(error)) from error
                yield snapshot, tip
            self.signed.remember([tip.log.text], tip.log, tip.checkpoint)


def file_access(access: Access) -> FileAccess:
    """Return the access if it is to a file, and otherwise raise RefusedError."""
    if not isinstance(access, FileAccess):
        raise RefusedError("this is for the ledger's operator, and needs the path of its file in place of a URL")
    return access


def need_of(view: View, landed: Landed, peers: Peers) -> Need:
    return need_of_study(view.state, landed.body, landed.time, landed.index) or peers.usual_need


def wanted_for(landed: Landed, need: Need, peers: Peers) -> Need:
    """Return whom to wait for. A registration waits for every witness, because a reader may trust only one."""
    return peers.everyone if isinstance(landed.body, AnyStudy) else need


def _append(snapshot: Snapshot, tip: Tip, submission: Submission, time: int) -> Landed:
    leaf, body = tip.append(snapshot, submission, time)
    return Landed(leaf.index, leaf.time, tip.chain.last_hash, body, repeated=False)


DEFAULT_FOUNDER = "founder"


def found_ledger(access: FileAccess, name: str | None = None, founder: str | None = None) -> Landed:
    """Found the ledger, making its log key and, if need be, the founder's key and the sealing secret."""
    path, keyring = access.path, access.keyring
    if path.exists():
        return _already_founded(access, name, founder)
    check_no_leftovers(path)
    check_parent(path)
    check_locks(path)
    check_locks(access.signed.path)
    log_key = PrivateKey.generate()
    log = VerifierKey(name or f"prospective-ledger/{secrets.token_hex(8)}", public_key(log_key))
    genesis = Genesis(log.name, log.key, founder or DEFAULT_FOUNDER)
    check_name(genesis.founder, "member")
    keyring.provide(keyring.member_path(access.key_name))
    founder_key = next(keyring.member_keys(access.key_name))
    keyring.provide(keyring.sealing_path)
    keyring.save(log_key, keyring.log_path(log.key))
    access.seen.forget(name_of_place(path))  # this user knows that the ledger there is a new one
    try:
        found(path, genesis, founder_key, log_key, times.now())
    except FileExistsError:  # another process was quicker
        keyring.log_path(log.key).unlink()
        return _already_founded(access, name, founder)
    with access.snapshot() as snapshot:
        return Landed.at(snapshot, 0, repeated=False)


def _already_founded(access: FileAccess, name: str | None, founder: str | None) -> Landed:
    """Return the first entry if this request repeats the one that founded the ledger, and otherwise refuse it."""
    with suppress(LedgerError), access.snapshot() as snapshot:
        landed, author = Landed.at(snapshot, 0), snapshot.leaf(0).author
        genesis = landed.body
        if (
            isinstance(genesis, Genesis)
            and name in (None, genesis.origin)
            and founder in (None, genesis.founder)
            and author in map(public_key, access.keyring.member_keys(access.key_name))
        ):
            return landed
    raise RefusedError(f"{access.path} already exists, and is never overwritten; pass another path with --ledger")
