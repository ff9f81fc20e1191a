"""How far the closes that were logged later differ from those that stand."""

from heapq import nlargest

import numpy as np

from ledger.prices.auditing import basis_points
from ledger.studies.vintages import Vintages
from ledger.times import show_hour

from .report import PriceRevision, PriceRevisions

_MOST_LISTED = 20


def price_revisions(prices: Vintages) -> PriceRevisions:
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
