"""From a table or a declaration to an entry of forecasts, and its saved receipt."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.drafts import Drafter, View
from ledger.client.forecasts import Provenance, draft_forecasts, with_provenance
from ledger.client.keywords import Declaration, Reading
from ledger.client.outcomes import draft_outcomes
from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.outcomes import SERIES, Outcomes, Series, close_records
from ledger.entries.studies import design_of
from ledger.errors import VerificationError, located
from ledger.files import check_replaceable, overwrite
from ledger.ingest.bars import read_prices
from ledger.ingest.forecasts.attempts import ForecastFile, declare, read_forecasts
from ledger.ingest.options import ForecastOptions, PriceOptions
from ledger.ingest.prices.auditing import DEFAULT_TOLERANCE, Audit, audit_series
from ledger.ingest.sources import Source, name_of
from ledger.keys import Keyring
from ledger.study.outcomes import grid_of
from ledger.study.records import records
from ledger.study.rows import Floats, Rows
from ledger.tlog.note import VerifierKey
from ledger.tlog.proofs import PROOF_HEADER
from ledger.trust.beliefs import Identities

if TYPE_CHECKING:
    from ledger.trust.reader import TrustedLog

AuditT = TypeVar("AuditT")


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
class Audited(Generic[AuditT]):
    """An `audit` of a verified ledger, with whose `identities` were checked and what reading the two showed."""

    audit: AuditT
    identities: Identities
    notes: tuple[str, ...]
    attention: tuple[str, ...]
    grid: Callable[[Design], Floats] = field(repr=False)  # the table's values, by a study's ticks and series


def audit_prices(
    table: Source,
    series: str,
    reading: Reading,
    tolerance: float | None,
    open_log: Callable[[], AbstractContextManager["TrustedLog"]],
) -> Audited[Audit]:
    prices = read_prices(table, PriceOptions(**reading))
    with open_log() as trusted:
        state = trusted.verified.state
        SERIES.require(state, series)
    with located(name_of(table)):
        audit = audit_series(state, series, prices.closes, DEFAULT_TOLERANCE if tolerance is None else tolerance)
    notes, attention = (*trusted.notes, *prices.notes), (*trusted.attention, *audit.attention)
    return Audited(audit, trusted.identities, notes, attention, partial(grid_of, prices.closes))


@dataclass(frozen=True)
class Commitment:
    access: Access
    forecasts: Source | Declaration | ForecastFile
    study: str
    options: ForecastOptions
    provenance: Provenance
    may_replace: bool = True

    @property
    def place(self) -> str:
        """How a message refers to the input."""
        if isinstance(self.forecasts, Declaration):
            return "--failed" if self.forecasts.status == "failed" else "--abstain"
        return "the forecasts" if isinstance(self.forecasts, ForecastFile) else name_of(self.forecasts)

    def preview(self) -> Preview:
        with self.access.view(self.study) as view:
            design, read, drafter = self._prepare(view, is_dry_run=True)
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

    def _prepare(self, view: View, *, is_dry_run: bool = False) -> tuple[Design, ForecastFile, Drafter]:
        design = design_of(view.state, self.study)
        if isinstance(self.forecasts, Declaration):
            read = declare(self.forecasts.reason, self.options, design, failed=self.forecasts.status == "failed")
        elif isinstance(self.forecasts, ForecastFile):
            read = self.forecasts
        else:
            read = read_forecasts(self.forecasts, self.options, design, view)
        provenance = read.provenance(self.provenance)
        rows = {name: with_provenance(view.state, design, name, each, provenance) for name, each in read.rows.items()}
        if self.options.units == "log-return" and not design.keeps_returns:
            for each in rows.values():
                check_origin_closes(view, design, each)
        seals = design.sealed and any(VALUED in each.marks for each in rows.values())
        keyring, secret = self.access.keyring, None
        if seals and design.by_round and not keyring.sealing_path.exists():  # a deadline will not wait for a backup
            next(keyring.member_keys(self.access.key_name))  # so this is a team's home, and its passphrase is known
            if is_dry_run:
                secret = secrets.token_bytes(32)
            else:
                read.attention.append(f"There was no sealing secret, so {keyring.sealing_path} is new. Back it up.")
                keyring.provide(keyring.sealing_path)
        if seals and not secret:
            secret = keyring.sealing_secret()
        return (
            design,
            replace(read, rows=rows),
            partial(draft_forecasts, design, rows, secret, may_replace=self.may_replace),
        )


def check_origin_closes(view: View, design: Design, rows: Rows) -> None:
    """Find in a signed entry each close that turned a return into a price, since a false one would alter it."""
    origins, series = design.keys.origin_of(rows.keys), Series(view.state, design.dataset)
    first, last = int(origins[0]), int(origins[-1])
    unproven = set(series.standing(first, last).items())
    for _, body in view.entries(series.cells.writers(first, last - first + 1)[::-1] if unproven else ()):
        if isinstance(body, Outcomes) and body.series == design.dataset:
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
        overwrite(path, landed.receipt or b"")
    except OSError as error:
        unsaved = f"The receipt was not saved: {error.strerror}. `ledger prove {landed.index}` prints one."
        return landed.adding(attention=[unsaved])
    return replace(landed, receipt_path=path)
