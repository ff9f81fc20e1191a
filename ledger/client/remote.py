"""A ledger on a server. Keys stay on this machine, and every checkpoint, entry and receipt is checked."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, cast

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.drafts import Drafter, Signing, View
from ledger.client.http import HttpClient, StrangeAnswerError
from ledger.client.known_servers import check_server_url
from ledger.client.messages import MAX_ENTRY_BYTES, Acknowledgement, Question, ReceiptWanted, Signed
from ledger.client.server_view import Pins, ServerView
from ledger.entries.anchors import Anchor
from ledger.entries.base import Body, Role
from ledger.entries.forecasts import Forecasts
from ledger.entries.members import authorise
from ledger.entries.outcomes import Values
from ledger.entries.replacements import REPLACEMENTS
from ledger.entries.verdicts import Verdict
from ledger.errors import LedgerError, RefusedError, UnavailableError, VerificationError
from ledger.keys import DEFAULT_KEY, Keyring, PrivateKey, public_key
from ledger.progress import Progress, unwatched
from ledger.store.database import journals_of
from ledger.store.replay_state import CLOCK_TOLERANCE
from ledger.store.snapshot import Snapshot, snapshot_of
from ledger.store.writer import Submission
from ledger.tlog import canonical, merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.policy import Cosigned
from ledger.trust.beliefs import Trust
from ledger.trust.memory import FORGET, REMEMBERED, check_held, first_sight, name_of_log, name_of_place
from ledger.trust.receipts import check_receipt
from ledger.urls import shown_url
from ledger.witness.peers import need_of_study

if TYPE_CHECKING:
    from ledger.client.replicas import ReplicaSource
    from ledger.client.static_files import StaticSource


class ServerAccess(Access):
    def __init__(self, url: str, keyring: Keyring, key_name: str = DEFAULT_KEY, token: str | None = None) -> None:
        super().__init__(keyring, key_name)
        self.url, self.token = check_server_url(url), token
        self._http, self._name = HttpClient(self.url, token), f"url {self.url}"
        stem = sha256(self.url.encode()).hexdigest()[:32]
        self._replica = keyring.home / "replicas" / f"{stem}.db"
        self._pins = Pins(keyring, keyring.home / "studies" / stem)
        self._notes: list[str] = []

    def __str__(self) -> str:
        return shown_url(self.url)

    def close(self) -> None:
        super().close()
        self._http.close()

    @property
    def exists(self) -> bool:
        return True

    @property
    def usual_witnesses(self) -> tuple[str, ...]:
        with self._reached() as found:
            return found.witnesses

    @property
    def witness_rates(self) -> dict[str, int]:
        with self._reached() as found:
            return found.witness_rates if isinstance(found, ServerView) else {}

    @contextmanager
    def view(self, study: str | None = None, *, to_sign: bool = False) -> Iterator[View]:
        with self._reached(study, to_sign) as found:
            if isinstance(found, ServerView):
                yield found
            else:
                with snapshot_of(self._replica) as snapshot:
                    yield snapshot

    @contextmanager
    def source(self) -> Iterator["ReplicaSource"]:
        from ledger.client.replicas import FileSource  # which a commit does not need

        with self.view() as view:
            yield FileSource(view) if isinstance(view, Snapshot) else cast(ServerView, view)

    def file(self, progress: Progress = unwatched) -> Path:
        with self._reached(progress=progress) as found:
            if isinstance(found, ServerView):
                self._follow(found, progress)
        return self._replica

    def forget(self) -> bool:
        try:
            log = self._first_view({}, Question()).log
        except _PlainFilesError as plain:
            log = plain.files.log
        names = [self._name, name_of_place(self._replica), name_of_log(log)]
        self._pins.forget()
        for path in (*journals_of(self._replica), self._replica):
            path.unlink(missing_ok=True)
        return sum(map(self.seen.forget, names)) > 0

    def write(self, role: Role | None, drafter: Drafter, view: View | None = None) -> Landed:
        first = view if isinstance(view, ServerView) else self._open(None, to_sign=True)
        try:
            return self._write(role, drafter, first)
        except _OvertakenError:
            # Its twin may have landed since the view was taken, and then this is a repeat and no error.
            try:
                return self._write(role, drafter, self._open(None, to_sign=True))
            except _OvertakenError as again:
                raise again.refusal from None

    def receipt(self, landed: Landed) -> bytes:
        assert landed.receipt, "a server acknowledges every write with one"
        return landed.receipt

    def anchor(self) -> Landed:
        view = self._open(None, to_sign=False)
        wanted = ReceiptWanted(since=view.checkpoint.size)
        landed = self._landed(view, self._http.ask("/v1/receipts", Acknowledgement, wanted), None)
        newest = Landed.at(view, view.checkpoint.size - 1)
        return newest.adding(landed.notes, landed.attention) if isinstance(newest.body, Anchor) else landed

    @contextmanager
    def _reached(
        self, study: str | None = None, to_sign: bool = False, progress: Progress = unwatched
    ) -> Iterator["ServerView | StaticSource"]:
        """Yield a view of the server. If the URL has only plain files, yield those, once the replica holds them."""
        found: ServerView | StaticSource
        try:
            found = self._open(study, to_sign)
        except _PlainFilesError as plain:
            found = plain.files
            held = [known.note for name in (self._name, name_of_log(found.log)) if (known := self.seen.recall(name))]
            for note in held:
                found.hold_to(note, REMEMBERED, FORGET)
            self._follow(found, progress)
            with snapshot_of(self._replica) as snapshot:  # the files have no proofs, so only now is that sure
                for note in held:
                    check_held(snapshot, note, REMEMBERED, FORGET)
        try:
            yield found
        finally:
            if not to_sign:  # a write remembers a later one, with one wait for the disk
                self._remember(found)

    def _follow(self, source: "ReplicaSource", progress: Progress) -> None:
        from ledger.client.replicas import Replica

        self.keyring.make_folder(self._replica.parent)
        Replica(self._replica, self.keyring.home).follow(source, progress, recheck=False)  # `trusted_log` does that

    def _first_view(self, held: Mapping[str, bytes], question: Question) -> ServerView:
        try:
            return ServerView(self._http, held, self._pins, question)
        except StrangeAnswerError as error:
            from ledger.client.static_files import StaticSource

            try:
                files = StaticSource(lambda name, shape: self._http.ask(f"/{name}", shape))
            except (StrangeAnswerError, RefusedError):
                raise StrangeAnswerError(f"{error}. Nor has it the files of `ledger site`") from None
        raise _PlainFilesError(f"{self} has the plain files of `ledger site`, which can only be read", files)

    def _open(self, study: str | None, to_sign: bool) -> ServerView:
        """Open a view that must extend what was seen at this URL, and what was seen elsewhere of the same ledger."""
        author = public_key(next(self.keyring.member_keys(self.key_name))) if to_sign else None
        here = self.seen.recall(self._name)
        anywhere = self.seen.recall(name_of_log(here.log)) if here else None
        held = {name: known.note for name, known in {REMEMBERED: here, "the verified one": anywhere}.items() if known}
        view = self._first_view(held, Question(study=study and study[:1200], author=author))
        if not here:
            if anywhere := self.seen.recall(name_of_log(view.log)):
                view.hold_to(anywhere.note, REMEMBERED)
            else:
                self._notes = [first_sight(view.log)]
        return view

    def _remember(self, view: "ServerView | StaticSource") -> None:
        """Another view may have been remembered meanwhile, and a server must not get away with a fork in either."""
        checkpoint = view.checkpoint
        while True:
            try:
                newer = self.seen.advance(self._name, view.remembered, view.log, checkpoint)
            except UnavailableError as error:
                self._notes = [f"Nothing was remembered for next time: {error}"]
                return
            if newer and isinstance(view, ServerView):
                view.hold_to(newer, REMEMBERED)
            elif newer:  # plain files have no proofs, and are read through the replica
                with snapshot_of(self._replica) as snapshot:
                    check_held(snapshot, newer, REMEMBERED, FORGET)
            view.remembered = newer or checkpoint.note
            if Checkpoint.size_in(view.remembered) >= checkpoint.size:
                return

    def _signer(self, view: View, role: Role | None) -> tuple[PrivateKey, str]:
        key = self.key_in(view.state)
        return key, authorise(view.state, public_key(key), role)

    def _replica_of(self, view: ServerView) -> AbstractContextManager[View]:
        self._follow(view, unwatched)
        return snapshot_of(self._replica)

    def _write(self, role: Role | None, drafter: Drafter, view: ServerView) -> Landed:
        key, member = self._signer(view, role)
        # An unproven row could change what an oracle signs or leaves out.
        with self._replica_of(view) if role == "oracle" else nullcontext(view) as log:
            content, notes, attention, timing = drafter(log, Signing(member, times.now()))
            content = content.linked(log.state, log) if isinstance(content, Values) else content
        if isinstance(content, int):
            wanted = ReceiptWanted(content, view.checkpoint.size)
            return self._landed(view, self._http.ask("/v1/receipts", Acknowledgement, wanted), content)
        sent = Submission.sign(content, view.log, key)
        if len(sent.body) > MAX_ENTRY_BYTES:
            raise RefusedError(f"a server takes {MAX_ENTRY_BYTES >> 20} MiB in one entry at most; split the file")
        if not _is_sealed(content):
            self._remember(view)  # or a server could take this in a fork, fail to answer, and drop the fork unseen
        signed = Signed(sent.format, sent.kind, sent.author, sent.body_sha256, sent.signature, view.checkpoint.size)
        try:
            is_slow = isinstance(content, Verdict)  # it is replayed before it is acknowledged
            acknowledgement = self._http.ask("/v1/entries", Acknowledgement, sent.body, signed, is_slow=is_slow)
        except LedgerError as error:
            self._remember(view)  # a sealed forecast too may rest on what a fork showed
            if isinstance(error, RefusedError) and not _replaces(content):
                raise _OvertakenError(error) from error
            raise
        landed = self._landed(view, acknowledgement, sent)
        if abs(apart := landed.time - times.now()) > CLOCK_TOLERANCE and not landed.repeated:
            side = "ahead of" if apart > 0 else "behind"
            notes += (f"The log's clock is {times.show_duration(abs(apart))} {side} this machine's.",)
        return landed.adding(notes, attention).adding(*timing(landed.time, landed.witnessed_at))

    def _landed(self, view: ServerView, answer: Acknowledgement, expected: Submission | int | None) -> Landed:
        view.advance(answer.head)
        receipt = check_receipt(answer.receipt.encode(), Trust())
        check_held(view.head, receipt.checkpoint.note, "the receipt's checkpoint")
        leaf = receipt.leaf
        if isinstance(expected, Submission):
            is_ours = (leaf.author, leaf.signature) == (expected.author, expected.signature)
        else:
            is_ours = expected in (leaf.index, None)
        if not is_ours or receipt.log != view.log:
            raise VerificationError("the server answered with a receipt for another entry")
        self._remember(view)
        body = (
            expected.parsed(leaf) if isinstance(expected, Submission) else receipt.body or view.entry(leaf.index).body
        )
        notes, self._notes = (*self._notes, *answer.notes[:40]), []
        digest, receipt_bytes = merkle.leaf_hash(canonical.encode(leaf)), answer.receipt.encode()
        landed = Landed(leaf.index, leaf.time, digest, body, answer.repeated, notes, receipt=receipt_bytes)
        # Only the whole log shows which of its quorums is in force.
        is_replaced = isinstance(body, Forecasts) and bool(REPLACEMENTS.run(view.state, body.study))
        with self._replica_of(view) if is_replaced else nullcontext(view) as log:
            is_new = isinstance(expected, Submission)
            return _judged(landed, log, receipt.cosigned, answer.attention[:40], is_new=is_new)


class _PlainFilesError(RefusedError):
    def __init__(self, message: str, files: "StaticSource") -> None:
        super().__init__(message)
        self.files = files


class _OvertakenError(Exception):
    def __init__(self, refusal: RefusedError) -> None:
        self.refusal = refusal


def _is_sealed(body: Body) -> bool:
    return isinstance(body, Forecasts) and all(each.key_sha256 for each in body.attempts)


def _replaces(body: Body) -> bool:
    """A server can give a replacement a future number. A quiet retry would leave that copy to undo a later one."""
    return isinstance(body, Forecasts) and any(each.replacement is not None for each in body.attempts)


def _judged(landed: Landed, view: View, cosigned: Cosigned, said: list[str], *, is_new: bool) -> Landed:
    """Whether a study's quorum cosigned in time is read from the receipt, whatever the server says."""
    need = need_of_study(view.state, landed.body, landed.time, landed.index)
    if (met_at := need.quorum.met_at(cosigned)) is None:
        found = [need.lack(landed.index)]
    else:
        found = need.lateness(landed.index, met_at) if is_new else []
    landed = replace(landed, witnessed_at=met_at or None)
    return landed.adding(attention=said + [each for each in found if not any(each in text for text in said)])
