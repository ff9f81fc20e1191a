"""Bars without a header, as Kraken, Binance, Coinbase, ccxt and freqtrade give them."""

import numpy as np

from ledger.errors import RefusedError
from ledger.reading.cells import instants, numbers
from ledger.reading.sheets import Sheet
from ledger.study.rows import Floats, Ints
from ledger.times import HOUR

_BINANCE_WIDTH = 12
_PRICE_COLUMNS = ("2", "3", "4", "5")


def named(sheet: Sheet) -> Sheet:
    """All have the time first and the close fifth. Other exchanges do not, so the prices must bear that out."""
    if len(sheet.names) < 5 or not _closes_fifth(sheet):
        raise RefusedError(
            "it has no header row with a close column, and its columns are not time, open, high, low, close, nor "
            "time, low, high, open, close. Say which to read by number, as in --column time=1 --column close=2"
        )
    return sheet.renamed({"time": 1, "close": 5} | ({"close_time": 7} if len(sheet.names) == _BINANCE_WIDTH else {}))


def _closes_fifth(sheet: Sheet) -> bool:
    table = sheet.read(["1", *_PRICE_COLUMNS])
    prices = np.array([numbers.read(table, column)[0] for column in _PRICE_COLUMNS])
    priced = prices.min(axis=0) > 0
    bars = prices[:, priced]
    moved = bars[:, bars.min(axis=0) < bars.max(axis=0)]  # a flat bar fits every order
    second, third, fourth, _ = moved
    fitting = [((third == moved.max(axis=0)) & (low == moved.min(axis=0))).sum() for low in (fourth, second)]
    if not bars.size or max(fitting) < 0.8 * len(third):
        return False
    try:
        stamps = instants.read(table, "1", "UTC")[priced]  # only their order matters
    except RefusedError:
        return True  # the reader of the times says why
    return not _are_swapped(stamps, bars[0 if fitting[0] >= fitting[1] else 2], bars[3])


def _are_swapped(stamps: Ints, opens: Floats, closes: Floats) -> bool:
    """A bar opens where the one before it closed. yfinance's order is close, high, low, open."""
    order = np.argsort(stamps)
    adjacent = np.diff(stamps[order]) == HOUR
    before, after = order[:-1][adjacent], order[1:][adjacent]
    as_given, swapped = abs(opens[after] - closes[before]), abs(closes[after] - opens[before])
    return bool(swapped.sum() < as_given.sum() * 2 / 3)
