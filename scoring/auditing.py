"""Replaying a study on a reader's own source of outcomes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from ledger.client.log import as_trust
from ledger.entries.outcomes import SERIES
from ledger.errors import RefusedError
from ledger.progress import Progress, unwatched
from ledger.wording import listed

from .core.replay import readable_history

if TYPE_CHECKING:
    from ledger.client.book import Ledger
    from ledger.client.committing import Audited
    from ledger.ingest.sources import Source
    from ledger.ingest.trust_files import File
    from ledger.trust.beliefs import Trust


class Findings(Struct, frozen=True):
    """One candidate's finding on the ledger's outcomes, and on the reader's."""

    candidate: str
    ledger: str
    file: str


class Replay(Struct, frozen=True):
    """A study on the reader's values. `share` of its outcomes are the reader's, and the ledger's fill the rest."""

    study: str
    share: float
    changes: bool
    findings: list[Findings]


@dataclass(frozen=True)
class StudyAudit:
    """The `values` of a table beside the ledger's, and the `replay` of a study on them."""

    values: "Audited[Any]"
    replay: Replay
    attention: tuple[str, ...]


def audit_study(
    book: "Ledger",
    table: "Source",
    study: str,
    *,
    dataset: str | None = None,
    trust: "Trust | File | None" = None,
    progress: Progress = unwatched,
    **how: Any,
) -> StudyAudit:
    """Compare a table of your own with a study's outcomes, and say whether any finding changes on your values.

    `how` has the keywords of `Ledger.audit_prices` or `Ledger.audit_outcomes`, whichever the study's outcomes need.
    `dataset`, if given, must be the study's.
    Raises what those and `score` do, and RefusedError if the table has none of the study's outcomes.
    """
    import numpy as np

    from .core.judging import Judging  # SciPy is slow to import
    from .core.observations import Observations

    trust = as_trust(trust)
    with book.trusted_log(trust, progress) as trusted:
        history = readable_history(trusted, study)
        design, notes = history.design, trusted.notes
        is_hourly = SERIES.get(trusted.verified.state, design.dataset)
    if (named := dataset or (is_hourly and how.get("series"))) and named != design.dataset:
        raise RefusedError(f"the study {study} reads {design.dataset}, and not {named}")
    values: Audited[Any]
    if is_hourly:
        how.pop("series", None)
        values = book.audit_prices(table, design.dataset, trust=trust, **how)
    else:
        values = book.audit_outcomes(table, design.dataset, study=study, trust=trust, **how)
    theirs, ours = values.grid(design), history.outcomes.grid(design)
    both = np.where(np.isnan(theirs), ours, theirs)
    own, wanted = (int((~np.isnan(Observations.of(grid, design).outcomes)).sum()) for grid in (theirs, both))
    if not own:
        raise RefusedError(f"the file has no outcome of {study}, from {history.life.first_origin} on")
    before, after = (Judging(each, progress=progress).candidates() for each in (history, history.on_outcomes(both)))
    findings = [Findings(name, before[name].finding, after[name].finding) for name in design.candidates]
    attention = []
    if changed := [f"{x.candidate} is {x.file}, not {x.ledger}" for x in findings if x.ledger != x.file]:
        attention.append(f"The verdict of {study} changes on your values: {listed(changed)}.")
    if 1 - own / wanted > design.rules.max_missing_outcomes:
        attention.append(f"The file has only {own / wanted:.1%} of the study's outcomes, so the rest are unchecked.")
    past = slice(max(design.keys.last_known(0) - design.history_start, 0))
    borrowed = (np.isnan(theirs) & ~np.isnan(ours))[past]
    rests_on_history = design.learns_baseline or (design.target.is_scaled and not design.target.scale_window)
    if rests_on_history and borrowed.sum() > design.rules.max_missing_outcomes * borrowed.size:
        attention.append(
            f"The file lacks {borrowed.mean():.1%} of the history from {design.calendar.show(design.history_start)}. "
            "The baseline or the scale rests on it, and it is unchecked."
        )
    book.warn(attention, depth=3)
    replay = Replay(study, own / wanted, bool(changed), findings)
    return StudyAudit(replace(values, notes=(*notes, *values.notes)), replay, (*attention, *values.attention))
