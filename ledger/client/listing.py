"""Entries as people read them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct

from ledger.entries.admission import MAX_BODY_BYTES
from ledger.entries.base import Body, Entry
from ledger.entries.datasets import Observations
from ledger.entries.documents import parse_document
from ledger.entries.forecasts import Forecasts
from ledger.entries.members import member_name
from ledger.entries.outcomes import Outcomes, close_records
from ledger.entries.protocols import Protocol
from ledger.entries.sealing import Seal, revealed_keys
from ledger.entries.studies import design_of
from ledger.store.snapshot import Snapshot, blaming
from ledger.times import show_instant
from ledger.tlog.leaf import Leaf
from ledger.trust.receipts import counted_time


class Heading(Struct, frozen=True):
    """One line about an entry. `time` is by the log's own clock, and `author` is a member's name."""

    index: int
    time: str
    author: str
    kind: str
    summary: str


@dataclass(frozen=True)
class Description:
    """A whole entry. `rows` are its outcomes or forecasts, if it has any, and can be read once."""

    heading: Heading
    leaf: Leaf
    leaf_hash: bytes
    body: object
    rows: Iterator[Mapping[str, object]] | None


def heading_at(snapshot: Snapshot, position: int, most_bytes: int = MAX_BODY_BYTES) -> Heading:
    return _heading(snapshot, position, *_read(snapshot, position, most_bytes))


def describe_entry(snapshot: Snapshot, position: int, most_bytes: int = MAX_BODY_BYTES) -> Description:
    """Return an entry whose signature and place in the tree are checked. A body over `most_bytes` is left unread."""
    leaf_hash, (leaf, body) = snapshot.proven_leaf_hash(position), _read(snapshot, position, most_bytes)
    heading = _heading(snapshot, position, leaf, body)
    with blaming(f"entry {position}"):
        leaf.check_signature(snapshot.log)
        readable = parse_document(body.document.encode()) if isinstance(body, Protocol) else body
        return Description(heading, leaf, leaf_hash, readable, _rows(snapshot, Entry(leaf, body)) if body else None)


def _read(snapshot: Snapshot, position: int, most_bytes: int) -> tuple[Leaf, Body | None]:
    leaf = snapshot.leaf(position)
    return leaf, None if snapshot.body_size(position) > most_bytes else snapshot.entry(position).body


def _heading(snapshot: Snapshot, position: int, leaf: Leaf, body: Body | None) -> Heading:
    author = "(the log)" if leaf.author == snapshot.log.key else member_name(snapshot.state, leaf.author) or "(unknown)"
    with blaming(f"entry {position}"):
        summary = body.describe() if body else f"{snapshot.body_size(position) >> 10:,} KiB"
    return Heading(position, show_instant(leaf.time), author, leaf.kind, summary)


def _rows(snapshot: Snapshot, entry: Entry) -> Iterator[Mapping[str, object]] | None:
    body = entry.body
    if isinstance(body, Outcomes):
        return iter(close_records(body.by_hour()))
    if isinstance(body, Observations):
        return (
            {"series": name, "time": show_instant(instant), "value": value}
            for instant, values in zip(*body.table(), strict=True)
            for name, value in zip(body.series, values.tolist(), strict=True)
            if value == value
        )
    if not isinstance(body, Forecasts):
        return None
    # Imported here, so that listing does not wait for NumPy.
    from ledger.study.records import records
    from ledger.study.rows import unpack

    design = design_of(snapshot.state, body.study)
    for attempts in body.attempts:
        attempts.check_shape(design)
    seals = {each.model: Seal(snapshot.log, design, each.model) for each in body.attempts}
    keys = {model: revealed_keys(snapshot.state, design, model) for model in seals}
    time = counted_time(snapshot, design, entry.leaf)
    plain = (seals[each.model].open(each, keys[each.model]) for each in body.attempts)
    return (row for each, opened in plain for row in records(each.model, unpack([each], design), design, time, opened))
