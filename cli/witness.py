"""Commands to run a witness, and to use one."""

from contextlib import closing
from shlex import quote

import click

from ledger.anchoring.peers import Peers, check_url
from ledger.errors import RefusedError
from ledger.kinds.anchors import anchored_size
from ledger.tlog.note import COSIGNER, VerifierKey
from ledger.witness.cosigner import Cosigner
from ledger.wording import listed

from .anchor import finish_anchor
from .options import json_option, keyring, ledger_option, open_ledger, passphrase_option
from .terminal import note, print_json, print_key, printable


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
    from ledger.witness.server import listen, server  # slow to import

    cosigner = Cosigner(keyring())
    with closing(cosigner), listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        click.echo(printable(f"Listening at {url}"))
        note(f"A ledger's operator runs: ledger witness add {quote(cosigner.key.text)} {url}", wrap=False)
        server(cosigner).run([listener])


@witness.command("add")
@click.argument("public", metavar="WITNESS_KEY")
@click.argument("url", type=check_url)
@ledger_option
@json_option
def add_witness(public: str, url: str, as_json: bool) -> None:
    """Have a witness cosign this ledger after every write. It is added only if it answers now."""
    key = VerifierKey.parse(public.strip(), COSIGNER)
    finish_anchor(open_ledger(), as_json, Peers(witnesses={key.text: url}))


@witness.command("remove")
@click.argument("name")
@ledger_option
def remove_witness(name: str) -> None:
    """Stop calling a witness. A registered study still needs its own quorum."""
    ledger = open_ledger()
    keys = {key.name: key.text for key in ledger.peers.witness_keys}
    if name not in keys:
        raise RefusedError(f"no witness here is named {name}; there are: {listed(keys)}")
    del ledger.peers.witnesses[keys[name]]
    ledger.peers.save(ledger.peers_path)


@witness.command("list")
@ledger_option
@json_option
def list_witnesses(as_json: bool) -> None:
    """List the witnesses that this ledger uses, and how much of it each has cosigned."""
    ledger = open_ledger()
    with ledger.snapshot() as snapshot:
        size = snapshot.checkpoint.size
        rows = [(key, url, anchored_size(snapshot.state, key)) for key, url in ledger.peers.witnesses.items()]
    if as_json:
        print_json([{"key": key, "url": url, "cosigned_size": cosigned} for key, url, cosigned in rows])
        return
    for key, url, cosigned in rows:
        click.echo(f"{printable(key)}\n  {printable(url)}, has cosigned {cosigned:,} of {size:,} entries")
