"""What every kind of entry has in common."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, Protocol, get_args

from msgspec import Meta

from ledger.errors import RefusedError
from ledger.tlog.canonical import Canonical
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import VerifierKey
from ledger.wording import quoted

if TYPE_CHECKING:
    from ledger.entries.state import State

Role = Literal["admin", "oracle", "referee", "team"]
ROLES: tuple[Role, ...] = get_args(Role)

ANYONE = ""  # stands for the signer in a dry run, and is no member's name
_NAME = "[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
_SERIES_NAME = re.compile("[^\x00-\x1f\x7f-\x9f]{1,200}")
MAX_TEXT = 1000
Name = Annotated[str, Meta(extra_json_schema={"pattern": f"^{_NAME}$"})]
Text = Annotated[str, Meta(min_length=1, max_length=MAX_TEXT)]


class Tree(Protocol):
    """The part of the log that a rule may read, if it needs an earlier root or time."""

    @property
    def log(self) -> VerifierKey: ...

    def root_at(self, size: int) -> bytes: ...

    def time_at(self, position: int) -> int: ...


class AdmissionContext(NamedTuple):
    """What a rule knows about an entry apart from its body."""

    position: int
    time: int
    author: bytes
    member: str
    stored_body: bytes
    tree: Tree


class Body(Canonical, frozen=True):
    kind: ClassVar[str]
    role: ClassVar[Role | None] = None  # the role that its author needs
    since: ClassVar[int] = 1  # the format that introduced the kind

    @property
    def format(self) -> int:
        """The oldest format that admits this body, so that older programs can read a ledger that uses nothing new."""
        return self.since

    def admit(self, state: "State", context: AdmissionContext) -> None:
        """Record this entry in `state`, or raise RefusedError. After a refusal the state must be thrown away."""
        raise NotImplementedError

    def describe(self) -> str:
        """Return one line that says what the entry holds."""
        raise NotImplementedError


class Entry(NamedTuple):
    leaf: Leaf
    body: Body


def is_name(text: str) -> bool:
    return bool(re.fullmatch(_NAME, text))


def check_name(name: str, what: str) -> None:
    """Raise RefusedError unless `name` is a valid name. `what` is the thing named, such as "model"."""
    if not is_name(name):
        raise RefusedError(
            f"{quoted(name)} cannot name a {what}: use up to 64 letters, digits, dots, dashes and "
            "underscores, and start with a letter or digit"
        )


def check_series_names(names: Sequence[str]) -> None:
    """Raise RefusedError unless each name is given once, and is 1 to 200 characters with no control character."""
    if len(set(names)) < len(names):
        raise RefusedError("a series is named twice")
    for name in names:
        if not _SERIES_NAME.fullmatch(name):
            raise RefusedError(f"{quoted(name)} cannot name a series: use 1 to 200 characters, and no line break")


def parse_text(text: str) -> str | None:
    """Return a user's text as an entry holds it, or None if it is empty. Raises ValueError if it is too long."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"is longer than the limit of {MAX_TEXT:,} characters")
    return text or None


def parse_digest(text: str) -> str | None:
    """Return a SHA-256 digest in lower case, or None if the text is empty. Raises ValueError on any other text."""
    if not re.fullmatch("([0-9a-fA-F]{64})?", text):
        raise ValueError("is not a SHA-256 digest of 64 hexadecimal digits")
    return text.lower() or None
