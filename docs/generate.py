"""Write the files that are derived from the code: the schemas and the command reference."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec

from ledger.cli.group import main
from ledger.entries.admission import SHAPES
from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.scoring import Report, ReportV3
from ledger.tlog.leaf import Leaf

ROOT = Path(__file__).resolve().parent.parent
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}


def entry_schema() -> dict[str, object]:
    (leaf, *bodies), definitions = msgspec.json.schema_components([Leaf, *SHAPES])
    return {
        "title": "Entry, formats 1 to 3",
        "description": "The shape of a leaf and its body. The format's rules ask more than shape.",
        "type": "object",
        "required": ["leaf", "body"],
        "properties": {"leaf": leaf},
        "anyOf": [
            {"properties": {"leaf": {"properties": {"kind": {"const": shape.kind}}}, "body": body}}
            for shape, body in zip(SHAPES, bodies, strict=True)
        ],
        "$defs": definitions,
    }


def protocol_v2_schema() -> dict[str, object]:
    """Version 1 without its constants."""
    schema = json.loads((ROOT / "schemas/protocol-v1.json").read_text(encoding="utf-8"))
    top, parts = schema["properties"], schema["$defs"]
    schema |= {"title": "Protocol, version 2", "description": "The rules of an evaluation of hourly forecasts."}
    top["schema_version"] = {"const": 2}
    top["issue"] = {"type": ["integer", "string"]}
    hours = {"type": "integer", "minimum": 1, "maximum": 8760}
    top["horizons_hours"] = {"type": "array", "items": hours, "minItems": 1, "maxItems": 720, "uniqueItems": True}
    parts["market"]["properties"]["instrument"] = {"type": "string", "minLength": 1, "maxLength": 100}
    parts["comparisons"]["properties"]["required"]["minItems"] = 1
    parts["comparisons"]["required"] = ["required"]
    schema["required"].remove("issue")
    parts["estimands"]["required"].remove("interval")
    return schema


def schema_text(schema: dict[str, object]) -> str:
    """Other programs refer to the schemas' definitions by name, so those keep the names that were released."""
    text = json.dumps(DIALECT | schema, indent=2) + "\n"
    return text.replace("StudyPlan", "Plan").replace("ProtocolTerms", "Terms")


def command_sections(command: click.Command, context: click.Context) -> Iterator[str]:
    if context.parent is None or not isinstance(command, click.Group):
        text = command.get_help(context)
        if context.parent:
            text = re.sub(r"\n  (--ledger|--key|-h,) .*(\n {3,}.*)*", "", text).removesuffix("\n\nOptions:")
        yield f"## {context.command_path}\n\n```text\n{text}\n```\n"
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            child = command.get_command(context, name)
            assert child
            yield from command_sections(child, click.Context(child, context, name))


def generated() -> dict[str, str]:
    schemas = {"entry": entry_schema(), "study": msgspec.json.schema(StudyPlan), "report": msgspec.json.schema(Report)}
    schemas["protocol-v2"] = protocol_v2_schema()
    schemas |= {"protocol-v3": msgspec.json.schema(ProtocolTermsV3), "study-v3": msgspec.json.schema(StudyPlanV3)}
    schemas["report-v3"] = msgspec.json.schema(ReportV3)
    files = {f"schemas/{name}.json": schema_text(each) for name, each in schemas.items()}
    sections = command_sections(
        main, click.Context(main, info_name="ledger", terminal_width=80, **main.context_settings)
    )
    heading = (
        "# Commands\n\n`make docs` writes this page from each command's `--help`. It shows `--ledger`, `--key` and "
        "`--help` only once.\n"
    )
    return files | {"docs/commands.md": "\n".join([heading, *sections])}


if __name__ == "__main__":
    for name, text in generated().items():
        (ROOT / name).write_text(text, encoding="utf-8")
