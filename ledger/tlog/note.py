"""C2SP signed notes and their verifier keys."""

import re
from base64 import b64decode, b64encode
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Protocol

from ledger.errors import RefusedError, VerificationError
from ledger.tlog import ed25519

MAX_NOTE_BYTES = 1 << 20
MAX_SIGNATURES = 100
_ED25519 = b"\x01"
# No plus sign, control character or white space. Spelled out, so that no Unicode update changes a rule.
_KEY_NAME = "[^+\x00-\x20\x7f-\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000\ud800-\udfff]+"
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
_SIGNATURE_LINE = re.compile(f"— ({_KEY_NAME}) ({_BASE64})")


class Signer(Protocol):
    def sign(self, data: bytes) -> bytes: ...


@dataclass(frozen=True)
class VerifierKey:
    """A named Ed25519 public key, written `name+id+key`."""

    name: str
    key: bytes

    def __post_init__(self) -> None:
        if not re.fullmatch(_KEY_NAME, self.name):
            raise RefusedError(
                "a key's name cannot be empty, or hold spaces, plus signs or control characters"
            )
        ed25519.check_public_key(self.key)

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        match = re.fullmatch(r"([^+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})", text)
        if not match:
            raise RefusedError("a public key looks like name+1a2b3c4d+AQ...; `ledger key show` prints it")
        key = cls(match[1], b64decode(match[2])[1:])
        if key.text != text:
            raise RefusedError("the public key does not match its own checksum; copy it again")
        return key

    @cached_property
    def key_id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.key).digest()[:4]

    @cached_property
    def text(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{b64encode(_ED25519 + self.key).decode()}"


def sign_note(text: str, key: VerifierKey, signer: Signer) -> bytes:
    signature = b64encode(key.key_id + signer.sign(text.encode())).decode()
    return f"{text}\n— {key.name} {signature}\n".encode()


def open_note(unverified: bytes, key: VerifierKey) -> str:
    """Return the text of a note that `key` signed. Other keys' signatures are ignored."""
    text, signatures = _split(unverified)
    ours = [
        signature[4:] for name, signature in signatures if (name, signature[:4]) == (key.name, key.key_id)
    ]
    if not ours:
        raise VerificationError(f"it has no signature by the key {key.text}")
    if not all(ed25519.is_signed(key.key, text.encode(), signature) for signature in ours):
        raise VerificationError(f"its signature by {key.name} is false")
    return text


def _split(note: bytes) -> tuple[str, list[tuple[str, bytes]]]:
    if len(note) > MAX_NOTE_BYTES:
        raise VerificationError("it is larger than the 1 MiB that a signed note may be")
    try:
        text, blank_line, block = note.decode().rpartition("\n\n")
    except UnicodeDecodeError as error:
        raise VerificationError("it is not UTF-8 text") from error
    if re.search(rb"[\x00-\x09\x0b-\x1f]", note):
        raise VerificationError("it holds a control character, such as a Windows line ending")
    *lines, rest = block.split("\n")
    if not blank_line or rest or not 0 < len(lines) <= MAX_SIGNATURES:
        raise VerificationError(f"it does not end in a blank line and 1 to {MAX_SIGNATURES} signature lines")
    return text + "\n", [_signature(line) for line in lines]


def _signature(line: str) -> tuple[str, bytes]:
    match = _SIGNATURE_LINE.fullmatch(line)
    if not match or len(signature := b64decode(match[2])) < 5 or b64encode(signature).decode() != match[2]:
        raise VerificationError("one of its signature lines is malformed")
    return match[1], signature
