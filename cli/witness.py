"""Commands to run a witness, and to use one."""

from shlex import quote
from typing import Any

import click

import ledger
from ledger.wording import counted, listed

from .anchor import print_anchored, timeout_option
from .options import json_option, ledger_option, new_passphrase, open_ledger, passphrase_of, passphrase_option
from .printing.terminal import note, print_json, print_key, printable


@click.group()
def witness() -> None:
    """Run a witness for others, or use one for your ledger."""


@witness.command("init")
@click.option("--log", "logs", metavar="KEY", multiple=True, help="Follow a ledger: its `ledger key show --log`.")
@click.option("--name", help="The witness's name, such as example.com/witness. [a random one]")
@click.option(
    "--mirror/--no-mirror", default=None, help="Also keep a whole copy of those ledgers, and cosign only what it holds."
)
@click.option(
    "--mirror-limit",
    default=ledger.USUAL_MIRROR_LIMIT,
    show_default=True,
    type=click.IntRange(1),
    metavar="MIB",
    help="How large each copy may grow.",
)
@passphrase_option
@json_option
def init_witness(logs: tuple[str, ...], passphrase: bool, as_json: bool, **settings: Any) -> None:
    """Make a witness in LEDGER_HOME, and print its key. Run it again to follow more ledgers."""
    made = ledger.init_witness(logs, passphrase=passphrase_of, new_passphrase=new_passphrase(passphrase), **settings)
    print_key(made.key, as_json)
    note(f"It follows: {listed(made.follows)}. Start it with `ledger witness serve`.")
    for name, path in made.mirrors.items():
        note(f"It mirrors {name} in {path}, once that ledger's operator runs `ledger mirror add`.", wrap=False)


@witness.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=7380, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
def serve_witness(host: str, port: int) -> None:
    """Cosign checkpoints until stopped. It speaks C2SP's tlog-witness protocol."""
    with ledger.witness_server(host=host, port=port, passphrase=passphrase_of) as server:
        url = server.listen()
        click.echo(printable(f"Listening at {url}"))
        note(f"A ledger's operator runs: ledger witness add {quote(server.key)} {url}", wrap=False)
        server.run()


@witness.command("add")
@click.argument("public", metavar="WITNESS_KEY")
@click.argument("url")
@click.option("--rate", type=int, metavar="N", help="The most requests a day, as declared to it. [no limit]")
@timeout_option
@ledger_option
@json_option
def add_witness(public: str, url: str, rate: int | None, timeout: float | None, as_json: bool) -> None:
    """Have a witness cosign this ledger after every write. It is added only if it answers now."""
    print_anchored(open_ledger().witnesses.add(public, url, rate=rate, timeout=timeout), as_json)


@witness.command("remove")
@click.argument("name")
@ledger_option
def remove_witness(name: str) -> None:
    """Stop calling a witness. A registered study still needs its own quorum."""
    open_ledger().witnesses.remove(name)


@witness.command("list")
@ledger_option
@json_option
def list_witnesses(as_json: bool) -> None:
    """List this ledger's witnesses, and what each has cosigned."""
    witnesses = open_ledger().witnesses.list()
    if as_json:
        print_json([{name: value for name, value in vars(each).items() if name != "size"} for each in witnesses])
        return
    for each in witnesses:
        click.echo(printable(each.key))
        click.echo(f"  {printable(each.url or 'It')} has cosigned {each.cosigned_size:,} of {each.size:,} entries")
        if each.rate:
            click.echo(f"  It is sent at most {counted(each.rate, 'request')} a day")
