"""The provenance that `--inputs` shows."""

from ledger.entries.outcomes import Series, prices_digest
from ledger.errors import RefusedError
from ledger.prices.logged_closes import as_columns
from ledger.prices.shifts import find_shift
from ledger.reading.options import ForecastOptions, PriceOptions
from ledger.reading.prices import read_prices
from ledger.reading.selection import Selection
from ledger.reading.sources import name_of
from ledger.times import HOUR

_HOURS_COMPARED = 168


def observe_inputs(
    options: ForecastOptions, selection: Selection, series: Series | None = None
) -> dict[str, int | str]:
    """With a `series`, refuse inputs that are shifted against it: the forecasts are stamped as their inputs were."""
    if options.inputs is None:
        return {}
    reading = PriceOptions(label=options.label, timezone=options.timezone)
    closes = read_prices(options.inputs, reading, shared=selection).closes
    hours, prices = as_columns(closes)
    recent = hours > hours.max() - _HOURS_COMPARED
    if series and (shift := find_shift(series, hours[recent], prices[recent])):
        raise RefusedError(f"{name_of(options.inputs)}: {shift.describe('its closes')}")
    return {"input_available_at": max(closes) * HOUR, "vintage_sha256": prices_digest(closes.items())}
