"""The baselines of any series, against one loop for each key."""

import math
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.scoring.core.naive import history_scale, naive_forecasts
from ledger.scoring.core.observations import Observations
from support.panels import described

START, LEVELS = datetime(2024, 1, 1, tzinfo=UTC), (0.05, 0.25, 0.5, 0.9)
TARGETS = [
    *(("real", "none"), ("non_negative", "none"), ("non_negative", "log1p")),
    *(("positive", "log_return"), ("positive", "rise"), ("binary", "none")),
]


def design_of(domain="real", transform="none", season=3, window=720, horizons=(1, 2), grace=0, history=12, rounds=5):
    is_event = domain == "binary" or transform == "rise"
    estimands = {
        "point": {"primary": "brier" if is_event else "absolute_error"},
        "interval": {"quantiles": [] if is_event else list(LEVELS)},
        "comparisons": {"required": ["champion"], "window": window},
    }
    return described(
        START + timedelta(history),
        START + timedelta(history + rounds - 1),
        {"series": ["a", "b"], "history_from": START},
        target={"domain": domain, "transform": transform, "season": season},
        horizons=list(horizons),
        schedule={"deadline": {"after": f"{grace}h"}},
        estimands=estimands,
    )


@st.composite
def studies(draw):
    """A design, its values with some gaps, and the last day that each round may read."""
    horizons = sorted(draw(st.sets(st.integers(-1, 7), min_size=1, max_size=3).filter(lambda each: max(each) >= 0)))
    (domain, transform), grace = draw(st.sampled_from(TARGETS)), draw(st.sampled_from([-50, -24, 0, 5, 30]))
    season, window, history = draw(st.integers(1, 4)), draw(st.sampled_from([1, 5, 720])), draw(st.integers(1, 14))
    design = design_of(domain, transform, season, window, horizons, grace, history)
    random = np.random.default_rng(draw(st.integers(0, 999)))
    low, high = {"real": (-9, 9), "non_negative": (0, 9), "positive": (1, 9), "binary": (0, 2)}[domain]
    grid = random.integers(low, high, (history + 5 + horizons[-1], 2)).astype(float)
    grid[random.random(grid.shape) < draw(st.sampled_from([0, 0.25]))] = np.nan
    return design, grid, [day + min(0, horizons[0] - 1, grace // 24) for day in range(history, history + 5)]


def forecasts_of(design, grid):
    found = naive_forecasts(Observations.of(grid, design), design)[0]
    return {
        name.removeprefix("baseline:"): np.dstack([each.point, each.quantiles]).reshape(*design.keys.cube, -1)
        for name, each in found.items()
    }


def plain_forecast(name, design, past, lead):
    """The point and the quantiles from a list of the values that may be read."""
    target = design.target
    z = [{"log1p": math.log1p, "log_return": math.log}.get(target.transform, float)(value) for value in past]
    window = range(max(len(z) - design.baseline_window, 0), len(z))

    def changes(lag):
        return [z[t] - z[t - lag] for t in window if t >= lag and not math.isnan(z[t] - z[t - lag])]

    def newest(back=0):
        return next((value for value in z[::-1][back:] if not math.isnan(value)), math.nan)

    if name == "past_frequency":
        events = [each > 0 for each in changes(lead)] if target.transform == "rise" else [z[t] for t in window]
        events = [each for each in events if not math.isnan(each)]
        return [(sum(events) + 1) / (len(events) + 2)]
    lag = math.ceil(lead / target.season) * target.season if name == "seasonal" else lead
    point, sizes = newest(lag - lead), sorted(map(abs, changes(lag)))
    if name == "drift":
        point += lead * sum(changes(1)) / len(changes(1)) if changes(1) else math.nan
    values = [point]
    for share in (2 * Fraction(str(level)) - 1 for level in LEVELS):
        size = sizes[max(math.ceil(abs(share) * len(sizes)), 1) - 1] if sizes else math.nan
        values.append(point + np.sign(float(share)) * size)
    if target.transform == "log_return":
        return [value - newest() for value in values]
    return values if target.domain == "real" else np.maximum(values, 0)


@given(studies())
def test_each_baseline_is_what_a_plain_loop_gives(study):
    design, grid, readable = study
    for name, found in forecasts_of(design, grid).items():
        for round_, series, place in product(*map(range, design.keys.cube)):
            target = design.schedule.origin(round_) - design.history_start + design.horizons[place]
            past = grid[: max(readable[round_] + 1, 0), series].tolist()
            expected = plain_forecast(name, design, past, target - readable[round_])
            assert found[round_, series, place] == pytest.approx(expected, nan_ok=True, abs=1e-12)


@given(studies(), st.integers(0, 4))
def test_no_baseline_or_scale_reads_past_the_origin_or_the_deadline(study, round_):
    design, grid, readable = study
    changed = grid.copy()
    changed[max(readable[round_] + 1, 0) :] = 1
    before, after = forecasts_of(design, grid), forecasts_of(design, changed)
    for name in before:
        np.testing.assert_array_equal(before[name][: round_ + 1], after[name][: round_ + 1])
    np.testing.assert_array_equal(*(history_scale(Observations.of(each, design), design) for each in (grid, changed)))


def test_the_points_are_the_textbooks_and_the_scale_is_that_of_mase():
    design = design_of(season=4, horizons=range(1, 7), history=8, rounds=1)
    grid = np.array([3.0, 8, 1, 6, 5, 9, 4, 7, 11, *[np.nan] * 6]).repeat(2).reshape(-1, 2)
    points = {name: each[0, 0, :, 0].tolist() for name, each in forecasts_of(design, grid).items()}
    assert points == {"no_change": [11] * 6, "seasonal": [9, 4, 7, 11, 9, 4], "drift": [12, 13, 14, 15, 16, 17]}
    assert history_scale(Observations.of(grid, design), design).tolist() == [(2 + 1 + 3 + 1 + 6) / 5] * 2
