"""Each model described on its own rows, and the revisions of the outcomes. Only the paired tests compare models."""

from collections import Counter
from collections.abc import Iterator, Mapping
from heapq import nlargest

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict

from ledger.entries.design import Design
from ledger.entries.family import pinball_endpoint
from ledger.entries.forecasts import ROW_FIELDS, VALUED
from ledger.study.confirmation import no_change_baseline
from ledger.study.faults import Fault, runs_of
from ledger.study.history import History
from ledger.study.logged_closes import basis_points
from ledger.study.outcomes import Vintages
from ledger.study.rows import Column, Flags, Floats
from ledger.times import SECOND, show_hour
from ledger.wording import counted

from ..core.analysis import Analysis
from ..core.attempts import NO_BAR, NO_OUTCOME, STATUSES, Standing
from ..core.losses import Forecast, absolute_error, nominal_coverage, rounded
from .leaderboard import finite, role_of
from .report import LostRun, ModelTotals, PriceRevision, PriceRevisions, Reason, Summary, Timing, Totals

_MOST_LISTED = 20
_OF_ANY_SERIES = {NO_OUTCOME.reason: "it has no outcome", NO_BAR.reason: "a value that it reads is absent"}


def summaries(model: str, analysis: Analysis) -> Iterator[Summary]:
    """Yield a model's counts and mean errors for each horizon and stratum."""
    from scipy.sparse import csr_array  # slow to import

    design, outcomes, predictions = analysis.design, analysis.outcomes, analysis.predictions[model]
    forecast, losses = _at_best_ties(model, analysis)
    # The matrix is sparse, so that no BLAS library chooses the order of a sum.
    members = csr_array(np.array([*analysis.strata.values()], float))

    def count(which: Column) -> Column:
        return np.asarray(members @ which.astype(float), int)

    def mean(values: Floats, like: Floats | None = None) -> Floats:
        defined = ~np.isnan(values if like is None else like)
        return np.asarray(members @ np.where(defined, values, 0) / count(defined))

    error, losses = forecast.point - outcomes, dict(losses)
    attempted = count(np.ones(outcomes.shape))
    by_status = {status: count(predictions.status == place) for place, status in enumerate(STATUSES)}
    with np.errstate(all="ignore"):
        percent_error = 100 * np.expm1(error)
        columns: dict[str, Column] = {
            "attempted": attempted,
            **by_status,
            **{f"{status}_rate": number / attempted for status, number in by_status.items()},
            "mean_absolute_log_return_error": mean(rounded(absolute_error(forecast, outcomes))),
            "price_absolute_percent_error": mean(np.abs(percent_error)),
            "signed_log_return_bias": mean(error),
            "signed_price_percent_bias": mean(percent_error),
            "direction_count": count(~np.isnan(losses["direction"])),
            "direction_accuracy": mean(1 - losses["direction"]),
        }
        if design.levels:
            low, high = forecast.quantiles[..., 0], forecast.quantiles[..., -1]
            width, covered = mean(high - low), mean(losses["coverage"])
            columns |= {
                "interval_count": count(~np.isnan(losses["winkler"])),
                **{name: mean(losses[name]) for name in ("winkler", *map(pinball_endpoint, design.levels))},
                "coverage": covered,
                "coverage_minus_nominal": covered - float(nominal_coverage(design.levels)),
                "width": width,
                "width_times_100": 100 * width,
                "width_percent": mean(100 * (np.exp(high) - np.exp(low)), like=high - low),
            }
    cells = {name: column.tolist() for name, column in columns.items()}
    for column, horizon in enumerate(design.horizons):
        for row, stratum in enumerate(analysis.strata):
            names: Summary = {"model": model, "horizon_hours": horizon, "stratum": stratum}
            yield names | {name: finite(rows[row][column]) for name, rows in cells.items()}


def _at_best_ties(model: str, analysis: Analysis) -> tuple[Forecast, Mapping[str, Floats]]:
    """Return a model's forecasts and losses, with those that are unproven no better than the no-change baseline's."""
    ours, losses = analysis.predictions[model].forecast, analysis.losses[model]
    if not (unproven := analysis.unproven(model)).any():
        return ours, losses
    baseline = no_change_baseline(analysis.design)
    theirs, held = analysis.predictions[baseline].forecast, {}
    for name, values in losses.items():
        worse = np.minimum if name == "coverage" else np.maximum
        tie = 0.5 if name == "direction" else analysis.losses[baseline][name]  # that baseline calls no direction
        held[name] = np.where(unproven, worse(values, tie), values)
    point = np.where(held["point"] > losses["point"], theirs.point, ours.point)
    quantiles = np.where(unproven[..., None] & ~np.isnan(ours.quantiles), theirs.quantiles, ours.quantiles)
    return Forecast(point, quantiles, ours.levels), held


def totals(status: Column) -> Totals:
    """Count the attempts of each status, given an array of places in STATUSES."""
    counts = dict(zip(STATUSES, np.bincount(status.ravel(), minlength=len(STATUSES)).tolist(), strict=True))
    return Totals(
        attempted=status.size,
        counts=counts,
        rates={name: number / max(status.size, 1) for name, number in counts.items()},
        failure_rate=(status.size - counts["scored"]) / max(status.size, 1),
    )


def due_keys(model: str, analysis: Analysis, rounds: int, to_be_open: int) -> Flags:
    """Flag a model's planned keys in the first `rounds`, but for those that are sealed and not yet `to_be_open`."""
    design = analysis.design
    due = analysis.observed.planned & (np.arange(len(design.schedule)) < rounds)[:, None]
    if model in analysis.standing:
        sealed = analysis.standing[model].sealed_keys
        due.flat[sealed[design.keys.round_of(sealed) >= to_be_open]] = False
    return np.asarray(due)


def model_totals(model: str, history: History, analysis: Analysis, due: Flags, ended: int) -> ModelTotals:
    """Describe a model's attempts at the keys that are `due`, and what it lost in the rounds that have `ended`."""
    design, predictions = analysis.design, analysis.predictions[model]
    standing = analysis.standing.get(model)
    faults, places = explained_faults(model, analysis)
    reasons = Counter[Fault]()
    for place, count in enumerate(np.bincount(places[(places >= 0) & due.ravel()]).tolist()):
        reasons[faults[place]] += count
    by_count = sorted((+reasons).items(), key=lambda item: (-item[1], item[0]))
    runs, left_out = _lost_runs(design, faults, np.where(due, places.reshape(due.shape), -1)[:ended])
    return ModelTotals(
        **asdict(totals(predictions.status[due])),
        role=role_of(model, design),
        team=history.teams.get(model),
        to_come=int((due & np.isnan(analysis.outcomes))[ended:].sum()),
        timing=_timing(standing) if standing else None,
        took_part=not standing or len(standing.rows) > 0,
        rows_with_default_provenance=_rows_with_defaults(standing) if standing else 0,
        mean_absolute_log_return_error=UNSET if design.by_round else _mean_error(model, analysis),
        reasons=[Reason(status=status, reason=reason, count=count) for (status, reason), count in by_count],
        lost_runs=runs,
        lost_runs_left_out=left_out,
        silence=_silence(standing, design, np.asarray(due[:ended].any(axis=1))) if standing else "",
    )


def _lost_runs(design: Design, faults: list[Fault], places: Column) -> tuple[list[LostRun], int]:
    """Return the longest runs of rounds with one fault, and count the rest. `places` has each key's fault, by round."""
    first_place = {fault: place for place, fault in reversed(list(enumerate(faults)))}
    rounds, columns = np.nonzero(places >= 0)
    stride = len(places) + 1  # so that no run crosses from one fault to the next
    kinds = np.array([first_place[fault] for fault in faults])[places[rounds, columns]]
    cells, keys = np.unique(kinds * stride + rounds, return_counts=True)
    (starts, lengths), runs = runs_of(cells), []
    longest = np.argsort(-lengths, kind="stable")[:_MOST_LISTED]
    for start, length in sorted(
        zip(starts[longest], lengths[longest], strict=True), key=lambda x: cells[x[0]] % stride
    ):
        kind, round_ = divmod(int(cells[start]), stride)
        first, last = (design.calendar.show(design.schedule.origins[each]) for each in (round_, round_ + length - 1))
        lost = int(keys[start : start + length].sum())
        runs.append(LostRun(first=first, last=last, rounds=int(length), forecasts=lost, **faults[kind]._asdict()))
    return runs, len(starts) - len(runs)


def _silence(standing: Standing, design: Design, is_due: Flags) -> str:
    """Say how a model went silent, if it did, given which of the rounds that have ended have a key that is due."""
    rounds = design.keys.round_of(standing.forecast_keys)
    if not is_due.any():
        return ""
    if not len(rounds):
        if (standing.late_by == 0).any():
            return "made no forecast that counts"
        return "never committed in time" if len(standing.rows) else "never committed"
    if (last := int(rounds.max())) < np.flatnonzero(is_due)[-1]:
        return f"stopped after the round of {design.calendar.show(design.schedule.origins[last])}"
    sealed = np.intersect1d(design.keys.round_of(standing.sealed_keys), np.flatnonzero(is_due))
    return f"has left {counted(len(sealed), 'round')} sealed" if len(sealed) else ""


def explained_faults(model: str, analysis: Analysis) -> tuple[list[Fault], Column]:
    """Return the faults with the reasons that the team declared, and each key's place among them, or -1."""
    predictions, standing = analysis.predictions[model], analysis.standing.get(model)
    faults, places = list(predictions.faults), predictions.first_fault.astype(np.int64).ravel()
    if analysis.design.by_round:
        faults = [Fault(status, _OF_ANY_SERIES.get(reason, reason)) for status, reason in faults]
    if standing:
        rows = standing.rows
        declared = rows.states("reason") & (rows.marks != VALUED) & (places[rows.keys] == standing.first_fault)
        given = list(zip(standing.first_fault[declared].tolist(), rows.column("reason")[declared], strict=True))
        distinct = {each: place for place, each in enumerate(dict.fromkeys(given), len(faults))}
        places[rows.keys[declared]] = [distinct[each] for each in given]
        faults += [Fault(faults[fault].status, f"{faults[fault].reason}: {text}") for fault, text in distinct]
    return faults, places


def _timing(standing: Standing) -> Timing:
    forecast = standing.rows.marks == VALUED
    witnessed = forecast & ~standing.unproven & ~standing.untrusted
    stamped, late = forecast & ~witnessed & standing.stamped, standing.late_by[forecast]
    return Timing(
        witnessed=int(witnessed.sum()),
        only_timestamped=int(stamped.sum()),
        on_the_logs_clock=int((forecast & ~witnessed & ~stamped).sum()),
        late=int((late > 0).sum()),
        most_seconds_late=int(late.max(initial=0)) / SECOND,
    )


def _rows_with_defaults(standing: Standing) -> int:
    stated = [standing.rows.states(field) for field in ROW_FIELDS if field != "reason"]
    return int((~np.all(stated, axis=0)).sum())


def _mean_error(model: str, analysis: Analysis) -> float | None:
    errors = rounded(absolute_error(_at_best_ties(model, analysis)[0], analysis.outcomes))
    with np.errstate(invalid="ignore"):
        return finite(float((np.nansum(errors, axis=0) / analysis.predictions[model].scored.sum(axis=0)).mean()))


def price_revisions(prices: Vintages) -> PriceRevisions:
    """Count the closes that were revised or came too late, and list the largest revisions."""
    newest = {each.hour: each for each in prices.revisions}
    changed = [
        PriceRevision(
            closed_at=show_hour(hour),
            entry=entry,
            first=first,
            latest=close,
            basis_points=float(basis_points(np.array(close), np.array(first))),
        )
        for hour, entry, close in newest.values()
        if (first := prices.first.get(hour))
    ]
    largest = nlargest(_MOST_LISTED, changed, key=lambda each: abs(each.basis_points))
    return PriceRevisions(revised=len(changed), logged_too_late=len(newest) - len(changed), largest=largest)
