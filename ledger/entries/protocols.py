"""The entry that freezes a protocol."""

import json
from contextlib import suppress
from functools import cache, cached_property
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from ledger.entries.base import AdmissionContext, Body
from ledger.entries.documents import parse_document
from ledger.entries.state import Register, State
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.errors import RefusedError, VerificationError
from ledger.wording import quoted

if TYPE_CHECKING:
    from jsonschema import Draft202012Validator

DIGEST_FIELD = "protocol_sha256"
Terms = ProtocolTerms | ProtocolTermsV3


class Protocol(Body, frozen=True, dict=True):
    """A protocol document. It is kept as text, because its digest tells 1.0 from 1 and canonical JSON does not."""

    kind = "protocol"
    role = "referee"

    document: str

    @classmethod
    def of(cls, document: dict[str, Any]) -> "Protocol":
        """Return the entry for a document, with its digest filled in if absent.

        Raises RefusedError if it is invalid.
        """
        digest = protocol_digest(document)
        complete = {DIGEST_FIELD: digest} | document
        if not is_version_3(complete):
            check_schema(complete)
        if complete[DIGEST_FIELD] != digest:
            raise RefusedError(
                f"{DIGEST_FIELD} is {complete[DIGEST_FIELD]}, but the document's digest is {digest}. "
                "If it was changed on purpose, remove that field and give it a new protocol_version"
            )
        _terms_of(complete)  # refuses comparators that cannot be computed
        return cls(_compact(complete))

    @property
    def format(self) -> int:
        return self.terms.schema_version

    @cached_property
    def terms(self) -> Terms:
        return _terms_of(self.parsed)

    @cached_property
    def parsed(self) -> dict[str, Any]:
        document: dict[str, Any] = {}
        with suppress(RefusedError):
            document = parse_document(self.document.encode())
        if document.get(DIGEST_FIELD) != protocol_digest(document):
            raise VerificationError("table state: a protocol does not match its digest")
        return document

    def admit(self, state: State, context: AdmissionContext) -> None:
        if Protocol.of(parse_document(self.document.encode())) != self:
            raise RefusedError("the document must hold its digest, and have sorted keys and no spacing")
        version = f"protocol-version/{sha256(self.terms.version.encode()).hexdigest()}"
        if state.get(version):
            raise RefusedError(
                f"version {quoted(self.terms.version)} is already frozen; "
                "a changed protocol needs a new protocol_version"
            )
        state.put(version, self.terms.sha256.encode())
        PROTOCOLS.put(state, self.terms.sha256, context)

    def describe(self) -> str:
        return f"version {parse_document(self.document.encode()).get('protocol_version')}"


PROTOCOLS = Register("protocol", Protocol, "`ledger protocol freeze` logs one and prints its digest")


def is_version_3(document: dict[str, Any]) -> bool:
    return document.get("schema_version") == 3


def _terms_of(document: dict[str, Any]) -> Terms:
    return ProtocolTermsV3.of(document) if is_version_3(document) else ProtocolTerms.of(document)


def protocol_digest(document: dict[str, Any]) -> str:
    """Return the SHA-256 of a document without its digest field, written with sorted fields and no spacing."""
    rest = {name: value for name, value in document.items() if name != DIGEST_FIELD}
    return sha256(_compact(rest).encode()).hexdigest()


def check_schema(document: dict[str, Any]) -> None:
    """Raise RefusedError, naming the first field at fault, unless a protocol fits its JSON Schema."""
    version = 2 if document.get("schema_version") == 2 else 1
    if error := next(_validator(version).iter_errors(document), None):
        raise RefusedError(f"{error.json_path}: {error.message[-300:]}") from error


@cache
def _validator(version: int) -> "Draft202012Validator":
    # Imported here, so that an hourly commit does not pay for them.
    from importlib.resources import files

    from jsonschema import Draft202012Validator

    return Draft202012Validator(json.loads((files("ledger.schemas") / f"protocol-v{version}.json").read_bytes()))


def _compact(document: dict[str, Any]) -> str:
    return json.dumps(document, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
