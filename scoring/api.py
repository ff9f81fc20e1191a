"""What a reader does with an open ledger. All but `cautions` verify the log first, and none writes to it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

from ledger import times
from ledger.errors import RefusedError
from ledger.kinds.outcomes import Series
from ledger.kinds.studies import design_of
from ledger.kinds.verdicts import Verdict
from ledger.progress import Progress, unwatched
from ledger.studies.history import read_history
from ledger.studies.life import Life
from ledger.studies.vintages import Vintage
from ledger.trust.beliefs import Identities, Trust
from ledger.trust.reader import Checked

from .core.replay import replay_verdicts

if TYPE_CHECKING:
    from ledger.api.book import Ledger
    from ledger.reading.trust import File

    from .report.scored import Scored
    from .watching.health import Status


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
    with book.checked(trust, progress, full=full) as checked:
        verified, evidence = checked.verified, checked.evidence
        return Verification(
            key=verified.log.text,
            size=verified.checkpoint.size,
            root=verified.checkpoint.root,
            kinds={kind: len(positions) for kind, positions in verified.tally.positions.items()},
            replayed=replay_verdicts(checked, study, progress),
            identities=checked.identities,
            unchanged=verified.resumed_at,
            first_sight=checked.first_sight,
            extends=checked.extends,
            cosigned_size=evidence.cosigned_size,
            tokens=evidence.tokens,
            verified_tokens=evidence.good_tokens,
            notes=checked.notes,
            attention=_warned(book, checked),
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
    with book.checked(trust, progress) as checked:
        scored = score_study(checked, study, vintage, progress)
    return replace(scored, notes=checked.notes, attention=_warned(book, checked))


def status(
    book: "Ledger", study: str | None = None, *, models: Collection[str] = (), progress: Progress = unwatched
) -> "Status":
    """Where each study stands, with no score. With `models`, other teams' troubles need no attention."""
    from .watching.health import ledger_status

    now, in_use = times.now(), book.access.usual_witnesses  # first, so that no deadline passes during the reading
    with book.checked(progress=progress) as checked:
        return ledger_status(checked, now, study, [models] if isinstance(models, str) else models, in_use)


def cautions(book: "Ledger", study: str) -> list[str]:
    """What `ledger study register` warns of in a registered study's design."""
    from .planning.outlook import design_cautions

    with book.access.view() as view:
        design = design_of(view.state, study)
        return design_cautions(design, Series(view.state, design.series).everything())


def check_verdict(book: "Ledger", verdict: Verdict) -> None:
    """Raise FalseVerdictError unless a verdict that is about to be logged is true."""
    from .core.judging import Judging

    with book.checked() as checked:
        history = read_history(checked, verdict.study, verdict.size)
    Judging(history).check(verdict, "the verdict")


def _warned(book: "Ledger", checked: Checked) -> tuple[str, ...]:
    book.warn(checked.attention, depth=4)
    return checked.attention
