"""A failure or an abstention that is declared in place of a table."""

from ledger import times
from ledger.entries.base import parse_text
from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, FAILED
from ledger.errors import RefusedError
from ledger.reading.forecasts.attempts import ForecastFile
from ledger.reading.forecasts.inputs import observe_inputs
from ledger.reading.options import ForecastOptions
from ledger.reading.selection import Selection
from ledger.study.rows import declared
from ledger.times import HOUR
from ledger.wording import listed


def declare(reason: str, options: ForecastOptions, design: Design, *, failed: bool) -> ForecastFile:
    """At every horizon of the origin, which in a shadow study defaults to the hour now running."""
    if options.model is None:
        raise RefusedError(f"pass --model with one of {listed(design.models)}")
    if options.origin is None and not design.is_live:
        raise RefusedError("pass --origin; only a shadow study has an origin that is now running")
    if options.label == "open" and options.inputs is None:
        raise RefusedError("--label open is for a table's own times; --origin is always the end of a bar")
    try:
        text = parse_text(reason)
    except ValueError as error:
        raise RefusedError(f"the reason {error}") from error
    origin = times.now() // HOUR if options.origin_hour is None else options.origin_hour
    rows = declared(FAILED if failed else ABSTAINED, text, origin, design)
    return ForecastFile({options.model: rows}, observe_inputs(options, Selection(options.select)))
