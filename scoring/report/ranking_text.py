"""The leaderboard in words and in columns, for a terminal and a page alike."""

import math
import shlex
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

from ledger.wording import counted

from .best_set import LEAST_BATCHES
from .report import Basis, Ranked, Step
from .rounding import percent
from .sentences import short_name

_LOSS_NAMES = {
    "absolute_error": "MAE",
    "squared_error": "MSE",
    "mase": "MASE",
    "pinball": "pinball loss",
    "interval_score": "interval score",
    "wis": "WIS",
    "brier": "Brier score",
    "log_score": "log score",
}
_SCALES = {"log1p": " of log(1 + value)", "log_return": " of log returns"}
# In the order in which a narrow table keeps them.
_HEADINGS = {"wis": "WIS", "brier": "Brier", "log_score": "Log score", "mae": "MAE"}
_LATER_HEADINGS = {"rmse": "RMSE", "mase": "MASE", "smape": "sMAPE"}
_SCORE_OF_LOSS = {"absolute_error": "mae", "mase": "mase", "wis": "wis", "brier": "brier", "log_score": "log_score"}
WIDTH = 80
_MOST_NAMED, _MOST_ROWS, _LONGEST_NAME = 3, 10, 34
_MOST_KEYS = 0.9  # with a smaller share, a model is never called the best


class Column(NamedTuple):
    heading: str
    cells: list[str]


def loss_name(basis: Basis) -> str:
    """Return the mean primary loss in words, such as "weighted WIS of log(1 + value)"."""
    words = ["weighted" if basis.is_weighted else "", "scaled" if basis.is_scaled and basis.loss != "mase" else ""]
    return " ".join(filter(None, [*words, _LOSS_NAMES.get(basis.loss, basis.loss)])) + _SCALES.get(basis.transform, "")


def leader(rows: Sequence[Ranked]) -> Ranked | None:
    """Return the first model with the highest p-value, which is the one that leads once skipped keys are charged."""
    return max((row for row in rows if row.in_best_set), key=lambda row: row.p_value or 0, default=None)


def answer(rows: Sequence[Ranked], basis: Basis) -> str:
    """Say in one sentence which model is best, and how sure that is."""
    if not (best := leader(rows)):
        if basis.is_scaled and any(row.count for row in rows):
            return "No series has changing outcomes before its first round, so none has a scale, and no model is best."
        return "No forecast has been scored, so there is no best model."
    rivals = [row.model for row in rows if row.in_best_set and row is not best]
    if sum(row.count > 0 for row in rows) == 1:
        return f"Only {best.model} has scored forecasts, so there is nothing to compare it with."
    if tied := [
        x.model for x in rows if x.model in rivals and (x.loss, x.relative_skill) == (best.loss, best.relative_skill)
    ]:
        others = f", and {_named([x for x in rivals if x not in tied])} may be as good"
        return f"{best.model} ties for the lead with {_named(tied)}{others if rivals[len(tied) :] else ''}."
    if basis.batches < LEAST_BATCHES:
        return f"{best.model} leads, but there are too few rounds to tell any two models apart."
    if rivals:
        return f"{best.model} leads, but {_named(rivals)} may be as good."
    if best.share < _MOST_KEYS:
        return f"{best.model} leads, but it is scored on only {percent(best.share, digits=0)} of the forecasts."
    skipped = best is not rows[0] or any(row.count and row.p_value is None for row in rows)
    return f"{best.model} is best, ahead of every other model{' with enough forecasts' if skipped else ''}."


def remarks(rows: Sequence[Ranked], basis: Basis, *, with_lead: bool = True) -> Iterator[str]:
    """Yield the sentences that follow the answer: the size of the lead, and whatever could mislead."""
    if not (best := leader(rows)):
        return
    reference = next((row for row in rows if row.model == basis.reference), best)
    if with_lead and (skill := best.relative_skill) is not None and reference is not best and skill != 1:
        gap = f"{percent(abs(1 - skill))} {'below' if skill < 1 else 'above'} that of {reference.model}"
        # Skill is the ratio of the two means only if no model lacks a key.
        is_ratio = math.isclose((best.loss or 0), skill * (reference.loss or 0), rel_tol=1e-4)
        yield f"Its {'' if is_ratio else 'relative '}{loss_name(basis)} is {gap}."
    if skipped := [row.model for row in rows[: rows.index(best)] if row.share < 1]:
        names = _joined(skipped) if len(skipped) < _MOST_NAMED else counted(len(skipped), "model")
        yield f"{names} {'look' if skipped[1:] else 'looks'} better, but skipped some forecasts."
    if basis.resampled == "series":
        yield "With so few rounds the series were resampled, which overstates the evidence if they move together."
    if unproven := sum(row.unproven for row in rows):
        yield f"{counted(unproven, 'forecast is', 'forecasts are')} not proven on time, and can at best tie."


def mark(row: Ranked) -> str:
    return "*" if row.in_best_set else "~" if row.p_value is None and row.share < 1 else ""


def ranks(rows: Sequence[Ranked]) -> list[str]:
    """Number the rows, but for those that skipped too much to be ranked. The leader is 1, wherever its row is."""
    best, numbers = leader(rows), count(2)
    return ["" if row.p_value is None else "1" if row is best else str(next(numbers)) for row in rows]


def marks_legend(rows: Sequence[Ranked], basis: Basis) -> str:
    skipped = " ~ has too many gaps." if "~" in map(mark, rows) else ""
    return f"* may be the best, at {basis.level:.0%} confidence.{skipped}"


def skill_legend(basis: Basis) -> str:
    against = short_name(basis.reference or "the average model")
    return f"Skill is {loss_name(basis)} relative to {against}; lower is better."


def legend(rows: Sequence[Ranked], basis: Basis) -> str:
    return f"{marks_legend(rows, basis)} {skill_legend(basis)}"


def columns(rows: Sequence[Ranked], basis: Basis) -> list[Column]:
    """Return the leaderboard's numbers as text, with the most useful columns first."""

    def column(heading: str, values: list[float | None], show: Callable[[float], str] | None = None) -> Column:
        show = show or _format_for([value for value in values if value])
        return Column(heading, ["-" if value is None else show(value) for value in values])

    names = dict.fromkeys(name for row in rows for name in row.scores)
    bands = [name for name in names if name.startswith("coverage_")]
    usual = [name for name in bands if name in ("coverage_50", "coverage_95")]
    headings = _HEADINGS | {name: f"In {name[9:]}%" for name in (usual if usual[1:] else bands[-2:])} | _LATER_HEADINGS
    primary = None if basis.is_scaled and basis.loss != "mase" else _SCORE_OF_LOSS.get(basis.loss)
    found = [column("Skill", [row.relative_skill for row in rows], partial(_number, decimals=3))]
    if any(row.share < (0.99 if row.role == "baseline" else 1) for row in rows):
        found.append(column("Scored", [row.share for row in rows], partial(percent, digits=0)))
    if primary not in names:
        found.append(column("Loss", [row.loss for row in rows]))
    for name in sorted((name for name in headings if name in names), key=lambda name: name != primary):
        show = "{:.0%}".format if name in bands else None
        found.append(column(headings[name], [row.scores.get(name) for row in rows], show))
    return found


def leaderboard_text(rows: Sequence[Ranked], basis: Basis, between: str = "") -> list[str]:
    """Return the lines that a terminal shows: the answer, any text `between`, the ranked table and its legend."""
    head = [*wrapped(answer(rows, basis)), *wrapped(" ".join(remarks(rows, basis))), ""]
    if between:
        head += [*wrapped(between), ""]
    return [*head, *table_lines(rows, basis), "", *wrapped(legend(rows, basis))]


def step_lines(step: Step, prefix: str = "") -> list[str]:
    """Return a next step as a terminal shows it."""
    commands = (line for command in step.commands for line in _folded(command))
    return [*wrapped(prefix + step.text), *commands, *wrapped(step.then)]


def wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, WIDTH, break_long_words=False, break_on_hyphens=False)


def table_lines(
    rows: Sequence[Ranked], basis: Basis, most: int = _MOST_ROWS, labels: Mapping[str, str] = {}, keep: str = ""
) -> list[str]:
    """Return the leaderboard as a table of text, with any `labels` by model.

    Of many rows it keeps the leader, the reference, the model `keep`, the first, some of the best set, and so on.
    """
    best = leader(rows)
    needed = [place for place, row in enumerate(rows) if row is best or row.model in (basis.reference, keep)]
    needed += [0, *[place for place, row in enumerate(rows) if row.in_best_set][: 1 + _MOST_NAMED]]
    places = sorted([*dict.fromkeys([*needed, *range(len(rows))])][:most])
    shown = [rows[place] for place in places]
    names = [short_name(row.model) for row in shown]
    names = [name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "..." for name in names]
    numbers = ranks(rows)
    digits = max(1, *(len(numbers[place]) for place in places))
    lines = [f"{'':{digits}}   Model"]
    lines += [f"{numbers[p]:>{digits}} {mark(rows[p]) or ' '} {n}" for p, n in zip(places, names, strict=True)]
    lines = [line.ljust(max(map(len, lines))) for line in lines]
    ends = ["  Standing", *(f"  {labels.get(row.model, '')}" for row in shown)] if labels else [""] * len(lines)
    for heading, cells in columns(shown, basis):
        if len(lines[0]) + (size := 2 + max(map(len, [heading, *cells]))) + max(map(len, ends)) <= WIDTH:
            lines = [line + cell.rjust(size) for line, cell in zip(lines, [heading, *cells], strict=True)]
    lines = [(line + end).rstrip() for line, end in zip(lines, ends, strict=True)]
    if hidden := len(rows) - len(shown):
        lines.append(f"{'':{digits}}   and {hidden:,} more, which --json and the HTML report list")
    return lines


def _folded(command: str) -> list[str]:
    """Break a command before its options, as a shell allows, so that it fits a terminal."""
    if len(command) + 2 <= WIDTH:
        return [f"  {command}"]
    parts, lines = [""], [" "]
    for word in shlex.split(command):
        parts += [""] if word.startswith("--") else []
        parts[-1] += f" {shlex.quote(word)}"
    for part in parts:
        if len(lines[-1] + part) + 2 > WIDTH and lines[-1].strip():
            lines[-1:] = [f"{lines[-1]} \\", "     "]
        lines[-1] += part
    return lines


def _format_for(values: list[float]) -> Callable[[float], str]:
    """Return a format that gives a column's typical value four digits, and lines its points up."""
    typical = sorted(map(abs, values))[len(values) // 2] if values else 1
    return "{:.3g}".format if typical < 1e-5 else partial(_number, decimals=max(3 - math.floor(math.log10(typical)), 0))


def _number(value: float, decimals: int) -> str:
    return f"{value:,.{decimals}f}" if abs(value) < 1e9 else f"{value:.3g}"


def _named(models: Sequence[str]) -> str:
    return _joined(models) if len(models) <= _MOST_NAMED else counted(len(models), "other model")


def _joined(names: Sequence[str]) -> str:
    return " and ".join([", ".join(names[:-1]), names[-1]] if names[1:] else names)
