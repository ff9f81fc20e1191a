"""Whether a table's prices are a series' own, under the wrong hours.

A wrong label moves every bar by one hour, and a wrong zone by several. Either of two proofs will do: prices that
equal their neighbours' to more digits than chance allows, or, from another exchange, moves that follow the series'
moves at that distance far better than in place.
"""

from collections.abc import Iterator

import msgspec
import numpy as np

from ledger.study.logged_closes import LoggedCloses, StandingCloses
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import show_hour
from ledger.wording import counted

FARTHEST_SHIFT = 24  # hours
_SHIFTS = np.array(sorted(range(-FARTHEST_SHIFT, FARTHEST_SHIFT + 1), key=abs))  # in place first, then the likeliest
_STRETCH = 168  # bars that are judged together, so that summer time alone can show a slip
_DAY = 24
SAME = 1.5e-7  # two prices are one, if either may have been through single precision
# The proof that is asked for one hour, and for the many longer shifts, of which one may fit by luck.
_CHANCE = np.where(abs(_SHIFTS) == 1, 2e-4, 1e-8)
_DEVIATIONS = np.where(abs(_SHIFTS) == 1, 3.0, 4.0)


class Shift(msgspec.Struct, frozen=True):
    hours: int  # what the table gives for an hour, the ledger has this many hours later
    bars: int  # in the stretches that show it
    first_close: str  # of the first such stretch, as the table was read

    def describe(self, what: str) -> str:
        distance = "one hour" if abs(self.hours) == 1 else f"{abs(self.hours)} hours"
        causes = {
            1: "The cause may be --label: if its times are the bars' opens, pass --label open. Or check --timezone",
            -1: "The cause may be --label: if its times are the bars' closes, pass --label close. Or check --timezone",
        }
        return (
            f"{what} match the ledger's closes {distance} {'later' if self.hours > 0 else 'earlier'}, in "
            f"{counted(self.bars, 'bar')} from {self.first_close}. "
            f"{causes.get(self.hours, 'The cause may be --timezone, or bars that are not hourly')}"
        )


def find_shift(series: StandingCloses, hours: Ints, prices: Floats, since: Ints | None = None) -> Shift | None:
    """Return the shift under which most of these prices match the series, or None if none is proven.

    With `since`, each price is a multiple of the close at that other hour.
    """
    usable = np.flatnonzero(np.isfinite(prices) & (prices > 0))
    rows = usable[np.unique(hours[usable], return_index=True)[1]]
    if not len(rows):
        return None
    logged = LoggedCloses.around(
        series, hours[rows] if since is None else np.append(hours[rows], since[rows]), FARTHEST_SHIFT
    )
    rows = rows[~np.isnan(logged.at(hours[rows]))]

    def errors(stretch: Ints, shifts: Ints) -> Floats:
        expected = np.log(logged.at(hours[stretch] + shifts[:, None]))
        if since is not None:
            expected -= np.log(logged.at(since[stretch] + shifts[:, None]))
        return np.asarray(np.log(prices[stretch]) - expected)

    found: dict[int, list[Ints]] = {}
    for stretch in np.array_split(rows, max(len(rows) // _STRETCH, 1)):
        if (abs(errors(stretch, _SHIFTS[:1])) > SAME).any():
            for shift, bars in _shifted_parts(errors(stretch, _SHIFTS), prices[stretch]):
                found.setdefault(shift, []).append(stretch[bars])
    if not found:
        return None
    most = max(found, key=lambda shift: sum(map(len, found[shift])))
    return Shift(most, sum(map(len, found[most])), show_hour(int(hours[found[most][0][0]])))


def _shifted_parts(errors: Floats, prices: Floats) -> Iterator[tuple[int, slice]]:
    """Yield each shift and its bars. If the whole stretch shows none but many prices fit one, judge it by day."""
    parts = [(slice(0, len(prices)), _equal_elsewhere(errors, prices) | _moves_elsewhere(errors))]
    if not parts[0][1].any() and ((abs(errors) <= SAME) & (abs(errors[0]) > SAME)).sum(axis=1).max() >= _DAY:
        days = (slice(start, start + _DAY) for start in range(0, len(prices) - _DAY + 1, _DAY))
        parts = [(day, _equal_elsewhere(errors[:, day], prices[day])) for day in days]
    return ((int(shift), bars) for bars, fits in parts for shift in _SHIFTS[fits][:1])


def _equal_elsewhere(errors: Floats, prices: Floats) -> Flags:
    """Flag the shifts under which more prices equal the series' than luck explains.

    A price that misses its own hour by n steps of its last digit meets a neighbour's by luck about once in n.
    """
    miss = abs(errors[0])
    telling = (miss > SAME) & ~np.isnan(errors)
    equal = telling & (abs(errors) <= SAME)
    luck = np.log(np.minimum(_last_digit(prices) / np.fmax(miss, SAME), 1))
    unlikely = np.where(equal, luck, 0).sum(axis=1) < np.log(_CHANCE)
    # Bars that agree in place count against it, unless the price stood still and they agree with both.
    compared = telling | ((miss <= SAME) & (abs(errors) > SAME))
    return np.asarray(unlikely & (equal.sum(axis=1) >= 0.75 * compared.sum(axis=1)))


def _last_digit(prices: Floats) -> Floats:
    """Return one step of each price's last digit that is not zero, as a share of the price."""
    mantissas = 10 ** (np.log10(prices) % 1)
    steps = np.full(len(prices), SAME)
    for decimals in range(5, -1, -1):
        is_round = abs(mantissas.round(decimals) - mantissas) < 1e-11
        steps[is_round] = 10.0**-decimals / mantissas[is_round]
    return np.asarray(np.maximum(steps, SAME))


def _moves_elsewhere(errors: Floats) -> Flags:
    """Flag shifts by a sign test on moves from bar to bar, which a steady premium between exchanges leaves alone."""
    misses = abs(np.diff(errors, axis=1))
    wins, losses = (misses < misses[0]).sum(axis=1), (misses > misses[0]).sum(axis=1)
    clear_wins = (misses < misses[0] / 2).sum(axis=1)
    beyond_luck = wins - losses > _DEVIATIONS * np.sqrt(wins + losses)
    return np.asarray(beyond_luck & (clear_wins > 0.6 * (wins + losses)))
