"""Version 3 protocols to start from, and the choices that turn one into another design."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from operator import index
from typing import Any, Literal, TypedDict, Unpack

import msgspec

from ledger.entries.design import Domain
from ledger.entries.plans_v3 import EVIDENCE_LIMITS
from ledger.entries.protocols import DIGEST_FIELD
from ledger.entries.terms_v3 import (
    CHAMPION,
    LISTED,
    MAX_HORIZON,
    POINT_LOSSES,
    PROBABILITY_LOSSES,
    ProtocolTermsV3,
    Transform,
    microseconds,
)
from ledger.errors import RefusedError
from ledger.study.confirmation import least_window, lookahead
from ledger.times import DAY, MINUTE

StartingPoint = Literal["prices", "day-ahead", "hub", "demand", "events"]


class DesignChoices(TypedDict, total=False):
    """What differs from a starting point, as the options of `ledger protocol new` say. None changes nothing."""

    step: str | None
    anchor: str | None
    ends_after: str | None
    every: int | None
    at: Iterable[str] | None
    deadline: str | None
    zone: str | None
    horizons: Iterable[int] | None
    domain: Domain | None
    transform: Transform | None
    season: int | None
    scale_window: int | None
    settling: str | None
    loss: str | None
    quantiles: Iterable[float] | None


# Where each choice goes, in the order of the document.
_PATHS = {
    "step": "calendar.step",
    "anchor": "calendar.anchor",
    "ends_after": "calendar.ends_after",
    "every": "schedule.every",
    "at": "schedule.at",
    "until_next_origin": "schedule.until_next_origin",
    "deadline": "schedule.deadline",
    "zone": "schedule.zone",
    "horizons": "horizons",
    "domain": "target.domain",
    "transform": "target.transform",
    "season": "target.season",
    "scale_window": "target.scale_window",
    "settling": "target.settling",
    "loss": "estimands.point.primary",
    "quantiles": "estimands.interval.quantiles",
    "comparators": "estimands.comparisons.required",
    "window": "estimands.comparisons.window",
    "floor": "design.practical_effect_floor",
    "looks": "design.looks",
    "pairs": "sampling.minimum_effective_sample.paired_origins_per_horizon",
    "replicates": "uncertainty.replicates",
    "seed": "uncertainty.seed",
    "alpha": "uncertainty.multiplicity.alpha",
}
_SHARED: dict[str, Any] = {
    "transform": "none",
    "settling": "72h",
    "loss": "absolute_error",
    "floor": 0.03,
    "looks": [0.5, 0.75],
    "pairs": 1,
    "replicates": 10_000,
    "seed": 1,
    "alpha": 0.05,
}
_STARTING_POINTS: dict[StartingPoint, dict[str, Any]] = {
    "prices": {
        "subject": "prices",
        "step": "1h",
        "deadline": "5min",
        "horizons": [2, 4, 8, 16],
        "domain": "positive",
        "transform": "log_return",
        "scale_window": 168,  # a week, so that it has each hour of the day and each weekday
        "quantiles": [0.1, 0.5, 0.9],
    },
    "day-ahead": {
        "subject": "the next day's market prices",
        "step": "1h",
        "ends_after": "step",
        "at": ["00:00"],
        "until_next_origin": True,
        "deadline": "-1d@12:00",
        "zone": "Europe/Berlin",
        "horizons": range(1, 26),  # the day on which the clocks go back has 25 hours
        "domain": "real",
        "season": 24,
    },
    "hub": {
        "subject": "weekly counts",
        "step": "1w",
        "anchor": "2000-01-01T00:00:00Z",  # a Saturday
        "ends_after": "1d",
        "deadline": "-3d@23:00",
        "zone": "America/New_York",
        "horizons": range(4),
        "domain": "non_negative",
        "settling": "cutoff",
        "loss": "wis",
        "quantiles": [0.01, 0.025, *(n / 20 for n in range(1, 20)), 0.975, 0.99],
    },
    "demand": {
        "subject": "demand",
        "step": "1d",
        "ends_after": "step",
        "deadline": "1h",
        "horizons": range(1, 8),
        "domain": "non_negative",
        "season": 7,
        "loss": "mase",
    },
    "events": {
        "subject": "yes-or-no events",
        "step": "1d",
        "ends_after": "step",
        "deadline": "0min",
        "horizons": [1],
        "domain": "binary",
        "loss": "brier",
    },
}
_DOMAIN_FOR = {"log_return": "positive", "log1p": "non_negative", "rise": "real", "none": "real"}


def starting_document(
    start: StartingPoint = "prices", version: str = "1.0", subject: str | None = None, **choices: Unpack[DesignChoices]
) -> dict[str, Any]:
    """Return a starting point with some choices changed, and with whatever follows from those changed to suit.

    `subject` is what is forecast, for the purpose. Raises RefusedError if the result is not a valid protocol.
    """
    if unknown := choices.keys() - DesignChoices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    given: dict[str, Any] = {name: value for name, value in choices.items() if value is not None}
    values = _SHARED | _STARTING_POINTS[start]
    values |= _implied(values, given) | given
    values |= {
        "horizons": sorted(map(index, values["horizons"])),
        "quantiles": sorted(map(float, values.get("quantiles", ()))),
        "at": sorted([at] if isinstance(at := values.get("at", ()), str) else at),
        "deadline": _deadline(values["deadline"]),
        "comparators": [CHAMPION],
    }
    if subject == "":
        raise RefusedError("the instrument needs a name, such as ETH/USD")
    purpose = f"To find whether a candidate forecasts {subject or values['subject']} better than the champion."
    head = {"schema_version": 3, "protocol_version": version, "purpose": purpose}
    terms = _terms(_document(head, values))
    values["comparators"] += terms.baselines[: 2 if terms.target.season > 1 else 1]
    if "deadline" not in given and terms.schedule.deadline.after and terms.target.domain != "binary":
        values["deadline"] = {"after": _fitting_grace(terms, terms.schedule.deadline.after)}
    if (window := _fitting_window(terms)) > terms.estimands.comparisons.window:
        values["window"] = window
    return _document(head, values)


def protocol_options(document: Mapping[str, Any]) -> list[str]:
    """Return the options with which `ledger protocol new` describes the forecasts of a version 3 document.

    They give its calendar, origins, horizons, target and loss. The deadline, the settling time and the rules of the
    decision stay those of the nearest starting point, since a backtest's say nothing about a live study.
    """
    terms = _terms(document)
    start, fields = _nearest_start(terms), msgspec.to_builtins(terms)
    names = [name for name in DesignChoices.__annotations__ if name not in ("deadline", "settling")]
    wanted = {name: _value_at(fields, name) for name in names if name != "zone" or terms.schedule.at}

    def meaning(choices: Any) -> tuple[object, ...] | None:
        try:
            found = _terms(starting_document(start, **choices))
        except RefusedError:
            return None
        # Any tick can be the anchor, and a length has several spellings.
        calendar = found.calendar if found.calendar.step == LISTED else found.calendar.calendar()
        return calendar, found.schedule, found.horizons, found.target, found.estimands

    whole = meaning(wanted)
    for name in [*wanted] * 2:  # twice, since one choice can follow from another that comes after it
        if whole and meaning(fewer := wanted | {name: None}) == whole:
            wanted = fewer
    words = [] if start == "prices" else ["--for", start]
    for name, value in wanted.items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", _as_option(show_horizons(value) if name == "horizons" else value)]
    return words


def _nearest_start(terms: ProtocolTermsV3) -> StartingPoint:
    if terms.schedule.until_next_origin:
        return "day-ahead"
    if terms.target.domain == "binary":
        return "events"
    if terms.horizons[0] < 1 and terms.calendar.usual_step == 7 * DAY:
        return "hub"
    return "prices" if terms.target.transform in ("log_return", "rise") or terms.calendar.usual_step < DAY else "demand"


def show_horizons(horizons: Iterable[int]) -> str:
    """Write horizons as `--horizons` reads them.

    >>> show_horizons([0, 1, 2, 3, 6, 7, 12])
    '0-3,6,7,12'
    """
    runs: list[list[int]] = []
    for horizon in horizons:
        if runs and runs[-1][-1] + 1 == horizon:
            runs[-1].append(horizon)
        else:
            runs.append([horizon])
    return ",".join(f"{run[0]}-{run[-1]}" if run[2:] else ",".join(map(str, run)) for run in runs)


def _as_option(value: object) -> str:
    return (",".join(map(str, value)) or "none") if isinstance(value, tuple | list) else str(value)


def _value_at(document: Mapping[str, Any], name: str) -> Any:
    return reduce(lambda part, field: part[field], _PATHS[name].split("."), document)


def _implied(start: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return what must change in a starting point so that it does not contradict the choices."""
    implied: dict[str, Any] = {}
    if "transform" in given and given["transform"] != start["transform"]:
        implied["domain"] = _DOMAIN_FOR.get(given["transform"], start["domain"])
    if given.get("domain", start["domain"]) != start["domain"]:
        implied["transform"] = "none"
    values = {**start, **implied, **given}
    if given.get("loss") in PROBABILITY_LOSSES and values["domain"] != "binary":
        implied["transform"] = "rise"
    values = {**start, **implied, **given}
    if values["domain"] == "binary" or values["transform"] == "rise":
        implied |= {"loss": "brier", "quantiles": ()}
    elif start["loss"] in PROBABILITY_LOSSES or (start["loss"] == "wis" and not values["quantiles"]):
        implied["loss"] = "absolute_error"
    is_dated = re.fullmatch(rf"\d+(d|w|mo)|{LISTED}", values["step"])
    if values["step"] == LISTED or (is_dated and "ends_after" not in start):
        implied["ends_after"] = "1d"  # a close that is named by its date is known once that day has ended
    if given.get("loss") == "mase" or any(values[name] != start[name] for name in ("step", "transform")):
        implied["scale_window"] = None
    if values["settling"] == "cutoff":
        implied["looks"] = ()
    if given.get("every", 1) > 1 or given.get("at") in ((), []):
        implied |= {"at": (), "until_next_origin": False}
    return implied


def _deadline(text: str) -> dict[str, object]:
    if local := re.fullmatch(r"(?:([-+]?\d{1,5})d@)?(\d\d:\d\d)", text):
        return {"day": int(local[1] or 0), "time": local[2]}
    if re.fullmatch(r"-?\d+(min|h|d|w)", text):
        return {"after": text}
    raise RefusedError("deadline: write a length such as 5min, or a local time such as 09:00 or -1d@12:00")


def _fitting_grace(terms: ProtocolTermsV3, usual: str) -> str:
    """Return the usual time from an origin's end to its deadline, or less if that would rule out confirmation."""
    most, step = EVIDENCE_LIMITS.lookahead_share * terms.design.practical_effect_floor, terms.calendar.usual_step
    minutes = longest = microseconds(usual) // MINUTE
    gain = partial(lookahead, horizons=terms.horizons, loss=terms.estimands.point.primary)
    while minutes and terms.horizons[0] > 0 and gain(minutes * MINUTE / step) > most:
        minutes -= 1
    return usual if minutes == longest else f"{minutes}min"


def _fitting_window(terms: ProtocolTermsV3) -> int:
    """Return a window that is long enough for the baselines of a confirmatory study, as far as any is."""
    deadline, estimands, calendar = terms.schedule.deadline, terms.estimands, terms.calendar
    if (loss := estimands.point.primary) in POINT_LOSSES:
        return 0
    early = -microseconds(deadline.after) if deadline.after else (1 - deadline.day) * DAY  # at most
    lead = terms.horizons[-1] + max(1 - terms.horizons[0], math.ceil(early / calendar.usual_step), 0)
    floor = terms.design.practical_effect_floor
    return min(least_window(terms.target.domain, loss, estimands.interval.quantiles, floor, lead), MAX_HORIZON)


def _document(head: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    document = dict(head)
    for name, path in _PATHS.items():
        if (value := values.get(name)) not in (None, (), []) or name == "horizons":
            *parents, field = path.split(".")
            reduce(lambda part, parent: part.setdefault(parent, {}), parents, document)[field] = value
    return document


def _terms(document: Mapping[str, Any]) -> ProtocolTermsV3:
    return ProtocolTermsV3.of({**document, DIGEST_FIELD: "0" * 64})
