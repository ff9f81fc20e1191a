"""What every table shares: how headings are spelled, the names of times and series, and the form of a layout."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from ledger.ingest.options import Label

Role = tuple[str, ...]  # the names under which one kind of column is read, the preferred first

INDEX = "(index)"  # stands for a first column that has no name and holds times
ANY_TIME: Role = ("unix", "unix_timestamp", "timestamp", "datetime", "time", "date", "date_time", "ds", INDEX)
TIME_OF_DAY: Role = ("time", "hour")  # beside a date
SERIES: Role = ("series", "unique_id", "item_id", "symbol", "ticker", "pair", "product_id", "location", "target_name")
SUBGROUPS: Role = ("age_group", "scenario_id")  # by which a hub divides its series further
LAST_INSTANT: Role = ("close_time", "closetime")  # of a bar, such as 59:59.999
# The names that say which end of a bar they hold. Any other time needs --label.
ENDS: dict[str, Label] = {
    **dict.fromkeys(["opened_at", "open_time", "opentime", "start"], "open"),
    **dict.fromkeys(["closed_at", *LAST_INSTANT, "origin_at", "target_at"], "close"),
}

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_STARTS = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d\d",
    r"\d{9,19}(\.0*)?\s*$",
    r"\d[.,]\d+e\+(09|1\d)\s*$",
    rf"([a-z]+day,? |[a-z]{{3}},? )?(\d\d?[- ])?({'|'.join(MONTHS)})[a-z]*\.?[- ](\d\d?,? )?\d{{4}}\b",
)


@dataclass(frozen=True)
class Layout:
    """How one producer writes its tables."""

    producer: str
    # Our name for each of its headings. A table that has them all is read so, unless --column says otherwise.
    headings: Mapping[str, str] = field(default_factory=dict)
    level_names: tuple[str, ...] = ()  # the first cells of a header of two rows


@lru_cache(maxsize=1024)
def plain(heading: str) -> str:
    """Return a heading in lower case, with underscores for its spaces and dashes."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


@lru_cache(maxsize=1024)
def levels_in(heading: str) -> tuple[str, ...]:
    """Split a heading of two levels, which pandas writes into Parquet and JSON as the text of a pair."""
    pair = re.fullmatch(r"[(\[]'([^']*)', '([^']*)'[)\]]", heading)
    return pair.groups() if pair else (heading,)


def looks_like_time(text: str) -> bool:
    return bool(re.match(rf"(?i)\s*({'|'.join(_TIME_STARTS)})", text))
