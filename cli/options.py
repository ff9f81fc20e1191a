"""Options that several commands share, and the ledger that they select."""

import os
import sys
from pathlib import Path

import click

import ledger

FILE = click.Path(path_type=Path, dir_okay=False, exists=True)
NEW_FILE = click.Path(path_type=Path, dir_okay=False)


def _remember(context: click.Context, option: click.Parameter, value: str | None) -> None:
    # Contexts share `meta`, so the option works on either side of the subcommand's name.
    if value is not None:
        context.meta[f"ledger.{option.name}"] = value


def given_option(name: str) -> str | None:
    """Return the value of --ledger or --key, if it was on the command line."""
    given: str | None = click.get_current_context().meta.get(f"ledger.{name}")
    return given


ledger_option = click.option(
    "--ledger", metavar="PATH|URL", expose_value=False, callback=_remember, help="The ledger. [$LEDGER, or ledger.db]"
)
key_option = click.option(
    "--key",
    metavar="NAME",
    expose_value=False,
    callback=_remember,
    help="The key that signs. [$LEDGER_KEY, or default]",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
clauses_option = click.option(
    "--clauses", "with_clauses", is_flag=True, help="Show each clause, and whether it is enforced or attested."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Write nothing; print the rows as understood, as CSV.")
timezone_option = click.option("--timezone", metavar="TZ", help="The zone of times that name none, such as UTC.")
label_option = click.option(
    "--label", type=click.Choice(["open", "close"]), help="Which end of a bar the file's own times name."
)


trust_option = click.option(
    "--trust",
    "policy",
    type=FILE,
    metavar="POLICY",
    help="A tlog-policy file: the log key and witnesses that you believe.",
)
roots_option = click.option(
    "--tsa-roots", "roots", type=FILE, help="The root certificates, in PEM, of timestamp authorities that you believe."
)
vintage_option = click.option(
    "--vintage",
    type=click.Choice(["first", "latest"]),
    default="first",
    help="With latest: a sensitivity run on the newest revision of each outcome.",
)
passphrase_option = click.option(
    "--passphrase", is_flag=True, help="Encrypt the new keys. [asked for, or $LEDGER_PASSPHRASE]"
)


reason_option = click.option("--reason", required=True, metavar="TEXT", help="Why, for the record.")


def new_passphrase(wanted: bool) -> str | None:
    """Return the passphrase for new keys, if --passphrase asks for one."""
    if not wanted:
        return None
    if not (given := _passphrase("A passphrase for the new keys", confirm=True)):
        raise ledger.RefusedError("--passphrase needs one: type it on a terminal, or set LEDGER_PASSPHRASE")
    return given


def passphrase_of(key_file: Path) -> str:
    return _passphrase(f"Passphrase of {key_file}")


def _passphrase(prompt: str, *, confirm: bool = False) -> str:
    given = os.environ.get("LEDGER_PASSPHRASE", "")
    if given or not (sys.stdin and sys.stdin.isatty()):
        return given
    return str(click.prompt(prompt, hide_input=True, confirmation_prompt=confirm, err=True))


def local_place() -> str:
    """Return the selected ledger for a command that makes its file, and so never means a server that was joined."""
    return ledger.usual_place(given_option("ledger"), joined=False)


def open_ledger(where: str | None = None, *, key: str | None = None, lock_new_keys: bool = False) -> "ledger.Ledger":
    """Return the selected ledger, which is closed when the command ends."""
    book = ledger.open(
        where or given_option("ledger"),
        key=key or given_option("key"),
        passphrase=passphrase_of,
        new_passphrase=new_passphrase(lock_new_keys),
        warn=False,
    )
    return click.get_current_context().with_resource(book)


selection_option = click.option(
    "--selection-data-through", metavar="TIME", help="The end of the data on which the model was chosen and tuned."
)
vintage_id_option = click.option("--vintage-id", metavar="NAME", help="The series that the model read.")
vintage_sha256_option = click.option(
    "--vintage-sha256", metavar="HEX", help="The digest of the prices that the model read."
)
