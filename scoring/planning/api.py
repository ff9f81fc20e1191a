"""The public calls that plan a protocol or a study. None of them writes to the ledger.

The modules that estimate are imported where they are used, because SciPy is slow to import.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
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
from ledger.client.registrations import draft_protocol, draft_study, instrument_notes
from ledger.entries.design import Phase
from ledger.entries.outcomes import Series
from ledger.entries.plans import StudyPlan
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.entries.studies import describe
from ledger.errors import RefusedError, located
from ledger.files import write_new
from ledger.ingest.options import instant
from ledger.ingest.trust_files import File
from ledger.progress import Progress, unwatched
from ledger.study.folds import Fold, folds
from ledger.study.plans import check_zone
from ledger.study.protocol_texts import Change, changes, document_text, hourly_protocol
from ledger.study.starting_points import DesignChoices, StartingPoint, starting_document
from ledger.wording import listed

if TYPE_CHECKING:
    from .checks import DesignCheck
    from .power import Power

_MOST_DAYS = 20_000
_MOST_GAIN = 0.9
_MOST_INNER_FOLDS = 100


@dataclass(frozen=True)
class ProtocolCheck:
    """What a protocol will ask of a study. `refusal` says why freezing it would be refused, if it would."""

    sha256: str
    version: str
    instrument: str
    outlook: "DesignCheck"
    changes: list[Change]
    changed_since: str | None  # the newest frozen version, if this protocol is another
    refusal: str | None
    attention: tuple[str, ...]


@dataclass(frozen=True)
class StudyCheck:
    """What a study's design means. `refusal` says why registering it would be refused, if it would."""

    plan: StudyPlan
    outlook: "DesignCheck"
    refusal: str | None
    notes: tuple[str, ...]
    attention: tuple[str, ...]


@dataclass(frozen=True)
class NewStudy:
    plan: StudyPlan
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
        document = starting_document(
            start, version, instrument, **choices if intervals else choices | {"quantiles": ()}
        )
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

    The ledger need not exist. A study's length is estimated from `series`, by default the only one. Raises
    RefusedError if the protocol is malformed, or if it or the series is not found.
    """
    from .checks import explain

    with book.access.state_if_any() as state:
        found, series = find_protocol(state, fspath(protocol)), find_series(state, series)
        closes = Series(state, series).everything() if series else {}
        frozen = [record.body for record in PROTOCOLS.all(state)]
    outlook = explain(found.parsed, found.terms, None, series, closes)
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
        instrument=found.terms.instrument,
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
    series: str | None = None,
    first_origin: Time | None = None,
    days: int | None = None,
    failure_rate_margin: float = 0.0,
    exploratory: bool = False,
) -> NewStudy:
    """Write a study file that fits the protocol and the ledger's prices, and return its plan with any notes.

    The defaults are those of `ledger study new`. Raises RefusedError if the file exists, if the prices do not allow
    the dates, or if no candidate could be eligible in a shadow study that is not `exploratory`.
    """
    from .proposals import Choices, propose

    check_text(champion=champion)
    check_choice("phase", phase, get_args(Phase))
    if not (candidates := texts("candidates", candidates)):
        raise RefusedError("name at least one candidate")
    try:
        start = None if first_origin is None else instant(str(first_origin))
    except ValueError as error:
        raise RefusedError(f"first_origin: {error}") from error
    choices = Choices(
        name or Path(file).stem, champion, candidates, phase, start, _days(days), failure_rate_margin, exploratory
    )
    with book.access.view() as view:
        found = find_protocol(view.state, _text_of(protocol))
        if not (series := find_series(view.state, series)):
            names = view.state.names("series/")
            raise RefusedError(f"pass --series with one of {listed(names)}" if names else "log prices first")
        closes = Series(view.state, series).everything()
    plan = propose(choices, found.terms, series, closes, times.now())
    stated = {key: value for key, value in msgspec.to_builtins(plan).items() if value is not None}
    write_new(Path(file), json.dumps(stated, indent=2).encode() + b"\n")
    notes = instrument_notes(series, found.terms.instrument)
    if plan.is_live and not days:
        notes.append(
            "Its length is a guess that knows nothing of your model. Set --days from `ledger study power --pilot`."
        )
    try:
        _rehearse(book, plan, found, book.access.usual_witnesses)
    except RefusedError as error:
        notes.append(f"As the ledger now stands, registering it would be refused: {error}")
    return NewStudy(plan, tuple(notes))


def check_study(book: Ledger, study: File, *, protocol: File | None = None) -> StudyCheck:
    """Return what a study's design means. It is a file or a registered name, and `protocol` its file if not frozen.

    Raises RefusedError if the study or its protocol is malformed or not found.
    """
    from .checks import explain

    witnesses = book.access.usual_witnesses
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), witnesses)
    outlook = explain(found.parsed, found.terms, plan, plan.series, closes_for(book.access, plan))
    attention = (*outlook.obstacles, *outlook.warnings)
    try:
        with located(study):
            return StudyCheck(plan, outlook, None, _rehearse(book, plan, found, witnesses), attention)
    except RefusedError as error:
        return StudyCheck(plan, outlook, str(error), (), attention)


def study_power(
    book: Ledger,
    study: File,
    *,
    gain: float | None = None,
    days: int | None = None,
    pilot: str | None = None,
    candidate: str | None = None,
    protocol: File | None = None,
    progress: Progress = unwatched,
) -> "Power":
    """Return the chance of each finding of a study, which is a file or a registered name.

    `gain` is the true gain, by default twice the effect floor, and `days` the length, by default the study's. The
    estimate rests on the `candidate` of the backtest `pilot`, or else on the baselines. Raises RefusedError if an
    argument is out of range, or if there is too little data.
    """
    from ..core.replay import readable_history
    from .pilots import Pilot
    from .power import estimate_power

    if gain is not None and not 0 <= gain <= _MOST_GAIN:
        raise RefusedError("--gain must be a number" if math.isnan(gain) else f"gain must be from 0 to {_MOST_GAIN}")
    if candidate and not pilot:
        raise RefusedError("--candidate names a model of the --pilot")
    days = _days(days)
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), book.access.usual_witnesses)
        closes = Series(view.state, plan.series).everything()
    design = describe(plan, found.terms)
    if pilot:
        with book.trusted_log(progress=progress) as trusted:
            basis = Pilot.of_study(design, readable_history(trusted, pilot), candidate)
    else:
        basis = Pilot.of_baselines(design, closes)
    return estimate_power(design, basis, closes, gain, 24 * days if days else len(design.schedule))


def study_folds(book: Ledger, study: File, *, inner: int = 3, protocol: File | None = None) -> list[Fold]:
    """Return the walk-forward folds of a study, which is a file or a registered name: each outer, then its `inner`.

    Raises RefusedError if the study is not found, or if its history leaves no origin to train on.
    """
    inner = whole_number("inner", inner, 0, _MOST_INNER_FOLDS)
    with book.access.view() as view:
        plan, found = find_plan(view.state, fspath(study), _text_of(protocol), ())
    return list(folds(describe(plan, found.terms), inner))


def _rehearse(book: Ledger, plan: StudyPlan, protocol: Protocol, witnesses: tuple[str, ...]) -> tuple[str, ...]:
    """Return the notes that freezing the protocol and registering the study would give, or raise their refusal."""
    return book.access.rehearse(partial(draft_protocol, protocol), partial(draft_study, plan, witnesses)).notes


def _days(days: int | None) -> int | None:
    return None if days is None else whole_number("days", days, 1, _MOST_DAYS)


def _text_of(file: File | None) -> str | None:
    return None if file is None else fspath(file)
