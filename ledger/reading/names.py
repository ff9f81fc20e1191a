"""The one table of column names. Each role lists its names in order of preference."""

import re
from functools import lru_cache
from typing import NamedTuple

from ledger.kinds.forecasts import ROW_FIELDS
from ledger.reading.options import Label

Role = tuple[str, ...]

INDEX = "(index)"  # stands for a first column that has no name and holds times
ANY_TIME: Role = ("unix", "unix_timestamp", "timestamp", "datetime", "time", "date", "date_time", "ds", INDEX)
SERIES: Role = ("series", "unique_id", "item_id", "symbol", "ticker", "pair", "product_id", "location", "target_name")

BAR_END: Role = ("close_time", "closetime")  # an exchange writes the bar's last instant here, such as 59:59.999
BAR_TIME: Role = ("closed_at", "opened_at", "open_time", *ANY_TIME, "opentime", "start", *BAR_END)
CLOSE: Role = ("close", "close_price", "y")

ORIGIN: Role = ("origin_at", "cutoff", "origin", "origin_time", "origin_date", "reference_date", "forecast_date")
TARGET: Role = ("target_at", "ds", "target_time", "target_end_date", "target_date", *ANY_TIME)
HORIZON: Role = ("horizon_hours", "horizon", "step")
MODEL: Role = ("model", "model_name", "model_id")
STATUS: Role = ("status",)
POINT: Role = ("predicted_price", "predicted_price_usd", "predicted_log_return", "predictions", "prediction")
POINT += ("forecast", "yhat", "mean")
ACTUAL: Role = ("actual", "actual_price", "actual_target_price_usd", "y")
ORIGIN_PRICE: Role = ("origin_price", "source_price_usd")
# hubverse's long form, where `target` names what is forecast.
OUTPUT_TYPE, OUTPUT_ID, OUTPUT_VALUE, OUTPUT_SERIES = LONG_FORM = ("output_type", "output_type_id", "value", "target")
# In a table with these two, Nixtla's libraries and TimesFM name every other column after a model.
NIXTLA: Role = ("unique_id", "ds")
ROW_COUNTERS: Role = ("index", "unnamed:_0", "level_0", "fold")

# The names that say which end of a bar they hold. Any other time needs --label.
ENDS: dict[str, Label] = {
    **dict.fromkeys(["opened_at", "open_time", "opentime", "start"], "open"),
    **dict.fromkeys(["closed_at", *BAR_END, "origin_at", "target_at"], "close"),
}

_PRICE_NAMES = {*BAR_TIME, *CLOSE, *SERIES}
_FORECAST_NAMES = {*ORIGIN, *TARGET, *HORIZON, *MODEL, *STATUS, *POINT, *ACTUAL, *ORIGIN_PRICE, *SERIES}
_FORECAST_NAMES |= {*LONG_FORM, *ROW_FIELDS}

_OF_MODEL, _PERCENT, _FRACTION = r"(?:(?P<model>.+)_)?", r"(?P<number>\d\d?(\.\d+)?)", r"(?P<number>0[.,]\d+)"
# Each spelling of a quantile, with the level as offset + scale × its number.
_QUANTILES = {
    rf"q{_PERCENT}(_usd)?": (0, 0.01),  # ours, btc-timesfm
    _FRACTION: (0, 1),  # Chronos, AutoGluon
    rf"{_OF_MODEL}(q_|ql|quantile_){_FRACTION}": (0, 1),  # TimesFM, neuralforecast
    rf"{_OF_MODEL}(q|quantile)_{_PERCENT}": (0, 0.01),  # TimeGPT
    rf"{_OF_MODEL}lo_{_PERCENT}": (0.5, -0.005),  # Nixtla's central intervals
    rf"{_OF_MODEL}hi_{_PERCENT}": (0.5, 0.005),
    rf"{_OF_MODEL}median": (0.5, 0),
}


class Quantile(NamedTuple):
    model: str  # empty where the name has none
    level: float


@lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """A heading in the spelling of this table."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


@lru_cache(maxsize=1024)
def levels_in(heading: str) -> tuple[str, ...]:
    """pandas writes a heading of two levels into Parquet and JSON as the text of a pair."""
    pair = re.fullmatch(r"[(\[]'([^']*)', '([^']*)'[)\]]", heading)
    return pair.groups() if pair else (heading,)


@lru_cache(maxsize=1024)
def quantile_in(name: str) -> Quantile | None:
    for pattern, (offset, scale) in _QUANTILES.items():
        if match := re.fullmatch(pattern, name):
            parts = match.groupdict()
            return Quantile(
                parts.get("model") or "", offset + scale * float(parts.get("number", "0").replace(",", "."))
            )
    return None


def is_of_prices(name: str) -> bool:
    return name in _PRICE_NAMES


def is_of_forecasts(name: str) -> bool:
    # A bare fraction may be a return in a row of data, so it does not mark a header.
    return name in _FORECAST_NAMES or (not name[:1].isdigit() and quantile_in(name) is not None)


MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_STARTS = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d\d",
    r"\d{9,19}(\.0*)?\s*$",
    r"\d[.,]\d+e\+(09|1\d)\s*$",
    rf"([a-z]+day,? |[a-z]{{3}},? )?(\d\d?[- ])?({'|'.join(MONTHS)})[a-z]*\.?[- ](\d\d?,? )?\d{{4}}\b",
)


def looks_like_time(text: str) -> bool:
    return bool(re.match(rf"(?i)\s*({'|'.join(_TIME_STARTS)})", text))
