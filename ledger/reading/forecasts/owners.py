"""Whose forecast each row is."""

import numpy as np

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.reading.cells import labels
from ledger.reading.forecasts.layout import Layout
from ledger.reading.selection import Selection, refuse_unnamed
from ledger.reading.tables import Table
from ledger.study.rows import Flags
from ledger.wording import listed


def rows_of_each_model(
    table: Table, layout: Layout, model: str | None, design: Design, selection: Selection
) -> dict[str, Flags]:
    if layout.model is None:
        if not layout.by_model and model is None:
            raise RefusedError(f"it has no model column; pass --model with one of {listed(design.models)}")
        return dict.fromkeys(layout.by_model or [str(model)], np.ones(len(table), bool))
    names, codes = labels.coded(table, layout.model)
    selected = selection.among(filter(None, names))

    def rows_of(*wanted: str) -> Flags:
        return np.isin(codes, [code for code, name in enumerate(names) if name in wanted])

    may_be_merged = names[codes[0]] and {*names} - {model, ""}  # else an empty cell means --model
    if selected or (model is not None and may_be_merged):
        refuse_unnamed(table, layout.model, names, codes)
    if model is not None:
        mine = rows_of(*selected) if selected else rows_of(model, "")
        if len(selected) > 1 or not mine.any():
            raise RefusedError(f"its models are {selection.show(names)}; say with --select which one is {model}")
        return {model: mine}
    strangers = rows_of(*{*(selected or names)} - {*design.models})
    table.refuse_any(strangers, layout.model, f"is not one of {listed(design.models)}; choose one with --model")
    return {name: rows_of(name) for name in design.models if name in (selected or names)}
