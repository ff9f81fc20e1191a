"""Small phrases that many messages share."""

from collections.abc import Iterable

FORMULA_START = r"\s*[-=+@]|[\t\r]"  # matches the start of text that a spreadsheet would run as a formula
IDENTITIES = {
    "unchecked": "Identities were not checked: the log and its witnesses could all be one person. See --trust.",
    "log": "The log's key is one that your policy trusts. Witnesses' identities were not checked: it names no quorum.",
    "log and witnesses": "The log's key and the witnesses' quorum are those that your policy trusts.",
}


def counted(number: int, noun: str, plural: str = "") -> str:
    """Return a number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object]) -> str:
    """Join names with commas, or return "none" if there are none."""
    return ", ".join(map(str, names)) or "none"


def first_few(names: Iterable[object], most: int = 5) -> str:
    """List some names, and count the rest.

    >>> first_few("abcde", 2)
    'a, b and 3 more'
    """
    names = list(names)
    return listed(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def printable(text: str) -> str:
    """Escape each character that could act on a terminal, or start a new line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quoted(text: str) -> str:
    """Quote a user's text, cut short enough for one line of a message."""
    return repr(text if len(text) <= 70 else text[:67] + "...")


def show_phase(phase: str) -> str:
    """Return a study's phase as screens name it. Files and options call a live study's "shadow"."""
    return "live" if phase == "shadow" else phase
