"""Protocol and study files."""

from pathlib import Path
from typing import Any

import msgspec

from ledger.documents import MAX_DOCUMENT_BYTES, parse_document
from ledger.errors import RefusedError
from ledger.kinds.plans import Plan
from ledger.reading.sources import read_bytes


def read_document(path: Path) -> dict[str, Any]:
    return parse_document(read_bytes(path, MAX_DOCUMENT_BYTES))


def read_plan(path: Path) -> Plan:
    try:
        return msgspec.convert(read_document(path), Plan)
    except msgspec.ValidationError as error:
        hint = "; write times like 2024-03-01T00:00:00Z" if "datetime" in str(error) else ""
        raise RefusedError(f"{error}{hint}") from error
