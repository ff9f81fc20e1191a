"""Protocol documents as people work with them: one to start from, their clauses, and what changed between two."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ledger.entries.protocols import DIGEST_FIELD, Protocol
from ledger.errors import RefusedError

_WIDTH = 116


class Change(NamedTuple):
    path: str
    old: str | None
    new: str | None


def hourly_protocol(
    instrument: str | None = None,
    horizons: Sequence[int] = (),
    *,
    intervals: bool = True,
    version: str = "1.0",
    schema_version: int = 1,
) -> str:
    """Return the JSON text of a protocol of schema version 1 or 2. Raises RefusedError if it would be invalid."""
    from importlib.resources import files  # slow to import

    text = (files(__package__) / "starting_protocol.json").read_text(encoding="utf-8")
    text = text.replace('"protocol_version": "1.0"', f'"protocol_version": {json.dumps(version)}')
    if schema_version == 1:
        if instrument is not None or horizons or not intervals:
            raise RefusedError(
                "schema version 1 fixes the instrument, the horizons and the intervals; version 2 does not"
            )
        Protocol.of(json.loads(text))
        return text
    document = json.loads(text)
    usual = document["market"]["instrument"]
    document["market"]["instrument"] = instrument = usual if instrument is None else instrument
    document |= {"schema_version": 2, "purpose": document["purpose"].replace(usual, instrument)}
    document["horizons_hours"] = horizons = list(horizons) or document["horizons_hours"]
    document["uncertainty"]["block_length_origins"] = (max(horizons) // 24 + 1) * 24  # whole days that outlast it
    del document["issue"]
    if not intervals:
        del document["estimands"]["interval"]
    Protocol.of(document)
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"


def document_text(document: Mapping[str, Any]) -> str:
    """Return JSON for people to edit: whatever fits a line is on one, and longer lists are filled like prose."""
    return _laid_out(document, "", 0) + "\n"


def _laid_out(value: object, indent: str, taken: int) -> str:
    text, inner = json.dumps(value, ensure_ascii=False), indent + "  "
    if not isinstance(value, Mapping | list | tuple) or (indent and taken + len(text) < _WIDTH):
        return text
    if isinstance(value, Mapping):
        heads = (f"{inner}{json.dumps(name, ensure_ascii=False)}: " for name in value)
        lines = [head + _laid_out(each, inner, len(head)) for head, each in zip(heads, value.values(), strict=True)]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    lines = []
    for item in (json.dumps(each, ensure_ascii=False) for each in value):
        if lines and len(lines[-1]) + len(item) + 2 < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(inner + item)
    return "[\n" + ",\n".join(lines) + f"\n{indent}]"


def clause_texts(document: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yield the dotted path and the text of each field that is not an object."""
    for name, value in document.items():
        if isinstance(value, Mapping):
            yield from clause_texts(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Change]:
    """Return the clauses that differ between two protocols, in the order of their paths."""
    before, after = dict(clause_texts(old)), dict(clause_texts(new))
    paths = sorted((before.keys() | after.keys()) - {DIGEST_FIELD})
    return [Change(path, before.get(path), after.get(path)) for path in paths if before.get(path) != after.get(path)]
