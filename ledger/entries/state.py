"""What the rules remember of the history: a map from the names of rows to bytes.

A writer reads it from the `state` table. A verifier rebuilds it from nothing and compares the two.
"""

import struct
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import count, takewhile
from typing import Generic, NamedTuple

import msgspec

from ledger.entries.base import ANYONE, AdmissionContext
from ledger.errors import ConflictError, NotAllowedError, NotFoundError, RefusedError, VerificationError
from ledger.tlog.canonical import C
from ledger.wording import quoted

PAGE_BYTES = 512
_INDEX = struct.Struct("<Q")


class State:
    """A view of the state that keeps its changes in memory, and leaves the stored rows untouched.

    `stored` reads one row, and `stored_rows` lists the names of the rows that start with a prefix.
    """

    def __init__(
        self,
        stored: Callable[[str], bytes | None] = lambda row: None,
        stored_rows: Callable[[str], Iterable[str]] = lambda prefix: (),
        known: dict[str, bytes] | None = None,
    ) -> None:
        self.changes: dict[str, bytes] = {}
        self._stored, self._stored_rows = stored, stored_rows
        self.known = known or {}  # the stored values that have been read or settled so far

    def get(self, row: str) -> bytes | None:
        value = self.changes.get(row) or self.known.get(row)
        if value is None and (value := self._stored(row)):
            self.known[row] = value
        return value

    def names(self, prefix: str) -> list[str]:
        """Return the names of the rows that start with a prefix, sorted and without that prefix."""
        rows = {*self._stored_rows(prefix), *(row for row in (*self.known, *self.changes) if row.startswith(prefix))}
        return sorted(row.removeprefix(prefix) for row in rows)

    def number(self, row: str) -> int:
        """Return a row's decimal value, or 0 if there is no such row. Raises VerificationError if it is damaged."""
        value = self.get(row) or b"0"
        if not value.isdigit() or len(value) > 18:
            raise VerificationError(f"table state: row {quoted(row)} is damaged")
        return int(value)

    def settle(self) -> dict[str, bytes]:
        """Return the changes and treat them as stored from now on. The caller must store them."""
        changes, self.changes = self.changes, {}
        self.known |= changes
        return changes

    def put(self, row: str, value: bytes) -> None:
        self.changes[row] = value


class Record(NamedTuple, Generic[C]):
    entry: int
    owner: str
    body: C
    body_sha256: str

    def __hash__(self) -> int:
        return hash(self.body_sha256)  # far quicker than hashing each field of the body


class Register(Generic[C]):
    """The state's records of one sort, such as models, by name. Each has the entry and the member that logged it.

    `noun` starts the name of each row, and `remedy` ends the message about a record that is absent.
    """

    def __init__(self, noun: str, shape: type[C] | Callable[[bytes], type[C]], remedy: str = "") -> None:
        """`shape` may be a function that tells a stored body's shape, where formats differ in it."""
        self._noun, self._shape, self._remedy = noun, shape, remedy
        self._parsed = lru_cache(maxsize=1024)(self._parse)

    def get(self, state: State, name: str) -> Record[C] | None:
        value = state.get(f"{self._noun}/{name}")
        return None if value is None else self._parsed(value)

    def require(self, state: State, name: str) -> Record[C]:
        """Return a record. Raises NotFoundError if there is none of that name."""
        record = self.get(state, name)
        if record is None:
            raise NotFoundError(f"the ledger has no {self._noun} {quoted(name)}; {self._remedy}")
        return record

    def all(self, state: State) -> list[Record[C]]:
        """Return every record, in the order of their entries."""
        return sorted((self.require(state, name) for name in state.names(f"{self._noun}/")), key=lambda x: x.entry)

    def run(self, state: State, name: str) -> list[Record[C]]:
        """Return the records that `append` has numbered under one name, in order."""
        return list(filter(None, takewhile(bool, (self.get(state, f"{name}/{number}") for number in count()))))

    def append(self, state: State, name: str, number: int, context: AdmissionContext) -> None:
        """Add a numbered record under a name. Raises RefusedError unless `number` is the next one.

        The number is signed, so an entry cannot be logged twice, even where the same words may be logged again.
        """
        if self.get(state, f"{name}/{number}") or (number and not self.get(state, f"{name}/{number - 1}")):
            raise RefusedError(f"its number is not that of the next {self._noun} of {name}")
        self.put(state, f"{name}/{number}", context)

    def check_owner(self, state: State, name: str, member: str) -> None:
        """Raise NotAllowedError if the name belongs to another member."""
        record = self.get(state, name)
        if record and member not in (record.owner, ANYONE):
            raise NotAllowedError(f"the {self._noun} {name} belongs to {record.owner}, and this key is {member}'s")

    def check_unused(self, state: State, name: str) -> None:
        """Raise ConflictError if the name is taken."""
        if record := self.get(state, name):
            raise ConflictError(
                f"entry {record.entry} already holds the {self._noun} {name}, which cannot change; choose another name"
            )

    def put(self, state: State, name: str, context: AdmissionContext, body: bytes | None = None) -> None:
        """Record the entry in `context` under a name. If `body` is given, it is kept in place of the entry's own."""
        heading = f"{context.position} {context.member} ".encode()
        state.put(f"{self._noun}/{name}", heading + (body or context.stored_body))

    def _parse(self, value: bytes) -> Record[C]:
        try:
            entry, owner, body = value.split(b" ", 2)
            shape = self._shape if isinstance(self._shape, type) else self._shape(body)
            parsed: C = msgspec.json.decode(body, type=shape)
            return Record(int(entry), owner.decode(), parsed, sha256(body).hexdigest())
        except (ValueError, msgspec.DecodeError) as error:
            raise VerificationError(f"table state: the record of a {self._noun} is damaged") from error


class PagedArray:
    """An unbounded array of equal cells, kept in the state with one page to a row.

    A cell that was never written reads as `blank`. Each page ends with the positions of the entries that wrote to it.
    """

    def __init__(self, state: State, name: str, blank: bytes) -> None:
        self._state, self._name, self._blank, self._width = state, name, blank, len(blank)

    def read(self, start: int, count: int) -> bytes:
        return b"".join([page[low:high] for _, page, low, high in self._pages(start, count)])

    def write(self, start: int, cells: bytes, entry: int) -> None:
        done = 0
        for row, page, low, high in self._pages(start, len(cells) // self._width):
            part = cells[done : done + high - low]
            self._state.put(row, page[:low] + part + page[high:] + _INDEX.pack(entry))
            done += high - low

    def span(self) -> range:
        """Return the range of cells from the first page that was written through the last."""
        pages = [int(name) for name in self._state.names(f"{self._name}/") if name.isdigit()]
        cells = PAGE_BYTES // self._width
        return range(min(pages) * cells, (max(pages) + 1) * cells) if pages else range(0)

    def writers(self, start: int, count: int) -> list[int]:
        """Return the position of every entry that may have written one of these cells, oldest first."""
        return sorted({entry for (entry,) in _INDEX.iter_unpack(self.packed_writers(start, count))})

    def packed_writers(self, start: int, count: int) -> bytes:
        """Return the same positions as little-endian 64-bit integers, in no order and with repeats."""
        return b"".join([page[PAGE_BYTES:] for _, page, _, _ in self._pages(start, count)])

    def _pages(self, start: int, count: int) -> Iterator[tuple[str, bytes, int, int]]:
        position, stop = start * self._width, (start + count) * self._width
        while position < stop:
            number, low = divmod(position, PAGE_BYTES)
            high = min(PAGE_BYTES, low + stop - position)
            row = f"{self._name}/{number}"
            page = self._state.get(row) or self._blank * (PAGE_BYTES // self._width)
            if len(page) < PAGE_BYTES or len(page) % _INDEX.size:
                raise VerificationError(f"table state: row {row} is damaged")
            yield row, page, low, high
            position += high - low
