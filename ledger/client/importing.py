"""Logging a contest as a backtest: its outcomes, protocol, models, study and forecasts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from msgspec import structs

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.datasets import CELLS_IN_ENTRY, Addition
from ledger.client.drafts import Draft, Drafter, Signing, View
from ledger.client.forecasts import draft_forecasts, with_provenance
from ledger.client.registrations import draft_model, draft_protocol, draft_study
from ledger.entries.admission import rehearse
from ledger.entries.base import ANYONE, Body, Role
from ledger.entries.datasets import DATASETS, series_of
from ledger.entries.forecasts import Forecasts
from ledger.entries.models import MODELS, Model
from ledger.entries.outcomes import SERIES
from ledger.entries.plans_v3 import StudyPlanV3, describe
from ledger.entries.protocols import Protocol
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, design_of
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.errors import ConflictError
from ledger.ingest.contests import Contest
from ledger.ingest.observed import Observed
from ledger.progress import Progress
from ledger.study.outcomes import read_logged
from ledger.study.rows import Floats, Rows
from ledger.times import END_OF_TIME, FIRST_INSTANT
from ledger.wording import counted

_ROLES: tuple[Role, ...] = ("oracle", "referee", "team")


@dataclass(frozen=True)
class Imported:
    """A contest as it was `understood`, with the `kinds` of its new entries. After a dry run, none has `landed`."""

    study: str
    understood: Mapping[str, str]
    kinds: tuple[str, ...]
    landed: tuple[Landed, ...]
    notes: tuple[str, ...]
    attention: tuple[str, ...]


def import_contest(access: Access, contest: Contest, progress: Progress, *, dry_run: bool) -> Imported:
    """Put every entry to its rule, and only then log those that are new. So a repeat finishes an interrupted import."""
    with access.view() as view:
        member = ANYONE
        for role in () if dry_run else _ROLES:
            member = access.member_in(view.state, role)
        contest = _with_logged_rules(view.state, contest)
        new, revised = _new_outcomes(view, contest, member)
        kinds = _rehearsed(view, _writes(contest, new))
    landed: list[Landed] = []
    for role, drafter in _writes(contest, new) if kinds and not dry_run else ():
        if not (entry := access.write(role, drafter)).repeated:
            landed.append(entry)
            progress("Logging", len(landed), len(kinds))
    name, notes = contest.design.name, [*contest.notes]
    if revised:
        notes.append(
            f"The ledger has another value for {counted(revised, 'outcome')}, and an import revises none. "
            f"`ledger outcomes add FILE --dataset {name}` does."
        )
    attention = dict.fromkeys(text for entry in landed for text in entry.attention)
    return Imported(name, contest.understood, tuple(kinds), tuple(landed), tuple(notes), tuple(attention))


def _with_logged_rules(state: State, contest: Contest) -> Contest:
    """Keep the limits of an earlier import, which allowed for the outcomes that were then still to come."""
    plan, terms, known = contest.design.plan, contest.design.terms, STUDIES.get(state, contest.design.name)
    if not (known and isinstance(known.body.plan, StudyPlanV3)):
        return contest
    assert isinstance(plan, StudyPlanV3)
    assert isinstance(terms, ProtocolTermsV3)
    return replace(contest, design=describe(structs.replace(plan, rules=known.body.plan.rules), terms))


def _new_outcomes(view: View, contest: Contest, member: str) -> tuple[Floats, int]:
    """Return the outcomes that are not logged yet, and count those that are logged otherwise.

    Refuses to add to a study, a dataset or a model that is not this import's own.
    """
    state, design, name, new = view.state, contest.design, contest.design.name, contest.grid.copy()
    for model in design.models:
        MODELS.check_owner(state, model, member)
    if (known := STUDIES.get(state, name)) and known.body.plan != design.plan:
        raise ConflictError(
            f"entry {known.entry} already holds the study {name}, with other models, series, rounds or options. A "
            "study cannot change, so choose another name"
        )
    revised, is_foreign = 0, bool(SERIES.get(state, name))
    if DATASETS.get(state, name):
        DATASETS.check_owner(state, name, member)
        logged = read_logged(view, name, design.keys.series, FIRST_INSTANT, END_OF_TIME)
        rows = design.calendar.tick_at(logged.instants) - design.history_start
        is_ours = (rows >= 0) & (rows < len(new)) & design.calendar.has(logged.instants)
        cells, newest = (rows[is_ours], logged.series_places[is_ours]), np.full(new.shape, np.nan)
        newest[cells], new[cells] = logged.values[is_ours], np.nan
        revised = int((abs(newest - contest.grid) > 0).sum())
        # After an interruption, the dataset holds nothing but some of these very outcomes.
        is_part = is_ours.all() and (contest.grid[cells] == logged.values).all()
        is_foreign = not known and not (is_part and {*series_of(state, name)} <= {*design.keys.series})
    if is_foreign:
        raise ConflictError(f"the outcomes take the study's name, and {name} already holds others; choose another name")
    return new, revised


def _rehearsed(view: View, writes: Iterator[tuple[Role, Drafter]]) -> list[str]:
    """Put each write to its rule, with no effect on the ledger, and return the kinds of those that are new."""
    kinds, signing = list[str](), Signing(ANYONE, times.now())
    for _, drafter in writes:
        if isinstance(body := drafter(view, signing).content, Body):
            # No later entry rests on forecasts, and a later draft would look for them in the log.
            state = State(view.state.get) if isinstance(body, Forecasts) else view.state
            rehearse(state, body, view.checkpoint.size + len(kinds), signing.time, view)
            kinds.append(body.kind)
    return kinds


def _writes(contest: Contest, grid: Floats) -> Iterator[tuple[Role, Drafter]]:
    """Yield each write in turn, with the outcomes of `grid`. The next is known only once the last has been drafted."""
    design, terms = contest.design, contest.design.terms
    assert isinstance(terms, ProtocolTermsV3)
    rows, places = np.nonzero(~np.isnan(grid))
    if len(rows):
        instants = design.calendar.instant(rows + design.history_start)
        observed = Observed(design.keys.series, places, instants, grid[rows, places])
        outcomes = Addition(design.dataset, observed, terms.calendar, design.target.domain)
        while not outcomes.is_done:
            yield "oracle", outcomes
    yield "referee", partial(draft_protocol, Protocol.of(contest.protocol))
    for model in design.models:
        yield "team", partial(_draft_model, model)
    yield "referee", partial(draft_study, design.plan, ())
    for batch in _batches(contest):
        yield "team", partial(_draft_batch, design.name, batch)


def _draft_model(name: str, view: View, signing: Signing) -> Draft:
    known = MODELS.get(view.state, name)
    return Draft(known.entry) if known else draft_model(Model(name), view, signing)


def _draft_batch(study: str, batch: Mapping[str, Rows], view: View, signing: Signing) -> Draft:
    design = design_of(view.state, study)  # which has the digest of its entry
    rows = {model: with_provenance(view.state, design, model, each, {}) for model, each in batch.items()}
    return draft_forecasts(design, rows, None, view, signing)


def _batches(contest: Contest) -> Iterator[dict[str, Rows]]:
    """Yield the forecasts in groups, each of which fits in an entry."""
    most_keys = CELLS_IN_ENTRY // contest.design.values_per_key
    batch, size = dict[str, Rows](), 0
    for model, rows in contest.rows.items():
        starts = np.flatnonzero(np.diff(rows.keys // most_keys, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(rows)]):
            span = int(rows.keys[stop - 1] - rows.keys[start]) + 1
            if batch and (model in batch or size + span > most_keys):
                yield batch
                batch, size = {}, 0
            batch[model], size = rows.take(slice(start, stop)), size + span
    yield batch
