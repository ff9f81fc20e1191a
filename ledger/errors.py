"""The three ways in which an operation fails."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class LedgerError(Exception):
    """A failure whose message is meant for the user."""


class VerificationError(LedgerError):
    """The log, or a proof about it, is not what it claims to be."""

    def __init__(self, message: str, evidence: Mapping[str, bytes] | None = None) -> None:
        super().__init__(message)
        self.evidence = evidence or {}  # signed notes that show the fault, by title


class RefusedError(LedgerError):
    """The request is wrong, and nothing was written."""


class UnavailableError(LedgerError):
    """The disk or a lock got in the way. It is safe to retry."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Start the message of any refusal with the place that it concerns."""
    try:
        yield
    except RefusedError as error:
        raise RefusedError(f"{place}: {error}") from error
