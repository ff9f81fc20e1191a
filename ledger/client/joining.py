"""A newcomer's side of an invitation: its keys, the pin of the log's key, and the entry that joins."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from ledger import times
from ledger.client.access import Landed
from ledger.client.arguments import texts
from ledger.client.drafts import Draft, Signing, View
from ledger.client.invitations import InvitationFile, join_by
from ledger.client.known_servers import KnownServer, read_token, remember_server
from ledger.client.messages import USUAL_MIRROR_LIMIT, Question
from ledger.client.opening import Passphrase, Where, keyring_at, usual_key, usual_place
from ledger.client.registrations import draft_model
from ledger.client.remote import ServerAccess
from ledger.client.server_view import ServerView
from ledger.client.servers import WITNESS_PORT, Server, witness_server_of
from ledger.entries.base import ANYONE, Role
from ledger.entries.invitations import Join, open_invitation
from ledger.entries.members import holder_of
from ledger.entries.models import Model
from ledger.errors import AttentionWarning, NotAllowedError, RefusedError
from ledger.keys import Keyring, PrivateKey, public_key
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner

_WHOSE = "the invitation's checkpoint"
_NOT_THAT_LEDGER = "Do not use this server, and tell the admin who invited you"


@dataclass(frozen=True)
class Joined:
    """A member, or with no `roles` a witness, of the ledger at `url`, whose key `log` is now pinned.

    `landed` has the entry that joined, and then those of any models. A witness's `server` is the caller's to close.
    """

    name: str
    roles: tuple[Role, ...]
    url: str
    log: str
    public_key: str
    home: Path
    landed: list[Landed]
    notes: tuple[str, ...]
    attention: tuple[str, ...]
    server: Server | None = None


class _InvitedAccess(ServerAccess):
    """The server that an invitation names, held to its checkpoint, and written to with its one-time key."""

    def __init__(self, file: InvitationFile, keyring: Keyring) -> None:
        super().__init__(file.server, keyring, token=file.token or read_token(None, None))
        self._file = file

    def _first_view(self, held: Mapping[str, bytes], question: Question) -> ServerView:
        return ServerView(self._http, held, self._pins, question)  # and never plain files, which nobody can join

    def _open(self, study: str | None, to_sign: bool) -> ServerView:
        # This comes before anything is remembered, so that an impostor's key is never pinned.
        view = super()._open(study, to_sign=False)
        view.hold_to(self._file.checkpoint.encode(), _WHOSE, _NOT_THAT_LEDGER)
        if view.log.text != self._file.log:
            raise RefusedError(f"the server's log key is not the invitation's. {_NOT_THAT_LEDGER}")
        self._notes = []  # nothing was taken on trust
        return view

    def _signer(self, view: View, role: Role | None) -> tuple[PrivateKey, str]:
        return self._file.one_time_key, ANYONE


def join(
    invitation: Where,
    *,
    models: str | Iterable[str] = (),
    serve: bool = False,
    host: str = "127.0.0.1",
    port: int | None = None,
    key: str | None = None,
    home: Where | None = None,
    passphrase: Passphrase | None = None,
    new_passphrase: str | None = None,
    warn: bool = True,
) -> Joined:
    """Use an invitation's file: make any keys that are needed, pin the log's key, join, and remember the server.

    A team may register `models`. A witness is added once it answers, so it may first `serve`, in a background thread,
    by default on the port of the URL that it was invited with. The other keywords are those of `open`. A repeat is
    harmless. Raises NotAllowedError if the invitation is spent, and ForkError if the server has another ledger.
    """
    file, keyring = InvitationFile.read(Path(invitation)), keyring_at(home, passphrase, new_passphrase)
    drafters = [partial(draft_model, Model(name)) for name in dict.fromkeys(texts("models", models))]
    if drafters and "team" not in file.roles:
        raise RefusedError("only a team registers models, and this invitation is not a team's")
    if serve and file.roles:
        raise RefusedError("only a witness serves, and this invitation is not a witness's")
    key_name, server = usual_key(key), None
    with _InvitedAccess(file, keyring) as access, ExitStack() as on_failure:
        with access.view() as view:
            is_new = not join_by(view, one_time := public_key(file.one_time_key))
            if is_new and open_invitation(view.state, one_time, times.now()).roles != file.roles:
                raise RefusedError(f"{invitation}: its roles are not those that the admin logged")
        if is_new and drafters:
            access.rehearse(*drafters)  # so that a name which is taken costs nothing
        own = _member_keys(keyring, key_name) if file.roles else [_witness_key(keyring, file)]
        if serve:
            port = _usual_port(file) if port is None else port
            server = on_failure.enter_context(witness_server_of(keyring, host, port))
            server.start()
        landed = [access.write(None, partial(_draft_join, file, [each.key for each in own]))]
        remember_server(keyring.home, access.url, KnownServer(key_name if file.roles else None, file.token))
        with ServerAccess(access.url, keyring, key_name, access.token) as as_member:
            landed += [as_member.write("team", drafter) for drafter in drafters]
        attention = tuple(text for each in landed for text in each.attention)
        if not (file.roles or attention or own[0].text in access.usual_witnesses):
            attention = ("The server does not call this witness. Its operator can add it with `ledger witness add`.",)
        on_failure.pop_all()
    notes = [text for each in landed for text in each.notes]
    if file.mirror:
        notes.append("This witness also keeps a copy of the ledger. `ledger witness init --mirror-limit` bounds it.")
    if (usual := usual_place(home=home)).rstrip("/") != access.url:
        notes.append(f"Commands here still use {usual}. For this ledger, pass --ledger {access.url}")
    for text in attention if warn else ():
        warnings.warn(text, AttentionWarning, stacklevel=2)
    facts = file.name, file.roles, access.url, file.log, own[0].text, keyring.home
    return Joined(*facts, landed, tuple(notes), attention, server)


def _member_keys(keyring: Keyring, name: str) -> list[VerifierKey]:
    if not keyring.member_path(name).exists():
        keyring.new_member_key(name)
    return [VerifierKey(name, public_key(each)) for each in keyring.member_keys(name)]


def _witness_key(keyring: Keyring, file: InvitationFile) -> VerifierKey:
    with closing(Cosigner.set_up(keyring, file.name)) as cosigner:
        cosigner.follow(log := VerifierKey.parse(file.log))
        if file.mirror and log.key.hex() not in cosigner.mirrored():  # a repeat keeps a limit that its owner has set
            cosigner.mirror(log, USUAL_MIRROR_LIMIT << 20)
        return cosigner.key


def _usual_port(file: InvitationFile) -> int:
    """Return the port of the witness's URL, unless that is a proxy's."""
    parts = urlsplit(file.witness_url or "")
    return parts.port if parts.scheme == "http" and parts.port else WITNESS_PORT


def _draft_join(file: InvitationFile, own_keys: list[bytes], view: View, signing: Signing) -> Draft:
    if joined := join_by(view, public_key(file.one_time_key)):
        if joined[1].key not in own_keys:
            raise NotAllowedError(
                f"entry {joined[0]} has used this invitation for a key that is not here. If that was you, check "
                "LEDGER_HOME and --key. If not, tell the admin at once, because someone else has joined in your name"
            )
        return Draft(joined[0])
    if file.roles and (holder := holder_of(view.state, own_keys[0])):
        raise RefusedError(f"your key already belongs to {holder} in this ledger; make another with --key NAME")
    return Draft(Join(file.name, own_keys[0]))
