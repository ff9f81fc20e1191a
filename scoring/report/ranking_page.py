"""The leaderboard and its plots as parts of a page, and the packing of rows for the tables that filter and sort."""

import gzip
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from markupsafe import Markup

from ..core.analysis import Analysis
from . import plots, ranking_text
from .grids import pair_map, series_map
from .rendering import render
from .report import Candidate, Ranked, Ranking
from .scores import WIS_PARTS
from .series_plots import MOST_SERIES, is_by_horizon, series_plots, series_ratios
from .svg import SvgRenderer

_MOST_LINES, _MOST_MODELS, _LEAST_IN_BIN = 4, 60, 5
_WIDE = 300, 165


def leaderboard_parts(
    rows: Sequence[Ranked],
    ranking: Ranking,
    analysis: Analysis,
    renderer: SvgRenderer,
    candidates: Mapping[str, Candidate] = {},
) -> dict[str, Markup]:
    """Return the ranked table as "leaderboard", and as "plots" its figures and the tables behind them."""
    skills = sorted(row.relative_skill for row in rows if row.relative_skill is not None)
    shared = {"rows": rows, "ranking": ranking, "text": ranking_text}
    board = render(
        "leaderboard.html",
        **shared,
        columns=ranking_text.columns(rows, ranking),
        # One wild model must not flatten every other bar.
        longest=min(skills[-1], 2.5 * skills[len(skills) // 2]) if skills else 0,
        parts=WIS_PARTS,
        candidates=candidates,
    )
    detail = render(
        "plots.html",
        **shared,
        **_figures(rows, ranking, analysis, renderer),
        design=analysis.design,
        pack=lambda records: packed(msgspec.to_builtins(records)),
        scores=packed([{"model": row.model, "count": row.count} | row.scores | _below(row) for row in rows]),
    )
    return {"leaderboard": Markup(board), "plots": Markup(detail)}


def _figures(rows: Sequence[Ranked], ranking: Ranking, analysis: Analysis, renderer: SvgRenderer) -> dict[str, Any]:
    design, reference, best = analysis.design, ranking.reference, ranking_text.leader(rows)
    contenders = [row.model for row in [*filter(None, [best]), *rows] if row.in_best_set or row.p_value is not None]
    drawn = [*dict.fromkeys([*[*dict.fromkeys(contenders)][: _MOST_LINES - 1], *filter(None, [reference])])]
    models = [row.model for row in rows[:_MOST_MODELS] if row.count]
    figures: dict[str, Any] = {}
    if design.horizons[1:] and drawn:
        horizons = list(dict.fromkeys(part.horizon for part in ranking.by_horizon))
        skills = {model: [p.relative_skill for p in ranking.by_horizon if p.model == model] for model in drawn}
        figures["Relative skill by horizon"] = partial(plots.skill_by_horizon, horizons=horizons, skills=skills)
    if design.target.is_event:
        title, shares = "Calibration: how often the event came, by its probability", _reliability(analysis, models)
    else:
        title = "Calibration: outcomes at or below each quantile"
        shares = {row.model: row.calibration for row in rows if row.model in models + drawn and row.calibration}
    if shares:
        figures[title] = partial(plots.calibration, shares=shares, styles=drawn)
    featured = next((model for model in drawn if model != reference), reference) if design.by_round else None
    ratios = {model: series_ratios(analysis, model, reference or model) for model in drawn if featured}
    is_mapped = 1 < len(design.keys.series) <= MOST_SERIES and not ranking.left_out["by_series"]
    if ratios and reference and design.keys.series[1:] and not is_mapped:
        figures["Loss over the reference's, from best series to worst"] = partial(plots.across_series, ratios=ratios)
    return {
        "figures": [(title, renderer.draw(plot, title, _WIDE)) for title, plot in figures.items()],
        "lines": list(zip(drawn, plots.MODEL_KEYS, strict=False)),
        "is_calibrated": bool(shares),
        "models": models,
        "pair_map": pair_map(ranking.pairs, models),
        "series_map": series_map(ranking.by_series, models) if is_mapped and models else {},
        "featured": featured,
        "series_plots": series_plots(analysis, featured, ratios[featured]) if featured else [],
        "is_by_horizon": is_by_horizon(analysis),
    }


def _reliability(analysis: Analysis, models: Sequence[str]) -> dict[str, dict[str, float]]:
    """Return how often the event came, by the mean of a model's proven probabilities near each tenth."""
    found = {}
    for model in models:
        predictions = analysis.predictions[model]
        if (kept := predictions.scored & ~analysis.unproven(model)).any():
            given = predictions.forecast.point[kept]
            bins = (10 * given).round().astype(int).clip(0, 10)
            sums = zip(*(np.bincount(bins, each) for each in (None, given, analysis.outcomes[kept])), strict=True)
            found[model] = {str(said / n): float(came / n) for n, said, came in sums if n >= _LEAST_IN_BIN}
    return {model: shares for model, shares in found.items() if shares}


def _below(row: Ranked) -> dict[str, float]:
    return {f"below_{level}": share for level, share in row.calibration.items()}


def packed(rows: Sequence[Mapping[str, Any]], first: str = "") -> str:
    """Return rows as JSON columns, rounded to four digits, gzipped and in base64. `first` names the first columns."""
    present = dict.fromkeys(name for row in rows for name in row)
    names = [name for name in dict.fromkeys([*first.split(), *present]) if name in present]
    columns = {n: [float(f"{x:.4g}") if isinstance(x := row.get(n), float) else x for row in rows] for n in names}
    return b64encode(gzip.compress(msgspec.json.encode(columns), 6, mtime=0)).decode()
