"""A scored study as plain tables, from which anyone can redo its tests. Each comes in batches, to bound memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from msgspec import to_builtins

from ledger.entries.family import endpoints
from ledger.errors import RefusedError
from ledger.study.records import quantile_column
from ledger.study.rows import Column
from ledger.wording import listed, quoted

from ..core.attempts import STATUSES
from ..core.bootstrap import block_starts
from .summaries import explained_faults

if TYPE_CHECKING:
    from .scored import Scored

_DRAWS_AT_ONCE = 1 << 20


def table_batches(scored: "Scored", name: str) -> Iterator[pa.Table]:
    """Return a table in one or more batches of one schema. Null stands where a number is undefined.

    Raises RefusedError if there is no table of that name.
    """
    if name not in TABLES:
        raise RefusedError(f"there is no table {quoted(name)}; there are: {listed(TABLES)}")
    return iter(TABLES[name](scored))


def _study(scored: "Scored") -> Iterable[pa.Table]:
    """Return one row with every constant that the other tables need, and the log that they came from."""
    report = scored.report
    facts = {"study": report.study.name, "origins": len(scored.analysis.design.schedule)}
    facts |= {name: getattr(report, name) for name in ("method", "family_size", "family_sha256", "vintage", "evidence")}
    facts |= {f"log_{name}": getattr(report.log, name) for name in ("key", "size", "root")}
    facts |= {f"protocol_{k}" if k in ("sha256", "version") else k: v for k, v in to_builtins(report.terms).items()}
    facts |= to_builtins(report.study.rules)
    return [_of_records([{k: " ".join(map(str, v)) if isinstance(v, tuple) else v for k, v in facts.items()}])]


def _candidates(scored: "Scored") -> Iterable[pa.Table]:
    report = scored.report
    rows = [
        {"candidate": name, "finding": each.finding, "disposition": each.disposition, "evidence": report.evidence}
        | {"why": each.why, "reason": each.reason}
        for name, each in report.candidates.items()
    ]
    return [_of_records(rows)]


def _gates(scored: "Scored") -> Iterable[pa.Table]:
    candidates = scored.report.candidates.items()
    return [_of_records([{"candidate": name} | to_builtins(gate) for name, each in candidates for gate in each.gates])]


def _attempts(scored: "Scored") -> Iterator[pa.Table]:
    analysis, keys = scored.analysis, _keys(scored)
    levels = [f"{quantile_column(level)}_return" for level in analysis.design.levels]
    for model, each in analysis.predictions.items():
        known, faults = explained_faults(each, analysis.standing.get(model))
        reasons = pa.array([fault.reason for fault in known], pa.string()).take(pa.array(faults, mask=faults < 0))
        numbers = {"outcome": analysis.outcomes, "predicted_return": each.forecast.point}
        numbers |= dict(zip(levels, np.moveaxis(each.forecast.quantiles, 2, 0), strict=True))
        status = {"status": pa.array(STATUSES).take(each.status.ravel()), "reason": reasons}
        unproven = {"unproven": pa.array(each.unproven.ravel())} if analysis.design.is_live else {}
        yield pa.table({"model": pa.repeat(model, len(faults))} | keys | status | unproven | _numbers(numbers))


def _paired_losses(scored: "Scored") -> Iterator[pa.Table]:
    """Yield the losses of each candidate and comparator. A loss is null unless both models have it."""
    design, losses, keys = scored.analysis.design, scored.analysis.losses, _keys(scored)
    for candidate in design.candidates:
        for comparator in design.comparators:
            numbers = {}
            for endpoint in endpoints(design.levels):
                ours, theirs = losses[candidate][endpoint], losses[design.model_behind(comparator)][endpoint]
                for side, values in (("candidate", ours), ("comparator", theirs)):
                    numbers[f"{side}_{endpoint}"] = np.where(np.isnan(ours + theirs), np.nan, values)
            names = {"candidate": pa.repeat(candidate, ours.size), "comparator": pa.repeat(comparator, ours.size)}
            yield pa.table(names | keys | _numbers(numbers))


def _strata(scored: "Scored") -> Iterable[pa.Table]:
    """Return a row for each round, with a column for each kind of stratum that names the one that it is in."""
    strata, columns = scored.analysis.strata, _origins(scored)
    for kind in dict.fromkeys(name.partition(":")[0] for name in strata if ":" in name):
        names = [name for name in strata if name.startswith(f"{kind}:")]
        columns[kind] = pa.array(names).take(np.argmax([strata[name] for name in names], axis=0))
    return [pa.table(columns)]


def _block_draws(scored: "Scored") -> Iterator[pa.Table]:
    """Yield the bootstrap's draws. A block starts at `first_origin_index` and has the protocol's block length."""
    design = scored.analysis.design
    settings, rounds = design.inference, len(design.schedule)
    blocks = rounds // settings.block_length
    step = max(1, _DRAWS_AT_ONCE // blocks) if blocks else settings.replicates
    for first in range(0, settings.replicates, step):
        replicates, starts = range(first, min(first + step, settings.replicates)), np.zeros(0, np.int32)
        if blocks:
            starts = block_starts(design.method, settings.seed, replicates, rounds, settings.block_length)
        yield pa.table({"replicate": np.repeat(replicates, blocks), "first_origin_index": starts.ravel()})


def _origins(scored: "Scored") -> dict[str, pa.Array]:
    schedule = scored.analysis.design.schedule
    shown = pa.array(map(schedule.calendar.show, schedule.origins))
    return {"origin_index": pa.array(np.arange(len(schedule))), "origin_at": shown}


def _keys(scored: "Scored") -> dict[str, pa.Array]:
    keys = scored.analysis.design.keys
    numbers = np.arange(len(keys))
    origins = {name: column.take(keys.round_of(numbers)) for name, column in _origins(scored).items()}
    return origins | {"horizon_hours": pa.array(np.take(keys.horizons, keys.horizon_place(numbers)))}


def _numbers(arrays: Mapping[str, Column]) -> dict[str, pa.Array]:
    return {name: pa.array(values.ravel(), mask=np.isnan(values).ravel()) for name, values in arrays.items()}


def _of_records(records: list[dict[str, Any]]) -> pa.Table:
    """Return records as a table. A column of only nulls is typed as floats, because only numbers are ever all null."""
    columns = {name: [record[name] for record in records] for name in records[0]}
    # A protocol's integers have no limit, and Arrow's do.
    columns = {
        name: [str(x) if isinstance(x, int) and abs(x) >= 2**63 else x for x in xs] for name, xs in columns.items()
    }
    return pa.table(
        {name: pa.array(xs, None if any(x is not None for x in xs) else pa.float64()) for name, xs in columns.items()}
    )


TABLES: dict[str, Callable[["Scored"], Iterable[pa.Table]]] = {
    "study": _study,
    "candidates": _candidates,
    "gates": _gates,
    "tests": lambda scored: [_of_records(to_builtins(scored.report.tests))],
    "summaries": lambda scored: [_of_records(scored.report.summaries)],
    "attempts": _attempts,
    "paired_losses": _paired_losses,
    "strata": _strata,
    "block_draws": _block_draws,
}
