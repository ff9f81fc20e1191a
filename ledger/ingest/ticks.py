"""A list of the times at which a series will have values, such as an exchange's trading days."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime
from os import PathLike
from pathlib import Path

from ledger.errors import RefusedError, located
from ledger.ingest.sources import read_bytes
from ledger.ingest.trust_files import File
from ledger.times import FIRST_YEAR, instant_of
from ledger.wording import quoted

Ticks = File | Iterable[date | str]
_MAX_BYTES = 16 << 20


def read_tick_list(given: Ticks) -> list[int]:
    """Return the instants of some times, or of a text file that has one at the start of each line.

    The file may have a header. A date is midnight in UTC. Raises RefusedError if a time is unclear.
    """
    if not isinstance(given, str | PathLike):
        with located("ticks"):
            return [_instant(str(each)) for each in given]
    with located(given):
        data, instants = read_bytes(Path(given), _MAX_BYTES), list[int]()
        for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").splitlines(), 1):
            cell = re.split("[,;\t]", line, maxsplit=1)[0].strip().strip('"').strip()
            # Until the first time, a line with no digit is a header.
            if cell and (instants or re.search("[0-9]", cell)):
                with located(f"line {number}"):
                    instants.append(_instant(cell))
        if not instants:
            raise RefusedError("no line of it starts with a date")
    return instants


def _instant(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise RefusedError(f"{quoted(text)} is not like 2024-03-01 or 2024-03-01T21:00:00Z") from None
    if not moment.tzinfo and moment.time() != datetime.min.time():
        raise RefusedError(f"{quoted(text)} has a time of day, so it needs a zone such as Z or -05:00")
    return instant_of(moment if moment.tzinfo else moment.replace(tzinfo=UTC), FIRST_YEAR)
