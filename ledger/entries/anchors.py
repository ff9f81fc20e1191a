"""The entry that keeps outsiders' evidence of when the log had reached a size."""

from typing import Annotated

from msgspec import Meta

from ledger.entries.base import AdmissionContext, Body
from ledger.entries.plans import Witnesses
from ledger.entries.state import State
from ledger.errors import RefusedError, VerificationError
from ledger.tlog.canonical import Count
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.cosignature import cosigned_at
from ledger.tlog.note import ForeignKey, Note, VerifierKey, parse_witness_key
from ledger.tlog.policy import Cosigned
from ledger.wording import counted, listed

MAX_TOKENS, MAX_TOKEN_BYTES = 8, 1 << 16
_Token = Annotated[bytes, Meta(min_length=1, max_length=MAX_TOKEN_BYTES)]
Tokens = Annotated[tuple[_Token, ...], Meta(max_length=MAX_TOKENS)]


class Anchor(Body, frozen=True, dict=True, omit_defaults=True):
    """A checkpoint with its cosignature lines and RFC 3161 responses, as received. The log key signs it."""

    kind = "anchor"

    position: Count  # the anchor's own position, so that it cannot be logged twice
    size: Count
    note: str
    witnesses: Witnesses = ()
    tokens: Tokens = ()

    @property
    def format(self) -> int:
        return 3 if any(isinstance(parse_witness_key(text), ForeignKey) for text in self.witnesses) else 1

    # Results are cached by hand, because before Python 3.12 `cached_property` lets only one thread work at a time.
    @property
    def cosigned(self) -> Cosigned:
        """When each of `witnesses` cosigned. Raises VerificationError if one did not. Other lines are ignored."""
        kept: Cosigned = vars(self).get("cosigned") or vars(self).setdefault("cosigned", self._check_cosignatures())
        return kept

    def _check_cosignatures(self) -> Cosigned:
        note, cosigned = Note.parse(self.note.encode()), {}
        for text in self.witnesses:
            witness = parse_witness_key(text)
            if (instant := cosigned_at(note, witness)) is None:
                raise VerificationError(f"it has no cosignature by {witness.name}")
            cosigned[witness] = instant
        return cosigned

    def signed_checkpoint(self, log: VerifierKey) -> Checkpoint:
        """Return the anchor's checkpoint. Raises RefusedError if its signature or a cosignature is false.

        The result is cached, so that a verifier can compute it ahead of time on another core.
        """
        if log.text not in vars(self):
            try:
                vars(self)[log.text], _ = Checkpoint.open(self.note.encode(), log), self.cosigned
            except VerificationError as error:
                raise RefusedError(f"its checkpoint is unsound: {error}") from error
        kept: Checkpoint = vars(self)[log.text]
        return kept

    def admit(self, state: State, context: AdmissionContext) -> None:
        if context.author != context.tree.log.key:
            raise RefusedError("only the log key signs an anchor")
        if self.position != context.position or not 0 < self.size <= context.position:
            raise RefusedError("an anchor must name its own position, and cover only entries before it")
        checkpoint, cosigned = self.signed_checkpoint(context.tree.log), self.cosigned
        if (checkpoint.size, checkpoint.root) != (self.size, context.tree.root_at(self.size)):
            raise RefusedError("its checkpoint is of another history, or of another size than it says")
        if len(cosigned) < len(self.witnesses) or not (cosigned or self.tokens):
            raise RefusedError("an anchor needs a cosignature or a token, and names each witness once")
        for name in [*self.witnesses, ""]:
            state.put(f"anchored/{name}", b"%d" % max(self.size, anchored_size(state, name)))

    def describe(self) -> str:
        evidence = [text.partition("+")[0] for text in self.witnesses]
        if self.tokens:
            evidence.append(counted(len(self.tokens), "timestamp"))
        return f"of {counted(self.size, 'entry', 'entries')}: {listed(evidence)}"


def anchored_size(state: State, witness: str = "") -> int:
    """Return the size of the largest tree that an anchor covers or, given its public key, that one witness cosigned."""
    return state.number(f"anchored/{witness}")
