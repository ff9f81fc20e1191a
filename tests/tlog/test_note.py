import json
import subprocess
from base64 import b64decode
from shutil import which

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.errors import RefusedError, VerificationError
from ledger.keys import PrivateKey, public_key
from ledger.tlog import ed25519
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey, open_note, sign_note
from support import SHARED, needs_shared

PRIVATE, OTHER_PRIVATE = (PrivateKey.from_private_bytes(bytes([seed] * 32)) for seed in (1, 2))
LOG = VerifierKey("example.com/log", public_key(PRIVATE))
CHECKPOINT = Checkpoint.sign(5, bytes(range(32)), LOG, PRIVATE)
TEXT = open_note(CHECKPOINT.note, LOG)


def signature_line(key, private):
    return sign_note(TEXT, key, private).splitlines(keepends=True)[-1]


@needs_shared
def test_published_notes_open_and_the_published_key_signs_the_same_bytes():
    examples = json.loads((SHARED / "vectors/signed-note/examples.json").read_text())
    for example in examples:
        key, note = VerifierKey.parse(example["vkey"]), example["note"].encode()
        text = open_note(note, key)
        assert example["note"].startswith(text + "\n— ")
        with pytest.raises(VerificationError, match="false"):
            open_note(b"x" + note, key)
    seed = b64decode(examples[-1]["public_example_skey"].split("+", 4)[-1])[1:]
    assert sign_note(text, key, PrivateKey.from_private_bytes(seed)) == note


@needs_shared
def test_of_the_published_edge_cases_only_sound_keys_and_signatures_pass():
    vectors = json.loads((SHARED / "vectors/ed25519/ed25519vectors.json").read_text())
    assert len(vectors) > 500
    for vector in vectors:
        key, flags = bytes.fromhex(vector["key"]), set(vector["flags"] or [])
        if flags & {"low_order_A", "low_order_component_A", "non_canonical_A"}:
            with pytest.raises(RefusedError, match="low-order"):
                ed25519.check_public_key(key)
        else:
            ed25519.check_public_key(key)
            assert ed25519.is_signed(key, vector["msg"].encode(), bytes.fromhex(vector["sig"])) == (not flags)


@pytest.mark.skipif(not which("openssl"), reason="needs OpenSSL")
def test_openssl_accepts_a_checkpoints_signature(desk):
    pem = PRIVATE.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    signature = desk.file("signature", b64decode(CHECKPOINT.note.split()[-1])[4:])
    command = ["openssl", "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", desk.file("key", pem)]
    for text, code in ((TEXT, 0), (TEXT.replace("5", "6"), 1)):
        arguments = ["-sigfile", signature, "-in", desk.file("text", text)]
        assert subprocess.run([*command, *arguments], capture_output=True).returncode == code


def test_signatures_of_unknown_keys_are_ignored_even_under_the_logs_name():
    stranger = signature_line(VerifierKey(LOG.name, public_key(OTHER_PRIVATE)), OTHER_PRIVATE)
    assert Checkpoint.open(CHECKPOINT.note + stranger * 16, LOG).size == 5
    with pytest.raises(VerificationError, match="no signature"):
        open_note(f"{TEXT}\n".encode() + stranger, LOG)


def test_one_false_signature_by_the_known_key_spoils_the_note():
    with pytest.raises(VerificationError, match="false"):
        open_note(CHECKPOINT.note + signature_line(LOG, OTHER_PRIVATE), LOG)


@pytest.mark.parametrize("text", [TEXT.replace("/log", "/other"), TEXT.replace("\n5", "\n05"), TEXT + "\n", "x\n"])
def test_a_signed_note_that_is_not_this_logs_checkpoint_is_refused(text):
    with pytest.raises(VerificationError, match="not a checkpoint"):
        Checkpoint.open(sign_note(text, LOG, PRIVATE), LOG)


@settings(max_examples=500)
@given(st.integers(0, len(CHECKPOINT.note) - 1), st.integers(0, 3), st.binary(max_size=3))
def test_no_edit_of_a_checkpoint_opens(start, length, replacement):
    edited = CHECKPOINT.note[:start] + replacement + CHECKPOINT.note[start + length :]
    if edited != CHECKPOINT.note:
        with pytest.raises(VerificationError):
            Checkpoint.open(edited, LOG)


@settings(max_examples=300)
@given(st.integers(0, len(LOG.text) - 1), st.text(max_size=2))
def test_no_mistyped_key_parses(place, replacement):
    typed = LOG.text[:place] + replacement + LOG.text[place + 1 :]
    if typed != LOG.text:
        with pytest.raises(RefusedError):
            VerifierKey.parse(typed)
