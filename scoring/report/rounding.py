"""Numbers as people read them, with more digits wherever rounding would move one onto, off or across its limit."""

from ..core.comparisons import Comparison

_MOST_DIGITS, _LONGEST_SHARE = 8, 1e4
_WIDEST_BOUND = 9.99


def percent(share: float | None, limit: float = 0, digits: int = 1) -> str:
    """Format a share as a percentage for prose, with a true minus sign. `limit` is a threshold to stay clear of."""
    return "undefined" if share is None else _share(share, limit, digits).replace("-", "−")


def gain_bounds(test: Comparison, floor: float = 0) -> str:
    """Format the adjusted bounds of a test's gain. A few rounds can put the lower one too far down to be of use."""
    low, high = test.gain_bounds
    if low is not None and low < -_WIDEST_BOUND:
        return f"at most {percent(high, floor)}"
    return f"{percent(low, floor)} to {percent(high, floor)}"


def show_value(value: float | None, unit: str, limit: float = 0) -> str:
    """Format a gate's value in its unit, with enough digits to show on which side of `limit` it is.

    >>> show_value(0.029996, "share", 0.03), show_value(0.050004, "probability", 0.05), show_value(0.25, "share")
    ('2.9996%', '0.050004', '25.00%')
    >>> show_value(-7446.42, "share")  # a bound from three batches
    'below -999%'
    """
    if value is None:
        return "undefined"
    if unit == "count":
        return f"{value:,.0f}"
    if unit == "share" and abs(value) > _WIDEST_BOUND > abs(limit):
        return f"over {_WIDEST_BOUND:.0%}" if value > 0 else f"below {-_WIDEST_BOUND:.0%}"
    if unit == "share":
        return _share(value, limit, 2)
    digits = 3
    while digits < _MOST_DIGITS and _sides(float(f"{value:.{digits}g}"), limit) != _sides(value, limit):
        digits += 1
    return f"{value:.{digits}g}"


def _share(share: float, limit: float, digits: int) -> str:
    while digits < _MOST_DIGITS and _sides(round(share, digits + 2), 0, 1, limit) != _sides(share, 0, 1, limit):
        digits += 1
    return f"{share:z,.{digits}%}" if abs(share) < _LONGEST_SHARE else f"{100 * share:.3g}%"


def _sides(number: float, *marks: float) -> list[int]:
    return [(number > mark) - (number < mark) for mark in marks]
