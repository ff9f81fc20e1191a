"""Printing. Results go to stdout, notes to stderr, and no text can act on a terminal or spreadsheet."""

import csv
import json
import re
import sys
import textwrap
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click
import msgspec

from ledger.wording import FORMULA_START
from ledger.wording import printable as printable

if TYPE_CHECKING:
    from ledger import Landed, Preview, Progress

WIDTH = 80
_QUIET_SECONDS = 0.3


def wrapped(text: str, first: str = "", indent: int | None = None) -> str:
    """Fit text to the terminal after the prefix `first`. Keys and digests stay whole, to be copied."""
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * (len(first) if indent is None else indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def field(name: str, text: str) -> None:
    click.echo(wrapped(text, f"{name:<12}"))


def fields(name: str, lines: Iterable[str]) -> None:
    for place, text in enumerate(lines):
        field("" if place else name, text)


def note(text: str, *, wrap: bool = True) -> None:
    click.echo(wrapped(text) if wrap else printable(text), err=True)


def print_json(value: object) -> None:
    text = msgspec.json.format(msgspec.json.encode(value)).decode()
    sys.stdout.write(re.sub(r"[^\x00-\x7e]", lambda match: json.dumps(match[0])[1:-1], text) + "\n")
    sys.stdout.flush()


def print_csv(records: Iterable[Mapping[str, object]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, record in enumerate(records):
        if not number:
            writer.writerow(record)
        writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in record.values()])
    sys.stdout.flush()


def _inert(text: str) -> str:
    return f"'{printable(text)}" if re.match(FORMULA_START, text) else printable(text)


def print_notes(notes: Iterable[str]) -> None:
    for text in notes:
        note(text)


def print_preview(preview: "Preview") -> None:
    print_notes(preview.notes)
    print_csv(preview.rows)
    call_attention(preview.attention)


def print_key(public_key: str, as_json: bool) -> None:
    if as_json:
        print_json({"key": public_key})
    else:
        click.echo(public_key)


def print_denials(denials: Sequence[str]) -> None:
    """Say, before anything else, which eligible results the current rules of evidence deny."""
    for text in denials:
        click.echo(wrapped(f"NOT ELIGIBLE UNDER THE CURRENT RULES: {text}", indent=2) + "\n")


def call_attention(attention: Sequence[str]) -> None:
    """Ends the command with exit code 4, if there is anything to say."""
    print_notes(f"ATTENTION: {text}" for text in attention)
    if attention:
        raise SystemExit(4)


def facts_of(landed: "Landed") -> dict[str, object]:
    return {
        "index": landed.index,
        "kind": landed.kind,
        "summary": landed.summary,
        "leaf_hash": landed.leaf_hash.hex(),
        "attention": landed.attention,
    }


def print_entry(landed: "Landed") -> None:
    click.echo(wrapped(f"{landed.kind} {landed.summary}", f"Entry {landed.index}: ", indent=2))


def finish_write(landed: "Landed", as_json: bool, **facts: str | None) -> None:
    """Print a write's entry and any further facts. A repeated write prints the same, and says so on stderr."""
    if landed.repeated:
        note("Already in the ledger; nothing was written again.")
    print_notes(landed.notes)
    if as_json:
        print_json(facts_of(landed) | facts)
    else:
        print_entry(landed)
        for name, value in facts.items():
            click.echo(printable(f"{name} {value}"))
    call_attention(landed.attention)


@contextmanager
def progress_line() -> "Iterator[Progress]":
    """Show long work on a terminal, and wipe the line afterwards."""
    if not sys.stderr.isatty():
        yield lambda task, done, total: None
        return
    started = time.monotonic()

    def show(task: str, done: int, total: int) -> None:
        if time.monotonic() - started > _QUIET_SECONDS:
            bar = "#" * (30 * done // max(done, total))
            click.echo(f"\r{task:<11}[{bar:<30}] {done:,} of {total:,}".ljust(WIDTH), nl=False, err=True)

    try:
        yield show
    finally:
        click.echo("\r" + " " * (WIDTH - 1) + "\r", nl=False, err=True)
