"""The draft of the closes that a series does not have yet."""

from collections.abc import Sequence

from ledger.client.drafts import Draft, Signing, View
from ledger.entries.base import check_name
from ledger.entries.outcomes import SERIES, Closes, Outcomes, Series
from ledger.errors import RefusedError, VerificationError
from ledger.ingest.bars import Prices
from ledger.ingest.targets import checks_for, how_to_confirm
from ledger.times import show_hour
from ledger.wording import counted


def draft_outcomes(name: str, prices: Prices, confirmed: Sequence[range], view: View, signing: Signing) -> Draft:
    """Draft the closes that are new to the series `name`, or that revise it.

    Raises RefusedError if they do not fit the series, or if one is in doubt and its hour is not in `confirmed`.
    """
    closes = prices.closes
    check_name(name, "series")
    SERIES.check_owner(view.state, name, signing.member)
    series, first, last = Series(view.state, name), min(closes), max(closes)
    standing = series.standing(first, last)
    new = {
        hour: close
        for hour, close in closes.items()
        if hour not in standing or (close != standing[hour] and not series.was_revised_to(hour, close))
    }
    if not new:
        return Draft(_newest_holder(view, series.cells.writers(first, last - first + 1), closes))
    checks = checks_for(view.state, name)
    checks.check_outcomes(closes)
    unlikely = checks.doubt_outcomes(closes)
    doubts = {hour: f"row {prices.row_numbers[hour]}: {doubt}" for hour, doubt in unlikely.items()} | prices.doubts
    _check_doubts({hour: doubts[hour] for hour in doubts.keys() & new if not any(hour in span for span in confirmed)})
    notes = []
    if len(new) < len(closes):
        notes.append(f"Left out {counted(len(closes) - len(new), 'close')} that the ledger already holds.")
    if revised := sorted(new.keys() & standing.keys()):
        notes.append(
            f"The ledger has another close for {counted(len(revised), 'bar')}, first at "
            f"{show_hour(revised[0])}. Revisions are kept, but the first close stands in every score."
        )
    return Draft(Outcomes.of(name, new), tuple(notes))


def _check_doubts(doubts: dict[int, str]) -> None:
    if not doubts:
        return
    others = f" In all, {len(doubts):,} closes are in doubt." if len(doubts) > 1 else ""
    raise RefusedError(
        f"{doubts[min(doubts)]}.{others} The first close of an hour stands for good. If the table is right, pass "
        f"{how_to_confirm(doubts)}"
    )


def _newest_holder(view: View, positions: list[int], closes: Closes) -> int:
    for position in reversed(positions):
        body = view.entry(position).body
        if isinstance(body, Outcomes) and not body.by_hour().items().isdisjoint(closes.items()):
            return position
    raise VerificationError("table state: it lists closes that no entry holds; run `ledger verify`")
