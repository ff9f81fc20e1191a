"""Hiding forecast values, and the entries that open them.

Under protocol versions 1 and 2, a model has one sealing key for a whole study. Under version 3 it has one for each
round, and each is a hash of the next. So a key opens its round and all earlier ones, and a team cannot choose which.
Those keys come from the team's secret. A team that loses it goes on under another, which has a chain of its own.
"""

import re
import secrets
from collections.abc import Mapping
from datetime import datetime
from enum import IntEnum
from functools import lru_cache
from hashlib import sha256
from typing import Annotated, ClassVar, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Meta
from msgspec.structs import replace

from ledger.entries.base import AdmissionContext, Body, Name
from ledger.entries.design import Design
from ledger.entries.forecasts import SEAL_BYTES, Attempts, Forecasts, check_entrant, check_seal, seal_row, sealed_under
from ledger.entries.models import ModelName
from ledger.entries.rulings import check_readable, is_published
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.errors import RefusedError, VerificationError
from ledger.times import FIRST_YEAR, MINUTE, SECOND, hour_of, instant_of
from ledger.tlog.canonical import Canonical, Count, Sha256
from ledger.tlog.note import VerifierKey
from ledger.wording import listed

MOST_SECRETS = 8  # of one model in one study
MOST_UNOPENED = 2  # secrets of a model that have unopened rounds: the one in use, and one that was lost
OPENING_SLACK = 5 * MINUTE  # for clocks that differ a little, and a round that ends while a commit is on its way
_NONCE_BYTES, _KEY_BYTES = 12, 32
_EARLIER_ROUND = sha256(b"prospective-ledger earlier round\n")
_SPAN = re.compile("([0-9a-f]{64}) ([0-9]{1,9}) ([0-9]{1,9})")


class Opened(IntEnum):
    YES = 0
    SEALED = 1
    BROKEN = 2


class SealingKey(NamedTuple):
    """A key that opens a model's rounds through `last_round`. That is 0 where one key opens a whole study."""

    secret: bytes
    last_round: int = 0


def _earlier(secret: bytes, count: int) -> bytearray:
    """Return the keys of so many rounds before that of a key, newest first and end to end."""
    keys, begin = bytearray(), _EARLIER_ROUND.copy  # which is quicker than a new hash
    for _ in range(count):
        (digest := begin()).update(secret)
        keys += (secret := digest.digest())
    return keys


def _cipher(secret: bytes) -> tuple[str, ChaCha20Poly1305]:
    return sha256(secret).hexdigest(), ChaCha20Poly1305(secret)


@lru_cache(maxsize=64)  # every model's commit names the same few
def _origin_number(origin: datetime, by_round: bool) -> int:
    return instant_of(origin, FIRST_YEAR) // SECOND if by_round else hour_of(origin)


class Secret(NamedTuple):
    """What the log knows of one of a model's sealing secrets.

    Where one key seals a whole study, there is one secret. Its `id` is empty, and every round counts as round 0.
    """

    id: str
    sealed: range  # from its lowest round through its highest, though it may have sealed only some of those
    key: SealingKey | None = None  # the newest that was revealed
    revealed_at: int = 0  # the position of the entry that revealed it

    @property
    def unopened(self) -> range:
        return range(max(self.sealed.start, self.key.last_round + 1 if self.key else 0), self.sealed.stop)

    def to_open(self, rounds: int) -> range:
        """Return its unopened rounds among a study's first so many."""
        return range(self.unopened.start, min(self.sealed.stop, rounds))


class Seal:
    """Seals and opens the values of one model in one study of one ledger. They open in no other place."""

    def __init__(self, log: VerifierKey, design: Design, model: str) -> None:
        self._design, self._model = design, model
        self._place = f"prospective-ledger seal v1\n{log.text}\n{design.sha256}\n{model}\n"
        self._chains: dict[SealingKey, bytearray] = {}  # each with the keys before it, newest first
        self._cipher = lru_cache(maxsize=1)(_cipher)

    def key(self, secret: bytes) -> SealingKey:
        """Derive the key to every round, so that there is only one secret to keep. It tells nothing of others."""
        derived = HKDF(SHA256(), 32, salt=None, info=self._place.encode()).derive(secret)
        return SealingKey(derived, len(self._design.schedule) - 1 if self._design.by_round else 0)

    def key_at(self, key: SealingKey, round_: int) -> SealingKey:
        """Return the key of an earlier round, or of the same."""
        return SealingKey(self._secret_at(key, round_), round_)

    def _secret_at(self, key: SealingKey, round_: int) -> bytes:
        chain = self._chains.get(key) or self._chains.setdefault(key, bytearray(key.secret))
        stop = (key.last_round - round_ + 1) * _KEY_BYTES
        if stop > len(chain):
            chain += _earlier(bytes(chain[-_KEY_BYTES:]), (stop - len(chain)) // _KEY_BYTES)
        return bytes(chain[stop - _KEY_BYTES : stop])

    def id_of(self, key: SealingKey) -> str:
        """Return a secret's public name, given its key to every round. It is no key, and leads to none."""
        return sha256(b"prospective-ledger secret id\n" + key.secret).hexdigest() if self._design.by_round else ""

    def check_key(self, state: State, key: SealingKey) -> None:
        """Raise RefusedError if one key seals the whole study, and the model has used another."""
        if not self._design.by_round:
            check_seal(state, self._design, self._model, sha256(key.secret).hexdigest())

    def close(self, attempts: Attempts, key: SealingKey) -> Attempts:
        """Return the attempts with their values encrypted. Under version 3 they must be of one round."""
        if not attempts.values:
            return attempts
        digest, cipher = self._cipher(self._secret_at(key, self._round_of(attempts)))
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + cipher.encrypt(nonce, attempts.values, self._context(attempts))
        # A ciphertext alone can be made to open under two sealing keys, so the entry commits to the one that it used.
        return replace(attempts, values=sealed, key_sha256=digest, secret_id=self.id_of(key) or None)

    def open(self, attempts: Attempts, keys: Mapping[str, SealingKey]) -> tuple[Attempts, Opened]:
        """Return the attempts with plain values, and whether they opened. If they did not, every value is NaN.

        `keys` are by the id of their secret.
        """
        if not attempts.key_sha256:
            return attempts, Opened.YES
        sealed, opened = attempts.values, Opened.SEALED
        if (key := keys.get(attempts.secret_id or "")) and (round_ := self._round_of(attempts)) <= key.last_round:
            digest, cipher = self._cipher(self._secret_at(key, round_))
            try:
                if digest == attempts.key_sha256:
                    values = cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], self._context(attempts))
                    return replace(attempts, values=values, key_sha256=None), Opened.YES
            except InvalidTag:
                pass
            opened = Opened.BROKEN
        return replace(attempts, values=b"\xff" * (len(sealed) - SEAL_BYTES), key_sha256=None), opened

    def _round_of(self, attempts: Attempts) -> int:
        return self._design.round_named(attempts.first_origin) if self._design.by_round else 0

    def _context(self, attempts: Attempts) -> bytes:
        number = _origin_number(attempts.first_origin, self._design.by_round)
        return f"{self._place}{number}\n{attempts.marks}\n".encode()


class Opening(Canonical, frozen=True):
    model: ModelName
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]


class Reveal(Body, frozen=True):
    """Publishes, for each model, the sealing key that opens all of its forecasts in a study."""

    kind = "reveal"
    role = "team"

    study: Name
    study_sha256: Sha256
    openings: Annotated[tuple[Opening, ...], Meta(min_length=1)]

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        if design.by_round:
            raise RefusedError(f"its format is not the one that the study {self.study} takes")
        check_readable(state, design, context.time)
        for opening in self.openings:
            model = opening.model
            check_entrant(state, design, model, context.member)
            if not any(secret.unopened for secret in secrets_of(state, design, model)):
                raise RefusedError(f"{model} has nothing sealed in {self.study}")
            check_seal(state, design, model, sha256(opening.key).hexdigest())
            state.put(_reveal_row(design, model), b"%d " % context.position + opening.key)

    def describe(self) -> str:
        return f"{self.study}: {listed(opening.model for opening in self.openings)}"


class RoundOpening(Canonical, frozen=True):
    """The sealing key of one of a model's rounds, which opens every earlier round under the same secret too."""

    model: ModelName
    secret_id: Sha256
    round: Count
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]

    def admit(self, state: State, context: AdmissionContext, design: Design) -> None:
        check_entrant(state, design, self.model, context.member)
        secret = secret_named(state, design, self.model, self.secret_id)
        opened = secret.key or SealingKey(b"", -1)
        if not opened.last_round < self.round < secret.sealed.stop:
            raise RefusedError(f"{self.model} has nothing more sealed through round {self.round} of {design.name}")
        if self.round >= design.keys.rounds_ended(context.time):
            raise RefusedError(f"round {self.round} of {design.name} is opened only once its targets have all ended")
        if opened.secret and _earlier(self.key, self.round - opened.last_round)[-_KEY_BYTES:] != opened.secret:
            raise RefusedError(f"the key of {self.model} does not lead back to the one that it revealed before")
        row = _reveal_row(design, self.model, self.secret_id)
        state.put(row, b"%d %d %b" % (context.position, self.round, self.key))


class ForecastsV3(Forecasts, frozen=True):
    """One commit to a study under protocol version 3, which also opens the team's rounds that have ended.

    Under versions 1 and 2 it is a commit of log returns, and opens nothing.
    """

    since: ClassVar[int] = 3

    openings: tuple[RoundOpening, ...]

    def admit(self, state: State, context: AdmissionContext) -> None:
        Forecasts.admit(self, state, context)
        design = design_of(state, self.study)
        rounds: dict[tuple[str, str], list[int]] = {}
        for each in self.attempts:
            if each.secret_id:
                round_ = design.schedule.round_at(design.origin_named(each.first_origin))
                place = each.model, each.secret_id
                rounds[place] = rounds.pop(place, [])  # in the order of last use
                rounds[place].append(round_)
        earlier = {place: _record_seal(state, design, *place, sealed) for place, sealed in rounds.items()}
        if design.by_round or self.openings:
            _open_rounds(self, state, context)
        for (model, secret_id), sealed in rounds.items():
            owed = earlier[model, secret_id].to_open(rounds_owed(design, max(sealed), context.time))
            if owed and owed[-1] in secret_named(state, design, model, secret_id).unopened:
                raise RefusedError(
                    f"by the log's clock, {model} must open its rounds through {show_rounds(design, owed[-1:])} to "
                    f"seal that of {show_rounds(design, range(max(sealed), max(sealed) + 1))}. If that clock is ahead, "
                    "commit this round once the deadline before it has passed"
                )
            _check_few_secrets(state, design, model)


def _record_seal(state: State, design: Design, model: str, secret_id: str, rounds: list[int]) -> Secret:
    """Record that a secret sealed these rounds, and is now the one in use. Return it as it was before."""
    before = secret_named(state, design, model, secret_id)
    ends = [*rounds, *before.sealed[:1], *before.sealed[-1:]]
    spans = {each.id: each.sealed for each in secrets_of(state, design, model) if each.id != secret_id}
    spans[secret_id] = range(min(ends), max(ends) + 1)
    if len(spans) > MOST_SECRETS:
        raise RefusedError(f"{model} may use {MOST_SECRETS} sealing secrets in a study at most; restore sealing.key")
    lines = (f"{name} {span[0]} {span[-1]}" for name, span in spans.items())
    state.put(seal_row(design, model), "\n".join(lines).encode())
    return before


def rounds_owed(design: Design, sealed: int, time: int) -> int:
    """Count the rounds that an entry must leave open if it seals this one.

    The log's clock may be ahead, so it is believed only as far as the time at which that round is usually forecast.
    """
    schedule = design.schedule
    usual = min(schedule.deadline(sealed - 1), design.calendar.end(schedule.origin(sealed)))
    return design.keys.rounds_ended(min(time, usual) - OPENING_SLACK) if sealed else 0


def _check_few_secrets(state: State, design: Design, model: str) -> None:
    shut = [each.unopened for each in secrets_of(state, design, model) if each.unopened]
    if len(shut) > MOST_UNOPENED:
        raise RefusedError(
            f"a second lost sealing secret rules {model} out of {design.name}. To go on, restore to LEDGER_HOME the "
            f"sealing.key that sealed its rounds of {' or of '.join(show_rounds(design, each) for each in shut[:-1])}"
        )


class RevealV3(Body, frozen=True):
    """Opens a team's rounds that have ended, in a study under protocol version 3."""

    kind = "reveal"
    role = "team"
    since: ClassVar[int] = 3

    study: Name
    study_sha256: Sha256
    openings: Annotated[tuple[RoundOpening, ...], Meta(min_length=1)]

    def admit(self, state: State, context: AdmissionContext) -> None:
        _open_rounds(self, state, context)

    def describe(self) -> str:
        return f"{self.study}: {listed(f'{each.model} through round {each.round + 1:,}' for each in self.openings)}"


def _open_rounds(body: ForecastsV3 | RevealV3, state: State, context: AdmissionContext) -> None:
    design = design_of(state, body.study)
    design.check_digest(body.study_sha256)
    if not design.by_round:
        raise RefusedError(f"its format is not the one that the study {body.study} takes")
    # So the state always holds the very keys that a verdict read.
    if is_published(state, body.study):
        raise RefusedError(f"{body.study} has its verdict, and nothing logged after that counts")
    for opening in body.openings:
        opening.admit(state, context, design)


def secrets_of(state: State, design: Design, model: str) -> list[Secret]:
    """Return a model's secrets in the order of their last use. The last is in use, and has replaced the others."""
    if not (row := sealed_under(state, design, model)):
        return []
    if not design.by_round:
        return [_with_key(state, design, model, Secret("", range(1)))]
    spans = [_SPAN.fullmatch(line) for line in row.split("\n")]
    if not all(spans) or len(spans) > MOST_SECRETS:
        raise VerificationError(f"table state: the seal of {model} is damaged")
    return [_with_key(state, design, model, Secret(x[1], range(int(x[2]), int(x[3]) + 1))) for x in spans if x]


def secret_named(state: State, design: Design, model: str, secret_id: str) -> Secret:
    """Return one of a model's secrets. One that it has never used has sealed no round."""
    known = (each for each in secrets_of(state, design, model) if each.id == secret_id)
    return next(known, Secret(secret_id, range(0)))


def revealed_keys(state: State, design: Design, model: str, size: int | None = None) -> dict[str, SealingKey]:
    """Return the newest public key of each of a model's secrets, unless it came after the first `size` entries."""
    known = secrets_of(state, design, model)
    return {each.id: each.key for each in known if each.key and (size is None or each.revealed_at < size)}


def still_sealed(state: State, design: Design, rounds: int | None = None) -> list[str]:
    """Return the models that have yet to open some of a study's first so many rounds, or of all.

    A secret that its team has replaced is taken for lost, so nobody waits for it.
    """
    rounds = len(design.schedule) if rounds is None else rounds
    return [m for m in design.models if any(each.to_open(rounds) for each in secrets_of(state, design, m)[-1:])]


def show_rounds(design: Design, rounds: range) -> str:
    """Name one or more rounds by their origins."""
    ends = dict.fromkeys((rounds[0], rounds[-1]))
    return " to ".join(design.calendar.show(design.schedule.origin(each)) for each in ends)


def _with_key(state: State, design: Design, model: str, secret: Secret) -> Secret:
    stored = state.get(_reveal_row(design, model, secret.id)) or b""
    numbers = stored[:-32].split()
    if len(numbers) != (2 if design.by_round else 1) or not all(map(bytes.isdigit, numbers)):
        return secret
    return secret._replace(key=SealingKey(stored[-32:], *map(int, numbers[1:])), revealed_at=int(numbers[0]))


def _reveal_row(design: Design, model: str, secret_id: str = "") -> str:
    return f"opened/{design.name}/{model}/{secret_id}" if design.by_round else f"reveal/{design.name}/{model}"
