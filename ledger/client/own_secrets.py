"""Whether a home could go on sealing and opening the forecasts of the teams whose signing keys it holds."""

from collections.abc import Collection
from functools import cached_property

from ledger.client.access import Access
from ledger.entries.design import Design
from ledger.entries.forecasts import sealed_otherwise
from ledger.entries.members import is_in_force, member_name
from ledger.entries.models import MODELS
from ledger.entries.sealing import Seal, secrets_of
from ledger.errors import RefusedError
from ledger.keys import DEFAULT_KEY, public_key
from ledger.store.replay import VerifiedLog


class OwnSecrets:
    """Checks a home's sealing secret against a log. `notes` say what could not be checked."""

    def __init__(self, access: Access, verified: VerifiedLog, named: Collection[str]) -> None:
        """`named` are the models that the user asked about, and so expects to have checked."""
        self._keyring, self._log, self._state, self._named = access.keyring, verified.log, verified.state, named
        self.notes: list[str] = []

    @cached_property
    def _members(self) -> set[str | None]:
        keys = []
        for path in sorted(self._keyring.member_path(DEFAULT_KEY).parent.glob("*.key")):
            try:
                keys.append(public_key(self._keyring.load(path)))
            except (RefusedError, OSError) as error:
                self.notes.append(f"The sealing secret was not checked for one signing key: {error}.")
        return {member_name(self._state, key) for key in keys if is_in_force(self._state, key)}

    def fault(self, design: Design, model: str) -> str | None:
        """Return why this home lacks the secret that a model is using, if it is the home of that model's team."""
        if (team := MODELS.require(self._state, model).owner) not in self._members:
            text = f"The sealing secret of {model} was not checked, because no signing key of {team} is here."
            if model in self._named and text not in self.notes:
                self.notes.append(text)
            return None
        seal = Seal(self._log, design, model)
        try:
            seal.check_key(self._state, key := seal.key(self._keyring.sealing_secret()))
        except (RefusedError, OSError) as error:
            return str(error)
        in_use = secrets_of(self._state, design, model)[-1:]
        return sealed_otherwise(model) if any(each.id != seal.id_of(key) for each in in_use) else None
