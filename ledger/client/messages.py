"""What the client and the server say to each other. Bytes are in base64."""

from http import HTTPStatus
from typing import Annotated

from msgspec import Meta, Raw, Struct

from ledger.entries.admission import MAX_BODY_BYTES
from ledger.errors import ConflictError, LedgerError, NotAllowedError, NotFoundError, RefusedError, UnavailableError
from ledger.tlog.canonical import Count, Sha256
from ledger.tlog.leaf import PublicKey

MAX_ENTRY_BYTES = 64 << 20
LARGE_BYTES = 1 << 20  # a larger body waits for a turn
MAX_QUESTION_BYTES = 64 << 10
MAX_ITEMS = 256
MAX_ROW_NAME = 2200  # the longest holds an ML-DSA-44 key
PAGE_ENTRIES, PAGE_BYTES = 4096, 4 << 20
MAX_PAGE_BYTES = MAX_BODY_BYTES + 2 * PAGE_BYTES  # with its leaves, and the entry that overfills it
USUAL_RATE = 200
USUAL_MIRROR_LIMIT = 10_240  # in MiB
STATUS_OF: dict[type[LedgerError], HTTPStatus] = {
    NotAllowedError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    ConflictError: HTTPStatus.CONFLICT,
    RefusedError: HTTPStatus.UNPROCESSABLE_ENTITY,
    UnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
}

_Key = Annotated[str, Meta(max_length=MAX_ROW_NAME)]
_Prefix = Annotated[str, Meta(pattern="^[A-Za-z0-9._/-]{1,200}/$")]
_Since = Annotated[Count, Meta(description="The size of a checkpoint that the client holds, to be proven a prefix.")]
_Proof = Annotated[list[bytes], Meta(max_length=64)]
StoredEntries = list[Annotated[list[Raw], Meta(min_length=2, max_length=2)]]


class Message(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Question(Message, frozen=True):
    """Asks for rows of the state and for entries. `study` and `author` stand for all that a commit of theirs reads."""

    since: Annotated[list[_Since], Meta(max_length=8)] = []
    keys: Annotated[list[_Key], Meta(max_length=MAX_ITEMS)] = []
    prefix: _Prefix | None = None
    entries: Annotated[list[Count], Meta(max_length=MAX_ITEMS)] = []
    study: _Key | None = None
    author: PublicKey | None = None


class Head(Struct, frozen=True):
    """The log's key and newest checkpoint, with an RFC 6962 consistency proof from each size that was asked for."""

    log: str
    checkpoint: str
    consistency: dict[int, _Proof]


class Proven(Struct, frozen=True):
    """An entry's stored texts, and its audit path in the tree of the head that comes with it."""

    leaf: str
    body: str
    inclusion: _Proof


class Reading(Struct, frozen=True):
    """A null row is absent. Entries stop after about 4 MiB; ask again for the rest."""

    head: Head
    state: dict[str, bytes | None]
    entries: dict[int, Proven]
    witnesses: list[str]
    witness_rates: dict[str, Annotated[int, Meta(ge=1)]] = {}  # the requests a day that were declared to them


class Signed(Message, frozen=True):
    """The author's part of a leaf. It comes ahead of the body, so that a stranger's body is never read."""

    format: Count
    kind: Annotated[str, Meta(max_length=64)]
    author: PublicKey
    body_sha256: Sha256
    signature: Annotated[bytes, Meta(min_length=64, max_length=64)]
    since: _Since = 0


class ReceiptWanted(Message, frozen=True):
    """Without an index, for the newest entry that is not an anchor."""

    index: Count | None = None
    since: _Since = 0


class Acknowledgement(Struct, frozen=True):
    """The entry is durable. `receipt` is a C2SP tlog-proof, and `head` proves that its checkpoint is a prefix."""

    head: Head
    receipt: str
    repeated: bool
    notes: list[str]
    attention: list[str]


class Span(Message, frozen=True):
    """Entries from `start`, towards the size `stop` of a checkpoint that the client holds."""

    start: Count
    stop: Count


class Page(Struct, frozen=True):
    """Each entry's leaf and body, byte for byte, and the checkpoint at which they end, proven a prefix of `stop`."""

    entries: StoredEntries
    checkpoint: str | None
    consistency: _Proof


class Wanted(Message, frozen=True):
    """Asks a mirror for its head."""

    since: _Since


class Upload(Message, frozen=True):
    """Says where the page that is sent to a mirror starts, and binds the request's signature to its bytes."""

    start: Count
    sha256: Sha256


class Problem(Struct, frozen=True):
    error: str
