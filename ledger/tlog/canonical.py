"""RFC 8785 JSON: one spelling for each value, so that every parser reads signed bytes alike."""

from typing import Annotated, ClassVar, TypeVar

import msgspec
import rfc8785

from ledger.errors import RefusedError

Sha256 = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$", max_length=64)]
Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class Canonical(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A JSON object with fixed ASCII field names."""

    # Without fractions msgspec writes the bytes of RFC 8785, and far faster than the reference library.
    has_fractions: ClassVar[bool] = False


C = TypeVar("C", bound=Canonical)
_encoder = msgspec.json.Encoder(order="sorted")


def encode(value: Canonical) -> bytes:
    """Return a value's canonical JSON. Raises RefusedError if it has none, as with half of a surrogate pair."""
    try:
        return rfc8785.dumps(msgspec.to_builtins(value)) if value.has_fractions else _encoder.encode(value)
    except ValueError as error:
        raise RefusedError(f"it cannot be written as JSON in UTF-8: {error}") from error


def decode(data: bytes, shape: type[C]) -> C:
    """Parse `data` as `shape`. Raises RefusedError on a repeated field, NaN, or any spelling but the canonical one."""
    try:
        value = msgspec.json.decode(data, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise RefusedError(f"malformed {shape.__name__.lower()}: {error}") from error
    if encode(value) != data:
        raise RefusedError(f"malformed {shape.__name__.lower()}: it is not canonical JSON")
    return value
