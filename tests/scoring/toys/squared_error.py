"""A whole new loss."""

from ledger.scoring.core.losses import register_loss


@register_loss("toy_squared_error", "point")
def squared_error(forecast, outcome):
    return (forecast.point - outcome) ** 2
