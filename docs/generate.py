"""Write the files that are derived from the code: three schemas and the command reference."""

import json
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from ledger.cli import main
from ledger.kinds.admission import KINDS
from ledger.kinds.plans import Plan
from ledger.scoring import Report
from ledger.tlog.leaf import Leaf

ROOT = Path(__file__).resolve().parent.parent
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def entry_schema() -> dict[str, object]:
    (leaf, *bodies), definitions = msgspec.json.schema_components([Leaf, *KINDS.values()])
    return {
        "title": "Entry, format 1",
        "description": "The shape of a leaf and its body. The format's rules ask more than shape.",
        "type": "object",
        "required": ["leaf", "body"],
        "properties": {"leaf": leaf},
        "oneOf": [
            {"properties": {"leaf": {"properties": {"kind": {"const": kind}}}, "body": body}}
            for kind, body in zip(KINDS, bodies, strict=True)
        ],
        "$defs": definitions,
    }


def command_sections(command: click.Command, context: click.Context) -> Iterator[str]:
    if context.parent is None or not isinstance(command, click.Group):
        yield f"## {context.command_path}\n\n```text\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            assert child
            yield from command_sections(child, click.Context(child, context, name))


def generated() -> dict[str, str]:
    schemas = {"entry": entry_schema(), "study": msgspec.json.schema(Plan), "report": msgspec.json.schema(Report)}
    files = {f"schemas/{name}.json": json.dumps(DIALECT | each, indent=2) + "\n" for name, each in schemas.items()}
    sections = command_sections(
        main, click.Context(main, info_name="ledger", terminal_width=80, **main.context_settings)
    )
    heading = "# Commands\n\n`make docs` writes this page from each command's `--help`.\n"
    return files | {"docs/commands.md": "\n".join([heading, *sections])}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
