"""The tree, signed notes and receipts."""

import json
import re
from datetime import UTC, datetime

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

from .conventions import b64, canonical, check_signature, need, no_empty_fields, public_key, sha256, unbase64

KEY_NAME = r"[^+\s\x00-\x1f\x7f-\x9f]"
LOG, WITNESS = b"\x01", b"\x04"


def root_of(hashes):
    if len(hashes) == 1:
        return hashes[0]
    split = 1 << (len(hashes) - 1).bit_length() - 1
    return sha256(b"\x01" + root_of(hashes[:split]) + root_of(hashes[split:]))


def root_from(leaf_hash, index, size, path):
    """The root that an RFC 6962 audit path leads to."""
    need(index < size and bool(path) == (size > 1), "length of the audit path")
    if size == 1:
        return leaf_hash
    split = 1 << (size - 1).bit_length() - 1
    if index < split:
        return sha256(b"\x01" + root_from(leaf_hash, index, split, path[:-1]) + path[-1])
    return sha256(b"\x01" + path[-1] + root_from(leaf_hash, index - split, size - split, path[:-1]))


def check_author(leaf, verifier_key):
    message = f"prospective-ledger entry v{leaf['format']}\n{verifier_key}\n{leaf['kind']}\n{leaf['body_sha256']}\n"
    check_signature(public_key(leaf["author"]), unbase64(leaf["signature"]), message, "author's signature")


def is_ml_dsa(text):
    return unbase64(text.split("+", 2)[2])[:1] == b"\x06"


def ml_dsa_seconds(witness, origin, size, root, signed):
    """The time of a line by an ML-DSA-44 witness, or None if the line does not count."""
    name, _, key = note_key(witness, WITNESS)
    names, seconds = (name.encode(), origin.encode()), int.from_bytes(signed[:8], "big")
    if max(map(len, names)) > 255 or not 0 < seconds < datetime(2200, 1, 1, tzinfo=UTC).timestamp():
        return None
    cosigner, log = (bytes([len(each)]) + each for each in names)
    message = b"subtree/v1\n\0" + cosigner + signed[:8] + log + bytes(8) + size.to_bytes(8, "big") + root
    try:
        MLDSA44PublicKey.from_public_bytes(key).verify(signed[8:], message)
    except InvalidSignature:
        return None
    return seconds


def note_key(text, algorithm):
    """The name, the key id and the public key in a log's verifier key or a witness key."""
    name, key_id, encoded = text.split("+", 2)
    data = unbase64(encoded)
    is_long = algorithm == WITNESS and data[:1] == b"\x06" and len(data) == 1313
    need(re.fullmatch(KEY_NAME + "{1,255}", name) and (is_long or data[:1] == algorithm), "spelling of a key")
    need(key_id == sha256(name.encode() + b"\n" + data)[:4].hex(), "key id")
    return name, bytes.fromhex(key_id), data[1:] if is_long else public_key(b64(data[1:]))


def open_note(note, log, witnesses):
    """A signed checkpoint's size and root, and the Unix seconds at which each of `witnesses` cosigned it."""
    need(len(note.encode()) <= 1 << 20 and not re.search(r"[\x00-\x09\x0b-\x1f]", note), "note's characters")
    text, _, block = note.rpartition("\n\n")
    origin, size, root, *further = text.split("\n")
    need(origin == note_key(log, LOG)[0] and re.fullmatch("0|[1-9][0-9]*", size) and all(further), "note's text")
    *lines, rest = block.split("\n")
    lines = [re.fullmatch(f"\N{EM DASH} ({KEY_NAME}+) (.+)", line) for line in lines]
    need(not rest and 1 <= len(lines) <= 100 and all(lines), "signature lines")
    signatures = [(line[1], unbase64(line[2])) for line in lines]
    need(all(len(data) >= 5 for _, data in signatures), "a short signature")

    def lines_by(signer, algorithm):
        name, key_id, key = note_key(signer, algorithm)
        found = [(key, data[4:]) for who, data in signatures if (who, data[:4]) == (name, key_id)]
        need(found, f"no line by {name}")
        return found

    for key, signature in lines_by(log, LOG):
        check_signature(key, signature, f"{text}\n", "note's signature")
    times = {}
    for witness in witnesses:
        if is_ml_dsa(witness):
            found = [
                ml_dsa_seconds(witness, origin, int(size), unbase64(root), x) for _, x in lines_by(witness, WITNESS)
            ]
            need(any(found), "cosignature")
            times[witness] = min(filter(None, found))
            continue
        for key, data in lines_by(witness, WITNESS):
            seconds = int.from_bytes(data[:8], "big")
            need(0 < seconds < datetime(2200, 1, 1, tzinfo=UTC).timestamp(), "cosignature's time")
            check_signature(key, data[8:], f"cosignature/v1\ntime {seconds}\n{text}\n", "cosignature")
            times[witness] = min(seconds, times.get(witness, seconds))
    return int(size), unbase64(root), times


def check_receipt(receipt, log, witnesses=()):
    """The leaf that a receipt proves, its body if it has one, and when each of `witnesses` cosigned it."""
    head, _, note = receipt.partition("\n\n")
    found = re.fullmatch(r"c2sp\.org/tlog-proof@v1\nextra (.+)\nindex (0|[1-9][0-9]*)((?:\n.+)*)", head)
    need(found, "receipt's layout")
    extra, index, path = json.loads(unbase64(found[1])), int(found[2]), [*map(unbase64, found[3].split())]
    need(rfc8785.dumps(extra) == unbase64(found[1]), "extra is not canonical")
    need({"log", "leaf"} <= extra.keys() <= {"log", "leaf", "body", "witnesses", "tokens"}, "fields of extra")
    no_empty_fields(extra)
    need(extra["log"] == log, "another log")
    size, root, times = open_note(note, log, witnesses)
    need(root_from(sha256(b"\x00" + extra["leaf"].encode()), index, size, path) == root, "inclusion")
    leaf = canonical(extra["leaf"].encode(), "Leaf")
    need(leaf["index"] == index, "leaf index")
    check_author(leaf, log)
    if "body" in extra:
        need(sha256(extra["body"].encode()).hex() == leaf["body_sha256"], "body digest")
    return leaf, extra.get("body"), times
