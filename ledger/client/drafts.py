"""A draft is what is new in a request, once all that the ledger already holds is left out.

That is what makes a repeated write harmless.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from ledger.entries.base import Body, Entry, Tree
from ledger.entries.state import State
from ledger.tlog.checkpoint import Checkpoint


class View(Tree, Protocol):
    """As much of a ledger as a draft reads. A file and a server each give one."""

    @property
    def state(self) -> State: ...

    @property
    def checkpoint(self) -> Checkpoint: ...

    def entry(self, position: int) -> Entry: ...

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]: ...

    def proven_leaf_hash(self, position: int) -> bytes: ...


class Signing(NamedTuple):
    member: str
    time: int  # by the writer's own clock, since the log's may be ahead


class Draft(NamedTuple):
    content: Body | int  # what is new, or else the newest entry that already holds part of the request
    notes: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()  # it will be recorded, but someone should act
    # Returns more notes and attention, given when the entry was logged and when its quorum cosigned it, if it did.
    timing: Callable[[int, int | None], tuple[Sequence[str], Sequence[str]]] = lambda logged_at, witnessed_at: ((), ())


Drafter = Callable[[View, Signing], Draft]
