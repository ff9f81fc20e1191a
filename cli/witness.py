"""Commands to run a witness, and to use one."""

from contextlib import closing
from shlex import quote

import click

from ledger.client.local import FileAccess
from ledger.entries.anchors import anchored_size
from ledger.errors import RefusedError
from ledger.tlog.note import COSIGNER, ForeignKey, VerifierKey, parse_any_key
from ledger.urls import check_url, shown_url
from ledger.witness.cosigner import Cosigner
from ledger.witness.peers import Peers
from ledger.wording import listed

from .anchor import print_anchored
from .options import json_option, keyring, ledger_option, open_file, open_ledger, passphrase_option
from .printing.terminal import note, print_json, print_key, printable


@click.group()
def witness() -> None:
    """Run a witness for other people's ledgers, or use one for yours."""


@witness.command("init")
@click.option("--log", "logs", metavar="KEY", multiple=True, help="Follow a ledger: its `ledger key show --log`.")
@click.option("--name", help="The witness's name, such as example.com/witness. [a random one]")
@passphrase_option
@json_option
def init_witness(logs: tuple[str, ...], name: str | None, passphrase: bool, as_json: bool) -> None:
    """Make a witness in LEDGER_HOME, and print its key. Run it again to follow more ledgers."""
    keys = [VerifierKey.parse(log.strip()) for log in logs]
    cosigner = Cosigner.set_up(keyring(new_passphrase=passphrase), name)
    click.get_current_context().call_on_close(cosigner.close)
    for log in keys:
        cosigner.follow(log)
    print_key(cosigner.key, as_json)
    note(f"It follows: {listed(cosigner.followed())}. Start it with `ledger witness serve`.")


@witness.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=7380, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
def serve_witness(host: str, port: int) -> None:
    """Cosign checkpoints over the C2SP tlog-witness protocol, until stopped."""
    from ledger.serving import listen, serve_until_stopped, url_of  # slow to import
    from ledger.witness.server import application

    cosigner = Cosigner(keyring())
    with closing(cosigner), listen(host, port) as listener:
        url = url_of(listener)
        click.echo(printable(f"Listening at {url}"))
        note(f"A ledger's operator runs: ledger witness add {quote(cosigner.key.text)} {url}", wrap=False)
        serve_until_stopped(application(cosigner), listener)


@witness.command("add")
@click.argument("public", metavar="WITNESS_KEY")
@click.argument("url", type=check_url)
@ledger_option
@json_option
def add_witness(public: str, url: str, as_json: bool) -> None:
    """Have a witness cosign this ledger after every write. It is added only if it answers now."""
    key = parse_any_key(public.strip(), COSIGNER)
    if isinstance(key, ForeignKey):
        raise RefusedError(
            f"the key of {key.name} ({key.type_name}) cannot be used yet, because the ledger's format names witnesses "
            "only by Ed25519 keys. Ask its owner for its Ed25519 cosignature key"
        )
    print_anchored(open_file().anchor(Peers(witnesses={key.text: url})), as_json)


@witness.command("remove")
@click.argument("name")
@ledger_option
def remove_witness(name: str) -> None:
    """Stop calling a witness. A registered study still needs its own quorum."""
    access = open_file()
    peers = access.peers
    keys = {key.name: key.text for key in peers.witness_keys}
    if name not in keys:
        raise RefusedError(f"no witness here is named {shown_url(name)}; there are: {listed(keys)}")
    del peers.witnesses[keys[name]]
    peers.save(access.peers_path)


@witness.command("list")
@ledger_option
@json_option
def list_witnesses(as_json: bool) -> None:
    """List the witnesses that this ledger uses, and how much of it each has cosigned."""
    access = open_ledger().access
    # A server does not tell its witnesses' URLs.
    saved = access.peers.witnesses if isinstance(access, FileAccess) else {}
    urls = {key: shown_url(url) for key, url in saved.items()}
    with access.view() as view:
        size = view.checkpoint.size
        rows = [(key, urls.get(key), anchored_size(view.state, key)) for key in access.usual_witnesses]
    if as_json:
        print_json([{"key": key, "url": url, "cosigned_size": cosigned} for key, url, cosigned in rows])
        return
    for key, url, cosigned in rows:
        click.echo(f"{printable(key)}\n  {printable(url or 'It')} has cosigned {cosigned:,} of {size:,} entries")
