"""`Ledger.witnesses` and `Ledger.authorities`: those who are asked to attest the log after every write."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding

from ledger.client.access import Access, Landed
from ledger.client.arguments import whole_number
from ledger.client.keywords import check_text
from ledger.client.local import FileAccess, file_access
from ledger.entries.anchors import anchored_size
from ledger.errors import RefusedError
from ledger.ingest.trust_files import File, read_roots
from ledger.tlog.note import parse_witness_key
from ledger.urls import check_url, shown_url
from ledger.witness.peers import MAX_RATE, MAX_TIMEOUT, Peers
from ledger.wording import listed


@dataclass(frozen=True)
class WitnessInUse:
    """A witness that has cosigned the first `cosigned_size` of the log's `size` entries."""

    key: str
    url: str | None  # without its secrets; a server does not tell it
    cosigned_size: int
    size: int
    rate: int | None = None  # the most requests a day that it is sent


@dataclass(frozen=True)
class _Attesters:
    _access: Access
    _warned: Callable[[Landed, int], Landed]

    def _add(self, newcomer: Peers) -> Landed:
        return self._warned(file_access(self._access).anchor(newcomer), 4)


def _timeouts(peer: str, seconds: float | None) -> dict[str, float]:
    if seconds is None:
        return {}
    if not (isinstance(seconds, int | float) and 0 < seconds <= MAX_TIMEOUT):
        raise RefusedError(f"timeout must be a number of seconds above 0, and at most {MAX_TIMEOUT:,}")
    return {peer: float(seconds)}


class Witnesses(_Attesters):
    """The witnesses of one ledger. Adding and removing are the operator's, and raise RefusedError for a URL."""

    def add(self, key: str, url: str, *, rate: int | None = None, timeout: float | None = None) -> Landed:
        """Have the witness with this public key cosign after every write, and return the anchor that it cosigned.

        `rate` is the most requests a day that it is sent, and `timeout` the seconds that a write waits for it. It is
        added only if it answers now. Raises UnavailableError if it does not, and RefusedError if the key, the URL or
        its answer is wrong.
        """
        check_text(key=key, url=url)
        check_url(url)
        key = parse_witness_key(key.strip()).text
        rates = {} if rate is None else {key: whole_number("rate", rate, 1, MAX_RATE)}
        return self._add(Peers(witnesses={key: url}, rates=rates, timeouts=_timeouts(key, timeout)))

    def remove(self, name: str) -> None:
        """Stop calling the witness of this name. Raises RefusedError if there is none."""
        check_text(name=name)
        access = file_access(self._access)
        peers = access.peers
        keys = {key.name: key.text for key in peers.witness_keys}
        if name not in keys:
            raise RefusedError(f"no witness here is named {shown_url(name)}; there are: {listed(keys)}")
        peers.without(keys[name]).save(access.peers_path)

    def list(self) -> list[WitnessInUse]:
        """Return the witnesses in use, and how much of the log each has cosigned."""
        access = self._access
        saved = access.peers.witnesses if isinstance(access, FileAccess) else {}
        urls = {key: shown_url(url) for key, url in saved.items()}
        rates = access.witness_rates
        with access.view() as view:
            size = view.checkpoint.size
            return [
                WitnessInUse(key, urls.get(key), anchored_size(view.state, key), size, rates.get(key))
                for key in access.usual_witnesses
            ]


class Authorities(_Attesters):
    """The RFC 3161 timestamp authorities of one ledger. They are the operator's, so a URL raises RefusedError."""

    def add(self, url: str, roots: File, *, timeout: float | None = None) -> Landed:
        """Have an authority stamp after every write, and return the anchor that it stamped.

        `roots` is a PEM file of its root certificates. It is added only if it answers now. Raises UnavailableError if
        it does not, and RefusedError if the URL, the file or its answer is wrong.
        """
        check_text(url=url)
        check_url(url)
        pem = "".join(root.public_bytes(Encoding.PEM).decode() for root in read_roots(Path(roots)))
        return self._add(Peers(authorities={url: pem}, timeouts=_timeouts(url, timeout)))

    def remove(self, url: str) -> None:
        """Stop calling the authority at this URL. Raises RefusedError unless the URL names exactly one."""
        check_text(url=url)
        access = file_access(self._access)
        peers = access.peers
        # Messages hide a URL's query, so the URL that they show must be enough.
        named = [url] if url in peers.authorities else [each for each in peers.authorities if shown_url(each) == url]
        if len(named) != 1:
            several = "several authorities here look like that; give the whole URL"
            problem = several if named else "no authority here has that URL"
            raise RefusedError(f"{problem}; there are: {listed(map(shown_url, peers.authorities))}")
        peers.without(named[0]).save(access.peers_path)
