"""Checking the arguments of public calls, as the command line checks its options."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime
from numbers import Integral

from ledger.client.keywords import check_text
from ledger.errors import RefusedError
from ledger.ingest.options import instant
from ledger.times import moment_at
from ledger.wording import listed


def is_url(text: str) -> bool:
    """Return whether `open` takes the text for a URL, and not for a path."""
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text))


def parse_time(text: str) -> datetime:
    """Return the time, in UTC, that ISO 8601 text with a zone names. Raises ValueError for any other text."""
    return moment_at(instant(text))


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    """Return any integer as an `int`. Raises TypeError for another type, and RefusedError if it is out of range."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    number = int(value)
    if number < least or (most is not None and number > most):
        allowed = f"at least {least:,}" if most is None else f"from {least:,} to {most:,}"
        raise RefusedError(f"{name} must be {allowed}")
    return number


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise RefusedError(f"{name} must be one of {listed(choices)}")


def texts(name: str, given: str | Iterable[str]) -> tuple[str, ...]:
    """Return the values of an option that can be repeated. A single string is one value, and not its letters."""
    values = (given,) if isinstance(given, str) else tuple(given)
    for value in values:
        check_text(**{name: value})
    return values
