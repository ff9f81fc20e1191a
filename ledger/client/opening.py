"""Opening a ledger by its path or URL. What is not given comes from the environment, as on the command line."""

import os
import re
from os import PathLike
from pathlib import Path

from ledger.client.access import Access
from ledger.client.book import Ledger
from ledger.client.local import FileAccess, found_ledger
from ledger.errors import RefusedError
from ledger.keys import DEFAULT_KEY, Keyring, usual_home
from ledger.urls import shown_url
from ledger.wording import quoted

Where = str | PathLike[str]
_MISTYPED_URL = re.compile(r"^\s*https?:/|\?\w+=|^[^/\\]+:[^/\\]+@", re.IGNORECASE)


def open(
    where: Where | None = None,
    *,
    key: str | None = None,
    home: Where | None = None,
    token: str | None = None,
    passphrase: str | None = None,
) -> Ledger:
    """Open the ledger at a path or URL. Nothing is read until it is used.

    The defaults are LEDGER or ledger.db, LEDGER_KEY, LEDGER_HOME, LEDGER_TOKEN and LEDGER_PASSPHRASE.
    """
    secret = passphrase or os.environ.get("LEDGER_PASSPHRASE", "")
    keyring = Keyring(usual_home(home), lambda path: secret)
    return Ledger(access_to(usual_place(where), keyring, usual_key(key), token))


def create(
    path: Where | None = None,
    *,
    name: str | None = None,
    founder: str | None = None,
    key: str | None = None,
    home: Where | None = None,
) -> Ledger:
    """Make a ledger and any keys that it needs, as `ledger init` does, and open it."""
    book = open(path, key=key, home=home)
    found_ledger(file_access(book.access), name, founder)
    return book


def usual_place(given: Where | None) -> str:
    return (os.environ.get("LEDGER") or "ledger.db") if given is None else os.fspath(given)


def usual_key(given: str | None) -> str:
    return (os.environ.get("LEDGER_KEY") or DEFAULT_KEY) if given is None else given


def access_to(where: str, keyring: Keyring, key: str, token: str | None = None) -> Access:
    if not is_url(where):
        # Messages show a path in full, so a mistyped URL with a token must not be taken for one.
        if _MISTYPED_URL.search(where) and not os.path.lexists(where):
            raise RefusedError(f"{quoted(shown_url(where))} is neither a file nor a URL like https://example.com")
        return FileAccess(Path(where).expanduser(), keyring, key)
    from ledger.client.remote import ServerAccess  # an HTTP client is slow to import

    return ServerAccess(where, keyring, key, token or os.environ.get("LEDGER_TOKEN", "").strip())


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", text))


def file_access(access: Access) -> FileAccess:
    if not isinstance(access, FileAccess):
        raise RefusedError("this is for the ledger's operator, and needs the path of its file in place of a URL")
    return access
