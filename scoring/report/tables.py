"""A scored study as plain tables, from which anyone can redo its tests. Each comes in batches, to bound memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from msgspec import to_builtins

from ledger.entries.family import endpoints
from ledger.entries.terms import MOVING_BLOCK_V1
from ledger.errors import RefusedError
from ledger.study.batching import batches_of
from ledger.study.faults import LATE
from ledger.study.records import quantile_column
from ledger.study.rows import Column
from ledger.wording import listed, quoted

from ..core.attempts import STATUSES
from ..core.bootstrap import block_starts
from .report import Report
from .summaries import explained_faults

if TYPE_CHECKING:
    from .leaderboard import Leaderboard
    from .scored import Scored

_DRAWS_AT_ONCE = 1 << 20


def table_batches(scored: "Scored", name: str) -> Iterator[pa.Table]:
    """Return a table in one or more batches of one schema. Null stands where a number is undefined.

    Raises RefusedError if there is no table of that name.
    """
    if name in _VERDICT_TABLES:
        return iter(_VERDICT_TABLES[name](scored))
    return leaderboard_batches(scored.board, name, TABLES)


def leaderboard_batches(board: "Leaderboard", name: str, offered: Iterable[str] | None = None) -> Iterator[pa.Table]:
    """Return one of the leaderboard's tables. Raises RefusedError, which lists those `offered`, on any other name."""
    if name not in LEADERBOARD_TABLES:
        raise RefusedError(f"there is no table {quoted(name)}; there are: {listed(offered or LEADERBOARD_TABLES)}")
    return iter(LEADERBOARD_TABLES[name](board))


def _study(scored: "Scored") -> Iterable[pa.Table]:
    """Return one row with every constant that the other tables need, and the log that they came from."""
    report = scored.report
    facts: dict[str, Any] = {"study": report.study.name, "origins": len(scored.analysis.design.schedule)}
    names = ("method", "family_size", "family_sha256", "vintage", "evidence", "rounds_ended", "is_running")
    facts |= {name: getattr(report, name) for name in names if hasattr(report, name)}
    facts |= {f"log_{name}": getattr(report.log, name) for name in ("key", "size", "root")}
    facts |= {f"protocol_{k}" if k in ("sha256", "version") else k: v for k, v in _flat(to_builtins(report.terms))}
    facts |= to_builtins(report.study.rules)
    return [_of_records([{k: " ".join(map(str, v)) if isinstance(v, tuple) else v for k, v in facts.items()}])]


def _flat(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        yield from _flat(value, f"{prefix}{name}_") if isinstance(value, dict) else [(prefix + name, value)]


def _candidates(scored: "Scored") -> Iterable[pa.Table]:
    report = scored.report
    rows = [
        {"candidate": name, "finding": each.finding, "disposition": each.disposition, "evidence": report.evidence}
        | {"why": each.why, "reason": each.reason}
        | ({} if isinstance(report, Report) else {"decided_after_rounds": each.decided_after_rounds or None})
        for name, each in report.candidates.items()
    ]
    return [_of_records(rows)]


def _gates(scored: "Scored") -> Iterable[pa.Table]:
    candidates = scored.report.candidates.items()
    return [_of_records([{"candidate": name} | to_builtins(gate) for name, each in candidates for gate in each.gates])]


def _summaries(scored: "Scored") -> Iterable[pa.Table]:
    """Under protocol version 3, return only the counts of each status, since `by_horizon` has the scores."""
    if isinstance(scored.report, Report):
        return [_of_records(scored.report.summaries)]
    design, tables = scored.analysis.design, []
    for model, each in scored.analysis.predictions.items():
        status, due = each.status.reshape(design.keys.cube), scored.due(model).reshape(design.keys.cube)
        counts = {name: (due & (status == place)).sum(axis=(0, 1)) for place, name in enumerate(STATUSES)}
        names = {"model": [model] * len(design.horizons), "horizon": design.horizons}
        tables.append(pa.table(names | {"attempted": due.sum(axis=(0, 1))} | counts))
    return tables


def _attempts(scored: "Scored") -> Iterator[pa.Table]:
    analysis, keys, design = scored.analysis, _keys(scored), scored.analysis.design
    unit = "_return" if design.target.transform == "log_return" else ""
    names = [f"{name}{unit}" for name in ("predicted", *map(quantile_column, design.levels))]
    for model, each in analysis.predictions.items():
        known, faults = explained_faults(model, analysis)
        reasons = pa.array([fault.reason for fault in known], pa.string()).take(pa.array(faults, mask=faults < 0))
        point, quantiles, _ = each.forecast
        values = [point, *np.moveaxis(quantiles, 2, 0)]
        numbers = {"outcome": analysis.outcomes} | dict(zip(names, values, strict=True))
        numbers |= {"loss": analysis.weighted_loss(model)} if design.by_round else {}
        status = {"status": pa.array(STATUSES).take(each.status.ravel()), "reason": reasons}
        is_late = np.isin(faults, [place for place, fault in enumerate(known) if fault == LATE])
        unproven = {"unproven": pa.array(each.unproven.ravel() & ~is_late)} if design.is_live else {}
        columns = {"model": pa.repeat(model, len(faults))} | keys | status | unproven | _numbers(numbers)
        yield _planned(scored, columns)


def _paired_losses(scored: "Scored") -> Iterator[pa.Table]:
    """Yield the losses of each candidate and comparator. A loss is null unless both models have it."""
    analysis, design, keys = scored.analysis, scored.analysis.design, _keys(scored)

    def losses(model: str) -> Mapping[str, Column]:
        if design.by_round:
            return {"loss": analysis.weighted_loss(model)}
        found = analysis.losses[model]
        return {endpoint: found[endpoint] for endpoint in endpoints(design.levels)}

    for candidate, comparator in product(design.candidates, design.comparators):
        numbers, their_losses = {}, losses(design.model_behind(comparator))
        for endpoint, ours in losses(candidate).items():
            for side, values in (("candidate", ours), ("comparator", theirs := their_losses[endpoint])):
                numbers[f"{side}_{endpoint}"] = np.where(np.isnan(ours + theirs), np.nan, values)
        names = {"candidate": pa.repeat(candidate, ours.size), "comparator": pa.repeat(comparator, ours.size)}
        yield _planned(scored, names | keys | _numbers(numbers))


def _strata(scored: "Scored") -> Iterable[pa.Table]:
    """Return a row for each round, with the stratum of each kind that it is in, or under version 3 its batch."""
    design, strata, columns = scored.analysis.design, scored.analysis.strata, _origins(scored)
    for kind in dict.fromkeys(name.partition(":")[0] for name in strata if ":" in name):
        names = [name for name in strata if name.startswith(f"{kind}:")]
        columns[kind] = pa.array(names).take(np.argmax([strata[name] for name in names], axis=0))
    if design.by_round and not (batches := batches_of(design)).of_series:
        columns["batch"] = pa.array(np.arange(batches.size).repeat(np.diff(batches.edges)))
    return [pa.table(columns)]


def _block_draws(scored: "Scored") -> Iterator[pa.Table]:
    """Yield the bootstrap's draws: where each block starts, or under version 3 each batch of the last look."""
    design = scored.analysis.design
    settings = design.inference
    column, method, units, length = "first_origin_index", MOVING_BLOCK_V1, len(design.schedule), settings.block_length
    if design.by_round:
        column, method, units, length = "batch", design.method, batches_of(design).size, 1
    blocks = units // length
    step = max(1, _DRAWS_AT_ONCE // blocks) if blocks else settings.replicates
    for first in range(0, settings.replicates, step):
        replicates, starts = range(first, min(first + step, settings.replicates)), np.zeros(0, np.int32)
        if blocks:
            starts = block_starts(method, settings.seed, replicates, units, length)
        yield pa.table({"replicate": np.repeat(replicates, blocks), column: starts.ravel()})


def _leaderboard(board: "Leaderboard") -> Iterable[pa.Table]:
    rows = []
    for row in to_builtins(board.rows):
        below = {f"below_{quantile_column(float(level))}": share for level, share in row.pop("calibration").items()}
        rows.append({name: value for name, value in row.items() if name != "scores"} | row["scores"] | below)
    return [_of_records(rows)]


def _of_columns(columns: Mapping[str, Column]) -> pa.Table:
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})  # NaN is null


def _origins(scored: "Scored") -> dict[str, pa.Array]:
    schedule = scored.analysis.design.schedule
    shown = pa.array(map(schedule.calendar.show, schedule.origins))
    return {"origin_index": pa.array(np.arange(len(schedule))), "origin_at": shown}


def _keys(scored: "Scored") -> dict[str, pa.Array]:
    keys = scored.analysis.design.keys
    numbers = np.arange(len(keys))
    origins = {name: column.take(keys.round_of(numbers)) for name, column in _origins(scored).items()}
    horizons = pa.array(np.take(keys.horizons, keys.horizon_place(numbers)))
    if not scored.analysis.design.by_round:
        return origins | {"horizon_hours": horizons}
    return origins | {"series": pa.array(keys.series).take(keys.series_place(numbers)), "horizon": horizons}


def _planned(scored: "Scored", columns: Mapping[str, pa.Array]) -> pa.Table:
    planned = scored.analysis.observed.planned
    return pa.table(columns) if planned.all() else pa.table(columns).filter(planned.ravel())


def _numbers(arrays: Mapping[str, Column]) -> dict[str, pa.Array]:
    return {name: pa.array(values.ravel(), mask=np.isnan(values).ravel()) for name, values in arrays.items()}


def _of_records(records: list[dict[str, Any]]) -> pa.Table:
    """Return records as a table. A column of only nulls is typed as floats, because only numbers are ever all null."""
    names = dict.fromkeys(name for record in records for name in record)
    columns = {name: [record.get(name) for record in records] for name in names}
    # A protocol's integers have no limit, and Arrow's do.
    columns = {
        name: [str(x) if isinstance(x, int) and abs(x) >= 2**63 else x for x in xs] for name, xs in columns.items()
    }
    return pa.table(
        {name: pa.array(xs, None if any(x is not None for x in xs) else pa.float64()) for name, xs in columns.items()}
    )


LEADERBOARD_TABLES: dict[str, Callable[["Leaderboard"], Iterable[pa.Table]]] = {
    "leaderboard": _leaderboard,
    "pairs": lambda board: [_of_columns(board.pairs())],
    "by_horizon": lambda board: map(_of_columns, board.breakdown("horizon")),
    "by_series": lambda board: map(_of_columns, board.breakdown("series")),
}
_VERDICT_TABLES: dict[str, Callable[["Scored"], Iterable[pa.Table]]] = {
    "study": _study,
    "candidates": _candidates,
    "gates": _gates,
    "tests": lambda scored: [_of_records(to_builtins(scored.report.tests))],
    "summaries": _summaries,
    "attempts": _attempts,
    "paired_losses": _paired_losses,
    "strata": _strata,
    "block_draws": _block_draws,
}
TABLES = (*_VERDICT_TABLES, *LEADERBOARD_TABLES)
