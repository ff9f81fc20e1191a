"""C2SP signed notes and their verifier keys."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256
from typing import Protocol

from ledger.errors import RefusedError, VerificationError
from ledger.tlog import ed25519, mldsa

MAX_NOTE_BYTES = 1 << 20
MAX_SIGNATURES = 100
MAX_KEY_NAME = 255
SIGNER, COSIGNER, MLDSA_COSIGNER = b"\x01", b"\x04", b"\x06"
_PURPOSES = {SIGNER: "a log's or a member's key", COSIGNER: "a witness's cosignature key"}
_CONTROL = re.compile(rb"[\x00-\x09\x0b-\x1f]")
# No plus sign, control character or white space. Spelled out, so that no Unicode update changes a rule.
_KEY_NAME = "[^+\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ud800-\udfff]+"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_SIGNATURE_LINE = re.compile(f"— ({_KEY_NAME}) ({_BASE64})")


class Signer(Protocol):
    def sign(self, data: bytes) -> bytes: ...


def check_key_name(name: str) -> None:
    if not re.fullmatch(_KEY_NAME, name) or len(name) > MAX_KEY_NAME:
        raise RefusedError(f"a key's name has 1 to {MAX_KEY_NAME} characters, and no spaces, plus signs or controls")


@dataclass(frozen=True)
class VerifierKey:
    """A named Ed25519 public key, written `name+id+key`."""

    name: str
    key: bytes
    purpose: bytes = SIGNER

    def __post_init__(self) -> None:
        check_key_name(self.name)
        ed25519.check_public_key(self.key)

    @staticmethod
    @lru_cache(maxsize=256)
    def parse(text: str, purpose: bytes = SIGNER) -> "VerifierKey":
        """Parse `name+id+key`. Raises RefusedError if it is malformed or unsafe, or is for another purpose."""
        match = re.fullmatch(r"([^+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})", text)
        if not match:
            raise RefusedError("a public key is an Ed25519 key written like name+1a2b3c4d+AQ...")
        material = b64decode(match[2])
        key = VerifierKey(match[1], material[1:], material[:1])
        if key.text != text:
            raise RefusedError("the public key does not match its own checksum; copy it again")
        if key.purpose != purpose:
            raise RefusedError(f"the key of {key.name} is not {_PURPOSES[purpose]}")
        return key

    @cached_property
    def key_id(self) -> bytes:
        return _usual_id(self.name, self.purpose + self.key)

    @cached_property
    def text(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{b64encode(self.purpose + self.key).decode()}"


@dataclass(frozen=True)
class ForeignKey(VerifierKey):
    """A public key of another type than Ed25519. A reader's policy may name any, and an entry an ML-DSA-44 one."""

    stated_id: bytes = b""  # stored, because each type of key computes its id in its own way

    def __post_init__(self) -> None:
        check_key_name(self.name)
        if self.purpose == MLDSA_COSIGNER and (
            len(self.key) != mldsa.KEY_BYTES or self.stated_id != _usual_id(self.name, self.purpose + self.key)
        ):
            raise RefusedError("the public key does not match its own checksum; copy it again")

    @cached_property
    def key_id(self) -> bytes:
        return self.stated_id

    @property
    def type_name(self) -> str:
        return "ML-DSA-44" if self.purpose == MLDSA_COSIGNER else f"type 0x{self.purpose.hex()}"

    @property
    def can_be_checked(self) -> bool:
        return self.purpose == MLDSA_COSIGNER and mldsa.is_available()


def parse_any_key(text: str, purpose: bytes = SIGNER) -> VerifierKey:
    """Parse a key as `VerifierKey.parse` does, but return a `ForeignKey` if it is not an Ed25519 one."""
    match = re.fullmatch(rf"([^+]+)\+([0-9a-f]{{8}})\+({_BASE64})", text)
    if match and len(material := b64decode(match[3])) > 1 and material[:1] not in _PURPOSES:
        return ForeignKey(match[1], material[1:], material[:1], bytes.fromhex(match[2]))
    if not match and len(text.partition("+")[2]) > 100:  # far too long for an Ed25519 key
        raise RefusedError("the public key is malformed or cut short; copy it again")
    return VerifierKey.parse(text, purpose)


@lru_cache(maxsize=256)
def parse_witness_key(text: str) -> VerifierKey:
    """Parse the key of a witness that an entry may name. Raises RefusedError unless it is Ed25519 or ML-DSA-44."""
    key = parse_any_key(text, COSIGNER)
    if key.text != text:
        raise RefusedError("the public key does not match its own checksum; copy it again")
    if isinstance(key, ForeignKey) and not key.can_be_checked:
        raise RefusedError(
            f"this installation cannot check cosignatures by {key.name} ({key.type_name}). A witness's key is an "
            "Ed25519 one, or an ML-DSA-44 one where the package `cryptography` has that"
        )
    return key


def _usual_id(name: str, material: bytes) -> bytes:
    return sha256(name.encode() + b"\n" + material).digest()[:4]


@dataclass(frozen=True)
class Note:
    """A well-formed note, none of whose signatures has been checked."""

    text: str
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def parse(cls, unverified: bytes) -> "Note":
        """Split a note into its text and signatures. Raises VerificationError if it is malformed."""
        if len(unverified) > MAX_NOTE_BYTES:
            raise VerificationError("it is larger than the 1 MiB that a signed note may be")
        try:
            text, blank_line, block = unverified.decode().rpartition("\n\n")
        except UnicodeDecodeError as error:
            raise VerificationError("it is not UTF-8 text") from error
        if _CONTROL.search(unverified):
            raise VerificationError("it holds a control character, such as a Windows line ending")
        *lines, rest = block.split("\n")
        if not blank_line or rest or not 0 < len(lines) <= MAX_SIGNATURES:
            raise VerificationError(f"it does not end in a blank line and 1 to {MAX_SIGNATURES} signature lines")
        return cls(text + "\n", tuple(map(_signature, lines)))

    def signatures_by(self, key: VerifierKey) -> list[bytes]:
        """Return the signatures under a public key's name and id, unchecked and without that id."""
        return [each[4:] for name, each in self.signatures if (name, each[:4]) == (key.name, key.key_id)]


def signature_line(key: VerifierKey, signature: bytes) -> bytes:
    return f"— {key.name} {b64encode(key.key_id + signature).decode()}\n".encode()


def sign_note(text: str, key: VerifierKey, signer: Signer) -> bytes:
    return f"{text}\n".encode() + signature_line(key, signer.sign(text.encode()))


def open_note(unverified: bytes, key: VerifierKey) -> str:
    """Return a note's text. Raises VerificationError unless `key` signed it. Other signatures are ignored."""
    note = Note.parse(unverified)
    signatures = note.signatures_by(key)
    if not signatures:
        raise VerificationError(f"it has no signature by the key {key.text}")
    if not all(ed25519.is_signed(key.key, note.text.encode(), signature) for signature in signatures):
        raise VerificationError(f"its signature by {key.name} is false")
    return note.text


def _signature(line: str) -> tuple[str, bytes]:
    match = _SIGNATURE_LINE.fullmatch(line)
    if not match or len(signature := b64decode(match[2])) < 5 or b64encode(signature).decode() != match[2]:
        raise VerificationError("one of its signature lines is malformed")
    return match[1], signature
