"""Where a JSON text is wrong, and how to put it right. No message quotes the text."""

import json
import re
from collections.abc import Iterator

Place = tuple[str | int, ...]

# By what stands where the parser stopped. The first that fits is given.
_REMEDIES = {
    r"\s*\Z": "the text ends too early; close every { and [",
    r"//|/\*|#": "JSON has no comments; remove this one",
    "[\u201c\u201d\u201e\u2018\u2019]": 'a word processor has curled this quote; type a straight "',
    "'": 'JSON takes double quotes; write " for each single one',
    "[\u00a0\u200b\ufeff\u202f]": "this is an invisible character, as copied from a page; type a plain space",
    r"(True|False|None|TRUE|FALSE|NULL)\b": "write true, false or null, in lower case",
    "```": "remove this Markdown fence",
    r"\.\d": "write a digit before the decimal point",
    "%": "write a share as a fraction, such as 0.05",
}
# By the start of the parser's own words.
_FALLBACKS = {
    "Invalid control": 'a text must end on its line; close it with a straight ", and write a line break as \\n',
    "Unterminated": 'this text is never closed; end it with a straight "',
    "Invalid \\": "write each backslash twice",
    "Expecting ','": 'a comma or a closing bracket is missing before this, or a " inside a text needs a backslash',
    "Expecting ':'": "put a colon after the field's name",
    "Expecting property": "put the field's name in double quotes",
    "Expecting value": "a value is missing, or a text lacks its double quotes",
    "Extra data": "the document has already ended; remove this, or a closing bracket before it",
}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"(\s*:)?|[\[\]{},]|[^\s\[\]{},"]+')


def syntax_fault(error: json.JSONDecodeError, first_line: int = 1) -> str:
    position, remedy = _diagnose(error.doc, error.pos, error.msg)
    column = position - error.doc.rfind("\n", 0, position)
    return f"line {first_line - 1 + line_at(error.doc, position)}, column {column}: not JSON: {remedy}"


def line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def places(text: str) -> Iterator[tuple[Place, int]]:
    """Yield the path and position of each field and each item of a list, in a text that parses."""
    path: list[str | int] = []
    for token in _TOKEN.finditer(text):
        word, in_list = token[0], bool(path) and isinstance(path[-1], int)
        if word in ("]", "}"):
            del path[-1:]
        elif word == ",":
            path[-1:] = [int(path[-1]) + 1 if in_list else ""]
        elif token[1]:
            path[-1:] = [json.loads(word[: -len(token[1])])]
            yield tuple(path), token.start()
        else:
            if in_list:
                yield tuple(path), token.start()
            if word in ("[", "{"):
                path.append(0 if word == "[" else "")


def _diagnose(text: str, position: int, complaint: str) -> tuple[int, str]:
    before = text[:position].rstrip()
    comma = position if complaint.startswith("Illegal trailing") else len(before) - 1  # Python 3.13 points at it
    if re.compile(r",\s*[\]}]").match(text, comma):
        return comma, "remove this comma, as none may follow the last item"
    if before.endswith(",") and re.match(r"\d,\d", text[position - 2 : position + 1]):
        return position - 1, "write a number with a decimal point, and no separator between thousands"
    if not complaint.startswith("Invalid"):
        for pattern, remedy in _REMEDIES.items():
            if re.compile(pattern).match(text, position):
                return position, remedy
    return position, next((fix for start, fix in _FALLBACKS.items() if complaint.startswith(start)), complaint)
