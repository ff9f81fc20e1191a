"""The outcome of comparing a request with the ledger."""

from collections.abc import Callable
from typing import NamedTuple

from ledger.kinds.base import Body
from ledger.storage.snapshot import Snapshot


class Signing(NamedTuple):
    member: str
    time: int  # that the entry will have


class Draft(NamedTuple):
    content: Body | int  # what is new, or else the newest entry that already holds part of the request
    notes: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()  # it will be recorded, but someone should act


Drafter = Callable[[Snapshot, Signing], Draft]
