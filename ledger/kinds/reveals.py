"""The entry that opens sealed forecasts."""

from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from ledger.errors import RefusedError
from ledger.kinds.base import Body, Filing, Name
from ledger.kinds.design import Design
from ledger.kinds.forecasts import check_entrant, check_seal, sealed_under
from ledger.kinds.rulings import check_readable
from ledger.kinds.state import State
from ledger.kinds.studies import design_of
from ledger.tlog.canonical import Canonical, Sha256
from ledger.wording import listed


class Opening(Canonical, frozen=True):
    model: Name
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]


class Reveal(Body, frozen=True):
    """For each model, the one key that opens all of its forecasts in a study."""

    kind = "reveal"
    role = "team"

    study: Name
    study_sha256: Sha256
    openings: Annotated[tuple[Opening, ...], Meta(min_length=1)]

    def admit(self, state: State, filing: Filing) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        check_readable(state, design, filing.time)
        for opening in self.openings:
            model = opening.model
            check_entrant(state, design, model, filing.member)
            if not sealed_under(state, design, model) or revealed(state, design, model):
                raise RefusedError(f"{model} has nothing sealed in {self.study}")
            check_seal(state, design, model, sha256(opening.key).hexdigest())
            state.put(_key(design, model), b"%d " % filing.position + opening.key)

    def describe(self) -> str:
        return f"{self.study}: {listed(opening.model for opening in self.openings)}"


def revealed(state: State, design: Design, model: str) -> tuple[int, bytes] | None:
    """The entry that revealed a model's key, and the key."""
    position, _, key = (state.get(_key(design, model)) or b"").partition(b" ")
    return (int(position), key) if position.isdigit() and len(key) == 32 else None


def still_sealed(state: State, design: Design) -> list[str]:
    return [m for m in design.models if sealed_under(state, design, m) and not revealed(state, design, m)]


def _key(design: Design, model: str) -> str:
    return f"reveal/{design.name}/{model}"
