"""Opening a ledger by its path or URL. What is not given comes from the environment, as on the command line."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ledger.client.access import Access
from ledger.client.arguments import is_url
from ledger.client.book import Ledger
from ledger.client.known_servers import KnownServer, known_servers, read_token
from ledger.client.local import FileAccess
from ledger.errors import RefusedError
from ledger.keys import DEFAULT_KEY, Keyring, public_key, usual_home
from ledger.tlog.note import VerifierKey
from ledger.urls import shown_url
from ledger.wording import quoted

Where = str | PathLike[str]
Passphrase = str | Callable[[Path], str]  # or a function that is asked for that of a key file
_USUAL_FILE = "ledger.db"
_MISTYPED_URL = re.compile(r"^\s*https?:/|\?\w+=|^[^/\\]+:[^/\\]+@", re.IGNORECASE)


@dataclass(frozen=True)
class NewKey:
    """The `public_key` for an admin to enrol, and the `home` that holds its private half."""

    public_key: str
    home: Path


def open(
    where: Where | None = None,
    *,
    key: str | None = None,
    home: Where | None = None,
    token: str | None = None,
    passphrase: Passphrase | None = None,
    new_passphrase: str | None = None,
    warn: bool = True,
) -> Ledger:
    """Return the ledger at a path or URL. Nothing is read until it is used. Raises RefusedError for a malformed URL.

    The defaults are `usual_place`, LEDGER_KEY, LEDGER_HOME, LEDGER_TOKEN and LEDGER_PASSPHRASE, and then the key and
    token that `join` remembered. `passphrase` opens locked keys, and `new_passphrase` locks any that are made. Without
    `warn`, no AttentionWarning is given.
    """
    keyring = keyring_at(home, passphrase, new_passphrase)
    place = usual_place(where, home=home)
    known = (known_servers(keyring.home) if is_url(place) else {}).get(place.rstrip("/"), KnownServer())
    token = read_token(token or None, None) or known.token
    return Ledger(access_to(place, keyring, usual_key(key, known.key), token), warns=warn)


def create(
    path: Where | None = None,
    *,
    name: str | None = None,
    founder: str | None = None,
    key: str | None = None,
    home: Where | None = None,
    passphrase: Passphrase | None = None,
    new_passphrase: str | None = None,
) -> Ledger:
    """Make a ledger and any keys that it needs, and return it open. This is `open`, and then `Ledger.init`."""
    book = open(
        usual_place(path, joined=False), key=key, home=home, passphrase=passphrase, new_passphrase=new_passphrase
    )
    book.init(name=name, founder=founder)
    return book


def new_key(name: str | None = None, *, home: Where | None = None, new_passphrase: str | None = None) -> NewKey:
    """Make a signing key, and the sealing secret if there is none, and return the key's public half.

    The defaults are those of `open`. Raises RefusedError if the name is malformed, or already has a key.
    """
    name, keyring = usual_key(name), keyring_at(home, new_passphrase=new_passphrase)
    return NewKey(VerifierKey(name, public_key(keyring.new_member_key(name))).text, keyring.home)


def keyring_at(home: Where | None, passphrase: Passphrase | None = None, new_passphrase: str | None = None) -> Keyring:
    given = passphrase or os.environ.get("LEDGER_PASSPHRASE", "")
    return Keyring(usual_home(home), given if callable(given) else lambda path: given, new_passphrase or "")


def usual_place(given: Where | None = None, *, home: Where | None = None, joined: bool = True) -> str:
    """Return the path or URL that `open` would use: the one given, or LEDGER, or ledger.db.

    If there is no such file as ledger.db, it is the first server that `home` has `joined`, if any.
    """
    if given is not None:
        return os.fspath(given)
    if named := os.environ.get("LEDGER"):
        return named
    servers = known_servers(usual_home(home)) if joined and not os.path.lexists(_USUAL_FILE) else {}
    return next(iter(servers), _USUAL_FILE)


def usual_key(given: str | None, remembered: str | None = None) -> str:
    return (os.environ.get("LEDGER_KEY") or remembered or DEFAULT_KEY) if given is None else given


def access_to(where: str, keyring: Keyring, key: str, token: str | None = None) -> Access:
    if not is_url(where):
        # Messages show a path in full, so a mistyped URL with a token must not be taken for one.
        if _MISTYPED_URL.search(where) and not os.path.lexists(where):
            raise RefusedError(f"{quoted(shown_url(where))} is neither a file nor a URL like https://example.com")
        return FileAccess(Path(where).expanduser(), keyring, key)
    from ledger.client.remote import ServerAccess  # an HTTP client is slow to import

    return ServerAccess(where, keyring, key, token)
