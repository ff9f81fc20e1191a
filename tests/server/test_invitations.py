"""Inviting and joining, with a real server and real witnesses on loopback."""

import json
import socket
from contextlib import ExitStack

import pytest
from hypothesis import given

import ledger
from ledger.client.invitations import InvitationFile
from support import second_verifier
from support.copies import said, stranger
from support.desk import Desk
from support.fuzz import spliced
from support.served import Relay, Server, eventually, opened, size_of

TOKEN = "a-token-of-sixteen-or-more"


@pytest.fixture
def admin(desk, start, monkeypatch):
    """A new ledger, served behind a `relay`."""
    monkeypatch.chdir(desk.folder)
    desk.run("init")
    desk.relay = start(Relay, start(Server, desk).url)
    return desk


def invite(admin, *options, code=0):
    return admin.run("invite", "--url", admin.relay.url, "--folder", "sent", *options, code=code)


def newcomer(admin, name, monkeypatch):
    """Another machine, with no settings but its home, and `file` as it was sent."""
    other = stranger(admin, name)
    other.env["LEDGER"], other.file = "", admin.folder / "sent" / f"{name}.invitation"
    monkeypatch.chdir(other.folder)
    return other


@pytest.fixture
def ann(admin, monkeypatch):
    invite(admin, "--team=ann")
    return newcomer(admin, "ann", monkeypatch)


def states(admin):
    return {each["name"]: each["state"] for each in admin.json("invitation", "list")}


def free_url():
    with socket.create_server(("127.0.0.1", 0)) as held:
        return f"http://127.0.0.1:{held.getsockname()[1]}"


def test_a_team_joins_with_its_models_and_then_needs_no_options(admin, ann):
    assert ann.file.stat().st_mode & 0o077 == 0
    joined = ann.run("join", ann.file, "--model=old", "--model=new", "--key=work")
    later = ann.run("model", "register", "third")
    assert "first time" not in said(joined) + said(later)
    assert admin.json("member", "list")[1]["roles"] == ["team"]
    assert admin.json("verify")["kinds"] == {"genesis": 1, "invitation": 1, "join": 1, "model": 3}
    assert states(ann) == {"ann": "used"}
    assert "lacks the admin role" in said(ann.run("invite", "--admin=friend", code=2))
    assert second_verifier.verify(admin.path)[0] == 6


def test_an_invitation_ends_with_the_key_that_made_it(admin, ann, monkeypatch):
    admin.run("key", "rotate")
    assert "retired the key that made this invitation" in said(ann.run("join", ann.file, code=2))
    assert states(admin) == {"ann": "withdrawn"}
    monkeypatch.chdir(admin.folder)
    invite(admin, "--team=ann")
    ann.run("join", ann.file)


def test_a_ledger_of_ones_own_still_comes_before_the_joined_one(ann):
    ann.run("join", ann.file)
    ann.run("init")
    assert [each["name"] for each in ann.json("member", "list")] == ["founder"]
    assert "still use ledger.db" in said(ann.run("join", ann.file))


def test_a_lost_answer_is_harmless_even_after_expiry(admin, ann, impatient, monkeypatch):
    admin.relay.meddle = lambda exchange: exchange.path == "/v1/entries" and setattr(exchange, "status", 0)
    ann.run("join", ann.file, "--model=new", code=3)
    admin.relay.be_honest()
    later = ledger.times.now() + 8 * ledger.times.DAY
    monkeypatch.setattr("ledger.times.now", lambda: later)
    assert [each["kind"] for each in ann.json("join", ann.file, "--model=new")["entries"]] == ["join", "model"]
    assert size_of(admin) == 4


def test_an_invitation_works_once(admin, ann, monkeypatch):
    ann.run("join", ann.file)
    assert "someone else has joined" in said(newcomer(admin, "thief", monkeypatch).run("join", ann.file, code=2))
    assert "has already joined" in admin.refused("invitation", "withdraw", "ann")


def test_a_withdrawn_expired_or_replaced_invitation_is_refused_before_any_key_is_made(admin, clock, monkeypatch):
    clock.instant = 2 * 10**15
    invite(admin, "--team=ann", "--team=bob", "--oracle=cy", "--hours=1")
    assert admin.json("invitation", "withdraw", "ann") == admin.json("invitation", "withdraw", "ann")
    assert "no longer works" in said(invite(admin, "--team=cy"))
    old = (admin.folder / "sent/cy.invitation").rename(admin.folder / "old")
    invite(admin, "--team=cy")
    clock.instant += ledger.times.HOUR + 1
    assert states(admin) == {"ann": "withdrawn", "bob": "expired", "cy": "open"}
    for name, reason in {"ann": "withdrawn", "bob": "expired", "cy": "replaced"}.items():
        other = newcomer(admin, name, monkeypatch)
        assert reason in said(other.run("join", old if name == "cy" else other.file, code=2))
        assert not (other.home / "keys").exists()


def test_repeating_an_invitation_keeps_the_file_that_was_sent(admin, ann, monkeypatch):
    sent = ann.file.read_bytes()
    monkeypatch.chdir(admin.folder)
    invite(admin, "--team=ann")
    assert (ann.file.read_bytes(), size_of(admin)) == (sent, 2)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("", "name someone"),
        ("--team=ann --team=founder", "already a member"),
        ("--team=ann --team=a/b", "cannot name a member"),
        ("--team=ann --team=Ann", "share one file"),
        ("--team=ann --team=notes", "not overwritten"),
        ("--team=ann --hours=0", "hours"),
        ("--witness=w", "give each witness once"),
        ("--witness=w=ftp://host", "not a URL"),
        ("--team=w --witness=w=http://127.0.0.1:1", "as a member and as a witness"),
    ],
)
def test_a_bad_request_logs_none_of_its_invitations(admin, options, reason):
    (admin.folder / "sent").mkdir()
    admin.file("sent/notes.invitation", "mine")
    assert reason in said(invite(admin, *options.split(), code=2))
    assert size_of(admin) == 1


def test_a_taken_model_name_or_an_edited_role_does_not_spend_the_invitation(admin, ann):
    admin.run("model", "register", "taken")
    assert "already holds the model" in said(ann.run("join", ann.file, "--model=taken", code=2))
    ann.file.write_text(json.dumps(json.loads(ann.file.read_text()) | {"roles": ["admin"]}))
    assert "not those that the admin logged" in said(ann.run("join", ann.file, code=2))
    assert states(admin) == {"ann": "open"}


def test_another_ledger_at_the_address_is_caught_at_first_contact_and_later(admin, ann, start):
    (other := stranger(admin, "impostor")).run(
        "init", "--name", admin.json("key", "show", "--log")["key"].split("+")[0]
    )
    real, false = admin.relay.target, start(Server, other).url
    admin.relay.target = false
    assert "Do not use this server" in said(ann.run("join", ann.file, code=1))
    assert not admin.relay.sent("/v1/entries")
    admin.relay.target = real
    ann.run("join", ann.file)
    admin.relay.target = false
    ann.run("model", "register", "new", code=1)


def test_the_secret_never_reaches_the_server_or_the_terminal(admin, ann):
    secret, printed = json.loads(ann.file.read_text())["secret"], said(ann.run("join", ann.file))
    sent = [f"{each.target} {each.request}" for each in admin.relay.exchanges]
    assert not any(secret in text for text in [*sent, printed, repr(InvitationFile.read(ann.file))])


def test_the_read_token_is_passed_on_and_kept_for_that_server(desk, start, monkeypatch):
    desk.run("init")
    url = start(Server, desk, token=TOKEN).url
    desk.run(
        "invite", "--team=ann", "--url", url, "--folder", desk.folder / "sent", "--token-file", desk.file("t", TOKEN)
    )
    ann = newcomer(desk, "ann", monkeypatch)
    ann.run("join", ann.file)
    ann.run("model", "register", "new")
    assert "read token" in said(ann.run("member", "list", "--ledger", start(Server, desk, token=TOKEN).url, code=2))


def test_witnesses_are_added_at_the_operators_urls_which_stay_out_of_the_log(admin, tmp_path):
    urls = {"example.org/w": free_url(), "w2": free_url()}
    with opened(admin) as book, ExitStack() as running:
        invited = book.invitations.make(witnesses=urls, url=admin.relay.url)
        for number, each in enumerate(invited):
            joined = ledger.join(each.file, serve=True, home=tmp_path / str(number))
            running.enter_context(joined.server)
            assert not joined.attention
        assert {each.key.split("+")[0]: each.url for each in book.witnesses.list()} == urls
        assert [each.name for each in book.members()] == ["founder"]
        book.witnesses.remove("w2")
        with pytest.warns(ledger.AttentionWarning, match="does not call this witness"):
            assert ledger.join(invited[1].file, home=tmp_path / "1").attention
        assert len(book.witnesses.list()) == 1
        assert not any("127.0.0.1" in str(book.log.show(index).body) for index in range(size_of(admin)))


def test_a_witness_that_locks_its_new_key_serves_without_giving_the_passphrase_twice(admin, tmp_path):
    invite(admin, f"--witness=w={free_url()}")
    joined = ledger.join(admin.folder / "sent/w.invitation", serve=True, home=tmp_path / "w", new_passphrase="sesame")
    with joined.server:
        assert not joined.attention
    with pytest.raises(ledger.RefusedError, match="needs its passphrase"):
        ledger.witness_server(home=tmp_path / "w")


def test_a_witness_that_is_invited_as_a_mirror_holds_every_entry(admin, tmp_path):
    invite(admin, f"--mirror=m={free_url()}")
    joined = ledger.join(admin.folder / "sent/m.invitation", serve=True, home=tmp_path / "m")
    with joined.server:
        assert not joined.attention
        admin.run("model", "register", "new")
        assert [each["held_size"] for each in admin.json("mirror", "list")] == [size_of(admin)]
    assert admin.json("witness", "list")[0]["cosigned_size"] == size_of(admin) - 1


def test_a_witness_that_starts_late_is_added_when_it_answers(desk, start, tmp_path, monkeypatch):
    monkeypatch.setattr("ledger.server.sequencer.RETRY_SECONDS", 0.05)
    desk.run("init")
    url = free_url()
    desk.run("invite", f"--witness=w={url}", "--url", start(Server, desk).url, "--folder", desk.folder)
    joined = ledger.join(desk.folder / "w.invitation", home=tmp_path / "w", warn=False)
    assert "w was not added" in joined.attention[0]
    with ledger.witness_server(port=int(url.rpartition(":")[2]), home=tmp_path / "w") as server:
        server.start()
        eventually(lambda: desk.json("witness", "list"))


def test_an_admin_elsewhere_cannot_name_a_host_for_the_operator_to_call(admin, monkeypatch):
    invite(admin, "--admin=ada")
    ada = newcomer(admin, "ada", monkeypatch)
    ada.run("join", ada.file)
    assert "needs the path of its file" in said(ada.run("invite", f"--witness=w={free_url()}", code=2))
    ada.run("invite", "--team=bob")
    assert InvitationFile.read(ada.folder / "bob.invitation").server == admin.relay.url


def test_a_damaged_invitation_is_refused_without_being_quoted(tmp_path):
    desk = Desk(tmp_path)
    desk.run("init")
    desk.run("invite", "--team=ann", "--url=http://127.0.0.1:1", "--folder", tmp_path)
    text = (tmp_path / "ann.invitation").read_text()
    whole = InvitationFile.read(tmp_path / "ann.invitation")
    for encoding in ("utf-8-sig", "utf-16"):
        assert InvitationFile.read(desk.file("saved", text.replace("\n", "\r\n").encode(encoding))) == whole

    @given(spliced(text))
    def check(damaged):
        try:
            outcome = InvitationFile.read(desk.file("damaged", damaged)).log
        except ledger.RefusedError as error:
            outcome = str(error).rpartition("; ")[2]
        assert outcome in (whole.log, "ask for the file again")

    check()
