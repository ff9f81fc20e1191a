"""The checks that suit a series of prices. `ledger.ingest.targets.TargetChecks` says what each method is for."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.outcomes import SERIES, Closes, Series
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.ingest.prices.plausibility import FAR, FAR_FORECAST, LOOK_BACK, far_values, find_jumps, price_range
from ledger.ingest.prices.shifts import SAME, find_shift
from ledger.study.logged_closes import LoggedCloses, StandingCloses, as_columns
from ledger.study.rows import Flags, Floats, Ints, Rows
from ledger.times import DAY, show_hour
from ledger.wording import counted

_FEWEST_OF_ANOTHER_MARKET = 3  # bars
_FEWEST_RETURNS = 3
_FEWEST_CLOSE_MATCHES = 4  # rows, for actuals that come from another exchange
_SAMPLE = 32  # rows, spread over the table, by which its units are judged
_WRONG_SCALE = 10  # times the series' price, or that much less
_FEWEST_OF_WRONG_SCALE = 4  # rows, unless an origin has fewer
_LARGE_DAILY_RETURN = 0.25
_EXPLICIT_TIMES = "An origin_at, a target_at and --origin must each be the end of a bar, whatever the label"


class PriceChecks:
    def __init__(self, state: State, name: str, *, are_returns: bool, closes: StandingCloses | None = None) -> None:
        """With `are_returns`, forecasts come as log returns from the origin. `closes` replace the series' own."""
        self._state, self._name, self._are_returns = state, name, are_returns
        self._series = closes or Series(state, name)
        self.doubted_forecast = f"makes a price over {FAR_FORECAST} times off the recent closes of {name}"

    def check_outcomes(self, outcomes: Closes) -> None:
        standing = self._series.standing(min(outcomes), max(outcomes))
        # With the wrong label, known bars would pass as revisions, and each new one would stand under the wrong hour.
        if standing and (shift := find_shift(self._series, *as_columns(outcomes))):
            raise RefusedError(
                f"{shift.describe('its closes')}. If it is the series {self._name} that is off, start a new one"
            )
        # Another market's new hours would stand for good. Revisions alone may put a wrong scale on record.
        shared = outcomes.keys() & standing.keys()
        is_near = any(1 / FAR < outcomes[hour] / standing[hour] < FAR for hour in shared)
        if _FEWEST_OF_ANOTHER_MARKET <= len(shared) < len(outcomes) and not is_near and self._agrees_around(shared):
            raise RefusedError(
                f"its closes are over {FAR} times larger or smaller than those of {self._name} in all "
                f"{len(shared):,} bars that both have. Check --series, --select and the close column, or send the "
                "new bars alone"
            )

    def _agrees_around(self, hours: set[int]) -> bool:
        """Tell whether these standing closes are at the level of the week before, and so are not the wrong ones."""
        *earlier, first = self._series.standing(max(min(hours) - LOOK_BACK, 0), min(hours)).values()
        return all(1 / FAR < close / first < FAR for close in earlier)

    def doubt_outcomes(self, outcomes: Closes) -> dict[int, str]:
        first, last = min(outcomes), max(outcomes)
        standing = self._series.standing(max(first - LOOK_BACK, 0), last + LOOK_BACK)
        if not standing and (known := SERIES.get(self._state, self._name)):
            standing = self._series.standing(max(known.body.last_hour - LOOK_BACK, 0), known.body.last_hour)
        merged = dict(sorted((standing | outcomes).items()))
        is_logged = np.array([standing.get(hour) == close for hour, close in merged.items()])
        is_new = np.array([hour not in standing for hour in merged])
        return {
            hour: (
                f"the close {merged[hour]} at {show_hour(hour)} is {merged[hour] / merged[beside]:,.3g} times the "
                f"{merged[beside]} at {show_hour(beside)}, a move that the series' history makes implausible"
            )
            for hour, beside in find_jumps(*as_columns(merged), is_logged, is_new).items()
        }

    def check_actuals(self, origins: Ints, targets: Ints, at_targets: Floats, at_origins: Floats) -> None:
        shift = find_shift(self._series, np.append(targets, origins), np.append(at_targets, at_origins))
        if self._are_returns and not shift and (are_returns := abs(at_targets) < 1).any():
            origins, targets, returns = origins[are_returns], targets[are_returns], at_targets[are_returns]
            _check_from_origin(self._series, origins, targets, returns)
            shift = find_shift(self._series, targets, np.exp(returns), since=origins)
        if shift:
            raise RefusedError(f"{shift.describe('its own actuals or origin prices')}. {_EXPLICIT_TIMES}")

    def find_actuals(self, origins: Ints, targets: Ints, columns: Mapping[str, Floats], *, strict: bool) -> list[str]:
        logged = LoggedCloses.around(self._series, np.append(origins, targets))
        at_origins, at_targets = logged.at(origins), logged.at(targets)
        found, shifts = [], {}
        for name, values in columns.items():
            as_returns = self._are_returns and (abs(values) < 1).any()
            prices = np.exp(np.where(abs(values) < 1, values, np.nan)) if as_returns else values
            if _are_the_closes(prices * at_origins if as_returns else prices, at_origins, at_targets):
                found.append(name)
            elif strict and (as_returns or _depend_on_target_alone(values, targets)):
                shift = find_shift(self._series, targets, prices, since=origins if as_returns else None)
                # A naive or seasonal forecast matches earlier closes too, but only those that were known at its origin.
                if shift and (targets + shift.hours > origins).mean() > 0.5:
                    shifts[name] = shift
        for name, shift in shifts.items():
            # Beside actuals that are in place, earlier closes are a lagged feature or the bars' opens.
            if shift.hours > 0 or not found:
                raise RefusedError(
                    f"{shift.describe(f'the values of its column {name}')}. {_EXPLICIT_TIMES}. If another column "
                    "holds the real prices at the targets, name it with --column actual=NAME"
                )
        return found

    def to_log(
        self, rows: Rows, at_origins: Floats, design: Design, confirmed: Flags
    ) -> tuple[Rows, list[str], list[str]]:
        self.check_units(rows, design, confirmed)
        return _as_prices(rows, at_origins, self._series, design) if self._are_returns else (rows, [], [])

    def check_units(self, rows: Rows, design: Design, confirmed: Flags) -> None:
        if not design.needs_point:  # a middle quantile speaks for a point that is not given
            points = np.where(
                np.isnan(rows.values[:, 0]), rows.values[:, (len(design.levels) + 1) // 2], rows.values[:, 0]
            )
            rows = replace(rows, values=np.column_stack([points, rows.values[:, 1:]]))
        judged = np.flatnonzero(np.isfinite(rows.values[:, 0]) & ~confirmed)
        # The verdict is on most rows, so that a few bad values do not refuse the others.
        sample = rows.take(judged[np.linspace(0, len(judged) - 1, min(len(judged), _SAMPLE)).astype(np.int64)])
        if sample:
            check = _check_returns if self._are_returns else _check_prices
            check(sample, *price_range(self._series, design.keys.origin_of(sample.keys), design), design)

    def doubt_forecasts(self, rows: Rows, design: Design) -> Flags:
        if design.keeps_returns and self._are_returns:  # they are logged as they are, and move a price of 1
            with np.errstate(over="ignore"):
                return far_values(np.exp(rows.values), *np.ones((2, len(rows))), is_live=design.is_live)
        lowest, highest = price_range(self._series, design.keys.origin_of(rows.keys), design)
        return far_values(rows.values, lowest, highest, is_live=design.is_live)


def _are_the_closes(values: Floats, at_origins: Floats, at_targets: Floats) -> bool:
    """Tell whether values equal the closes at their targets, or miss them by far less than any forecast could."""
    with np.errstate(all="ignore"):
        misses, moves = abs(np.log(values / at_targets)), abs(np.log(at_origins / at_targets))
    telling = np.isfinite(misses) & ~(moves <= SAME)
    if not telling.any():
        return False
    if (misses[telling] <= SAME).mean() >= 0.75:
        return True
    return bool(telling.sum() >= _FEWEST_CLOSE_MATCHES and (misses < moves / 5)[telling].mean() >= 0.6)


def _depend_on_target_alone(values: Floats, targets: Ints) -> bool:
    """Tell whether every origin gives a target the same value, as it would an actual."""
    given = ~np.isnan(values)
    order = np.argsort(targets[given], kind="stable")
    ordered = values[given][order]
    return not ((np.diff(targets[given][order]) == 0) & (ordered[1:] != ordered[:-1])).any()


def _check_from_origin(series: StandingCloses, origins: Ints, targets: Ints, returns: Floats) -> None:
    """Refuse actuals that are percentages, or each hour's own return in place of the return since the origin."""
    logged = LoggedCloses.around(series, np.append(origins, targets), 2)

    def misses(starts: Ints, ends: Ints, scale: int = 1) -> Floats:
        return abs(returns / scale - np.log(logged.at(ends)) + np.log(logged.at(starts)))

    from_origin = misses(origins, targets)
    in_percent = misses(origins, targets, 100) < from_origin / 400
    if in_percent.sum() >= max(_FEWEST_RETURNS, 0.75 * (from_origin > 0).sum()):
        raise RefusedError("its actuals are percentages, so its forecasts are too; a log return of 1% is 0.01")
    telling = (targets - origins > 1) & ~np.isnan(from_origin)
    for shift in (0, 1, -1):
        hourly = telling & (misses(targets + shift - 1, targets + shift) < from_origin / 4)
        if hourly.sum() >= max(_FEWEST_RETURNS, 0.75 * telling.sum()):
            raise RefusedError(
                "its actuals are the returns of single hours, so its forecasts are too. --units log-return takes "
                "the return from the origin to the target; sum each forecast's steps first"
            )


def _check_returns(sample: Rows, lowest: Floats, highest: Floats, design: Design) -> None:
    points = sample.values[:, 0]
    horizons = np.array(design.horizons)[design.keys.horizon_place(sample.keys)]
    like_prices = (points > 0.8 * lowest) & (points < 1.2 * highest)
    # A point in percent is often small enough to pass, and its quantiles are not.
    widest = np.where(np.isfinite(sample.values), abs(sample.values), 0).max(axis=1)
    too_large = np.maximum(abs(points), widest / 2) > _LARGE_DAILY_RETURN * np.sqrt(
        np.maximum(horizons * design.calendar.step / DAY, 1)
    )
    if like_prices.mean() > 0.75 or too_large.mean() > 0.5:
        raise RefusedError(
            "its values look like prices or percentages, and not log returns. For prices, leave out --units "
            "log-return; a log return of 1% is 0.01"
        )


def _check_prices(sample: Rows, lowest: Floats, highest: Floats, design: Design) -> None:
    points = sample.values[:, 0]
    series, fewest_far = design.dataset, min(_FEWEST_OF_WRONG_SCALE, max(len(design.horizons), 2))
    far, small = (abs(points) < lowest / _WRONG_SCALE) | (abs(points) / _WRONG_SCALE > highest), abs(points) < 1
    mostly_far = (small & far).mean() > 0.5 and (len(points) > 1 or points[0] != 0)
    often_negative = (small & (points < 0)).sum() >= max(2, len(points) / 4)
    if mostly_far or often_negative:
        raise RefusedError(
            f"its values look like returns, and not prices of {series}. For log returns from the origin, pass "
            "--units log-return"
        )
    # In a live study each such row is held back instead, so that the hour is on record and can be retried.
    if far.sum() >= fewest_far and far.mean() > 0.5 and not design.is_live:
        raise RefusedError(
            f"most of its values are over {_WRONG_SCALE} times larger or smaller than the prices of {series}. Check "
            "the series and the scale; for log returns, pass --units log-return; declare a failure with the status "
            "failed; and if the values are meant, name their origins with --confirm"
        )


def _as_prices(
    rows: Rows, own_prices: Floats, series: StandingCloses, design: Design
) -> tuple[Rows, list[str], list[str]]:
    """Turn log returns into prices, from the ledger's close at the origin, or else from the table's own price there.

    A row that has neither is left out. Returns the other rows, notes, and what needs attention.
    """
    origins = design.keys.origin_of(rows.keys)
    logged = LoggedCloses.around(series, origins).at(origins)
    valued = rows.marks == VALUED
    borrowed = valued & np.isnan(logged) & np.isfinite(own_prices) & (own_prices > 0)
    bases = np.where(borrowed, own_prices, logged)
    with np.errstate(over="ignore"):
        prices = replace(rows, values=bases[:, None] * np.exp(rows.values))
    notes = []
    if borrowed.any():
        notes.append(
            f"Took the table's own origin price for {counted(int(borrowed.sum()), 'row')}, as the ledger has no close "
            "there. If the ledger later gets another, the same returns will make other prices, so do not send them "
            "again."
        )
    unknown = valued & np.isnan(bases)
    if not unknown.any():
        return prices, notes, []
    cause = (
        f"a log return needs the price at its origin, and the series {design.dataset} has no close at "
        f"{show_hour(origins[unknown.argmax()])}. Log that close with `ledger outcomes add`, or give the table an "
        "origin_price column, and commit again"
    )
    if unknown.all():
        raise RefusedError(cause)
    return prices.take(~unknown), notes, [f"Left out {counted(int(unknown.sum()), 'row')}: {cause}."]
