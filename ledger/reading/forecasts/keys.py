"""Each row's origin and horizon. A label moves a table's own stamps to the ends of their bars, and never --origin."""

from dataclasses import dataclass

import numpy as np

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.reading.arrays import distinct
from ledger.reading.cells import instants, numbers
from ledger.reading.forecasts.layout import Layout
from ledger.reading.names import ENDS
from ledger.reading.options import ForecastOptions
from ledger.reading.stamps import check_agrees, settle_label, to_close
from ledger.reading.tables import Table
from ledger.study.rows import Flags, Ints
from ledger.times import END_OF_TIME, HOUR, show_hour, show_instant


@dataclass(frozen=True)
class Keys:
    origins: Ints  # in hours
    horizons: Ints
    numbers: Ints  # as the study counts its keys; these mean nothing unless both flags are set
    in_window: Flags
    on_horizon: Flags


def read_keys(table: Table, layout: Layout, options: ForecastOptions, design: Design) -> Keys:
    stamped = [column for column in (layout.origin, layout.target) if column]
    if stamped and options.inputs is None and all(column in ENDS for column in stamped):
        check_agrees(stamped[0], options.label)
    origins = _origins(table, layout, options)
    horizons = _horizons(table, layout, options, origins)
    if layout.target and layout.target not in ENDS:
        _check_steps(layout, distinct(origins), distinct(horizons), design.horizons)
    places = np.full(len(table), -1)
    for place, horizon in enumerate(design.horizons):
        places[horizons == horizon] = place
    offsets = origins - design.schedule.origins.start
    in_window = (offsets >= 0) & (offsets < len(design.schedule.origins))
    return Keys(origins, horizons, offsets * len(design.horizons) + places, in_window, places >= 0)


def _bar_ends(table: Table, column: str, options: ForecastOptions, meaning: str) -> Ints:
    stamps = instants.read(table, column, options.timezone)
    stamps += to_close(settle_label(column, options.label, int(stamps[0]), meaning))
    return stamps


def _origins(table: Table, layout: Layout, options: ForecastOptions) -> Ints:
    given = options.origin_hour
    if layout.origin is None:
        if given is None:
            raise RefusedError(
                f"it has no column of origins, such as origin_at; {_origin_advice(table, layout, options)}"
            )
        return np.full(len(table), given)
    origins, rest = np.divmod(_bar_ends(table, layout.origin, options, "the first row's origin is"), HOUR)
    table.refuse_any(rest != 0, layout.origin, "is not a whole hour in UTC, so no hourly bar closes then")
    if given is not None:
        problem = f"is not the --origin, {show_hour(given)}; leave that option out, as the table gives its origins"
        table.refuse_any(origins != given, layout.origin, problem)
    return origins


def _origin_advice(table: Table, layout: Layout, options: ForecastOptions) -> str:
    advice = "pass --origin, the instant at which the model's last bar closed"
    if layout.target is None:
        return advice
    first = int(instants.read(table, layout.target, options.timezone or "UTC").min())
    labels = [settled] if (settled := ENDS.get(layout.target) or options.label) else ["open", "close"]
    readings = [f"{show_instant(first - HOUR * (label == 'close'))} with --label {label}" for label in labels]
    return f"{advice}. If its earliest row is one hour ahead, that is {', or '.join(readings)}"


def _horizons(table: Table, layout: Layout, options: ForecastOptions, origins: Ints) -> Ints:
    # Hubs ask for nowcasts too. In any other table, a step of 0 shows that all are counted or stamped one short.
    least = -END_OF_TIME // HOUR if layout.long_form and layout.horizon else 1
    if layout.horizon:
        hours, _ = numbers.read(table, layout.horizon)
        whole = (hours >= least) & (hours == np.floor(hours)) & (hours < END_OF_TIME // HOUR)
        table.refuse_any(~whole, layout.horizon, "is not a whole, positive number of hours")
    if not layout.target:
        return hours.astype(np.int64)
    targets, rest = np.divmod(_bar_ends(table, layout.target, options, "the first row's target is"), HOUR)
    table.refuse_any(rest != 0, layout.target, "is a target that is not whole hours after the origin; bars are hourly")
    spans: Ints = targets - origins
    advice = "" if layout.origin and layout.target in ENDS else "; check --label and --timezone, and any --origin"
    table.refuse_any(spans < least, layout.target, f"is a target that is not after the origin{advice}")
    if layout.horizon:
        problem = f"is a target that is not exactly {layout.origin or '--origin'} plus {layout.horizon}, in hours"
        table.refuse_any(spans != hours, layout.target, problem + advice)
    return spans


def _check_steps(layout: Layout, origins: Ints, steps: Ints, horizons: tuple[int, ...]) -> None:
    """A library writes every step of its bars, from the first. That shows their length, and where they start."""
    if set(steps.tolist()) == set(horizons) and (len(origins) == 1 or np.diff(origins).min() == 1):
        return
    gaps = distinct(np.diff(steps)) if len(steps) > 1 else steps[: len(origins) - 1]
    if len(gaps) != 1:
        return
    unless = f"Only if each time is the very instant of its target, pass --column target_at={layout.target}"
    if gaps[0] > 1 and not (np.diff(origins) % gaps[0]).any():
        raise RefusedError(f"its steps are {gaps[0]} hours apart, and the ledger takes hourly bars. {unless}")
    # Where the origin is stamped as the targets are, a wrong label moves both, and the steps cannot show it.
    if gaps[0] == 1 and steps[0] > 1 and not layout.horizon and (layout.origin is None or layout.origin in ENDS):
        raise RefusedError(
            f"its hourly steps start {steps[0]} hours after the origin, and not one hour after it; check --label, "
            f"--timezone and the origin. {unless}"
        )
