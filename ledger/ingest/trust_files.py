"""A reader's own files: a policy, root certificates and a kept checkpoint."""

from codecs import BOM_UTF8, BOM_UTF16_LE
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.errors import RefusedError, located
from ledger.ingest.sources import read_bytes
from ledger.tlog.policy import Policy
from ledger.trust.beliefs import Trust

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

MAX_TRUST_BYTES = 1 << 20
File = str | PathLike[str]


def read_trust(policy: File | None = None, roots: File | None = None, checkpoint: File | None = None) -> Trust:
    with located(policy):
        # Names are opaque bytes to a policy, so they need not be UTF-8.
        parsed = Policy.parse(read_signed(Path(policy)).decode(errors="surrogateescape")) if policy else None
    with located(checkpoint):
        held = {"your checkpoint": read_signed(Path(checkpoint))} if checkpoint else {}
    return Trust(parsed, read_roots(Path(roots)) if roots else (), held)


def read_signed(path: Path, limit: int = MAX_TRUST_BYTES) -> bytes:
    """Read a C2SP text, less what Windows or a mail program adds. None of ours ends a line with white space."""
    data = read_bytes(path, limit)
    if data.startswith(BOM_UTF16_LE):
        raise RefusedError("it is UTF-16 text, as PowerShell's > writes; save it as UTF-8")
    return b"".join(line.rstrip() + b"\n" for line in data.removeprefix(BOM_UTF8).rstrip().split(b"\n"))


def read_roots(path: Path) -> list["Certificate"]:
    from ledger.trust.timestamps import parse_roots  # slow to import

    with located(path):
        return parse_roots(read_bytes(path, MAX_TRUST_BYTES))
