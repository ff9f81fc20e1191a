"""A study's commits as columns, and their reading from a verified log."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, get_type_hints

import msgspec
import numpy as np

from ledger.entries.base import Entry
from ledger.entries.design import Design
from ledger.entries.forecasts import Attempts, attempts_array
from ledger.entries.sealing import Opened, RevealV3, Seal, SealingKey, revealed_keys
from ledger.store.replay import VerifiedLog
from ledger.study.faults import flaws_of
from ledger.study.rows import Column, Flags, Ints, Rows, layout_of, unpack
from ledger.trust.evidence import NEVER

_TIMES = ("logged_at", "witnessed_at", "trusted_at", "stamped_at")
LOGGED = ("counts", "first_rounds", "secrets", "entries", "opened")  # what the entries themselves say
_BYTES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False)
class Commits:
    """One model's commits, oldest first. A commit is its part of one entry, and each array has an item for each."""

    model: str
    rows: Rows  # of one commit after another, with plain values
    secret_ids: tuple[str, ...]  # the model's sealing secrets under version 3, after an empty one
    counts: Column  # of its rows
    first_rounds: Column
    secrets: Column  # a place in `secret_ids`
    entries: Ints
    opened: Column
    logged_at: Ints
    witnessed_at: Ints  # by the study's quorum
    trusted_at: Ints  # by the quorum of the reader's policy, if that has one
    stamped_at: Ints
    flaws: Column | None = None  # of each row, in place of its values and provenance, once `outlined`

    @classmethod
    def of(
        cls,
        model: str,
        packed: Sequence[Attempts],
        design: Design,
        secret_ids: tuple[str, ...] = ("",),
        **facts: int | Sequence[int],
    ) -> "Commits":
        """Lay out attempts that have plain values. `facts` give other fields, for all the commits or for each."""
        named = [each.secret_id or "" for each in packed]
        places = {name: place for place, name in enumerate(dict.fromkeys(chain(secret_ids, named)))}
        first_rounds, counts, _, _ = layout = layout_of(packed, design)
        given = {"entries": 0, "logged_at": 0, "witnessed_at": NEVER, "trusted_at": 0, "stamped_at": NEVER} | facts
        opened = np.full(len(packed), given.pop("opened", Opened.YES), np.int8)
        return cls(
            model,
            unpack(packed, design, layout),
            tuple(places),
            counts.astype(np.int32),
            first_rounds.astype(np.int32),
            np.array([places[name] for name in named], np.int8),
            opened=opened,
            **{name: np.broadcast_to(np.asarray(fact, np.int64), len(packed)) for name, fact in given.items()},
        )

    @classmethod
    def joined(cls, parts: Sequence["Commits"]) -> "Commits":
        """Put commits one after another, undated. The `secret_ids` of each part must extend those before."""
        last, columns = parts[-1], {name: np.concatenate([getattr(each, name) for each in parts]) for name in LOGGED}
        flaws = None if last.flaws is None else np.concatenate([each.flaws for each in parts])
        rows = Rows.joined([each.rows for each in parts])
        return cls.undated(last.model, rows, last.secret_ids, flaws, columns)

    @classmethod
    def undated(
        cls, model: str, rows: Rows, secret_ids: tuple[str, ...], flaws: Column | None, columns: Mapping[str, Column]
    ) -> "Commits":
        never = np.broadcast_to(np.int64(NEVER), len(columns["entries"]))
        return cls(model, rows, secret_ids, flaws=flaws, **columns, **dict.fromkeys(_TIMES, never))

    def __len__(self) -> int:
        return len(self.entries)

    def by_row(self, column: Column) -> Column:
        """Repeat each commit's item for each of its rows."""
        if len(column) and not column.strides[0]:  # it is one value
            return np.broadcast_to(column[0], len(self.rows))
        return column.repeat(self.counts)

    def before(self, size: int) -> "Commits":
        """Return the commits that are among the first `size` entries."""
        count = int(self.entries.searchsorted(size))
        rows = slice(int(self.counts[:count].sum()))
        columns = {name: getattr(self, name)[:count] for name in (*LOGGED, *_TIMES)}
        return replace(
            self, rows=self.rows.take(rows), flaws=None if self.flaws is None else self.flaws[rows], **columns
        )

    def sharing(self, other: "Commits") -> "Commits":
        """Return the same commits, with the other's keys if they are equal, as those of complete models are."""
        if not np.array_equal(self.rows.keys, other.rows.keys):
            return self
        return replace(self, rows=replace(self.rows, keys=other.rows.keys))

    def outlined(self, design: Design) -> "Commits":
        """Return the commits without their values, so that they can be counted but not scored."""
        rows = Rows(self.rows.keys, self.rows.marks, np.zeros((len(self.rows), 0)), {})
        return replace(self, rows=rows, flaws=flaws_of(self.rows, design))

    def is_as_known_as(self, other: "Commits") -> bool:
        """Return whether two views of one model's commits have the same ones, opened and proven alike."""
        return all(np.array_equal(getattr(self, name), getattr(other, name)) for name in ("opened", *_TIMES))

    def count_secrets(self, which: Flags, rounds: int) -> int:
        """Count the sealing secrets of some of the commits, among a study's first so many rounds.

        One counts twice if it has both sealed and broken commits, since a false key is a way to drop a secret.
        """
        which = which & (self.first_rounds < rounds)
        return len({*zip(self.secrets[which].tolist(), self.opened[which].tolist(), strict=True)})

    @property
    def use_the_last_secret(self) -> Flags:
        """Flag the commits under the secret that the model is using. Its other secrets are taken for lost."""
        used = self.secrets[self.secrets > 0]
        return np.asarray(self.secrets == (used[-1] if len(used) else 0))


class Logbook(NamedTuple):
    """What some entries hold of a study's forecasts. No reader's trust or clock enters into it."""

    commits: dict[str, Commits]  # by model, undated
    openings: dict[tuple[str, str], Ints]  # by model and secret: a row for each, with its entry and its round

    def last_opened(self, commits: Commits, size: int) -> Ints:
        """Return, for each commit, the last round of its secret that the first `size` entries open, or -1."""
        held = (self.openings.get((commits.model, name), _NO_OPENINGS) for name in commits.secret_ids)
        return np.array([each[each[:, 0] < size, 1].max(initial=-1) for each in held])[commits.secrets]


_NO_OPENINGS = np.zeros((0, 2), np.int64)


class _Opening(msgspec.Struct, gc=False):
    model: str
    secret_id: str = ""
    round: int = 0


if TYPE_CHECKING:
    _Admitted = Attempts
else:  # the same fields without their patterns, which the replay has matched on these very bytes
    _hints = get_type_hints(Attempts)
    _fields = [(each.name, _hints[each.name], each.default) for each in msgspec.structs.fields(Attempts)]
    _Admitted = msgspec.defstruct("Admitted", _fields, bases=(Attempts,), frozen=True, gc=False)


class _Body(msgspec.Struct, gc=False):
    """What is read of a commit or a reveal, of any format."""

    study: str
    attempts: tuple[_Admitted, ...] = ()
    openings: tuple[_Opening, ...] = ()


_read_body = msgspec.json.Decoder(_Body).decode


class CommitReader:
    """Reads a study's commits among the first `size` entries.

    It is also a `Log`. Entries that are read through it bring the reading of commits along, in one pass over the file.
    """

    def __init__(
        self,
        verified: VerifiedLog,
        design: Design,
        size: int,
        earlier: tuple[Logbook, int] | None = None,
        *,
        outlined: bool = False,
    ) -> None:
        """`earlier` is the result for a smaller size, with that size. It spares reading those entries again."""
        self.state, self._verified, self._design, self._outlined = verified.state, verified, design, outlined
        self._keys = keys = {model: revealed_keys(verified.state, design, model, size) for model in design.models}
        known, start = earlier or (Logbook({model: self._laid_out(model, ("",), [], [], []) for model in keys}, {}), 0)
        start = min(start, *(_first_to_open(known.commits[model], keys[model], design) for model in keys))
        self._parts = {model: [each.before(start)] for model, each in known.commits.items()}
        self._openings = defaultdict[tuple[str, str], "array[int]"](lambda: array("q"))
        for place, held in known.openings.items():
            self._openings[place].frombytes(held[: held[:, 0].searchsorted(start)].tobytes())
        self.positions = _positions(verified, design, range(start, size))
        self._steps, self._reached = self._read(), -1

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]:
        for entry in self._verified.entries(positions):
            while self._reached < entry.leaf.index:
                self._reached = next(self._steps, NEVER)
            yield entry

    def finish(self) -> Logbook:
        for _ in self._steps:
            pass
        openings = {place: np.frombuffer(each, np.int64).reshape(-1, 2) for place, each in self._openings.items()}
        found: dict[str, Commits] = {}
        for model in self._keys:
            commits = Commits.joined(self._parts.pop(model))
            found[model] = commits.sharing(next(iter(found.values()), commits))
        return Logbook(found, openings)

    def _read(self) -> Iterator[int]:
        """Read a page at each step, and yield the position that it reached."""
        design, keys, held = self._design, self._keys, 0
        seals = {model: Seal(self._verified.log, design, model) for model in keys}
        waiting: dict[str, list[tuple[Attempts, Opened, int]]] = defaultdict(list)
        for rows in self._verified.replay.pages(self.positions):
            for position, _, _, stored in rows:
                if (body := _read_body(stored)).study == design.name:
                    for each in body.attempts:
                        waiting[each.model].append((*seals[each.model].open(each, keys[each.model]), position))
                    for opening in body.openings:
                        self._openings[opening.model, opening.secret_id].extend((position, opening.round))
                    held += len(stored)
            if held > _BYTES_AT_ONCE or position == self.positions[-1]:
                for model, found in waiting.items():
                    parts = self._parts[model]
                    parts.append(self._laid_out(model, parts[-1].secret_ids, *zip(*found, strict=True)))
                waiting, held = defaultdict(list), 0
            yield position

    def _laid_out(
        self,
        model: str,
        ids: tuple[str, ...],
        packed: Sequence[Attempts],
        opened: Sequence[int],
        entries: Sequence[int],
    ) -> Commits:
        commits = Commits.of(model, packed, self._design, ids, entries=entries, opened=opened)
        return commits.outlined(self._design) if self._outlined else commits


def _first_to_open(commits: Commits, keys: Mapping[str, SealingKey], design: Design) -> int:
    """Return the first entry with a commit that was sealed when it was read, and whose key is known now."""
    last = np.array([keys[name].last_round if name in keys else -1 for name in commits.secret_ids])
    shut = np.flatnonzero(commits.opened == Opened.SEALED)
    opens = commits.first_rounds[shut] * design.by_round <= last[commits.secrets[shut]]
    return int(commits.entries[shut[opens]].min(initial=NEVER))


def _positions(verified: VerifiedLog, design: Design, span: range) -> Sequence[int]:
    """Return the entries in a span that hold a study's commits, or that may open its rounds."""
    held = (
        attempts_array(verified.state, design, model).packed_writers(0, len(design.keys)) for model in design.models
    )
    found = [np.frombuffer(each, "<i8") for each in held]
    if design.by_round:
        found.append(np.array(verified.replay_state.positions.get(RevealV3.kind, ()), np.int64))
    wanted = np.zeros(len(span), bool)
    for each in found:
        wanted[each[(each >= span.start) & (each < span.stop)] - span.start] = True
    return array("q", (np.flatnonzero(wanted) + span.start).tobytes())
