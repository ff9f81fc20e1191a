"""The command that writes a trust policy."""

from pathlib import Path

import click

from .options import NEW_FILE, json_option, ledger_option, open_ledger
from .printing.terminal import field, note, print_json


@click.command()
@click.argument("file", type=NEW_FILE)
@click.option("--study", metavar="NAME", help="Take this study's witnesses and quorum. [a majority of those in use]")
@click.option("--checked", multiple=True, metavar="KEY", help="A key that you got from its owner. Repeat for several.")
@ledger_option
@json_option
def policy(file: Path, study: str | None, checked: tuple[str, ...], as_json: bool) -> None:
    """Write a trust policy for you to check.

    It says whom to ask for each key. The keys come from the ledger, so they prove nothing yet, and --trust refuses the
    file until each is checked. Give the keys that their owners sent you as --checked, or compare them yourself and edit
    the file. It exits 1 if a key that you give is not the ledger's.
    """
    keys = open_ledger().write_policy(file, study=study, checked=checked)
    if as_json:
        print_json(keys)
    else:
        for each in keys:
            field("Checked" if each.is_checked else "UNCHECKED", each.key)
            if not each.is_checked:
                field("", f"Ask {each.ask}.")
    if all(each.is_checked for each in keys):
        note(f"Wrote {file}. Pass it as --trust.")
    else:
        note(f"Wrote {file}. It proves nothing, and --trust refuses it, until you check each key as it says.")
