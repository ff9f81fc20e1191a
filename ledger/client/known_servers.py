"""The servers that this home has joined, so that later commands need no options, and a server's URL and token."""

import os
import re
from pathlib import Path

import msgspec

from ledger.errors import RefusedError, located
from ledger.files import save_json
from ledger.ingest.sources import read_bytes
from ledger.ingest.trust_files import File
from ledger.urls import check_url, shown_url
from ledger.wording import quoted


class KnownServer(msgspec.Struct, frozen=True, omit_defaults=True):
    key: str | None = None  # the name of the key that signs there
    token: str | None = None


def known_servers(home: Path) -> dict[str, KnownServer]:
    """Return the servers by URL, in the order in which they were joined. Raises RefusedError if the file is damaged."""
    path = _path(home)
    try:
        is_there = os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises in a closed folder)
        return msgspec.json.decode(path.read_bytes(), type=dict[str, KnownServer]) if is_there else {}
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RefusedError(f"{path} is damaged; remove it, and run `ledger join` again") from error


def remember_server(home: Path, url: str, server: KnownServer) -> None:
    """Keep a server's key and token. One that names no key, as a witness's does not, leaves the known one."""
    known = known_servers(home)
    known[url] = KnownServer(server.key or known.get(url, server).key, server.token)
    save_json(_path(home), known)


def _path(home: Path) -> Path:
    return home / "servers.json"


def check_server_url(url: str) -> str:
    """Return a ledger's URL without its last slash. Raises RefusedError if it is malformed, or could hold a secret."""
    if re.search(r"[?#]|//[^/]*@", url):
        raise RefusedError(
            f"{quoted(shown_url(url))}: a ledger's URL has no user name, query or fragment. "
            "Give a read token in LEDGER_TOKEN"
        )
    return check_url(url).rstrip("/")


def read_token(token: str | None, file: File | None, public: bool = False) -> str | None:
    """Return a read token: the one given, or the text of a file, or else LEDGER_TOKEN unless the server is public."""
    if file and token is not None:
        raise RefusedError("give a token or a token_file, not both")
    if file:
        with located(file):
            return read_bytes(Path(file), 1 << 20).decode("utf-8-sig", "replace").strip()
    if token is not None or public:
        return token
    return os.environ.get("LEDGER_TOKEN", "").strip() or None
