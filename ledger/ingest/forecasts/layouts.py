"""How each producer names the columns of its forecasts. A producer's names are read in any table."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ledger.entries.forecasts import ROW_FIELDS
from ledger.ingest.names import ANY_TIME, SERIES, Layout, Role

# The long form, in which a row holds one value, and `target` names what is forecast.
OUTPUT_TYPE, OUTPUT_ID, OUTPUT_VALUE, OUTPUT_SERIES = LONG_FORM = ("output_type", "output_type_id", "value", "target")
KINDS_OF_TARGET: Role = (OUTPUT_SERIES, "target_type", "target_variable")
STATUS: Role = ("status",)
HORIZON_UNIT: Role = ("horizon_unit", "temporal_resolution")
ROW_COUNTERS: Role = ("index", "unnamed:_0", "level_0", "fold")
OF_BARS: Role = ("open", "high", "low", "volume")  # not the close, after which a forecast of it may be named

_OF_MODEL, _PERCENT, _FRACTION = r"(?:(?P<model>.+)_)?", r"(?P<number>\d\d?(\.\d+)?)", r"(?P<number>0[.,]\d+)"


class Bounds(NamedTuple):
    """The columns of a central interval whose width the table does not give."""

    lower: str
    upper: str
    setting: str  # of the producer, which chose the width


@dataclass(frozen=True)
class ForecastLayout(Layout):
    origin: Role = ()
    target: Role = ()
    horizon: Role = ()
    model: Role = ()
    point: Role = ()
    actual: Role = ()
    origin_price: Role = ()
    # Patterns of a quantile's name, each with the offset and scale that make its number a level.
    quantiles: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    bounds: Bounds | None = None
    models_beside: Role = ()  # in a table that has all these columns, any other may be named after a model
    has_long_steps: bool = False  # its horizons count the steps of a task, which are usually days or weeks
    without_history: str = ""  # how to keep its fitted values out of a forecast


# Of two names for one role, the earlier is read.
LAYOUTS = (
    ForecastLayout(
        "this ledger",
        origin=("origin_at",),
        target=("target_at",),
        horizon=("horizon_hours",),
        model=("model",),
        point=("predicted_price",),
        actual=("actual", "actual_price"),
        origin_price=("origin_price",),
        quantiles={rf"q{_PERCENT}": (0, 0.01)},
    ),
    ForecastLayout(
        "btc-timesfm",
        model=("model_name",),
        point=("predicted_price_usd",),
        actual=("actual_target_price_usd",),
        origin_price=("source_price_usd",),
        quantiles={rf"q{_PERCENT}_usd": (0, 0.01)},
    ),
    ForecastLayout("this ledger, in log returns", point=("predicted_log_return",)),
    ForecastLayout("TimesFM 1", quantiles={rf"{_OF_MODEL}q_{_FRACTION}": (0, 1)}, models_beside=("unique_id", "ds")),
    ForecastLayout(
        "Nixtla",
        origin=("cutoff",),
        target=("ds",),
        actual=("y",),
        quantiles={
            rf"{_OF_MODEL}(ql|quantile_){_FRACTION}": (0, 1),
            rf"{_OF_MODEL}(q|quantile)_{_PERCENT}": (0, 0.01),
            rf"{_OF_MODEL}lo_{_PERCENT}": (0.5, -0.005),
            rf"{_OF_MODEL}hi_{_PERCENT}": (0.5, 0.005),
            rf"{_OF_MODEL}median": (0.5, 0),
        },
        models_beside=("unique_id", "ds"),
    ),
    ForecastLayout("Chronos", point=("predictions",), quantiles={_FRACTION: (0, 1)}),
    ForecastLayout(
        "people",
        origin=("origin", "origin_time"),
        target=("target_time",),
        horizon=("horizon", "step"),
        point=("prediction", "forecast", "probability"),
    ),
    ForecastLayout(
        "Prophet",
        point=("yhat",),
        bounds=Bounds("yhat_lower", "yhat_upper", "interval_width"),
        without_history="make_future_dataframe(include_history=False)",
    ),
    ForecastLayout("AutoGluon", point=("mean",), quantiles={_FRACTION: (0, 1)}),
    ForecastLayout("sktime", quantiles={_FRACTION: (0, 1)}),
    ForecastLayout("Darts", quantiles={rf"(?P<model>.+)_q{_FRACTION}": (0, 1)}),
    ForecastLayout(
        "skforecast",
        point=("pred",),
        quantiles={rf"q_{_FRACTION}": (0, 1)},
        bounds=Bounds("lower_bound", "upper_bound", "interval"),
    ),
    ForecastLayout(
        "hubverse",
        origin=("origin_date", "reference_date"),
        target=("target_end_date", "target_date"),
        model=("model_id",),
        has_long_steps=True,
    ),
    ForecastLayout(
        "scoringutils",
        {"quantile_level": OUTPUT_ID, "predicted": OUTPUT_VALUE},
        origin=("forecast_date",),
        point=("predicted",),
        actual=("observed",),
        has_long_steps=True,
    ),
)


def _names(role: str) -> Role:
    return tuple(name for layout in LAYOUTS for name in getattr(layout, role))


ORIGIN, HORIZON, MODEL, POINT = _names("origin"), _names("horizon"), _names("model"), _names("point")
ACTUAL, ORIGIN_PRICE = _names("actual"), _names("origin_price")
NAMED_TARGET = _names("target")
TARGET = (*NAMED_TARGET, *ANY_TIME)

_KNOWN = {*ORIGIN, *TARGET, *HORIZON, *HORIZON_UNIT, *MODEL, *STATUS, *POINT, *ACTUAL, *ORIGIN_PRICE, *SERIES}
_KNOWN |= {*LONG_FORM, *ROW_FIELDS}
_QUANTILES = {pattern: level for layout in LAYOUTS for pattern, level in layout.quantiles.items()}


class Quantile(NamedTuple):
    model: str  # empty where the name has none
    level: float


@lru_cache(maxsize=1024)
def quantile_in(name: str) -> Quantile | None:
    """Return the quantile that a column's name spells, if any."""
    for pattern, (offset, scale) in _QUANTILES.items():
        if match := re.fullmatch(pattern, name):
            parts = match.groupdict()
            number = float(parts.get("number", "0").replace(",", "."))
            return Quantile(parts.get("model") or "", offset + scale * number)
    return None


def is_known(name: str) -> bool:
    # A bare fraction may be a return in a row of data, so it does not mark a header.
    return name in _KNOWN or (not name[:1].isdigit() and quantile_in(name) is not None)
