"""One log, judged entry by entry by the product's rules and by the second verifier."""

import pickle
from copy import deepcopy
from types import SimpleNamespace

import rfc8785

from ledger.entries.admission import admit, parse_body
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.tlog import canonical
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import VerifierKey
from support.forger import ORIGIN, base64, digest, public
from support.second_verifier import InvalidError, ReplayV3
from support.second_verifier.conventions import sha256
from support.second_verifier.notes import root_of


class BothRefuseError(Exception):
    """With the second verifier's reason."""


class Twins:
    """Never changes: `after` gives a longer log. Any disagreement, on an entry or on the state, fails an assertion."""

    def __init__(self):
        self.entries, self.state, self.replay = [], State(), ReplayV3()

    def after(self, *entries):
        longer = Twins()
        longer.entries, longer.state = [*self.entries], deepcopy(self.state)
        longer.replay = pickle.loads(pickle.dumps(self.replay))  # several times as fast as deepcopy
        for entry in entries:
            longer._add(entry)
        return longer

    def refusal(self, *entries):
        """Why both refuse the last of these entries, or None. Both must admit those before it."""
        before = self.after(*entries[:-1])
        try:
            before._add(entries[-1])
        except BothRefuseError as error:
            return str(error)
        return None

    def _add(self, entry):
        hashes = self.replay.hashes
        leaf = rfc8785.dumps(
            {
                "format": entry.format,
                "index": len(hashes),
                "previous": hashes[-1].hex() if hashes else "0" * 64,
                "time": entry.time,
                "kind": entry.kind,
                "author": base64(entry.author),
                "body_sha256": digest(entry.body),
                "signature": base64(entry.signature),
            }
        )
        product, second = self._product_refusal(leaf, entry.body), self._second_refusal(leaf, entry.body)
        assert (product is None) == (second is None), (
            f"The product says {product!r} and the page says {second!r} at {entry.time} of {entry.body[:2000]}"
        )
        if second:
            raise BothRefuseError(second)
        rows, expected = dict(self.state.changes), self.replay.rows | self.replay.pages
        wrong = {
            key: (rows.get(key), expected.get(key)) for key in rows | expected if rows.get(key) != expected.get(key)
        }
        assert not wrong, f"The product and the page differ on {wrong}"
        self.entries.append(entry)

    def _product_refusal(self, leaf, body):
        so_far = SimpleNamespace(log=VerifierKey(ORIGIN, public("log")), time_at=self.replay.times.__getitem__)
        so_far.root_at = lambda size: root_of(self.replay.hashes[:size])
        try:
            admit(self.state, parsed := canonical.decode(leaf, Leaf), parse_body(parsed, body), body, so_far)
        except RefusedError as error:
            return str(error)
        return None

    def _second_refusal(self, leaf, body):
        hashes = [*self.replay.hashes, sha256(b"\x00" + leaf)]
        widths = [1 << level for level in range(len(hashes).bit_length()) if len(hashes) % (1 << level) == 0]
        try:
            self.replay.entry(len(hashes) - 1, b"".join(root_of(hashes[-n:]) for n in widths), leaf, body)
        except (InvalidError, ValueError) as error:
            return str(error)
        return None
