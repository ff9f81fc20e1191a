"""What each column of a table of forecasts is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from ledger.entries.design import Design
from ledger.entries.forecasts import ROW_FIELDS
from ledger.reading import names
from ledger.reading.forecasts.wide_form import ValueColumns, WideColumns
from ledger.reading.selection import Selection
from ledger.reading.sheets import Sheet


@dataclass(frozen=True)
class Layout:
    origin: str | None
    target: str | None
    horizon: str | None
    model: str | None
    status: str | None
    actual: str | None
    origin_price: str | None
    series: list[str]
    stated: list[str]
    long_form: list[str]  # its columns, if each row holds one value
    shared: ValueColumns  # of every model that has none of its own
    by_model: dict[str, ValueColumns]
    unused_levels: list[str]
    notes: list[str]

    @property
    def value_columns(self) -> list[str]:
        wide = [name for each in (self.shared, *self.by_model.values()) for name in (each.point, *each.quantiles)]
        return [*filter(None, wide), *[names.OUTPUT_VALUE] * bool(self.long_form)]

    @property
    def columns(self) -> list[str | None]:
        roles = [self.origin, self.target, self.horizon, self.model, self.status, self.actual, self.origin_price]
        return [*roles, *self.series, *self.stated, *self.long_form, *self.value_columns]


def find_layout(sheet: Sheet, model: str | None, design: Design, selection: Selection) -> Layout:
    def present(role: Sequence[str]) -> list[str]:
        return [name for name in role if name in sheet.names]

    origin, target, horizon = map(sheet.find, (names.ORIGIN, names.TARGET, names.HORIZON))
    if origin and horizon and target in names.ANY_TIME and target not in (*names.NIXTLA, *sheet.assigned):
        target = None  # the row is already placed, and so this may be when it was made
    if not target and not horizon:
        sheet.refuse_without("a horizon_hours or a target_at column", "horizon_hours")
    is_long = {names.OUTPUT_TYPE, names.OUTPUT_VALUE} <= {*sheet.names} and "predicted_price" not in sheet.names
    wide = WideColumns(sheet, design.levels)
    by_model = {} if is_long or sheet.find(names.MODEL) else wide.of_each_model(model, design.models, selection)
    nothing = ValueColumns(None, [None] * len(design.levels))
    return Layout(
        origin=origin,
        target=target,
        horizon=horizon,
        model=sheet.find(names.MODEL),
        status=sheet.find(names.STATUS),
        actual=sheet.find(names.ACTUAL),
        origin_price=sheet.find(names.ORIGIN_PRICE),
        series=present((*names.SERIES, *[names.OUTPUT_SERIES] * is_long)),
        stated=present(ROW_FIELDS),
        long_form=present(names.LONG_FORM) if is_long else [],
        shared=nothing if is_long or by_model else wide.unnamed(model),
        by_model=by_model,
        unused_levels=wide.unused_levels,
        notes=wide.notes,
    )
