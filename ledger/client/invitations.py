"""`Ledger.invitations`: an admin's side of inviting, and the operator's of taking on a witness that has joined."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from ledger import times
from ledger.client.access import Access, Landed
from ledger.client.arguments import check_choice, texts, whole_number
from ledger.client.drafts import Draft, Signing, View
from ledger.client.keywords import check_text
from ledger.client.known_servers import check_server_url, read_token
from ledger.client.local import FileAccess, file_access
from ledger.client.mirrors import Mirrors, mirror_url
from ledger.entries.base import ROLES, Role
from ledger.entries.invitations import INVITATIONS, Cancellation, Invitation, Join, lapsed_by
from ledger.entries.members import retired_by
from ledger.errors import LedgerError, RefusedError, VerificationError, located
from ledger.files import save_json
from ledger.ingest.sources import read_bytes
from ledger.ingest.trust_files import File
from ledger.keys import PrivateKey, public_key
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.urls import check_url
from ledger.witness.peers import Peers

_MOST_HOURS = 90 * 24
_MAX_FILE_BYTES = 1 << 20


class InvitationFile(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What an admin sends to a newcomer. The ledger's entry, and not this, says what the `secret` gives."""

    invitation: Literal[1]
    name: str
    roles: tuple[Role, ...]
    server: str
    log: str
    checkpoint: str
    secret: bytes
    token: str | None = None
    witness_url: str | None = None
    mirror: bool = False

    def __repr__(self) -> str:
        return f"<InvitationFile of {self.name}>"

    @classmethod
    def read(cls, path: Path) -> "InvitationFile":
        """Raises RefusedError, which never quotes the file, unless it is a whole invitation."""
        with located(path):
            content = read_bytes(path, _MAX_FILE_BYTES)
            with suppress(ValueError, msgspec.DecodeError, RecursionError, RefusedError, VerificationError):
                found = msgspec.convert(json.loads(content), cls)  # which reads any Unicode encoding
                _ = found.one_time_key, found.pinned, check_server_url(found.server)
                check_url(found.witness_url or found.server)
                return found
            raise RefusedError("it is not an invitation as `ledger invite` writes one; ask for the file again")

    @property
    def one_time_key(self) -> PrivateKey:
        return PrivateKey.from_private_bytes(self.secret)

    @property
    def pinned(self) -> tuple[VerifierKey, Checkpoint]:
        log = VerifierKey.parse(self.log)
        return log, Checkpoint.open(self.checkpoint.encode(), log)


@dataclass(frozen=True)
class Invited:
    """The entry of an invitation, and the `file` to send to the one whom it names."""

    name: str
    file: Path
    landed: Landed


@dataclass(frozen=True)
class InvitationStatus:
    """The newest invitation of a name. A witness's has no `roles`."""

    name: str
    roles: tuple[Role, ...]
    expires: str
    state: Literal["open", "used", "withdrawn", "expired"]


class Invitations:
    """The invitations of one ledger. Making and withdrawing them needs the role of admin."""

    def __init__(self, access: Access, warned: Callable[[Landed, int], Landed]) -> None:
        self._access, self._warned = access, warned

    def make(
        self,
        members: Mapping[Role, str | Iterable[str]] | None = None,
        witnesses: Mapping[str, str] | None = None,
        *,
        mirrors: Mapping[str, str] | None = None,
        url: str | None = None,
        hours: int = 7 * 24,
        folder: File = ".",
        token: str | None = None,
        token_file: File | None = None,
    ) -> list[Invited]:
        """Log an invitation for each name, and write its file in `folder`. All are checked before the first is logged.

        `members` has the names for each role, and `witnesses` the URL of each name, which only the operator may give.
        `mirrors` are further witnesses, which also store the whole log. `url` is where the newcomers reach the server.
        The files hold its read token, found as `scoring.server` finds it. A repeat keeps each invitation that is open
        and still has its file, and replaces the others.
        """
        access, mirrors = self._access, {name: mirror_url(each) for name, each in (mirrors or {}).items()}
        witnesses = {**(witnesses or {}), **mirrors}
        roles = _roles_by_name(members or {}, witnesses)
        if witnesses:
            file_access(access)
        if url is None and isinstance(access, FileAccess):
            raise RefusedError("give the address at which they will reach `ledger serve`, as --url")
        server = check_server_url(url or str(access))
        token = read_token(token, token_file) or getattr(access, "token", None)
        expires = times.now() + whole_number("hours", hours, 1, _MOST_HOURS) * times.HOUR
        paths = {name: Path(folder, re.sub(r"[^\w.-]", "_", name)[:64] + ".invitation") for name in roles}
        if len({str(path).lower() for path in paths.values()}) < len(paths):
            raise RefusedError("two of those names would share one file; invite them into different folders")
        keys = {name: self._key_for(path, name, roles[name]) for name, path in paths.items()}
        drafters = {
            name: partial(_draft_invitation, Invitation(name, public_key(key), expires, roles[name]))
            for name, key in keys.items()
        }
        access.rehearse(*drafters.values())
        Path(folder).mkdir(parents=True, exist_ok=True)
        invited = []
        for name, key in keys.items():
            landed = access.write("admin", drafters[name])
            if name in witnesses:
                _expect_witness(file_access(access), _Expected(name, public_key(key), witnesses[name], name in mirrors))
            with access.view() as view:
                pin = view.log.text, view.checkpoint.note.decode()
            file = InvitationFile(1, name, roles[name], server, *pin, key.private_bytes_raw(), token)
            save_json(paths[name], replace(file, witness_url=witnesses.get(name), mirror=name in mirrors))
            notes = [f"{paths[name]} also holds the server's read token."] if token else []
            invited.append(Invited(name, paths[name], landed.adding(notes)))
        for each in invited:  # last, so that a warning which is raised as an error loses no file
            self._warned(each.landed, 3)
        return invited

    def withdraw(self, name: str) -> Landed:
        """Cancel the invitation of a name. Raises RefusedError if there is none, or if it has been used."""
        check_text(name=name)
        return self._warned(self._access.write("admin", partial(_draft_cancellation, name)), 3)

    def list(self) -> list[InvitationStatus]:
        """Return the newest invitation of each name, and what has become of it."""
        with self._access.view() as view:
            return [_status(view, record.body) for record in INVITATIONS.all(view.state)]

    def _key_for(self, path: Path, name: str, roles: tuple[Role, ...]) -> PrivateKey:
        """Return the one-time key in a file, if this request repeats the one that wrote it, and otherwise a new one."""
        if not path.exists():
            return PrivateKey.generate()
        with suppress(RefusedError):
            if ((file := InvitationFile.read(path)).log, file.name) == (self._access.log.text, name):
                with self._access.view() as view:
                    known = INVITATIONS.get(view.state, name)
                    is_same = known and (known.body.key, known.body.roles) == (public_key(file.one_time_key), roles)
                    is_open = known and _status(view, known.body).state == "open"
                return file.one_time_key if is_same and is_open else PrivateKey.generate()
        raise RefusedError(f"{path} exists and is not an invitation of {name} to this ledger, so it is not overwritten")


def _roles_by_name(
    members: Mapping[Role, str | Iterable[str]], witnesses: Mapping[str, str]
) -> dict[str, tuple[Role, ...]]:
    roles: defaultdict[str, set[Role]] = defaultdict(set)
    for role, names in members.items():
        check_choice("role", role, ROLES)
        for name in texts(role, names):
            roles[name].add(role)
    for name, url in witnesses.items():
        check_text(witness=name, url=url)
        check_url(url)
        if roles[name]:
            raise RefusedError(f"{name} is named as a member and as a witness; give the witness another name")
    if not roles:
        raise RefusedError("name someone to invite, such as with --team NAME")
    return {name: tuple(sorted(each)) for name, each in roles.items()}


def _draft_invitation(invitation: Invitation, view: View, signing: Signing) -> Draft:
    known = INVITATIONS.get(view.state, invitation.name)
    if known and known.body.key == invitation.key:
        return Draft(known.entry)
    if known and _status(view, known.body).state == "open":
        return Draft(invitation, (f"The earlier invitation of {invitation.name} no longer works.",))
    return Draft(invitation)


def _draft_cancellation(name: str, view: View, signing: Signing) -> Draft:
    invitation = INVITATIONS.require(view.state, name).body
    if _status(view, invitation).state == "used":
        remedy = "ledger key revoke" if invitation.roles else "ledger witness remove"
        raise RefusedError(f"{name} has already joined; see `{remedy}`")
    return Draft(retired_by(view.state, invitation.key) or Cancellation(name, invitation.key))


def join_by(view: View, one_time_key: bytes) -> tuple[int, Join] | None:
    """Return the entry that used an invitation, with its position, if one has."""
    position = retired_by(view.state, one_time_key)
    return (position, body) if position and isinstance(body := view.entry(position).body, Join) else None


def _status(view: View, invitation: Invitation) -> InvitationStatus:
    status = partial(InvitationStatus, invitation.name, invitation.roles, invitation.until)
    if retired_by(view.state, invitation.key):
        return status("used" if join_by(view, invitation.key) else "withdrawn")
    if lapsed_by(view.state, invitation.key):
        return status("withdrawn")
    return status("expired" if times.now() > invitation.expires else "open")


class _Expected(msgspec.Struct, frozen=True):
    """The URL that the operator named for an invited witness. Like every witness's, it stays out of the ledger."""

    name: str
    one_time_key: bytes
    url: str
    is_mirror: bool


def _expected_in(access: FileAccess) -> Path:
    return access.peers_path.with_suffix(".invited")


def _expect_witness(access: FileAccess, expected: _Expected) -> None:
    access.keyring.make_folder(_expected_in(access))
    save_json(_expected_in(access) / f"{expected.one_time_key.hex()}.json", expected)


def add_joined_witnesses(access: FileAccess, only: str | None = None) -> list[str]:
    """Add each invited witness that has joined, or `only` one, at the operator's URL for it. Return why any was not.

    Each is added once, so a repeated join cannot bring back a witness that the operator has removed.
    """
    problems = []
    for path in sorted(_expected_in(access).glob("*.json")):
        try:
            expected = msgspec.json.decode(path.read_bytes(), type=_Expected)
            with access.view() as view:
                newest = INVITATIONS.require(view.state, expected.name).body
                joined = join_by(view, expected.one_time_key)
            if newest.key != expected.one_time_key or times.now() > newest.expires:
                path.unlink()
            elif joined and only in (None, expected.name):
                if expected.is_mirror:  # first, because it cosigns only what it holds
                    Mirrors(access).add(expected.url)
                access.anchor(Peers(witnesses={joined[1].witness.text: expected.url}))
                path.unlink()
        except (LedgerError, msgspec.DecodeError) as error:
            problems.append(f"{error}. The server tries again until the invitation expires.")
    return problems
