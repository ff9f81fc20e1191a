"""Admitting an entry to the log. Appending and verifying apply the same rules, through this module."""

from ledger.entries.anchors import Anchor
from ledger.entries.base import ANYONE, AdmissionContext, Body, Tree
from ledger.entries.datasets import Observations
from ledger.entries.forecasts import Forecasts
from ledger.entries.invitations import Cancellation, Invitation, Join
from ledger.entries.members import Genesis, KeyChange, Member, authorise
from ledger.entries.models import Model
from ledger.entries.outcomes import Outcomes
from ledger.entries.protocols import Protocol
from ledger.entries.replacements import Replacement
from ledger.entries.rulings import Look, Withdrawal
from ledger.entries.sealing import ForecastsV3, Reveal, RevealV3
from ledger.entries.sources import SecondSource
from ledger.entries.state import State
from ledger.entries.studies import Study, StudyV3, study_shape
from ledger.entries.verdicts import Review, Verdict
from ledger.errors import RefusedError
from ledger.tlog import canonical
from ledger.tlog.leaf import NEWEST_FORMAT, Leaf
from ledger.wording import quoted

MAX_BODY_BYTES = 256 << 20
SHAPES: tuple[type[Body], ...] = (
    Genesis,
    Member,
    KeyChange,
    Protocol,
    Model,
    Outcomes,
    Study,
    Forecasts,
    Reveal,
    Anchor,
    Look,
    Withdrawal,
    Verdict,
    Review,
    Observations,
    StudyV3,
    ForecastsV3,
    RevealV3,
    SecondSource,
    Invitation,
    Join,
    Cancellation,
    Replacement,
)
KINDS = tuple(dict.fromkeys(shape.kind for shape in SHAPES))
# By kind and format. Where a kind has two shapes, the newer takes the formats from its own on.
_SHAPE_OF = {(shape.kind, number): shape for shape in SHAPES for number in range(shape.since, NEWEST_FORMAT + 1)}


def shape_of(leaf: Leaf, stored: bytes) -> type[Body]:
    """Return the shape that an entry's body must have. Raises RefusedError if its format has no such kind."""
    if (leaf.kind, leaf.format) not in _SHAPE_OF:
        raise RefusedError(f"format {leaf.format} has no kind {quoted(leaf.kind)}")
    return study_shape(stored) if leaf.kind == Study.kind else _SHAPE_OF[leaf.kind, leaf.format]


def parse_body(leaf: Leaf, unverified: bytes) -> Body:
    """Return an entry's body. Raises RefusedError if it is too large or malformed, or does not match its leaf."""
    if len(unverified) > MAX_BODY_BYTES:
        raise RefusedError(f"an entry may hold {MAX_BODY_BYTES >> 20} MiB at most; split the file")
    leaf.check_body(unverified)
    return canonical.decode(unverified, shape_of(leaf, unverified))


def admit(state: State, leaf: Leaf, body: Body, stored: bytes, tree: Tree) -> None:
    """Check the author's role, apply the rule of the entry's kind, and record the entry in `state`.

    `body` is what `parse_body` made of `stored`. Raises RefusedError if the entry breaks a rule. The caller checks the
    chain and the signature.
    """
    if isinstance(body, Genesis):
        member = body.founder
    else:
        # No member signs these two, so their own rules check the author.
        member = ANYONE if isinstance(body, Anchor | Join) else authorise(state, leaf.author, body.role)
    body.admit(state, AdmissionContext(leaf.index, leaf.time, leaf.author, member, stored, tree))
    if leaf.format != body.format:
        raise RefusedError(f"it claims format {leaf.format}, but its body is of format {body.format}")


def rehearse(state: State, body: Body, position: int, time: int, tree: Tree) -> None:
    """Apply a body's rule to `state` as if the right member had signed, for a dry run. Raises RefusedError."""
    encoded = canonical.encode(body)
    canonical.decode(encoded, type(body)).admit(state, AdmissionContext(position, time, b"", ANYONE, encoded, tree))
