"""Alerts about the troubles that `status` finds."""

from collections.abc import Collection
from typing import Unpack

from ledger import times
from ledger.client.arguments import texts, whole_number
from ledger.client.book import Ledger
from ledger.running.service import Service, Serving

from .api import status


def watch(
    book: Ledger, study: str | None = None, *, models: Collection[str] = (), every: int = 60, **serving: Unpack[Serving]
) -> tuple[str, ...]:
    """Take the status `every` so many seconds until stopped, and alert when each trouble starts and when it ends.

    It needs no key. The result says what someone can still act on.
    """
    pause, named = whole_number("every", every, 1, 86_400) * times.SECOND, sorted(texts("models", models))
    service, lasting = Service(book, " ".join(["watch", *filter(None, [study]), *named]), **serving), set[str]()

    def step() -> int:
        troubles = status(book, study, models=named).troubles
        service.alerts.update({each.id: each.text for each in troubles})
        lasting.update(service.alerts.troubles[each.id] for each in troubles if not each.can_act)
        return times.now() + pause

    return tuple(text for text in service.run(step) if text not in lasting)
