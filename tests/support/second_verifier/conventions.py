"""The page's conventions: spellings, times, keys and signatures."""

import base64
import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from jsonschema import Draft202012Validator, ValidationError, validators
from nacl.bindings import crypto_core_ed25519_is_valid_point

SCHEMAS = Path(__file__).parents[3] / "schemas"
SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class InvalidError(Exception):
    """The file breaks a rule of the page."""


class TooNewError(Exception):
    """The file has a later format."""


def need(condition, what):
    if not condition:
        raise InvalidError(what)


def whole_pattern(validator, pattern, instance, schema):
    # Python's `$` also matches before a final line feed; JSON Schema's does not.
    if isinstance(instance, str) and not re.fullmatch(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern}")


Validator = validators.extend(Draft202012Validator, {"pattern": whole_pattern})
DEFS = json.loads((SCHEMAS / "entry.json").read_bytes())["$defs"]
SHAPES = {name: Validator({"$ref": f"#/$defs/{name}", "$defs": DEFS}) for name in DEFS}


def sha256(data):
    return hashlib.sha256(data).digest()


def b64(data):
    return base64.b64encode(data).decode()


def unbase64(text):
    data = base64.b64decode(text, validate=True)
    need(b64(data) == text, "base64 spelling")
    return data


def python_json(document):
    # A number beyond a double's range reads as infinity, which allow_nan refuses.
    options = {"separators": (",", ":"), "ensure_ascii": False, "allow_nan": False}
    return json.dumps(document, sort_keys=True, **options).encode()


def canonical(data, shape):
    value = json.loads(data.decode())
    need(rfc8785.dumps(value) == data, f"{shape} is not canonical")
    need(SHAPES[shape].is_valid(value), f"{shape} has the wrong shape")
    no_empty_fields({name: field for name, field in value.items() if (shape, name) != ("ForecastsV3", "openings")})
    return value


def no_empty_fields(fields):
    need(all(value not in (None, []) for value in fields.values()), "an empty field")


def microseconds(moment):
    return (moment - EPOCH) // timedelta(microseconds=1)


def instant(text, since=1970):
    need(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.(?!0{6})\d{6})?Z", text, re.ASCII), "time spelling")
    moment = datetime.fromisoformat(text)
    need(since <= moment.year < 2200, "time range")
    return microseconds(moment)


def time_of(text):
    return instant(text, since=1700)


def ascends(items):
    return all(earlier < later for earlier, later in pairwise(items))


def hour(text):
    hours, rest = divmod(instant(text), HOUR)
    need(rest == 0, "not a whole hour")
    return hours


def public_key(text):
    key = unbase64(text)
    need(len(key) == 32 and crypto_core_ed25519_is_valid_point(key), "invalid public key")
    return key


def check_signature(key, signature, message, what):
    need(signature[:32] != b"\x01" + bytes(31), what)
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, message.encode())
    except InvalidSignature:
        raise InvalidError(what) from None
