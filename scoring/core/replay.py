"""Replaying published verdicts on a ledger that has passed its checks."""

from collections.abc import Iterable
from typing import NamedTuple

from ledger import times
from ledger.entries.rulings import check_readable, is_published
from ledger.entries.studies import design_of
from ledger.entries.verdicts import VERDICTS
from ledger.errors import RefusedError
from ledger.progress import Progress, unwatched
from ledger.study.history import History, read_history
from ledger.study.life import Life
from ledger.trust.reader import TrustedLog


class Replayed(NamedTuple):
    """The studies whose verdicts are true, and a sentence for each eligible result that the current rules deny."""

    studies: list[Life]
    denials: list[str]


def readable_history(trusted: TrustedLog, study: str, now: int | None = None) -> History:
    """Return all that a score of the study reads. Raises RefusedError for a live study before its cutoff."""
    state = trusted.verified.state
    if not is_published(state, study):
        check_readable(state, design_of(state, study), times.now())
    return read_history(trusted, study, now=now)


def published_studies(trusted: TrustedLog, study: str | None = None) -> list[str]:
    """Return the studies that have a verdict, or only the one that is named. Raises RefusedError if it has none."""
    state = trusted.verified.state
    if study is not None and not is_published(state, design_of(state, study).name):
        raise RefusedError(f"{study} has no published verdict to replay; `ledger score` scores it as it stands")
    return [study] if study else [record.body.study for record in VERDICTS.all(state)]


def replay_verdicts(histories: Iterable[History], progress: Progress = unwatched) -> Replayed:
    """Recompute the published verdicts of some studies.

    Raises VerificationError at the first verdict that is false, or that the reader's policy does not bear out.
    """
    replayed = Replayed([], [])
    for history in histories:
        from .judging import Judging  # SciPy is slow to import, and a ledger with no verdict needs none

        judging = Judging(history, progress=progress)
        judging.candidates()
        replayed.studies.append(history.life)
        replayed.denials.extend(judging.denials.values())
    return replayed
