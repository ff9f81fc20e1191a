"""A contest: a table or a hub's folder of forecasts, with its outcomes, read as a backtest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ledger.entries.design import Design
from ledger.study.rows import Floats, Rows


@dataclass(frozen=True)
class Contest:
    """All that `compare` scores and that `import` logs."""

    protocol: dict[str, Any]  # a version 3 document
    design: Design  # of the backtest, with its completed plan
    grid: Floats  # the outcomes by tick and series, from the design's history to its last target; NaN where absent
    rows: Mapping[str, Rows]  # by model
    understood: Mapping[str, str]  # a few words on each of the calendar, the rounds, the series and so on
    notes: tuple[str, ...] = ()
