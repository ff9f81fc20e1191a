"""The server's writes. Those that are waiting share one transaction, and then one request to each witness."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import closing, nullcontext
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Generic, NamedTuple, TypeVar

from msgspec.structs import replace
from starlette.concurrency import run_in_threadpool

from ledger.client.access import Landed
from ledger.client.invitations import add_joined_witnesses
from ledger.client.local import FileAccess, need_of, wanted_for
from ledger.client.messages import Acknowledgement, ReceiptWanted
from ledger.client.replicas import head_of
from ledger.entries.admission import admit
from ledger.entries.anchors import Anchor
from ledger.entries.invitations import Join, open_invitation
from ledger.entries.members import authorise, holder_of
from ledger.entries.verdicts import Verdict
from ledger.errors import LedgerError, NotAllowedError, RefusedError, UnavailableError
from ledger.store.connections import explained, open_database
from ledger.store.snapshot import Snapshot
from ledger.store.writer import Submission
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Chain
from ledger.tlog.policy import Quorum
from ledger.tlog.proofs import InclusionProof
from ledger.trust.receipts import make_receipt
from ledger.witness.clock import ClockReading
from ledger.witness.peers import Need

T = TypeVar("T")
RETRY_SECONDS = 20.0
VerdictCheck = Callable[[Verdict], None]  # raises unless the verdict is true
Item = TypeVar("Item")
Result = TypeVar("Result")


class Batcher(Generic[Item, Result]):
    """Runs `work` in one thread on all the items that are waiting.

    `work` takes the items in the order of their arrival, and returns a result or an exception for each.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result | Exception]]) -> None:
        self._work = work
        self._waiting: SimpleQueue[tuple[Item, Future[Result]] | None] = SimpleQueue()
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, item: Item) -> Future[Result]:
        future = Future[Result]()
        future.set_running_or_notify_cancel()  # so that a client who leaves cannot cancel it
        self._waiting.put((item, future))
        return future

    async def result_of(self, item: Item) -> Result:
        return await asyncio.wrap_future(self.add(item))

    def close(self) -> None:
        """Finish the items that are waiting, and stop the thread."""
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        taken: list[tuple[Item, Future[Result]] | None] = []
        while None not in taken:
            taken = [self._waiting.get()]
            taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
            batch = [each for each in taken if each]
            try:
                results = self._work([item for item, _ in batch]) if batch else []
            except Exception as error:
                results = [error] * len(batch)
            for (_, future), result in zip(batch, results, strict=True):
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)


class _Messages(NamedTuple):
    notes: Sequence[str] = ()
    attention: Sequence[str] = ()


class Sequencer:
    """Gives submissions their places in the log, gets them cosigned, and acknowledges them with receipts."""

    def __init__(self, access: FileAccess, check_verdict: VerdictCheck) -> None:
        access.check_can_write()
        with explained(access.path), closing(open_database(access.path)) as connection:
            connection.prefer_wal()  # an exported file has none, and readers would block it
        self.access, self.readers = access, access.readers
        self._check_verdict, self._one_verdict = check_verdict, asyncio.Lock()
        self._newest_waiting: dict[Quorum, Landed] = {}  # the newest entry that has waited for each quorum
        self._writes = Batcher[tuple[Submission, ClockReading], Landed](self._append)
        self._anchorings = Batcher[tuple[int, Need], _Messages](self._anchor_all)
        self._uploads = Batcher[None, _Messages](lambda waiting: [_Messages(*access.upload())] * len(waiting))
        self._stopping, self._one_newcomer = Event(), Lock()
        self._retries = Thread(target=self._keep_anchored, daemon=True)
        self._retries.start()

    def close(self) -> None:
        self._stopping.set()
        self._retries.join()
        for resource in (self._writes, self._anchorings, self._uploads):
            resource.close()

    async def read(self, reader: Callable[[Snapshot], T]) -> T:
        return await run_in_threadpool(self.readers.read, reader)

    def signer(self, unverified: Submission) -> tuple[str, Landed | None]:
        """Check a submission's signature before its body is read, and return the member who signed.

        The second result is None, unless the signing key is retired and had already logged this very entry. Raises
        NotAllowedError if the signature is false, or if its signing key is not in force for a new entry.
        """
        try:
            unverified.leaf(Chain(), 0).check_signature(self.access.log)
        except RefusedError as error:
            raise NotAllowedError(str(error)) from error
        with self.readers.snapshot() as snapshot:
            try:
                if unverified.kind == Join.kind:
                    now = self.access.time_of(ClockReading.now())
                    return open_invitation(snapshot.state, unverified.author, now).name, None
                return authorise(snapshot.state, unverified.author, None), None
            except NotAllowedError:
                holder = holder_of(snapshot.state, unverified.author)
                if holder and (earlier := _earlier(snapshot, unverified)):
                    return holder, earlier
                raise

    async def submit(self, submission: Submission) -> Landed:
        """Log a submission at the time of its arrival, and return its entry. Repeating it returns the same entry.

        Raises RefusedError if it breaks a rule, and UnavailableError if the server cannot write.
        """
        try:
            if submission.kind == Verdict.kind:
                async with self._one_verdict:
                    await run_in_threadpool(self._replay, submission)
            return await self._writes.result_of((submission, ClockReading.now()))
        except RefusedError:
            if earlier := await run_in_threadpool(self._find, submission):
                return earlier
            raise

    async def acknowledge(self, landed: Landed, since: int) -> Acknowledgement:
        """Get an entry cosigned if it needs that, and return its receipt with a proof from the size `since`."""
        messages = _Messages()
        if wanted := await run_in_threadpool(self._lacking, landed):
            self._newest_waiting[wanted.quorum] = max(
                landed, self._newest_waiting.get(wanted.quorum, landed), key=lambda x: x.index
            )
            messages = await self._anchorings.result_of((landed.index, wanted))
        if isinstance(landed.body, Join):
            problems = await run_in_threadpool(self._add_witnesses, landed.body.name)
            messages = messages._replace(attention=[*messages.attention, *problems])
        answer = await run_in_threadpool(self._acknowledgement, landed, since, messages)
        if self.access.peers.mirrors:  # last, so that they hold every checkpoint that the client is about to remember
            notes, attention = await self._uploads.result_of(None)
            answer = replace(answer, notes=[*answer.notes, *notes], attention=[*answer.attention, *attention])
        return answer

    def landed(self, wanted: ReceiptWanted) -> Landed:
        """Return the entry that a receipt is wanted for. By default it is the newest that is not an anchor."""
        with self.readers.snapshot() as snapshot:
            return Landed.at(snapshot, snapshot.last_other_than(Anchor.kind) if wanted.index is None else wanted.index)

    def _append(self, submissions: list[tuple[Submission, ClockReading]]) -> list[Landed | LedgerError]:
        try:
            return self.access.append_all([(each, self.access.time_of(arrival)) for each, arrival in submissions])
        except (LedgerError, OSError) as error:  # the operator's to mend, and not the author's
            raise UnavailableError(f"the server cannot write: {error}") from error

    def _add_witnesses(self, only: str | None = None) -> list[str]:
        with self._one_newcomer:  # each rewrites the file of witnesses
            return add_joined_witnesses(self.access, only)

    def _find(self, submission: Submission) -> Landed | None:
        with self.readers.snapshot() as snapshot:
            return _earlier(snapshot, submission)

    def _replay(self, submission: Submission) -> None:
        """Check a verdict before it is logged, because a false one would fail every reader's `verify` for good."""
        now = self.access.time_of(ClockReading.now())
        with self.readers.snapshot() as snapshot:
            leaf = submission.leaf(Chain(snapshot.size()), now)
            verdict = submission.parsed(leaf)
            admit(snapshot.state, leaf, verdict, submission.body, snapshot)
        assert isinstance(verdict, Verdict)
        self._check_verdict(verdict)

    def _lacking(self, landed: Landed) -> Need | None:
        peers = self.access.peers
        with self.readers.snapshot() as snapshot:
            need, anchoring = need_of(snapshot, landed, peers), self.access.catch_up(landed.index, peers)
            anchoring.snapshot = lambda: nullcontext(snapshot)
            wanted = wanted_for(landed, need, peers)
            return wanted if need and not anchoring.has(wanted) else None

    def _anchor_all(self, waiting: list[tuple[int, Need]]) -> list[_Messages]:
        quorums = tuple({need.quorum: None for _, need in waiting})
        anchoring = self.access.catch_up(max(position for position, _ in waiting), self.access.peers)
        anchoring.run(Need(Quorum(len(quorums), quorums), max(need.tokens for _, need in waiting)))
        return [_Messages(anchoring.notes, anchoring.attention)] * len(waiting)

    def _acknowledgement(self, landed: Landed, since: int, messages: _Messages) -> Acknowledgement:
        peers = self.access.peers
        with self.readers.snapshot() as snapshot:
            need, anchoring = need_of(snapshot, landed, peers), self.access.catch_up(landed.index, peers)
            anchoring.snapshot, anchoring.attention = lambda: nullcontext(snapshot), [*messages.attention]
            if need:
                anchoring.has(need)
                anchoring.report(need, is_new=not landed.repeated)
            receipt = make_receipt(snapshot, landed.index, need.quorum, self.access.log_key)
            proven = Checkpoint.size_in(InclusionProof.parse(receipt).note)
            head = head_of(snapshot, [since, proven])
        return Acknowledgement(
            head, receipt.decode(), landed.repeated, [*messages.notes, *anchoring.notes], anchoring.attention
        )

    def _keep_anchored(self) -> None:
        """Retry missing cosignatures, so that a witness who returns in time is asked even if nobody writes."""
        while not self._stopping.wait(RETRY_SECONDS):
            try:
                # The newest entry may need fewer witnesses than a forecast before it does.
                entries = [self.landed(ReceiptWanted()), *self._newest_waiting.copy().values()]
                lacking = [(each.index, wanted) for each in entries if (wanted := self._lacking(each))]
                if paced := self.access.peers.paced_need:  # a write that met its quorum without them did not wait
                    lacking.append((entries[0].index, paced))
                for asked in [*map(self._anchorings.add, lacking)]:
                    asked.result()
                self._uploads.add(None).result()
                self._add_witnesses()
            except (LedgerError, OSError):
                continue  # the next write meets the same trouble, and reports it


def _earlier(snapshot: Snapshot, submission: Submission) -> Landed | None:
    position = snapshot.recently_signed(submission.signature)
    return None if position is None else Landed.at(snapshot, position)
