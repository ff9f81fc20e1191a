"""`Ledger.mirrors`: those who store every entry before any witness is asked to cosign it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

from ledger.client.access import Access
from ledger.client.keywords import check_text
from ledger.client.local import file_access
from ledger.errors import LedgerError, RefusedError
from ledger.progress import Progress, unwatched
from ledger.urls import check_url, shown_url
from ledger.wording import listed, quoted

MAX_MIRRORS = 8
_LISTING_SECONDS = 5


@dataclass(frozen=True)
class MirrorInUse:
    """A mirror that holds the first `held_size` of the log's `size` entries, or else has a `problem`."""

    url: str
    held_size: int | None
    size: int
    problem: str | None = None


@dataclass(frozen=True)
class Mirrors:
    """The mirrors of one ledger. They are the operator's, so a ledger at a URL raises RefusedError."""

    _access: Access

    def add(self, url: str, progress: Progress = unwatched) -> MirrorInUse:
        """Upload the whole log to the witness at this URL, and from then on every new entry. Its owner can read them.

        It is added only if it takes the log now. Raises UnavailableError if it does not answer, and RefusedError if
        it does not mirror this ledger.
        """
        from ledger.client.mirror_client import MirrorClient  # an HTTP client is slow to import

        url, access = mirror_url(url), file_access(self._access)
        if len({*access.peers.mirrors, url}) > MAX_MIRRORS:
            raise RefusedError(f"a ledger may use {MAX_MIRRORS} mirrors at most")
        access.check_can_write()
        with closing(MirrorClient(url, access.log_key)) as mirror, prefixed(f"{url} was not added"):
            mirror.upload(access.snapshot, progress)
        peers = access.peers  # read again, because the upload may have been long
        peers.mirrors = [*dict.fromkeys([*peers.mirrors, url])]
        peers.save(access.peers_path)
        return MirrorInUse(url, mirror.checkpoint.size, mirror.checkpoint.size)

    def remove(self, url: str) -> None:
        """Stop uploading to a mirror, which keeps what it has. Raises RefusedError if none has this URL."""
        url, access = mirror_url(url), file_access(self._access)
        peers = access.peers
        if url not in peers.mirrors:
            raise RefusedError(f"no mirror here has that URL; there are: {listed(peers.mirrors)}")
        peers.mirrors.remove(url)
        peers.save(access.peers_path)

    def list(self) -> list[MirrorInUse]:
        """Ask each mirror how much of the log it holds."""
        from ledger.client.mirror_client import MirrorClient

        access, found = file_access(self._access), []
        with access.snapshot() as snapshot:
            size = snapshot.size()
        for url in access.peers.mirrors:
            with closing(MirrorClient(url, access.log_key, _LISTING_SECONDS)) as mirror:
                try:
                    found.append(MirrorInUse(url, mirror.read_head(), size))
                except LedgerError as error:
                    found.append(MirrorInUse(url, None, size, str(error)))
        return found


def mirror_url(url: str) -> str:
    """Return a mirror's URL as it is kept. Raises RefusedError if it is malformed."""
    check_text(url=url)
    if shown_url(check_url(url)) != url:
        raise RefusedError(f"{quoted(shown_url(url))}: the URL of a mirror or a copy has no query or fragment")
    return url.rstrip("/").removesuffix("/add-checkpoint")


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    """Say whom any error in the block is about, and keep its type and evidence."""
    try:
        yield
    except LedgerError as error:
        error.args = (f"{prefix}: {error}",)
        raise
