"""Holding a ledger to a checkpoint from before."""

from ledger.errors import VerificationError
from ledger.storage.snapshot import Snapshot, blaming
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import Note


def check_held(snapshot: Snapshot, note: bytes, whose: str, remedy: str = "") -> Checkpoint:
    """Raise, with both signed checkpoints as evidence, unless the ledger has only grown since `note`."""
    current = snapshot.checkpoint

    def conflict(problem: str) -> VerificationError:
        evidence = {whose.capitalize(): note, "This file's checkpoint": current.note}
        return VerificationError(f"{problem}. {remedy}" if remedy else problem, evidence)

    with blaming(f"{whose} is not a signed note"):
        Note.parse(note)
    try:
        held = Checkpoint.open(note, snapshot.log)
    except VerificationError as error:
        raise conflict(f"{whose} is not one of this ledger, or the ledger's key has changed: {error}") from error
    if held.size > current.size:
        raise conflict(
            f"entry {current.size}: it is missing; {whose} counts {held.size}, so this file was rolled back: "
            "it is an older copy, or has lost its tail"
        )
    try:
        snapshot.check_extends(held.size, held.root)
    except VerificationError as error:
        problem = f"the history was rewritten since {whose}: the first {held.size} entries differ, which is a fork"
        raise conflict(problem) from error
    return held
