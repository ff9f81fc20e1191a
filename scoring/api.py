"""What a reader does with an open ledger. All but `cautions` verify the log first, and none writes to it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

from ledger import times
from ledger.entries.outcomes import Series
from ledger.entries.studies import design_of
from ledger.entries.verdicts import Verdict
from ledger.errors import RefusedError
from ledger.progress import Progress, unwatched
from ledger.study.history import Vintage, read_history
from ledger.study.life import Life
from ledger.trust.beliefs import Identities, Trust
from ledger.trust.reader import TrustedLog

from .core.replay import replay_verdicts

if TYPE_CHECKING:
    from ledger.client.book import Ledger
    from ledger.reading.trust import File

    from .report.scored import Scored
    from .report.status import Status


@dataclass(frozen=True)
class Verification:
    """A ledger that passed every check. `replayed` are the studies whose published verdicts were found true."""

    key: str
    size: int
    root: bytes
    kinds: dict[str, int]
    replayed: list[Life]
    identities: Identities
    unchanged: int  # entries that were byte for byte those verified here before, and were not checked again
    first_sight: bool
    extends: dict[str, int]
    cosigned_size: int
    tokens: int
    verified_tokens: int
    notes: tuple[str, ...]
    attention: tuple[str, ...]


def verify(
    book: "Ledger", *, trust: "Trust | File | None" = None, full: bool = False, progress: Progress = unwatched
) -> Verification:
    """Check every entry, and replay every published verdict. Raises VerificationError at the first fault."""
    return replay(book, trust=trust, full=full, progress=progress)


def replay(
    book: "Ledger",
    study: str | None = None,
    *,
    trust: "Trust | File | None" = None,
    full: bool = False,
    progress: Progress = unwatched,
) -> Verification:
    """As `verify`, but with a study it replays only that one's verdict, and refuses if there is none."""
    with book.trusted_log(trust, progress, full=full) as trusted:
        verified, evidence = trusted.verified, trusted.evidence
        return Verification(
            key=verified.log.text,
            size=verified.checkpoint.size,
            root=verified.checkpoint.root,
            kinds={kind: len(positions) for kind, positions in verified.replay_state.positions.items()},
            replayed=replay_verdicts(trusted, study, progress),
            identities=trusted.identities,
            unchanged=verified.resumed_at,
            first_sight=trusted.first_sight,
            extends=trusted.extends,
            cosigned_size=evidence.cosigned_size,
            tokens=evidence.tokens,
            verified_tokens=evidence.good_tokens,
            notes=trusted.notes,
            attention=_warned(book, trusted),
        )


def score(
    book: "Ledger",
    study: str,
    *,
    vintage: Vintage = "first",
    trust: "Trust | File | None" = None,
    progress: Progress = unwatched,
) -> "Scored":
    """Replay a study to its report and tables. A shadow study is refused before its cutoff."""
    from .report.scored import score_study

    if vintage not in get_args(Vintage):
        raise RefusedError("the vintage is first or latest")
    with book.trusted_log(trust, progress) as trusted:
        scored = score_study(trusted, study, vintage, progress)
    return replace(scored, notes=trusted.notes, attention=_warned(book, trusted))


def status(
    book: "Ledger", study: str | None = None, *, models: Collection[str] = (), progress: Progress = unwatched
) -> "Status":
    """Where each study stands, with no score. With `models`, other teams' troubles need no attention."""
    from .report.status import ledger_status

    now, in_use = times.now(), book.access.usual_witnesses  # first, so that no deadline passes during the reading
    with book.trusted_log(progress=progress) as trusted:
        return ledger_status(trusted, now, study, [models] if isinstance(models, str) else models, in_use)


def cautions(book: "Ledger", study: str) -> list[str]:
    """What `ledger study register` warns of in a registered study's design."""
    from .planning.checks import design_cautions

    with book.access.view() as view:
        design = design_of(view.state, study)
        return design_cautions(design, Series(view.state, design.series).everything())


def check_verdict(book: "Ledger", verdict: Verdict) -> None:
    """Raise FalseVerdictError unless a verdict that is about to be logged is true."""
    from .core.judging import Judging

    with book.trusted_log() as trusted:
        history = read_history(trusted, verdict.study, verdict.size)
    Judging(history).check(verdict, "the verdict")


def _warned(book: "Ledger", trusted: TrustedLog) -> tuple[str, ...]:
    book.warn(trusted.attention, depth=4)
    return trusted.attention
