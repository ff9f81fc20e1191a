"""The three ways in which an operation fails, and the particular cases that a program may want to tell apart."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class LedgerError(Exception):
    """A failure whose message is meant for the user."""


class VerificationError(LedgerError):
    """The log, or a proof about it, is not what it claims to be."""

    def __init__(self, message: str, evidence: Mapping[str, bytes] | None = None) -> None:
        super().__init__(message)
        self.evidence = evidence or {}  # signed notes that show the fault, by title


class ForkError(VerificationError):
    """The ledger does not extend a checkpoint from before: it was rolled back, rewritten or replaced."""


class FalseVerdictError(VerificationError):
    """A verdict does not follow from the entries that it read."""


class RefusedError(LedgerError):
    """The request is wrong, and nothing was written."""


class NotFoundError(RefusedError):
    """There is no such ledger, study, model, series or entry."""


class NotAllowedError(RefusedError):
    """The signing key or the read token does not allow the request."""


class ConflictError(RefusedError):
    """The ledger already holds a different value for the same thing, and the first value stands."""


class UnavailableError(LedgerError):
    """The disk, a lock or the network got in the way. It is safe to retry."""


class AttentionWarning(UserWarning):
    """The operation succeeded, but someone should act on what it found. The command line exits 4."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Prefix the message of any RefusedError in the block with `place`, such as a file or a line."""
    try:
        yield
    except RefusedError as error:
        raise type(error)(f"{place}: {error}") from error
