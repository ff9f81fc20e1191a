"""The entry that registers a model."""

from ledger.entries.base import AdmissionContext, Body, Name, Text, check_name
from ledger.entries.state import Register, State
from ledger.entries.terms import COMPARATORS
from ledger.errors import RefusedError
from ledger.tlog.canonical import Sha256
from ledger.tlog.leaf import Instant


class Model(Body, frozen=True, omit_defaults=True):
    """A team's model. A commit copies the last three fields into rows that state none of their own."""

    kind = "model"
    role = "team"

    name: Name
    description: Text | None = None
    artifact_sha256: Sha256 | None = None
    selection_data_through: Instant | None = None
    vintage_id: Text | None = None
    vintage_sha256: Sha256 | None = None

    def admit(self, state: State, context: AdmissionContext) -> None:
        check_name(self.name, "model")
        if self.name in COMPARATORS:
            raise RefusedError(f"{self.name} is built in, so a study can name it without registering it")
        MODELS.check_unused(state, self.name)
        MODELS.put(state, self.name, context)

    def describe(self) -> str:
        return self.name


MODELS = Register("model", Model, "its team can add it with `ledger model register`")
