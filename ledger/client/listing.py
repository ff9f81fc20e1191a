"""Entries as people read them."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import islice

from msgspec import Struct

from ledger.client.arguments import check_choice
from ledger.entries.admission import KINDS, MAX_BODY_BYTES
from ledger.entries.anchors import Anchor
from ledger.entries.base import Body, Entry
from ledger.entries.datasets import Observations
from ledger.entries.documents import parse_document
from ledger.entries.forecasts import Forecasts, commit_positions
from ledger.entries.members import member_name
from ledger.entries.models import MODELS, Model
from ledger.entries.outcomes import Outcomes, close_records
from ledger.entries.protocols import Protocol
from ledger.entries.sealing import Seal, revealed_keys
from ledger.entries.studies import AnyStudy, all_designs, design_of
from ledger.errors import RefusedError
from ledger.store.snapshot import Snapshot, blaming
from ledger.times import DAY, EPOCH, show_instant
from ledger.tlog.leaf import Leaf
from ledger.trust.receipts import counted_time
from ledger.wording import quoted

FILTERS = ("kind", "study", "model", "since", "until")
_BULKY = tuple(each.kind for each in (Forecasts, Anchor, Outcomes, Observations, Protocol))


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


def matching(
    snapshot: Snapshot, filters: Mapping[str, str], last: int | None = None, before: int | None = None
) -> list[int]:
    """Return the positions of the entries that pass some of FILTERS, oldest first. Raises RefusedError for a bad one.

    Only entries `before` a position count, and `last` keeps the newest few. Dates are whole days in UTC.
    """
    kind, study, model, since, until = map(filters.get, FILTERS)
    if kind is not None:
        check_choice("kind", kind, KINDS)
    if not (filters.keys() - {"kind"} or before):
        return snapshot.positions(kind, last)
    span = range(min(before or snapshot.size(), snapshot.size()))
    start = 0 if since is None else bisect_left(span, _midnight("since", since), key=snapshot.time_at)
    stop = None if until is None else bisect_left(span, _midnight("until", until) + DAY, key=snapshot.time_at)
    span, state = span[start:stop], snapshot.state
    if study is None and model is None:
        return snapshot.positions(kind, last, span)
    if model is not None:
        MODELS.require(state, model)
    # The state has an index of commits, so that no large body is read.
    designs = all_designs(state) if study is None else [design_of(state, study)]
    entrants = [(design, name) for design in designs for name in design.models if model in (None, name)]
    commits = (commit_positions(state, *each) for each in entrants if kind in (None, Forecasts.kind))
    found = {position for positions in commits for position in positions if position in span}

    def is_wanted(position: int) -> bool:
        body = snapshot.entry(position).body
        about = body.plan.name if isinstance(body, AnyStudy) else getattr(body, "study", None)
        return kind in (None, body.kind) and study in (None, about) and model in (None, *_models_named(body))

    others = [] if kind in _BULKY else snapshot.positions_except(_BULKY, span)
    found.update(islice(filter(is_wanted, reversed(others)), last))
    return sorted(found)[-(last or 0) :]


def _midnight(name: str, text: str) -> int:
    try:
        return (date.fromisoformat(text) - EPOCH.date()).days * DAY
    except ValueError:
        raise RefusedError(f"{name} must be a date like 2024-02-01, and not {quoted(text)}") from None


def _models_named(body: Body) -> list[str]:
    if isinstance(body, Model):
        return [body.name]
    if isinstance(body, AnyStudy):
        return [body.plan.champion, *body.plan.candidates]
    parts = body, *getattr(body, "openings", ()), *getattr(body, "results", ())
    return [getattr(part, field) for part in parts for field in ("model", "candidate") if hasattr(part, field)]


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
