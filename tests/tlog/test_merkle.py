import json
from base64 import b64decode
from hashlib import sha256

import pytest

from ledger.errors import VerificationError
from ledger.tlog import merkle
from support import SHARED, needs_shared

VECTORS = SHARED / "vectors/rfc6962"


def root_by_definition(leaves):
    if len(leaves) == 1:
        return sha256(b"\0" + leaves[0]).digest()
    split = max(2**power for power in range(64) if 2**power < len(leaves))
    return sha256(b"\1" + root_by_definition(leaves[:split]) + root_by_definition(leaves[split:])).digest()


def grow(leaves):
    """A reader of the stored hashes, and the root at each size."""
    frontier, stored = merkle.Frontier(), []
    roots = [frontier.root()]
    for leaf in leaves:
        stored.append(frontier.append(merkle.leaf_hash(leaf)))
        roots.append(frontier.root())
    return (lambda level, index: stored[index][32 * level :][:32]), roots


def accepts(check, *arguments):
    try:
        check(*arguments)
    except VerificationError:
        return False
    return True


def corruptions(proof):
    yield [*proof, bytes(32)]
    for place, digest in enumerate(proof):
        yield [*proof[:place], sha256(digest).digest(), *proof[place + 1 :]]
        yield [*proof[:place], *proof[place + 1 :]]


LEAVES = [b"leaf %d" % number for number in range(40)]
READER, ROOTS = grow(LEAVES)
PAIRS = [(index, size) for size in range(1, len(LEAVES) + 1) for index in range(size)]


def test_a_growing_and_a_reread_tree_have_the_roots_of_the_definition():
    for size in range(1, len(LEAVES) + 1):
        assert ROOTS[size] == merkle.Frontier.read(READER, 0, size).root() == root_by_definition(LEAVES[:size])


def test_every_inclusion_proof_holds_until_it_is_corrupted():
    for index, size in PAIRS:
        proof = merkle.prove_inclusion(READER, index, size)
        claim = merkle.leaf_hash(LEAVES[index]), index, size, ROOTS[size]
        assert accepts(merkle.check_inclusion, proof, *claim)
        assert not any(accepts(merkle.check_inclusion, bad, *claim) for bad in corruptions(proof))


def test_every_consistency_proof_holds_until_it_is_corrupted():
    for index, size in PAIRS:
        old = index + 1
        proof, claim = merkle.prove_consistency(READER, old, size), (old, ROOTS[old], size, ROOTS[size])
        assert accepts(merkle.check_consistency, proof, *claim)
        assert not accepts(merkle.check_consistency, proof, old, ROOTS[index], size, ROOTS[size])
        assert not any(accepts(merkle.check_consistency, bad, *claim) for bad in corruptions(proof))


@needs_shared
def test_published_roots():
    vector = json.loads((VECTORS / "roots.json").read_text())
    _, roots = grow(map(bytes.fromhex, vector["leaves_hex"]))
    assert [root.hex() for root in roots] == vector["roots_hex_by_size"]


@needs_shared
@pytest.mark.parametrize(
    ("folder", "check", "fields"),
    [
        ("inclusion", merkle.check_inclusion, ["leafHash", "leafIdx", "treeSize", "root"]),
        ("consistency", merkle.check_consistency, ["size1", "root1", "size2", "root2"]),
    ],
)
def test_published_proofs(folder, check, fields):
    files = sorted((VECTORS / folder).rglob("*.json"))
    assert len(files) > 50
    for file in files:
        vector = json.loads(file.read_text())
        claim = [value if isinstance(value := vector[name], int) else b64decode(value or "") for name in fields]
        proof = [b64decode(digest or "") for digest in vector["proof"] or []]
        assert accepts(check, proof, *claim) != vector["wantErr"], file
