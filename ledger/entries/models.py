"""The entry that registers a model."""

import re
from typing import Annotated

from msgspec import Meta

from ledger.entries.base import AdmissionContext, Body, Text, is_name
from ledger.entries.state import Register, State
from ledger.entries.terms import COMPARATORS
from ledger.errors import RefusedError
from ledger.tlog.canonical import Sha256
from ledger.tlog.leaf import Instant
from ledger.wording import quoted

_MODEL_NAME = "[A-Za-z0-9]([A-Za-z0-9 ._+=,()-]{0,98}[A-Za-z0-9._+=,()-])?"
ModelName = Annotated[str, Meta(extra_json_schema={"pattern": f"^{_MODEL_NAME}$"})]


def check_model_name(name: str) -> None:
    if not re.fullmatch(_MODEL_NAME, name):
        raise RefusedError(
            f"{quoted(name)} cannot name a model: use up to 100 letters, digits, spaces and . _ - + = , ( ), "
            "start with a letter or digit, and do not end with a space"
        )


class Model(Body, frozen=True, omit_defaults=True):
    """A team's model. A commit copies the last three fields into rows that state none of their own."""

    kind = "model"
    role = "team"

    name: ModelName
    description: Text | None = None
    artifact_sha256: Sha256 | None = None
    selection_data_through: Instant | None = None
    vintage_id: Text | None = None
    vintage_sha256: Sha256 | None = None

    @property
    def format(self) -> int:
        return 1 if is_name(self.name) else 3

    def admit(self, state: State, context: AdmissionContext) -> None:
        check_model_name(self.name)
        if self.name in COMPARATORS:
            raise RefusedError(f"{self.name} is built in, so a study can name it without registering it")
        MODELS.check_unused(state, self.name)
        MODELS.put(state, self.name, context)

    def describe(self) -> str:
        return self.name


MODELS = Register("model", Model, "its team can add it with `ledger model register`")
