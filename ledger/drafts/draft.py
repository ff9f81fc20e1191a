"""The outcome of comparing a request with the ledger."""

from collections.abc import Callable
from typing import NamedTuple

from ledger.kinds.base import Body
from ledger.storage.snapshot import Snapshot


class Draft(NamedTuple):
    content: Body | int  # what is new, or else the newest entry that already holds part of the request
    notes: tuple[str, ...] = ()


# Given the ledger and the name of the member who will sign.
Drafter = Callable[[Snapshot, str], Draft]
