"""What has happened to a study, as a terminal shows it."""

from collections.abc import Sequence

from ledger import Event, Life

from .terminal import field, fields


def print_events(life: Life) -> None:
    fields("Look", [f"{_when(look)}: {look.reason}" for look in life.looks])
    fields("Replaced", [f"{_when(each)}: witnesses {each.summary()}: {each.reason}" for each in life.replacements])
    if life.withdrawal:
        field("Withdrawn", f"{_when(life.withdrawal)}: {life.withdrawal.reason}")
    if life.verdict:
        field("Published", f"{_when(life.verdict)}, on the first {life.verdict.size:,} entries")
    fields("Review", [f"{_when(each)}: {each.decision} {each.candidate}: {each.reason}" for each in life.reviews])


def print_replayed(replayed: Sequence[Life]) -> None:
    lines = [f"{life.name}, entry {life.verdict.entry}: {life.summary()}" for life in replayed if life.verdict]
    fields("Replayed", lines or ["Nothing: no verdict is published."])


def _when(event: Event) -> str:
    return f"Entry {event.entry}, by {event.by} at {event.time[:16]}Z"
