"""Two units of time, both counted from 1970 in UTC: instants in microseconds, and whole hours."""

import time
from datetime import UTC, datetime, timedelta

from ledger.errors import RefusedError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
FIRST_YEAR, LAST_YEAR = 1700, 2199  # of a tick in format 3; the log's own times start in 1970
FIRST_INSTANT = (datetime(FIRST_YEAR, 1, 1, tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)
END_OF_TIME = (datetime(2200, 1, 1, tzinfo=UTC) - EPOCH) // timedelta(microseconds=1)


def now() -> int:
    return time.time_ns() // 1000


def instant_of(moment: datetime, since: int = 1970) -> int:
    """Return a time as an instant. Raises RefusedError unless it is in the years from `since` to 2199."""
    instant = (moment - EPOCH) // timedelta.resolution
    if not (0 if since == 1970 else FIRST_INSTANT) <= instant < END_OF_TIME:
        raise RefusedError(f"{moment.isoformat()} is outside the years {since} to {LAST_YEAR}")
    return instant


def hour_of(moment: datetime) -> int:
    """Return an aware datetime as hours since 1970. Raises RefusedError unless it is a whole hour in UTC."""
    hour, rest = divmod(instant_of(moment), HOUR)
    if rest or (moment.tzinfo is not UTC and moment.utcoffset()):
        raise RefusedError(f"{moment.isoformat()} is not a whole hour in UTC")
    return hour


def moment_at(instant: int) -> datetime:
    return EPOCH + timedelta(microseconds=int(instant))


def show_instant(instant: int) -> str:
    return moment_at(instant).isoformat().replace("+00:00", "Z")


def show_second(instant: int) -> str:
    """Format an instant without its fraction of a second."""
    return show_instant(instant // SECOND * SECOND)


def show_hour(hour: int) -> str:
    return show_instant(hour * HOUR)


def show_duration(microseconds: int) -> str:
    """Format a duration like 0:01:30, rounded up to the second."""
    return str(timedelta(seconds=-(-int(microseconds) // SECOND)))
