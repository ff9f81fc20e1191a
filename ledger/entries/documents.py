"""JSON documents that people write: protocols and studies."""

import json
import math
from collections import Counter
from typing import Any, NoReturn

from ledger.errors import RefusedError
from ledger.wording import quoted

MAX_DOCUMENT_BYTES = 1 << 20
MAX_NESTING = 32


def parse_document(data: bytes, limit: int = MAX_DOCUMENT_BYTES) -> dict[str, Any]:
    """Parse a JSON object. Raises RefusedError if it is too large, or if two parsers could read it differently."""
    if len(data) > limit:
        raise RefusedError(f"the document is larger than the limit of {limit >> 20} MiB")
    try:
        document = json.loads(data, object_pairs_hook=without_duplicates, parse_constant=_not_finite)
    except json.JSONDecodeError as error:
        raise RefusedError(f"line {error.lineno}, column {error.colno}: not JSON: {error.msg}") from error
    except UnicodeError as error:
        raise RefusedError("the document is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise RefusedError("the document nests too deeply, or holds a number that is too long") from error
    if not isinstance(document, dict):
        raise RefusedError("the document must be a JSON object")
    _check_values(document, MAX_NESTING)
    return document


def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Return the fields of a JSON object as a dict. Raises RefusedError if a name appears twice."""
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise RefusedError(f"the field {quoted(name)} appears twice in one object; keep one")
    return fields


def _not_finite(text: str) -> NoReturn:
    raise RefusedError(f"{quoted(text)} is not a finite number")


def _check_values(value: object, depth_left: int) -> None:
    if isinstance(value, dict | list):
        if not depth_left:
            raise RefusedError(f"the document nests deeper than the limit of {MAX_NESTING}")
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_values(item, depth_left - 1)
    elif isinstance(value, str):
        if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
            raise RefusedError(f"{quoted(value)} holds half of a surrogate pair, which UTF-8 cannot store")
    elif isinstance(value, int | float) and not isinstance(value, bool) and math.isinf(float(str(value))):
        _not_finite(str(value))
