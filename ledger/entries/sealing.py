"""Hiding forecast values, and the entries that open them.

Under protocol versions 1 and 2, a model has one sealing key for a whole study. Under version 3 it has one for each
round, and each is a hash of the next. So a key opens its round and all earlier ones, and a team cannot choose which.
"""

import secrets
from contextlib import suppress
from enum import IntEnum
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
from ledger.entries.forecasts import (
    SEAL_BYTES,
    Attempts,
    Forecasts,
    check_entrant,
    check_seal,
    newest_seal,
    sealed_under,
)
from ledger.entries.models import ModelName
from ledger.entries.rulings import check_readable, is_published
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.errors import RefusedError
from ledger.times import FIRST_YEAR, SECOND, hour_of, instant_of
from ledger.tlog.canonical import Canonical, Count, Sha256
from ledger.tlog.note import VerifierKey
from ledger.wording import listed

_NONCE_BYTES = 12


class Opened(IntEnum):
    YES = 0
    SEALED = 1
    BROKEN = 2


class SealingKey(NamedTuple):
    """A key that opens a model's rounds through `last_round`. That is 0 where one key opens a whole study."""

    secret: bytes
    last_round: int = 0

    def earlier(self) -> "SealingKey":
        return SealingKey(sha256(b"prospective-ledger earlier round\n" + self.secret).digest(), self.last_round - 1)


class Seal:
    """Seals and opens the values of one model in one study of one ledger. They open in no other place."""

    def __init__(self, log: VerifierKey, design: Design, model: str) -> None:
        self._design, self._model = design, model
        self._place = f"prospective-ledger seal v1\n{log.text}\n{design.sha256}\n{model}\n"
        self._chains: dict[SealingKey, list[SealingKey]] = {}  # each with the keys before it, newest first

    def key(self, secret: bytes) -> SealingKey:
        """Derive the key to every round, so that there is only one secret to keep. It tells nothing of others."""
        derived = HKDF(SHA256(), 32, salt=None, info=self._place.encode()).derive(secret)
        return SealingKey(derived, len(self._design.schedule) - 1 if self._design.by_round else 0)

    def key_at(self, key: SealingKey, round_: int) -> SealingKey:
        """Return the key of an earlier round, or of the same."""
        chain = self._chains.setdefault(key, [key])
        while chain[-1].last_round > round_:
            chain.append(chain[-1].earlier())
        return chain[key.last_round - round_]

    def check_key(self, state: State, key: SealingKey) -> None:
        """Raise RefusedError if the model's forecasts so far were sealed with another secret."""
        if (round_ := newest_seal(state, self._design, self._model)[0]) >= 0:
            digest = sha256(self.key_at(key, min(round_, key.last_round)).secret).hexdigest()
            check_seal(state, self._design, self._model, digest)

    def close(self, attempts: Attempts, key: SealingKey) -> Attempts:
        """Return the attempts with their values encrypted. Under version 3 they must be of one round."""
        if not attempts.values:
            return attempts
        secret, nonce = self.key_at(key, self._round_of(attempts)).secret, secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + ChaCha20Poly1305(secret).encrypt(nonce, attempts.values, self._context(attempts))
        # A ciphertext alone can be made to open under two sealing keys, so the entry commits to the one that it used.
        return replace(attempts, values=sealed, key_sha256=sha256(secret).hexdigest())

    def open(self, attempts: Attempts, key: SealingKey | None) -> tuple[Attempts, Opened]:
        """Return the attempts with plain values, and whether they opened. If they did not, every value is NaN."""
        if not attempts.key_sha256:
            return attempts, Opened.YES
        nonce, ciphertext = attempts.values[:_NONCE_BYTES], attempts.values[_NONCE_BYTES:]
        values, opened = b"\xff" * (len(attempts.values) - SEAL_BYTES), Opened.SEALED
        if key and (round_ := self._round_of(attempts)) <= key.last_round:
            secret, opened = self.key_at(key, round_).secret, Opened.BROKEN
            if sha256(secret).hexdigest() == attempts.key_sha256:
                with suppress(InvalidTag):
                    values = ChaCha20Poly1305(secret).decrypt(nonce, ciphertext, self._context(attempts))
                    opened = Opened.YES
        return replace(attempts, values=values, key_sha256=None), opened

    def _round_of(self, attempts: Attempts) -> int:
        design = self._design
        return design.schedule.round_at(design.origin_named(attempts.first_origin)) if design.by_round else 0

    def _context(self, attempts: Attempts) -> bytes:
        origin = attempts.first_origin
        number = instant_of(origin, FIRST_YEAR) // SECOND if self._design.by_round else hour_of(origin)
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
            if not sealed_under(state, design, model) or revealed(state, design, model):
                raise RefusedError(f"{model} has nothing sealed in {self.study}")
            check_seal(state, design, model, sha256(opening.key).hexdigest())
            state.put(_reveal_row(design, model), b"%d " % context.position + opening.key)

    def describe(self) -> str:
        return f"{self.study}: {listed(opening.model for opening in self.openings)}"


class RoundOpening(Canonical, frozen=True):
    """The sealing key of one of a model's rounds, which opens every earlier round too."""

    model: ModelName
    round: Count
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]

    def admit(self, state: State, context: AdmissionContext, design: Design) -> None:
        check_entrant(state, design, self.model, context.member)
        _, opened = revealed(state, design, self.model) or (0, SealingKey(b"", -1))
        if not opened.last_round < self.round <= newest_seal(state, design, self.model)[0]:
            raise RefusedError(f"{self.model} has nothing more sealed through round {self.round} of {design.name}")
        if self.round >= design.keys.rounds_ended(context.time):
            raise RefusedError(f"round {self.round} of {design.name} is opened only once its targets have all ended")
        key = SealingKey(self.key, self.round)
        while opened.secret and key.last_round > opened.last_round:
            key = key.earlier()
        if opened.secret and key != opened:
            raise RefusedError(f"the key of {self.model} does not lead back to the one that it revealed before")
        state.put(_reveal_row(design, self.model), b"%d %d %b" % (context.position, self.round, self.key))


class ForecastsV3(Forecasts, frozen=True):
    """One commit to a study under protocol version 3. It may also open the team's rounds that have ended."""

    since: ClassVar[int] = 3

    openings: tuple[RoundOpening, ...]

    def admit(self, state: State, context: AdmissionContext) -> None:
        Forecasts.admit(self, state, context)
        _open_rounds(self, state, context)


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


def revealed(state: State, design: Design, model: str) -> tuple[int, SealingKey] | None:
    """Return the position of the entry that revealed a model's newest public key, and that key, or None."""
    stored = state.get(_reveal_row(design, model)) or b""
    numbers = stored[:-32].split()
    if len(numbers) != (2 if design.by_round else 1) or not all(map(bytes.isdigit, numbers)):
        return None
    return int(numbers[0]), SealingKey(stored[-32:], *map(int, numbers[1:]))


def rounds_to_open(state: State, design: Design, model: str, rounds: int) -> range:
    """Return the rounds, among the first so many, that a model's next key would open. It may have sealed only some."""
    reveal = revealed(state, design, model)
    return range(reveal[1].last_round + 1 if reveal else 0, min(newest_seal(state, design, model)[0] + 1, rounds))


def still_sealed(state: State, design: Design, rounds: int | None = None) -> list[str]:
    """Return the models that have yet to open some of a study's first so many rounds, or of all."""
    return [
        m for m in design.models if rounds_to_open(state, design, m, len(design.schedule) if rounds is None else rounds)
    ]


def _reveal_row(design: Design, model: str) -> str:
    return f"{'opened' if design.by_round else 'reveal'}/{design.name}/{model}"
