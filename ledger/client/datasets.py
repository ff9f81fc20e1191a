"""From a table of outcomes to the entries of a dataset, and audits of one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, get_args

import numpy as np
from msgspec import UNSET, structs

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.arguments import check_choice
from ledger.client.committing import Audited, Preview
from ledger.client.drafts import Draft, Signing, View
from ledger.client.keywords import Observing, ReadingOutcomes, check_text
from ledger.client.lookup import find_protocol
from ledger.entries.base import check_name
from ledger.entries.datasets import DATASETS, Observations, series_of
from ledger.entries.design import Design, Domain
from ledger.entries.outcomes import SERIES
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.entries.terms_v3 import CalendarTerms, ProtocolTermsV3
from ledger.entries.verdicts import newest_outcome
from ledger.errors import RefusedError, located
from ledger.ingest.arrays import distinct
from ledger.ingest.auditing import DatasetAudit, audit_dataset
from ledger.ingest.calendars import show_calendar
from ledger.ingest.observations import ObservationOptions, read_observations
from ledger.ingest.observed import Observed
from ledger.ingest.prices.auditing import DEFAULT_TOLERANCE
from ledger.ingest.revisions import Held, context_of, doubt_closes, find_shift
from ledger.ingest.sources import Source, name_of
from ledger.ingest.targets import are_confirmed
from ledger.study.history import read_history
from ledger.study.outcomes import Logged, read_logged
from ledger.study.rows import Flags
from ledger.times import END_OF_TIME, FIRST_INSTANT, SECOND, show_instant
from ledger.wording import counted, listed, quoted

if TYPE_CHECKING:
    from ledger.trust.reader import TrustedLog

CELLS_IN_ENTRY = 2_000_000  # which take a third of the bytes that a server accepts
_MOST_NAMED = 5


class Addition:
    """Drafts what is new or revised in a table, one entry at a call, until it `is_done`.

    `calendar` and `domain` must be those of the dataset, if it exists. `confirmed` has the instants whose doubtful
    values are meant. A table whose only news is to undo revisions may be an old one, and is logged only with `revert`.
    """

    def __init__(
        self,
        dataset: str,
        table: Observed,
        calendar: CalendarTerms,
        domain: Domain = "real",
        *,
        confirmed: Sequence[range] = (),
        revert: bool = False,
    ) -> None:
        check_name(dataset, "dataset")
        table.check_domain(domain, f"the domain of {dataset} is {domain}, so mend the value or use another dataset")
        self.dataset, self.table, self._calendar, self._domain = dataset, table, calendar, domain
        self._confirmed, self._revert = confirmed, revert
        self._parts: dict[int, Observed] = {}  # by the number of the entry that is to hold each
        self.notes: list[str] = []
        self.attention: list[str] = []
        self.is_done = False

    def __call__(self, view: View, signing: Signing) -> Draft:
        DATASETS.check_owner(view.state, self.dataset, signing.member)
        known = DATASETS.get(view.state, self.dataset)
        number = known.body.entries if known else 0
        if number not in self._parts or self.is_done or not self._has_landed(view, number - 1):
            new, holder = self._compare(view, is_known=bool(known))
            self._parts = dict(enumerate(_split(new), number))
            if not self._parts:
                self.is_done = True
                return Draft(holder)
        self.is_done = number + 1 not in self._parts
        return Draft(self._entry(number))

    def land(self, access: Access) -> Landed:
        """Log every entry, and return the last. If one fails, a repeat logs the rest."""
        landed = [access.write("oracle", self)]
        while not self.is_done:
            landed.append(access.write("oracle", self))
        if landed[1:]:
            self.notes.append(f"It took {len(landed):,} entries, from entry {landed[0].index} on.")
        notes = dict.fromkeys([*self.table.notes, *self.notes, *(text for each in landed for text in each.notes)])
        return replace(landed[-1], notes=tuple(notes)).adding(attention=self.attention)

    def preview(self, access: Access) -> Preview:
        access.rehearse(self)
        table = self.table
        rows = (
            {"series": table.series[place], "time": show_instant(instant), "value": float(value)}
            for place, instant, value in zip(table.series_places, table.instants, table.values, strict=True)
        )
        return Preview(rows, (*table.notes, *self.notes), tuple(self.attention))

    def _has_landed(self, view: View, number: int) -> bool:
        """Whether the dataset's newest entry is that part. An operator may have logged an older draft in its place."""
        newest = DATASETS.get(view.state, self.dataset)
        if not newest or number not in self._parts or newest.entry >= view.checkpoint.size:  # as in a dry run
            return True
        return structs.replace(view.entry(newest.entry).body, follows=UNSET) == self._entry(number)

    def _compare(self, view: View, *, is_known: bool) -> tuple[Observed, int]:
        """Return the values to log, and the newest entry that holds any of the table."""
        table, name, step = self.table, self.dataset, self._calendar.usual_step
        first, last = int(table.instants[0]), int(table.instants[-1])

        def logged_within(margin: int) -> Logged:
            return (
                read_logged(view, name, table.series, first - margin, last + margin) if is_known else Logged.nothing()
            )

        held = Held.of(table, logged_within(0))
        is_new, differs = held.entries < 0, held.newest != table.values
        revised, self.notes, self.attention = differs & ~is_new, [], []
        if table.unclear and not (is_known and max(table.unclear) <= newest_outcome(view.state, name)):
            self.attention.append("Two rows disagree on a new value, which was left out. Keep one, and send it again.")
        if differs.any() and held.was_logged[differs].all() and not self._revert:
            self.attention.append(
                f"Nothing was logged, as this may be an old file: it only undoes revisions of "
                f"{counted(int(differs.sum()), 'value')}, first of {table.show(int(differs.argmax()))}. If those "
                "values are right again, pass --revert."
            )
            return table.take(slice(0)), int(held.entries.max())
        doubts = dict(table.doubts)
        if differs.any() and (revised.any() or table.are_closes):
            around = logged_within(context_of(step))
            if table.are_closes:
                jumps = doubt_closes(table, held, around, step)
                doubts |= {int(table.instants[row]): text for row, text in jumps.items()}
            if shift := find_shift(table, held, around, step):
                doubts |= dict.fromkeys(distinct(table.instants[revised]).tolist(), shift)
        self._check_doubts(doubts, differs)
        self._note(view.state, differs, revised, is_known=is_known)
        return table if differs.all() else table.take(differs), int(held.entries.max())

    def _check_doubts(self, doubts: dict[int, str], differs: Flags) -> None:
        instants = np.array(sorted(doubts), np.int64)
        instants = instants[np.isin(instants, self.table.instants[differs]) & ~are_confirmed(instants, self._confirmed)]
        if len(instants):
            span = "/".join(dict.fromkeys(map(show_instant, instants[[0, -1]])))
            others = f" In all, values at {len(instants):,} times are in doubt." if len(instants) > 1 else ""
            raise RefusedError(f"{doubts[int(instants[0])]}.{others} If the table is right, pass --confirm {span}")

    def _note(self, state: State, differs: Flags, revised: Flags, *, is_known: bool) -> None:
        table, before = self.table, {*series_of(state, self.dataset)}
        added = [name for name in table.series if name not in before]
        names = listed(map(quoted, added[:_MOST_NAMED])) + (" and more" if added[_MOST_NAMED:] else "")
        if not is_known:
            self.notes.append(
                f"The new dataset {self.dataset} has {counted(len(added), 'series', 'series')}: {names}. Its domain "
                f"is {self._domain}, and it has {show_calendar(self._calendar)}. Neither can change."
            )
        elif added:
            self.notes.append(f"It adds {counted(len(added), 'series', 'series')} to {self.dataset}: {names}.")
        if differs.any() and not differs.all():
            self.notes.append(f"Left out {counted(int((~differs).sum()), 'value')} that the ledger already holds.")
        if revised.any():
            self.notes.append(
                f"It revises {counted(int(revised.sum()), 'value')}, first of {table.show(int(revised.argmax()))}. "
                "Revisions are kept, and each study scores the newest that came within its settling time."
            )

    def _entry(self, number: int) -> Observations:
        part = self._parts[number]
        instants, is_used = distinct(part.instants), np.bincount(part.series_places) > 0
        values = np.full((len(instants), is_used.sum()), np.nan, "<f8")
        values[np.searchsorted(instants, part.instants), (np.cumsum(is_used) - 1)[part.series_places]] = part.values
        names = tuple(part.series[place] for place in np.flatnonzero(is_used).tolist())
        seconds = (instants // SECOND).astype("<i8").tobytes()
        return Observations(self.dataset, number, self._domain, self._calendar, names, seconds, values.tobytes())


def _split(table: Observed) -> Iterator[Observed]:
    """Yield runs of whole times, each of which fits in an entry."""
    starts = np.searchsorted(table.instants, distinct(table.instants)[:: max(CELLS_IN_ENTRY // len(table.series), 1)])
    for start, stop in zip(starts, [*starts[1:], len(table)], strict=False):
        yield table.take(slice(start, stop))


@dataclass(frozen=True)
class OutcomesFile:
    """A table that is to be read as outcomes of a dataset."""

    source: Source
    dataset: str

    def addition(self, access: Access, how: Observing) -> Addition:
        """Read the table by the dataset's calendar and domain, or else by those of the options, or else by its own."""
        with access.snapshot() as log:  # a server's unproven rows must not choose a calendar or a series' name
            options, calendar, domain = self.terms(log.state, how)
        table = read_observations(self.source, options, calendar, now=times.now())
        with located(name_of(self.source)):
            confirmed, revert = options.confirmed_spans(), how.get("revert", False)
            return Addition(
                self.dataset, table, calendar_in(table), domain or "real", confirmed=confirmed, revert=revert
            )

    def terms(self, state: State, how: Observing) -> tuple[ObservationOptions, CalendarTerms | None, Domain | None]:
        """Return how to read the table, and the calendar and domain that the dataset or the options give it."""
        check_text(dataset=self.dataset)
        how = how.copy()
        domain, protocol, _ = how.pop("domain", None), how.pop("protocol", None), how.pop("revert", False)
        options, calendar = ObservationOptions(**how), None  # type: ignore[misc]
        if domain is not None:
            check_choice("domain", domain, get_args(Domain))
        if SERIES.get(state, self.dataset):
            raise RefusedError(f"{self.dataset} is a series of hourly prices, so pass it as --series")
        if protocol is not None:
            if not isinstance(terms := find_protocol(state, str(protocol)).terms, ProtocolTermsV3):
                raise RefusedError("--protocol: it is for hourly prices, which --series NAME logs")
            calendar = terms.calendar
        options, known = self._naming_only_series(options, state), DATASETS.get(state, self.dataset)
        step = options.step or (calendar and calendar.step)
        if known:
            calendar, fixed = known.body.calendar, known.body.domain
            if step not in (None, calendar.step) or domain not in (None, fixed):
                raise RefusedError(
                    f"{self.dataset} has the step {calendar.step} and the domain {fixed} for good; leave out --step, "
                    "--domain and --protocol, or choose another dataset"
                )
            domain = fixed
        elif calendar and step != calendar.step:
            raise RefusedError(f"--step {step} is not the protocol's step, {calendar.step}")
        elif calendar and isinstance(terms, ProtocolTermsV3):
            is_needed = terms.target.domain == "binary" or terms.target.transform == "log_return"
            domain = domain or (terms.target.domain if is_needed else "real")  # a referee must not choose what is kept
        return options, calendar, domain

    def audit(
        self, trusted: "TrustedLog", study: str | None, tolerance: float | None, reading: ReadingOutcomes
    ) -> Audited[DatasetAudit]:
        verified, name = trusted.verified, self.dataset
        calendar = DATASETS.require(verified.state, name).body.calendar
        options = self._naming_only_series(ObservationOptions(**reading), verified.state)
        table = read_observations(self.source, options, calendar, now=times.now())
        if study is None:
            logged = read_logged(verified, name, table.series, FIRST_INSTANT, END_OF_TIME)
        elif (design := design_of(verified.state, study)).dataset != name:
            raise RefusedError(f"the study {study} reads {design.dataset}, and not {name}")
        else:
            table, logged = _standing(trusted, design, table)
        with located(name_of(self.source)):
            audit = audit_dataset(
                name, study, table, logged, calendar.usual_step, DEFAULT_TOLERANCE if tolerance is None else tolerance
            )
        notes = [*trusted.notes, *table.notes]
        if audit.revised:
            notes.append(
                f"The ledger has revised {audit.revised:,} of these values, and the newest were compared. A study may "
                "score earlier ones; --study compares those."
            )
        return Audited(audit, trusted.identities, tuple(notes), (*trusted.attention, *audit.attention), table.grid)

    def _naming_only_series(self, options: ObservationOptions, state: State) -> ObservationOptions:
        """A table that names no series holds the dataset's only one, which by default has the dataset's name."""
        return replace(options, known_series=series_of(state, self.dataset) or (self.dataset,))


def calendar_in(table: Observed) -> CalendarTerms:
    if not table.calendar:
        raise RefusedError("it has only one time, which shows no calendar; pass --step, such as --step 1d")
    return table.calendar


def _standing(trusted: "TrustedLog", design: Design, table: Observed) -> tuple[Observed, Logged]:
    """Return a table's values in a study's series, and the values that stand in the study as if they were the log."""
    grid = read_history(trusted, design.name).outcomes.grid(design)
    places = {name: place for place, name in enumerate(table.series)}
    columns = np.array([places.get(name, -1) for name in design.keys.series])
    rows, at = np.nonzero(~np.isnan(grid) & (columns >= 0))
    instants, nothing = design.calendar.instant(rows + design.history_start), np.zeros(len(rows), np.int64)
    shared = np.isin(table.series_places, columns)
    return table.take(shared) if shared.any() else table, Logged(
        instants, columns[at], grid[rows, at], nothing, nothing
    )
