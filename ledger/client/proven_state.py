"""The rows of the state that follow from one entry, and so can be proven to a client that has no other entry."""

from hashlib import sha256

from ledger.entries.base import Body, Entry
from ledger.entries.invitations import Cancellation, Invitation, Join
from ledger.entries.members import MEMBERS, Genesis, KeyChange, Member, retirement
from ledger.entries.models import Model
from ledger.entries.protocols import Protocol
from ledger.entries.replacements import Replacement
from ledger.entries.rulings import Look, Ruling, Withdrawal
from ledger.entries.sealing import ForecastsV3, Reveal, RevealV3
from ledger.entries.state import State
from ledger.entries.studies import Study, StudyV3
from ledger.entries.verdicts import Review, Verdict
from ledger.errors import VerificationError
from ledger.wording import quoted

_SHAPES = Study, Protocol, Model, Member, Invitation, Reveal, Look, Withdrawal, Verdict, Review, Replacement
_PREFIXES = (*(f"{shape.kind}/" for shape in _SHAPES), "opened/", retirement(b""))


def entry_behind(key: str, value: bytes | None) -> int | None:
    """Return the position of the entry that a row follows from, or None if no one entry proves it."""
    if not (value and key.startswith(_PREFIXES)):
        return None
    position = value.partition(b" ")[0]
    if not position.isdigit() or len(position) > 15:
        raise VerificationError(f"the row {quoted(key)} names no entry")
    return int(position)


def check_record(key: str, value: bytes, entry: Entry) -> None:
    """Raise VerificationError unless a row of the state follows from its entry.

    Otherwise a server could show a sealed study as unsealed, or say that a write has landed when it has not.
    """
    if not _follows(key, value, entry):
        raise VerificationError(f"the server's record of {quoted(key)} is not what entry {entry.leaf.index} says")


def _follows(key: str, value: bytes, entry: Entry) -> bool:
    leaf, body = entry

    def enrols(name: str, public: bytes | None) -> bool:
        known = MEMBERS.get(State(known={key: value}), name)
        return known is not None and (known.body.name, known.body.key) == (name, public)

    match body:
        case Genesis():
            return enrols(body.founder, leaf.author)
        case KeyChange():
            return key == retirement(body.old_key) or enrols(body.member, body.new_key)
        case Join():
            return key == retirement(leaf.author) or enrols(body.name, body.key)
        case Cancellation():
            return key == retirement(body.key)
        case Reveal():
            opened = {f"{body.kind}/{body.study}/{each.model}": each.key for each in body.openings}
            return opened.get(key) == value.partition(b" ")[2]
        case RevealV3() | ForecastsV3():
            opened = {
                f"opened/{body.study}/{x.model}/{x.secret_id}": b"%d %b" % (x.round, x.key) for x in body.openings
            }
            return opened.get(key) == value.partition(b" ")[2]
    return sha256(value.split(b" ", 2)[-1]).hexdigest() == leaf.body_sha256 and key == f"{leaf.kind}/{_name(body)}"


def _name(body: Body) -> str | None:
    match body:
        case Study() | StudyV3():
            return body.plan.name
        case Protocol():
            return body.terms.sha256
        case Model() | Member() | Invitation():
            return body.name
        case Look() | Review() | Replacement():
            return f"{body.study}/{body.number}"
        case Ruling():
            return body.study
    return None
