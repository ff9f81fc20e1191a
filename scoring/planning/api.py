"""The public calls that plan a protocol or a study. None of them writes to the ledger.

The modules that estimate are imported where they are used, because SciPy is slow to import.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import partial
from operator import index
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Unpack, get_args

import msgspec

from ledger import times
from ledger.client.arguments import check_choice, texts, whole_number
from ledger.client.book import Ledger
from ledger.client.keywords import Time, check_text
from ledger.client.lookup import closes_for, find_plan, find_protocol, find_series
from ledger.client.registrations import draft_protocol, draft_study, market_notes
from ledger.entries.design import Design, Phase
from ledger.entries.outcomes import Series
from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import MAX_ROUNDS, StudyPlanV3
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.entries.studies import AnyPlan, describe
from ledger.entries.terms import ProtocolTerms
from ledger.errors import RefusedError, located
from ledger.files import write_new
from ledger.ingest.documents import explained
from ledger.ingest.ticks import Ticks, read_tick_list
from ledger.ingest.trust_files import File
from ledger.progress import Progress, unwatched
from ledger.study.folds import Fold, folds
from ledger.study.plans import check_zone
from ledger.study.protocol_texts import Change, changes, document_text, hourly_protocol
from ledger.study.starting_points import DesignChoices, StartingPoint, starting_document
from ledger.wording import counted, quoted, show_phase

if TYPE_CHECKING:
    from ledger.ingest.sources import Source

    from .checks import DesignCheck
    from .power import Power
    from .proposals_v3 import Request

_MOST_DAYS = 20_000
_MOST_GAIN = 0.9
_MOST_INNER_FOLDS = 100


@dataclass(frozen=True)
class ProtocolCheck:
    """What a protocol will ask of a study. `refusal` says why freezing it would be refused, if it would."""

    sha256: str
    version: str
    instrument: str | None  # version 3 names none
    outlook: "DesignCheck"
    changes: list[Change]
    changed_since: str | None  # the newest frozen version, if this protocol is another
    refusal: str | None
    attention: tuple[str, ...]


@dataclass(frozen=True)
class StudyCheck:
    """What a study's design means. `refusal` says why registering it would be refused, if it would."""

    plan: AnyPlan
    summary: str
    outlook: "DesignCheck"
    refusal: str | None
    notes: tuple[str, ...]
    attention: tuple[str, ...]


@dataclass(frozen=True)
class NewStudy:
    """The plan that was written, and its phase, dates and outcomes in a few words."""

    plan: AnyPlan
    summary: str
    notes: tuple[str, ...]


def new_protocol(
    file: File,
    *,
    start: StartingPoint = "prices",
    version: str = "1.0",
    schema_version: int = 3,
    instrument: str | None = None,
    intervals: bool = True,
    **choices: Unpack[DesignChoices],
) -> None:
    """Write a protocol from a starting point, with any `choices` changed. Without `intervals`, it has no quantiles.

    Schema versions 1 and 2 are for hourly prices, and of the choices, version 2 takes only `horizons`. Raises
    RefusedError if the file exists, or if the choices do not make a valid protocol.
    """
    check_text(version=version)
    check_choice("start", start, get_args(StartingPoint))
    if whole_number("schema_version", schema_version, 1, 3) == 3:
        if not intervals and choices.get("quantiles") is not None:
            raise RefusedError("give either quantiles or no intervals")
        try:
            document = starting_document(
                start, version, instrument, **choices if intervals else choices | {"quantiles": ()}
            )
        except RefusedError as error:
            raise explained(error) from None
        check_zone(Protocol.of(document).terms)
        text = document_text(document)
    else:
        horizons = choices.pop("horizons", None)
        if start != "prices" or any(value is not None for value in choices.values()):
            raise RefusedError(f"schema version {schema_version} is for hourly prices; other designs need version 3")
        hours = [] if horizons is None else [index(each) for each in horizons]  # its schema checks their range
        text = hourly_protocol(instrument, hours, intervals=intervals, version=version, schema_version=schema_version)
    write_new(Path(file), text.encode())


def check_protocol(book: Ledger, protocol: File, *, series: str | None = None) -> ProtocolCheck:
    """Return what a protocol will ask of a study. It is a file, or a frozen version or digest.

    The ledger need not exist. Under versions 1 and 2, a study's length is estimated from `series`, by default the only
    one. Raises RefusedError if the protocol is malformed, or if it or the series is not found.
    """
    with book.access.state_if_any() as state:
        found, frozen = find_protocol(state, fspath(protocol)), [record.body for record in PROTOCOLS.all(state)]
        if isinstance(terms := found.terms, ProtocolTerms):
            from .checks import explain

            series = find_series(state, series)
            outlook = explain(found.parsed, terms, None, series, Series(state, series).everything() if series else {})
        else:
            from . import checks_v3, proposals_v3

            with located(protocol):
                outlook = checks_v3.explain(found.parsed, proposals_v3.usual_design(terms, times.now()), None)
    earlier = frozen[-1] if frozen and found not in frozen else None
    refusal = None
    if frozen:
        try:
            book.access.rehearse(partial(draft_protocol, found))
        except RefusedError as error:
            refusal = f"{protocol}: {error}"
    return ProtocolCheck(
        sha256=found.terms.sha256,
        version=found.terms.version,
        instrument=terms.instrument if isinstance(terms, ProtocolTerms) else None,
        outlook=outlook,
        changes=changes(earlier.parsed, found.parsed) if earlier else [],
        changed_since=earlier.terms.version if earlier else None,
        refusal=refusal,
        attention=(*outlook.obstacles, *outlook.shortfalls, *outlook.warnings),
    )


def diff_protocols(book: Ledger, old: File, new: File) -> list[Change]:
    """Return the clauses in which two protocols differ. Each is a file, or a frozen version or digest.

    The ledger need not exist. Raises RefusedError if either is malformed or not found.
    """
    with book.access.state_if_any() as state:
        return changes(find_protocol(state, fspath(old)).parsed, find_protocol(state, fspath(new)).parsed)


def new_study(
    book: Ledger,
    file: File,
    *,
    champion: str,
    candidates: str | Iterable[str],
    phase: Phase = "shadow",
    name: str | None = None,
    protocol: File | None = None,
    dataset: str | None = None,
    series: str | Iterable[str] | None = None,
    first_origin: Time | None = None,
    soonest: datetime | None = None,
    last_origin: Time | None = None,
    days: int | None = None,
    rounds: int | None = None,
    pilot: "Source | None" = None,
    ticks: Ticks | None = None,
    failure_rate_margin: float | None = None,
    exploratory: bool = False,
) -> NewStudy:
    """Write a study file that fits the protocol and the ledger's outcomes, and return its plan with any notes.

    The defaults are those of `ledger study new`. `ticks` are the coming ticks of a listed calendar, or a
    file of them. Under version 3, `soonest` takes the place of the midnight from which a live study starts by default.
    Raises RefusedError if the file exists, if the outcomes do not allow the dates, or if no candidate could be eligible
    in a live study that is not `exploratory`.
    """
    from . import proposals_v3

    check_text(champion=champion)
    check_choice("phase", phase, get_args(Phase))
    if not (candidates := texts("candidates", candidates)):
        raise RefusedError("name at least one candidate")
    if failure_rate_margin is not None and not 0 <= failure_rate_margin <= 1:
        raise RefusedError("--failure-rate-margin must be from 0 to 1")
    request = proposals_v3.Request(
        name=name or Path(file).stem,
        champion=champion,
        candidates=candidates,
        phase=phase,
        dataset=dataset,
        series=() if series is None else texts("series", series),
        first_origin=_moment("first_origin", first_origin),
        soonest=soonest,
        last_origin=_moment("last_origin", last_origin),
        days=_days(days),
        rounds=None if rounds is None else whole_number("rounds", rounds, 1, MAX_ROUNDS),
        ticks=() if ticks is None else read_tick_list(ticks),
        failure_rate_margin=failure_rate_margin,
        exploratory=exploratory,
    )
    if pilot is not None and (request.has_length or phase != "shadow"):
        raise RefusedError("--pilot sets the length of a live study, so give no other length or phase")
    plan, design, found, notes = _propose(book, request, protocol)
    if pilot is not None:
        from .pilots import find_pilot
        from .power import days_needed

        first = design.candidates[0] if design.candidates[1:] else None
        days = days_needed(find_pilot(book, design, pilot, candidate=first))
        plan, design, _, notes = _propose(book, replace(request, days=days), protocol)
        notes.append("Its length aims at 80% power if the pilot's gain is true. `ledger study power` gives the range.")
    elif plan.is_live and not request.has_length:
        notes.append("Its length is a plain default, and says nothing of its power. Set it with --days or --pilot.")
    stated = {key: value for key, value in msgspec.to_builtins(plan).items() if value not in (None, (), {})}
    write_new(Path(file), document_text(stated).encode())
    try:
        _rehearse(book, plan, found, book.access.usual_witnesses)
    except RefusedError as error:
        notes.append(f"As the ledger now stands, registering it would be refused: {error}")
    return NewStudy(plan, _summary(design), tuple(notes))


def _propose(book: Ledger, request: "Request", protocol: File | None) -> tuple[AnyPlan, Design, Protocol, list[str]]:
    from . import proposals, proposals_v3

    plan: AnyPlan
    with book.access.view() as view:
        found = find_protocol(view.state, _text_of(protocol))
        if isinstance(found.terms, ProtocolTerms):
            design = describe(plan := proposals.propose(request, found.terms, view.state, times.now()), found.terms)
            notes = market_notes(design)
        else:
            plan, design, notes = proposals_v3.propose(request, found.terms, view, times.now())
    return plan, design, found, notes


def check_study(book: Ledger, study: File, *, protocol: File | None = None) -> StudyCheck:
    """Return what a study's design means. It is a file or a registered name, and `protocol` its file if not frozen.

    Raises RefusedError if the study or its protocol is malformed or not found.
    """
    from . import checks, checks_v3

    witnesses = book.access.usual_witnesses
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), witnesses)
        design = describe(plan, found.terms)
        if isinstance(plan, StudyPlanV3):
            outlook = checks_v3.explain(found.parsed, design, view)
    if isinstance(plan, StudyPlan) and isinstance(found.terms, ProtocolTerms):
        outlook = checks.explain(found.parsed, found.terms, plan, plan.series, closes_for(book.access, plan))
    attention, summary = (*outlook.obstacles, *outlook.warnings), _summary(design)
    try:
        with located(study):
            return StudyCheck(plan, summary, outlook, None, _rehearse(book, plan, found, witnesses), attention)
    except RefusedError as error:
        return StudyCheck(plan, summary, outlook, str(error), (), attention)


def study_power(
    book: Ledger,
    study: File,
    *,
    gain: float | None = None,
    days: int | None = None,
    pilot: "Source | None" = None,
    outcomes: "Source | None" = None,
    candidate: str | None = None,
    protocol: File | None = None,
    progress: Progress = unwatched,
) -> "Power":
    """Return the chance of each finding of a study, which is a file or a registered name.

    The estimate rests on the `candidate` of the `pilot`: a registered study, or forecasts as `compare` reads them, with
    any separate `outcomes`. `gain` is the true gain, by default the pilot's own, and `days` the length, by default the
    study's. Raises RefusedError if an argument is out of range, or if there is no pilot that fits the study.
    """
    from ledger.study.batching import days_per_round

    from .pilots import find_pilot
    from .power import estimate_power

    if gain is not None and not 0 <= gain <= _MOST_GAIN:
        raise RefusedError("--gain must be a number" if math.isnan(gain) else f"gain must be from 0 to {_MOST_GAIN}")
    days = _days(days)
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), book.access.usual_witnesses)
    design = describe(plan, found.terms)
    if pilot is None:
        how = "Log a backtest with `ledger import FORECASTS --study past`"
        if not design.by_round:
            how = "Write a backtest with `ledger study new past.json --phase backtest`, register it, commit to it"
        raise RefusedError(
            "power depends on how steadily your model gains, which only a pilot of its past forecasts can show. "
            f"{how}, and pass --pilot past"
        )
    rounds = max(round(days / days_per_round(design)), 1) if days else None
    return estimate_power(find_pilot(book, design, pilot, outcomes, candidate, progress), gain, rounds, progress)


def study_folds(book: Ledger, study: File, *, inner: int = 3, protocol: File | None = None) -> list[Fold]:
    """Return the walk-forward folds of a study, which is a file or a registered name: each outer, then its `inner`.

    Raises RefusedError if the study is not found, or if its history leaves no origin to train on.
    """
    inner = whole_number("inner", inner, 0, _MOST_INNER_FOLDS)
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), ())
    return list(folds(describe(plan, found.terms), inner))


def _summary(design: Design) -> str:
    first, last = (design.calendar.show(design.schedule.origins[end]) for end in (0, -1))
    size = counted(len(design.schedule), "round")
    return f"{design.name}, a {show_phase(design.phase)} study of {size} on {design.dataset}, from {first} to {last}"


def _moment(name: str, given: Time | None) -> datetime | None:
    if given is None or isinstance(given, datetime):
        return given
    with suppress(ValueError):
        if isinstance(given, str | date):
            return datetime.fromisoformat(str(given))
    raise RefusedError(f"{name}: {quoted(str(given))} is not a date or a time, like 2024-03-01 or 2024-03-01T00:00:00Z")


def _rehearse(book: Ledger, plan: AnyPlan, protocol: Protocol, witnesses: tuple[str, ...]) -> tuple[str, ...]:
    """Return the notes that freezing the protocol and registering the study would give, or raise their refusal."""
    drafter = partial(draft_study, plan, witnesses, rates=book.access.witness_rates)
    draft = book.access.rehearse(partial(draft_protocol, protocol), drafter)
    return (*draft.notes, *draft.attention)


def _days(days: int | None) -> int | None:
    return None if days is None else whole_number("days", days, 1, _MOST_DAYS)


def _text_of(file: File | None) -> str | None:
    return None if file is None else fspath(file)
