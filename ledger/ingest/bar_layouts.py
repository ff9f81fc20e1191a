"""The names of a bar's columns, how each producer lays them out, and telling the layout of rows without a header."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple, NoReturn

import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.arrays import matches
from ledger.ingest.cells import instants, numbers
from ledger.ingest.names import ANY_TIME, LAST_INSTANT, SERIES, TIME_OF_DAY, Layout, Role, looks_like_time
from ledger.ingest.sheets import Sheet
from ledger.ingest.stamps import with_time_of_day
from ledger.ingest.tables import Table
from ledger.study.rows import Floats, Ints
from ledger.times import END_OF_TIME, HOUR

TIME: Role = ("closed_at", "opened_at", "open_time", *ANY_TIME, "opentime", "start", *LAST_INSTANT)
CLOSE: Role = ("close", "close_price", "y")
HIGH: Role = ("high", "high_price")
LOW: Role = ("low", "low_price")
FINISHED: Role = ("finished", "confirm", "confirmed", "complete", "completed", "closed", "final", "window_closed")
FINISHED += ("is_complete", "is_closed", "is_final", "iscomplete", "isclosed", "isfinal")
EVIDENCE: Role = (*TIME, *HIGH, *LOW, *FINISHED)  # what a close and its time are checked against
YES, NO = r"(?i)^(1(\.0)?|true|yes)$", r"(?i)^(0(\.0)?|false|no)$"


@dataclass(frozen=True)
class BarLayout(Layout):
    order: str = ""  # of the columns, where rows have no header; a dash stands for one that is not read
    width: int | None = None  # of such rows, if it is fixed; otherwise more columns may follow
    fewest_rows: int = 1  # that can tell this layout from another
    last_finished: str = ""  # the path of the field in its JSON reply that gives the newest finished bar's time


# Where two fit equally well, the earlier is taken.
LAYOUTS = (
    BarLayout("Binance", order="time open high low close - close_time", width=12),
    BarLayout("OKX", order="time open high low close - - - finished", width=9),
    BarLayout("OKX's index candles", order="time open high low close finished", width=6, fewest_rows=2),
    BarLayout("OKX's fields", {"ts": "time", "h": "high", "l": "low", "c": "close"}),
    BarLayout("ccxt, freqtrade and Bybit", order="time open high low close"),
    BarLayout("Kraken", order="time open high low close", last_finished="$.result.last"),
    BarLayout("Coinbase Exchange", order="time low high open close"),
    BarLayout("Bitfinex and KuCoin", order="time open close high low"),
    BarLayout("Gate", order="time - close high low open - finished", width=8),
    BarLayout("Gate's older replies", order="time - close high low open"),
    BarLayout("Gate's futures", {"t": "time", "h": "high", "l": "low", "c": "close"}),
    BarLayout("MetaTrader 4", order="date time open high low close"),
    BarLayout("MetaTrader 5", {f"<{name}>": name for name in ("date", "time", "high", "low", "close")}),
    BarLayout("CoinMarketCap", {"timeopen": "open_time", "timeclose": "close_time"}),
    BarLayout("yfinance", level_names=("price", "ticker")),
)

_KNOWN = {*TIME, *TIME_OF_DAY, *CLOSE, *HIGH, *LOW, *FINISHED, *SERIES}
_MOST_COLUMNS, _MOST_ROWS = 16, 2000  # that are looked at to tell a layout
_FEWEST_TO_CONTRADICT = 3  # rows
_WIDEST_BAR = 5  # its high over its low


def is_known(name: str) -> bool:
    return name in _KNOWN


def name_columns(sheet: Sheet) -> Sheet:
    """Name the columns of a sheet that has no header, by the layout that its prices bear out.

    Raises RefusedError if no layout fits and --column does not give the time and the close, or if --column takes
    another of the layout's columns for the close.
    """
    sample = _Sample(sheet)
    places = sample.best_layout()
    if not places:
        return sheet if sheet.find(TIME) and sheet.find(CLOSE) else sample.refuse()
    close = sheet.find(CLOSE)
    if close is None or sheet.names.index(close) == places["close"]:
        return sheet.laid_out(places)
    # Under closed_at, a bar's open may well be meant: it is the price at that instant.
    if "closed_at" not in sheet.assigned and len(sample.table) >= _FEWEST_TO_CONTRADICT:
        raise RefusedError(
            f"its highs, lows and opens show that the closes are in column {places['close'] + 1}, and not in column "
            f"{sheet.names.index(close) + 1}; leave out --column"
        )
    return sheet.laid_out({name: place for name, place in places.items() if name in TIME})


class _Fit(NamedTuple):
    share: float  # of the bars that moved, those whose high and low are where the layout has them
    places: dict[str, int]


class _Sample:
    """Some rows of a sheet without a header. Columns go by their places, counted from 0."""

    def __init__(self, sheet: Sheet) -> None:
        self.width = len(sheet.names)
        numbered = Sheet(sheet.grid, sheet.headings, sheet.headings, [])
        self.names = numbered.names[:_MOST_COLUMNS]
        table = numbered.read(self.names)
        place = np.arange(len(table))
        self.table: Table = table.only((place < _MOST_ROWS / 2) | (place >= len(table) - _MOST_ROWS / 2))
        self.values = [numbers.read_loosely(self.table, name) for name in table.columns]
        firsts = [self.table.text(name)[0].as_py() for name in table.columns]
        # Columns before the first time, such as a frame's index, belong to no layout.
        self.start = next((place for place, text in enumerate(firsts) if looks_like_time(text)), 0)
        self.has_clock = ":" in "".join(firsts[self.start + 1 : self.start + 2])[:3]
        self.before, self.after = self._adjacent_rows()

    def best_layout(self) -> dict[str, int] | None:
        """Return the places of the columns, unless no layout fits or the best disagree about the close."""
        fits = [fit for layout in LAYOUTS if layout.order and (fit := self._fit(layout))]
        best = [fit.places for fit in fits if fit.share == max(each.share for each in fits)]
        closes = [self.values[places["close"]] for places in best]
        return best[0] if best and all(np.array_equal(closes[0], each, equal_nan=True) for each in closes) else None

    def refuse(self) -> NoReturn:
        """Ask for --column, with numbers only where the rows show them."""
        for name in self.names:
            if matches(self.table.text(name), r"^\d+([.,]\d+)?$").mean() > 0.5:
                numbers.read(self.table, name)  # a cell that cannot be read is the better explanation
        time = f"--column time={self.start + 1}"
        if self.has_clock:
            time = f"--column date={self.start + 1} --column time={self.start + 2}"
        close = self._likely_close()
        advice = (
            f"Say which to read by number: {time} --column close=NUMBER"
            if close is None
            else f"If column {close + 1} holds the closes, as it seems to, pass {time} --column close={close + 1}"
        )
        raise RefusedError(f"it has no header row with a close column, and its order of columns is unclear. {advice}")

    def _fit(self, layout: BarLayout) -> _Fit | None:
        places = {name: place for place, name in enumerate(layout.order.split(), self.start) if name != "-"}
        if layout.width not in (None, self.width - self.start) or max(places.values()) >= len(self.values):
            return None
        if ("date" in places) != self.has_clock or len(self.table) < layout.fewest_rows:
            return None
        if "finished" in places:
            flags = self.table.text(self.names[places["finished"]])
            running = matches(flags, NO)
            if running.sum() > 1 or not (running | matches(flags, YES)).all():
                return None
        bars = np.array([self.values[places[name]] for name in ("open", "high", "low", "close")])
        bars = bars[:, bars.min(axis=0) > 0]
        moved = bars[:, bars.min(axis=0) < bars.max(axis=0)]  # a flat bar fits every order
        fitting = (moved[1] == moved.max(axis=0)) & (moved[2] == moved.min(axis=0))
        fitting &= moved[1] / _WIDEST_BAR < moved[2]  # or a volume would pass for the low or the high
        share = fitting.mean() if len(fitting) else 1.0
        opens, closes = self.values[places["open"]], self.values[places["close"]]
        are_swapped = self._gap(opens, closes) < self._gap(closes, opens) * 2 / 3
        return _Fit(share, places) if bars.size and share >= 0.8 and not are_swapped else None

    def _likely_close(self) -> int | None:
        """Return the only column of numbers, or else the one at whose values the next bars open."""
        first = self.start + 1 + self.has_clock
        priced = [place for place in range(first, len(self.values)) if (self.values[place] > 0).any()]
        if len(priced) == 1:
            return priced[0]
        gaps = sorted(
            (self._gap(self.values[close], self.values[opened]) / move, close)
            for close, opened in permutations(priced, 2)
            if (move := self._gap(self.values[close], self.values[close]))
        )
        rivals = [gap for gap, close in gaps if close != gaps[0][1]]
        return gaps[0][1] if rivals and gaps[0][0] < min(0.25, rivals[0] / 2) else None

    def _gap(self, closes: Floats, opens: Floats) -> float:
        """Sum how far each bar opens from where the one before it closed."""
        with np.errstate(all="ignore"):
            return float(np.nansum(abs(opens[self.after] - closes[self.before])))

    def _adjacent_rows(self) -> tuple[Ints, Ints]:
        table, time = self.table, self.names[self.start]
        if self.has_clock:
            table = with_time_of_day(table, time, self.names[self.start + 1])
        with suppress(RefusedError):  # the reader of the times will say why
            stamps = instants.read(table, time, "UTC")  # only their order matters
            order = np.argsort(stamps)
            steps = np.diff(stamps[order])
            adjacent = steps == (HOUR if HOUR in steps else steps[steps > 0].min(initial=END_OF_TIME))
            return order[:-1][adjacent], order[1:][adjacent]
        return np.arange(0), np.arange(0)
