"""`Ledger.log`: single entries, checkpoints and receipts, read without verifying the whole log."""

from collections.abc import Generator
from datetime import date

from ledger.client.access import Access, Landed
from ledger.client.arguments import check_choice, whole_number
from ledger.client.listing import FILTERS, Description, Heading, describe_entry, heading_at, matching
from ledger.client.local import file_access, need_of
from ledger.entries import admission
from ledger.ingest.trust_files import File, read_trust
from ledger.tlog.checkpoint import Checkpoint
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import check_receipt, make_receipt
from ledger.witness.peers import Peers

KINDS = tuple(admission.KINDS)


class Log:
    """The entries of one ledger. Each call raises VerificationError if what it reads is damaged."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def key(self) -> str:
        """Return the public key that signs the log's checkpoints, as a witness or a policy takes it."""
        return self._access.log.text

    def entries(
        self,
        *,
        kind: str | None = None,
        study: str | None = None,
        model: str | None = None,
        since: date | str | None = None,
        until: date | str | None = None,
        last: int | None = None,
    ) -> Generator[Heading, None, None]:
        """Yield the heading of each entry, oldest first and unverified. The file stays open until the last.

        `kind` keeps one of `ledger.KINDS`, `study` and `model` the entries that name them, `since` and `until` those of
        some days in UTC, and `last` only the newest so many. Raises RefusedError if one is wrong.
        """
        if kind is not None:
            check_choice("kind", kind, KINDS)
        given = zip(FILTERS, (kind, study, model, since, until), strict=True)
        filters = {name: str(value) for name, value in given if value is not None}
        return self._headings(filters, None if last is None else whole_number("last", last, 1, 2**53))

    def show(self, index: int) -> Description:
        """Return an entry, after checking its signature and its place in the tree. Raises NotFoundError if absent."""
        index = whole_number("index", index, 0)
        with self._access.snapshot() as snapshot:
            return describe_entry(snapshot, index)

    def prove(self, index: int, *, trust: Trust | File | None = None) -> bytes:
        """Return the receipt of an entry, as a C2SP tlog-proof.

        It uses the first checkpoint that the entry's quorum cosigned, or the quorum of the policy in `trust`. Raises
        NotFoundError if there is no such entry, and VerificationError if the receipt does not satisfy the policy.
        """
        index, trust = whole_number("index", index, 0), as_trust(trust)
        peers = Peers(dict.fromkeys(self._access.usual_witnesses, ""))
        with self._access.snapshot() as snapshot:
            quorum = need_of(snapshot, Landed.at(snapshot, index), peers).quorum
            receipt = make_receipt(snapshot, index, trust.quorum if trust.policy else quorum)
        check_receipt(receipt, trust)
        return receipt

    def checkpoint(self) -> Checkpoint:
        """Return the log's `size` and `root`, and the signed `note` to keep for `read_trust(checkpoint=)`."""
        with self._access.view() as view:
            view.proven_leaf_hash(view.checkpoint.size - 1)
            return view.checkpoint

    def forget(self, *, signed: bool = False) -> bool:
        """Forget the key and checkpoint that were remembered of this log, and return whether there were any.

        With `signed`, forget instead what this home has signed, so that a restored backup can be written to. That
        forks the log, and raises RefusedError for a URL.
        """
        if signed:
            return file_access(self._access).signed.forget(self.key())
        return self._access.forget()

    def _headings(self, filters: dict[str, str], last: int | None) -> Generator[Heading, None, None]:
        with self._access.snapshot() as snapshot:
            for position in matching(snapshot, filters, last):
                yield heading_at(snapshot, position)


def as_trust(trust: Trust | File | None) -> Trust:
    """Return what a `trust` argument means: it is the result of `read_trust`, the path of a policy, or nothing."""
    return trust if isinstance(trust, Trust) else read_trust(trust)
