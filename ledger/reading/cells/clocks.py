"""Respelling dates and times of day as ISO 8601."""

import pyarrow as pa
import pyarrow.compute as pc

from ledger.reading.arrays import as_arrow, matches, replaced
from ledger.study.rows import Flags

YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?"
_PAST_TWELVE = r"(1[3-9]|[23]\d)"
_TWELVE_HOUR = r"(?i)([ T])(0[1-9]|1[0-2])((?::\d\d){0,2})[- \x{202F}]?([AP])M\b"


def as_iso(texts: pa.Array) -> tuple[pa.Array, Flags]:
    """The texts, and which are twelve hours later than they now read. What cannot be respelled is left as it is."""
    texts = replaced(texts, r"(?i) ?(utc|gmt|z)$", "Z")
    texts = replaced(texts, r"(?i) ?(?:utc|gmt| )([+-]\d\d:?\d\d)$", r"\1")
    day_first = matches(texts, rf"^{_PAST_TWELVE}[-/.]\d\d?[-/.]\d{{4}}").any()
    month_first = matches(texts, rf"^\d\d?[-/.]{_PAST_TWELVE}[-/.]\d{{4}}").any()
    if day_first != month_first:
        texts = replaced(texts, YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2")
    texts = replaced(texts, r"^(\d{4})[/.](\d\d?)[/.](\d\d?)\b", r"\1-\2-\3")
    for lone_digit in (r"^(\d{4}-)(\d-)", r"^(\d{4}-\d\d-)(\d(?:$|[ T]))", r"(?i)^(.{10} )(\d(?::|[- ]?[AP]M))"):
        texts = replaced(texts, lone_digit, r"\10\2")
    twelve_hour = matches(texts, _TWELVE_HOUR)
    if not twelve_hour.any():
        return texts, twelve_hour
    morning = replaced(replaced(texts, _TWELVE_HOUR, r"\1\2\3"), r"^(.{10}[ T])12", r"\100")
    return pc.if_else(as_arrow(twelve_hour), morning, texts), twelve_hour & matches(texts, r"(?i)PM\b")
