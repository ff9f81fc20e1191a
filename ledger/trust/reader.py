"""Verifying a ledger as one reader: against that reader's policy, roots and remembered checkpoints."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Literal

from ledger import times
from ledger.errors import LedgerError, UnavailableError, VerificationError
from ledger.progress import Progress, unwatched
from ledger.store.replay import Replay, VerifiedLog, verify
from ledger.store.replay_state import ReplayCache, ReplayState
from ledger.store.snapshot import snapshot_of
from ledger.tlog.checkpoint import Checkpoint
from ledger.trust.beliefs import Identities, Trust
from ledger.trust.clock_alerts import clock_alerts
from ledger.trust.evidence import Evidence
from ledger.trust.memory import FORGET, REMEMBERED, Memory, check_held, first_sight, name_of_log, name_of_place

# When the rows that this machine verified before are compared with what they were. "first" is before the log is
# yielded. "last" is as the block ends, which spares a second reading of those that it reads, so the block must have no
# effect. "daily" is as "last", but it compares only those that it reads if the file was found whole within a day.
Rereading = Literal["first", "last", "daily"]


@dataclass(frozen=True)
class TrustedLog:
    """A verified log that has also been checked against one reader's policy and remembered checkpoints."""

    verified: VerifiedLog
    evidence: Evidence
    trust: Trust
    extends: dict[str, int]  # the size of each earlier checkpoint that the log extends, by its name
    first_sight: bool
    notes: tuple[str, ...]
    cache: ReplayCache
    is_whole: bool  # every row is compared, and not only those that are read

    @property
    def identities(self) -> Identities:
        return self.trust.identities

    def at(self, mark: str, progress: Progress = unwatched) -> "TrustedLog":
        """Return the log as it stood at an earlier checkpoint, which is named by its `Checkpoint.mark`.

        Raises RefusedError if the mark is malformed, and VerificationError if the log does not extend that checkpoint.
        """
        whole, replay = self.verified, Replay(self.verified.snapshot)
        checkpoint = Checkpoint.marked(mark, whole.log, whole.checkpoint.size, whole.replay.root_at)
        if checkpoint.size == whole.checkpoint.size:
            return self
        for size in replay.extend(islice(whole.snapshot.rows(), checkpoint.size)):
            progress("Verifying", size, checkpoint.size)
        replay.check_checkpoint(checkpoint)
        replay.settle()
        verified = VerifiedLog(whole.log, checkpoint, replay.state, replay.replay_state, 0, whole.snapshot, replay)
        evidence = Evidence(verified, self.trust)
        evidence.check_against_policy()
        return replace(self, verified=verified, evidence=evidence)

    @property
    def attention(self) -> tuple[str, ...]:
        return clock_alerts(self.verified.replay_state, times.now()).attention


@contextmanager
def trusted_log(
    path: Path,
    trust: Trust,
    home: Path,
    progress: Progress = unwatched,
    *,
    full: bool = False,
    reread: Rereading = "first",
) -> Iterator[TrustedLog]:
    """Verify a ledger, check it against the reader's trust and memory, remember it, and yield it while it is open.

    `home` holds the remembered checkpoints and the replay cache, and `full` ignores that cache. Raises
    VerificationError if a check fails, and UnavailableError if a file cannot be read now.
    """
    with closing(Memory.of_reader(home)) as memory:
        cache, names, earlier = ReplayCache(home), [name_of_place(path)], None
        # Read the memory before the snapshot begins. If another process remembered a newer checkpoint in between, the
        # snapshot would look like a rollback.
        with suppress(VerificationError), snapshot_of(path) as glance:  # the full check names damage better
            names.append(name_of_log(glance.log))
            earlier = None if full else cache.load(glance.log)
        remembered = [known.note for name in names if (known := memory.recall(name))]
        is_whole = not (earlier and reread == "daily" and cache.was_whole_lately(path))
        with _verified(path, cache, earlier, progress, lazily=reread != "first", is_whole=is_whole) as verified:
            snapshot = verified.snapshot
            if names[1:] != [name_of_log(verified.log)]:
                raise UnavailableError(f"{path} was replaced while it was being read; try again")
            trust.check_log(verified.log)
            extends = {whose: check_held(snapshot, note, whose).size for whose, note in trust.held.items()}
            for note in remembered:
                size = check_held(snapshot, note, REMEMBERED, FORGET).size
                extends[REMEMBERED] = max(size, extends.get(REMEMBERED, 0))
            cache.store(verified.log, verified.replay_state, verified.replay.bytes_replayed)
            evidence = Evidence(verified, trust)
            evidence.check_against_policy()
            notes = [] if remembered else [first_sight(verified.log)]
            try:
                memory.remember(names, verified.log, verified.checkpoint)
            except UnavailableError as error:
                notes = [f"Nothing was remembered for next time: {error}"]
            notes += clock_alerts(verified.replay_state, times.now()).notes
            yield TrustedLog(verified, evidence, trust, extends, not remembered, tuple(notes), cache, is_whole)


@contextmanager
def _verified(
    path: Path, cache: ReplayCache, earlier: ReplayState | None, progress: Progress, *, lazily: bool, is_whole: bool
) -> Iterator[VerifiedLog]:
    try:
        with snapshot_of(path) as snapshot:
            verified = verify(snapshot, earlier, progress, lazily=lazily)
            try:
                yield verified
            except LedgerError as error:
                if isinstance(error, VerificationError) or is_whole:
                    verified.check_unchanged()  # damage may be the cause, and is the graver news
                raise
            if is_whole:
                verified.check_unchanged()
                cache.note_whole(path, is_whole=True)
    except VerificationError:
        cache.note_whole(path, is_whole=False)
        raise
