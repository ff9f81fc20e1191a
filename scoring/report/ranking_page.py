"""The leaderboard as a part of a page, and the packing of rows for the tables that filter and sort."""

import gzip
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
from markupsafe import Markup

from . import plots, ranking_text
from .rendering import render
from .report import Ranked, Ranking
from .scores import WIS_PARTS
from .svg import SvgRenderer

_MOST_LINES = 4
_WIDE = 300, 165


def leaderboard_section(rows: Sequence[Ranked], ranking: Ranking, renderer: SvgRenderer) -> Markup:
    """Return the ranked table, its figures, and the tables of pairs, horizons and series."""
    drawn = [row for row in rows if row.in_best_set or row.p_value is not None][: _MOST_LINES - 1]
    drawn += [row for row in rows if row.model == ranking.reference and row not in drawn]
    horizons = list(dict.fromkeys(part.horizon for part in ranking.by_horizon))
    figures = []
    if horizons[1:] and drawn:
        skills = {r.model: [p.relative_skill for p in ranking.by_horizon if p.model == r.model] for r in drawn}
        figures.append(("Relative skill by horizon", partial(plots.skill_by_horizon, horizons=horizons, skills=skills)))
    if shares := {row.model: row.calibration for row in drawn if row.calibration}:
        plot = partial(plots.calibration, shares=shares, styles=[row.model for row in drawn])
        figures.append(("Outcomes at or below each quantile, by its level", plot))
    skills_known = sorted(row.relative_skill for row in rows if row.relative_skill is not None)
    return Markup(
        render(
            "leaderboard.html",
            rows=rows,
            ranking=ranking,
            text=ranking_text,
            columns=ranking_text.columns(rows, ranking),
            # One wild model must not flatten every other bar.
            longest=min(skills_known[-1], 2.5 * skills_known[len(skills_known) // 2]) if skills_known else 0,
            parts=WIS_PARTS,
            figures=[(title, renderer.draw(plot, title, _WIDE)) for title, plot in figures],
            lines=zip([row.model for row in drawn], plots.MODEL_KEYS, strict=False),
            has_horizons=bool(horizons[1:]),
            has_series=len(ranking.by_series) + ranking.left_out["by_series"] > len(rows),
            pack=lambda records: packed(msgspec.to_builtins(records)),
            scores=packed([{"model": row.model, "count": row.count} | row.scores | _below(row) for row in rows]),
        )
    )


def _below(row: Ranked) -> dict[str, float]:
    return {f"below_{level}": share for level, share in row.calibration.items()}


def packed(rows: Sequence[Mapping[str, Any]], first: str = "") -> str:
    """Return rows as JSON columns, rounded to four digits, gzipped and in base64. `first` names the first columns."""
    present = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in dict.fromkeys([*first.split(), *present]) if name in present]
    columns = {n: [float(f"{x:.4g}") if isinstance(x := row.get(n), float) else x for row in rows] for n in names}
    return b64encode(gzip.compress(msgspec.json.encode(columns), 6, mtime=0)).decode()
