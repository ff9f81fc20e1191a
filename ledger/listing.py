"""Entries as people read them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from msgspec import Struct

from ledger.documents import parse_document
from ledger.kinds.base import Entry
from ledger.kinds.forecasts import Forecasts
from ledger.kinds.members import member_name
from ledger.kinds.outcomes import Outcomes, close_records
from ledger.kinds.protocols import Protocol
from ledger.kinds.reveals import revealed
from ledger.kinds.studies import Design
from ledger.sealing import Seal
from ledger.storage.snapshot import Snapshot, blaming
from ledger.times import show_instant
from ledger.tlog.leaf import Leaf


class Heading(Struct, frozen=True):
    index: int
    time: str
    author: str
    kind: str
    summary: str


@dataclass(frozen=True)
class Description:
    heading: Heading
    leaf: Leaf
    leaf_hash: bytes
    body: object
    rows: Iterator[Mapping[str, object]] | None


def list_entries(snapshot: Snapshot, kind: str | None = None, last: int | None = None) -> Iterator[Heading]:
    for position in snapshot.positions(kind, last):
        yield _heading(snapshot, position, snapshot.entry(position))


def describe_entry(snapshot: Snapshot, position: int) -> Description:
    leaf_hash, entry = snapshot.proven_leaf_hash(position), snapshot.entry(position)
    heading, body = _heading(snapshot, position, entry), entry.body
    with blaming(f"entry {position}"):
        entry.leaf.check_signature(snapshot.log)
        readable = parse_document(body.document.encode()) if isinstance(body, Protocol) else body
        return Description(heading, entry.leaf, leaf_hash, readable, _rows(snapshot, entry))


def _heading(snapshot: Snapshot, position: int, entry: Entry) -> Heading:
    is_the_log = entry.leaf.author == snapshot.log.key
    author = "(the log)" if is_the_log else member_name(snapshot.state, entry.leaf.author) or "(unknown)"
    with blaming(f"entry {position}"):
        return Heading(position, show_instant(entry.leaf.time), author, entry.leaf.kind, entry.body.describe())


def _rows(snapshot: Snapshot, entry: Entry) -> Iterator[Mapping[str, object]] | None:
    body = entry.body
    if isinstance(body, Outcomes):
        return iter(close_records(body.by_hour()))
    if not isinstance(body, Forecasts):
        return None
    # Imported here, so that listing does not wait for NumPy.
    from ledger.rows.columns import unpack
    from ledger.rows.plain import records

    design = Design.of(snapshot.state, body.study)
    for attempts in body.attempts:
        attempts.check_shape(design)
    keys = {each.model: reveal[1] for each in body.attempts if (reveal := revealed(snapshot.state, design, each.model))}
    plain = [Seal(snapshot.log, design, each.model).open(each, keys.get(each.model)) for each in body.attempts]
    return (
        row
        for each, opened in plain
        for row in records(each.model, unpack([each], design), design, entry.leaf.time, opened)
    )
