"""A simulated market and two models of it, for the tutorial and the live demo. They say nothing about real prices.

`python -m ledger.examples` prints the market's prices, for `ledger feed`. The models are functions for `ledger run`.
"""

import math
from random import Random
from typing import TYPE_CHECKING, Any

from ledger.times import MINUTE, now, show_instant

if TYPE_CHECKING:
    from ledger.running.task import Task

_CYCLE, _HISTORY = 10, 600  # in minutes
_GOODS = "bolts", "gears", "nails", "screws", "springs"


def steady(task: "Task") -> list[dict[str, Any]]:
    """Forecast that nothing will change."""
    return [key | {"forecast": task.latest[key["series"]]} for key in task.keys]


def cyclic(task: "Task") -> list[dict[str, Any]]:
    """Forecast the price of one cycle before the target, for horizons of up to a cycle."""
    return [key | {"forecast": task.values[key["series"]][key["horizon"] - _CYCLE - 1]} for key in task.keys]


def price_at(good: str, minute: int) -> float:
    """Return a price at a minute since 1970: a planted cycle, which peaks for each good in turn, and some noise."""
    phase = minute % _CYCLE / _CYCLE + _GOODS.index(good) / len(_GOODS)
    return round(100 + math.sin(math.tau * phase) + Random(f"{good} {minute}").gauss(0, 0.05), 2)


if __name__ == "__main__":
    newest = now() // MINUTE
    print("series,time,value")
    for minute in range(newest - _HISTORY, newest + 1):
        for good in _GOODS:
            print(f"{good},{show_instant(minute * MINUTE)},{price_at(good, minute)}")
