"""What a user says about a table. Each field has the name of its command-line option."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from operator import index
from typing import Literal, get_args

from ledger.entries.terms_v3 import MAX_HORIZON, MAX_HORIZONS, Transform
from ledger.errors import RefusedError, located
from ledger.ingest.sources import Source
from ledger.times import FIRST_YEAR, HOUR, hour_of, instant_of, moment_at, now

Label = Literal["open", "close"]
Units = Literal["price", "log-return"]
_OFFSET = re.compile(r"[+-][01]\d:[0-5]\d")
# People say these of the local time all year, and would be an hour off in summer.
_WINTER_ONLY = {"EST": "America/New_York or -05:00", "MST": "America/Denver or -07:00"}


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    label: Label | None = None  # which end of a bar the table's own stamps name
    timezone: str | None = None  # of the times that name none
    select: str | Sequence[str] = ()  # what to take, where the table holds several series or models
    column: Mapping[str, str | int] = field(default_factory=dict)  # from a name of ours to the table's, or a number
    sheet: str | None = None
    confirm: datetime | str | Sequence[datetime | str] = ()  # bars' ends, or origins, whose unlikely values are meant

    def __post_init__(self) -> None:
        if self.label is not None:
            _check_choice("--label", self.label, get_args(Label))
        if self.timezone is not None:
            zone_of(self.timezone)
        self.confirmed_spans()

    def confirmed_spans(self) -> list[range]:
        """Return the hours that `confirm` names."""
        return self._spans(_hour, HOUR)

    def _spans(self, parse: Callable[[str, str], int], unit: int) -> list[range]:
        """Read each item of `confirm`, which is a time or two with a slash between them, in units of this length."""
        spans = []
        for given in [self.confirm] if isinstance(self.confirm, datetime | str) else self.confirm:
            first, _, last = str(given).partition("/")
            span = range(parse("--confirm", first), parse("--confirm", last or first) + 1)
            # A span that reaches into the future would go on confirming values that nobody has seen.
            if last and (not span or span[-1] * unit > now()):
                raise RefusedError(f"--confirm {given}: a span must run forwards, and must have ended")
            spans.append(span)
        return spans


@dataclass(frozen=True, kw_only=True)
class PriceOptions(TableOptions):
    """How to read a table of bars."""


@dataclass(frozen=True, kw_only=True)
class ForecastOptions(TableOptions):
    """How to read a table of forecasts."""

    model: str | None = None
    origin: datetime | str | None = None  # the instant itself, whatever `label` says
    units: Units = "price"
    inputs: Source | None = None  # the prices that the model read; `label`, `timezone` and `select` serve them too

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_choice("--units", self.units, get_args(Units))

    @property
    def origin_hour(self) -> int | None:
        return None if self.origin is None else _hour("--origin", str(self.origin))


@dataclass(frozen=True, kw_only=True)
class ContestOptions(TableOptions):
    """How to read a contest, and the parts of its design that its forecasts do not show."""

    outcomes: Source | None = None  # by default a hub's target data, or the table's own actuals
    horizons: str | Sequence[int] | None = None  # in ticks; as text, like 0-3 or 1,2,7
    baseline: str | None = None  # the champion; by default the no-change baseline
    loss: str | None = None
    transform: Transform | None = None
    season: int | None = None  # in ticks

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.transform is not None:
            _check_choice("--transform", self.transform, get_args(Transform))
        if self.season is not None and not 1 <= index(self.season) <= MAX_HORIZON:
            raise RefusedError(f"--season must be from 1 to {MAX_HORIZON:,} ticks")
        self.horizon_list()

    def horizon_list(self) -> list[int]:
        try:
            given = parse_horizons(self.horizons) if isinstance(self.horizons, str) else self.horizons
        except ValueError as error:
            raise RefusedError(f"--horizons: {error}") from error
        return [] if given is None else sorted({*map(index, given)})


def parse_horizons(text: str) -> list[int]:
    """Return the horizons that text such as 1-24, 0-3 or 2,4,8 names. Raises ValueError for any other text.

    >>> parse_horizons("-1-2, 6")
    [-1, 0, 1, 2, 6]
    """
    horizons: list[int] = []
    for part in re.sub(r"(?<=\d)\s*(?:\u2013|\.\.)\s*|(?<=\d) +- +", "-", text).replace(",", " ").split() or [""]:
        if not (ends := re.fullmatch("(-?[0-9]{1,5})(?:-(-?[0-9]{1,5}))?", part)):
            raise ValueError("write whole numbers and ranges, like 1-24, 0-3 or 2,4,8")
        if not (run := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise ValueError(f"the range {part} must run upwards")
        horizons += run
        if len(horizons) > MAX_HORIZONS:
            raise ValueError(f"a study may have {MAX_HORIZONS:,} horizons at most")
    return horizons


def _hour(option: str, text: str) -> int:
    with located(option):
        try:
            return hour_of(moment_at(instant(text)))
        except ValueError as error:
            raise RefusedError(str(error)) from error


def tick_instant(option: str, text: str) -> int:
    """Return the time by which an option names a tick, which may be before 1970. Raises RefusedError."""
    try:
        return instant(text, FIRST_YEAR)
    except ValueError as error:
        raise RefusedError(f"{option}: {error}") from error


def instant(text: str, since: int = 1970) -> int:
    """Return the time that an option gives, in microseconds. Raises ValueError unless it is ISO 8601 with a zone."""
    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo:
            return instant_of(moment, since)
    except (ValueError, RefusedError):
        pass
    raise ValueError(f"{text!r} is not a time with a zone, like 2024-03-01T00:00:00Z")


def zone_of(name: object) -> tzinfo:
    """Return the zone that --timezone names. Raises RefusedError if it is unknown or misleading."""
    if not isinstance(name, str):
        raise RefusedError("give the timezone as text, like UTC, Europe/Berlin or +05:30")
    if name in _WINTER_ONLY:
        raise RefusedError(f"--timezone {name} has no summer time; say which is meant: {_WINTER_ONLY[name]}")
    if name == "UTC":
        return UTC
    if _OFFSET.fullmatch(name):
        return datetime.strptime(name, "%z").tzinfo or UTC
    from zoneinfo import ZoneInfo  # slow to import, and every command imports this module

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise RefusedError(f"--timezone {name} is unknown; use one like UTC, Europe/Berlin or +05:30") from error


def _check_choice(option: str, given: str, choices: Sequence[str]) -> None:
    if given not in choices:
        raise RefusedError(f"{option} must be {' or '.join(choices)}, not {given!r}")
