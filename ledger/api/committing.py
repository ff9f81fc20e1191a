"""From a table or a declaration to an entry of forecasts, and its saved receipt."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ledger import times
from ledger.access.base import Access
from ledger.access.landed import Landed
from ledger.api.keywords import Declaration, Reading
from ledger.drafts.draft import Drafter, View
from ledger.drafts.forecasts import Provenance, draft_forecasts, with_provenance
from ledger.drafts.outcomes import draft_outcomes
from ledger.errors import VerificationError, located
from ledger.files import check_replaceable, created
from ledger.keys import Keyring
from ledger.kinds.forecasts import VALUED
from ledger.kinds.outcomes import Outcomes, Series, close_records
from ledger.kinds.studies import Design
from ledger.reading.forecasts.attempts import ForecastFile, declare, read_forecasts
from ledger.reading.options import ForecastOptions, PriceOptions
from ledger.reading.prices import read_prices
from ledger.reading.sources import Source, name_of
from ledger.rows.columns import Rows
from ledger.rows.plain import records
from ledger.tlog.note import VerifierKey
from ledger.tlog.proofs import PROOF_HEADER


@dataclass(frozen=True)
class Preview:
    """What a write would log. `rows` can be read once, and makes a frame as it is."""

    rows: Iterator[Mapping[str, object]]
    notes: tuple[str, ...]
    attention: tuple[str, ...]

    def adding(self, notes: Iterable[str]) -> "Preview":
        return replace(self, notes=(*self.notes, *notes))


def prepare_prices(table: Source, series: str, reading: Reading) -> tuple[Preview, Drafter]:
    """Read a table of bars, and return its preview and the drafter of its entry. Raises RefusedError."""
    options = PriceOptions(**reading)
    prices = read_prices(table, options)
    rows = (row for closes in [prices.closes] for row in close_records(closes))
    return Preview(rows, tuple(prices.notes), ()), partial(draft_outcomes, series, prices, options.confirmed_spans())


@dataclass(frozen=True)
class Commitment:
    access: Access
    forecasts: Source | Declaration
    study: str
    options: ForecastOptions
    provenance: Provenance

    @property
    def place(self) -> str:
        """How a message refers to the input."""
        if isinstance(self.forecasts, Declaration):
            return "--failed" if self.forecasts.status == "failed" else "--abstain"
        return name_of(self.forecasts)

    def preview(self) -> Preview:
        with self.access.view(self.study) as view:
            design, read, drafter = self._prepare(view)
        with located(self.place):
            draft = self.access.rehearse(drafter, study=self.study)
        rows = (row for name, each in read.rows.items() for row in records(name, each, design, times.now()))
        return Preview(rows, (*read.notes, *draft.notes), (*read.attention, *draft.attention))

    def land(self, receipt_path: Path | None) -> Landed:
        if receipt_path:
            with located("--receipt"):
                check_replaceable(receipt_path, PROOF_HEADER, "receipt")
        with self.access.view(self.study, to_sign=True) as view:
            log, (_, read, drafter) = view.log, self._prepare(view)
        with located(self.place):
            landed = self.access.write("team", drafter, view)
        landed = replace(landed, notes=(*read.notes, *landed.notes), receipt=self.access.receipt(landed))
        return _with_saved_receipt(self.access.keyring, log, landed.adding(attention=read.attention), receipt_path)

    def _prepare(self, view: View) -> tuple[Design, ForecastFile, Drafter]:
        design = Design.of(view.state, self.study)
        if isinstance(self.forecasts, Declaration):
            read = declare(self.forecasts.reason, self.options, design, failed=self.forecasts.status == "failed")
        else:
            read = read_forecasts(self.forecasts, self.options, design, view.state)
        provenance = read.provenance(self.provenance)
        rows = {name: with_provenance(view.state, design, name, each, provenance) for name, each in read.rows.items()}
        if self.options.units == "log-return":
            for each in rows.values():
                _check_origin_closes(view, design, each)
        seals = design.plan.sealed and any(VALUED in each.marks for each in rows.values())
        secret = self.access.keyring.sealing_secret() if seals else None
        return design, replace(read, rows=rows), partial(draft_forecasts, design, rows, secret)


def _check_origin_closes(view: View, design: Design, rows: Rows) -> None:
    """Find in a signed entry each close that turned a return into a price, since a false one would alter it."""
    origins, series = rows.origins(design), Series(view.state, design.plan.series)
    first, last = int(origins[0]), int(origins[-1])
    unproven = set(series.standing(first, last).items())
    for _, body in view.entries(series.strip.writers(first, last - first + 1)[::-1] if unproven else ()):
        if isinstance(body, Outcomes) and body.series == design.plan.series:
            unproven -= body.by_hour().items()
        if not unproven:
            return
    if unproven:
        raise VerificationError(
            f"no entry holds the close that the ledger gives for {times.show_hour(min(unproven)[0])}"
        )


def _with_saved_receipt(keyring: Keyring, log: VerifierKey, landed: Landed, path: Path | None) -> Landed:
    try:
        if path is None:
            path = keyring.home / "receipts" / f"{log.key[:8].hex()}-{landed.index}.tlog-proof"
            keyring.make_folder(path.parent)
        with created(path, replace=True) as draft:
            draft.write_bytes(landed.receipt or b"")
    except OSError as error:
        unsaved = f"The receipt was not saved: {error.strerror}. `ledger prove {landed.index}` prints one."
        return landed.adding(attention=[unsaved])
    return replace(landed, receipt_path=path)
