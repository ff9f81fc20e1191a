"""The draft of the closes that a series does not have yet."""

from ledger.client.drafts import Draft, Signing, View
from ledger.entries.base import check_name
from ledger.entries.outcomes import SERIES, Closes, Outcomes, Series
from ledger.errors import RefusedError, VerificationError
from ledger.prices.logged_closes import as_columns
from ledger.prices.shifts import find_shift
from ledger.times import show_hour
from ledger.wording import counted

_FAR, _FEWEST_FAR = 5, 3  # times the series' close, and bars


def draft_outcomes(name: str, closes: Closes, view: View, signing: Signing) -> Draft:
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
    # With the wrong label, known bars would pass as revisions, and each new one would stand under the wrong hour.
    if standing and (shift := find_shift(series, *as_columns(closes))):
        raise RefusedError(f"{shift.describe('its closes')}. If it is the series {name} that is off, start a new one")
    _check_same_market(name, closes, standing)
    notes = []
    if len(new) < len(closes):
        notes.append(f"Left out {counted(len(closes) - len(new), 'close')} that the ledger already holds.")
    if revised := sorted(new.keys() & standing.keys()):
        notes.append(
            f"The ledger has another close for {counted(len(revised), 'bar')}, first at "
            f"{show_hour(revised[0])}. Revisions are kept, but the first close stands in every score."
        )
    return Draft(Outcomes.of(name, new), tuple(notes))


def _check_same_market(name: str, closes: Closes, standing: Closes) -> None:
    """Another market's new hours would stand for good. Revisions alone may put a wrong scale on record."""
    shared = closes.keys() & standing.keys()
    if _FEWEST_FAR <= len(shared) < len(closes) and not any(1 / _FAR < closes[h] / standing[h] < _FAR for h in shared):
        raise RefusedError(
            f"its closes are over {_FAR} times larger or smaller than those of {name} in all {len(shared):,} bars that "
            "both have. Check --series, --select and the close column, or send the new bars alone"
        )


def _newest_holder(view: View, positions: list[int], closes: Closes) -> int:
    for position in reversed(positions):
        body = view.entry(position).body
        if isinstance(body, Outcomes) and not body.by_hour().items().isdisjoint(closes.items()):
            return position
    raise VerificationError("table state: it lists closes that no entry holds; run `ledger verify`")
