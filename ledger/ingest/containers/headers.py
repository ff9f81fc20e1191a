"""Finding the header among the first rows of a text: below titles, over several rows, or absent."""

import re
from typing import NamedTuple

from ledger.errors import RefusedError
from ledger.ingest.containers.grids import Heading, Query, numbered
from ledger.ingest.names import ANY_TIME, INDEX, levels_in, looks_like_time, plain

Line = list[str]  # trimmed cells


class Header(NamedTuple):
    headings: list[Heading]
    start: int  # the place of its first line
    stop: int  # the place of the first line of data
    known: int  # how many of its names the reader knows


def find_header(lines: list[Line], query: Query) -> Header | None:
    """Take the line with the most known names as the header. Failing that, the data start at the first time."""
    names = [{plain(part) for cell in line for part in levels_in(cell)} for line in lines]
    scores = [sum(map(query.knows, each)) * (len(line) > 1) for each, line in zip(names, lines, strict=True)]
    if any(scores):
        return _named(lines, scores.index(max(scores)), max(scores), query)
    timed = (place for place, line in enumerate(lines) if len(line) > 1 and any(map(looks_like_time, line)))
    if (first := next(timed, None)) is None:
        return None
    width = len(lines[first])
    if first > 1 and _are_levels(lines[first - 2], lines[first - 1], query):
        return _named(lines, first - 2, 0, query)
    for above in [place for place in range(first) if any(lines[place])][-1:]:
        # Names that we do not know still say that the columns may be in any order.
        if len(lines[above]) == width and sum(any(map(str.isalpha, cell)) for cell in lines[above]) > width / 2:
            return _named(lines, above, 0, query)
    return Header(numbered(width), first, first, 0)


def check_titles(lines: list[Line], header: Header) -> None:
    """Refuse a row of data above the header, which would otherwise be passed over as a title."""
    counting = [str(place) for place in range(len(header.headings))]  # pandas heads unnamed columns so
    for number, line in enumerate(lines[: header.start], 1):
        if line in (counting, ["", *counting[:-1]]):
            continue
        is_data = len(line) == len(counting) and all(re.match(r"\d", cell) for cell in line[1:])
        if is_data and not header.known:
            raise RefusedError(f"row {number} holds numbers but no time; correct or remove it")
        if is_data and looks_like_time(line[0]):
            raise RefusedError(f"row {number} holds data above the header; move the header to the top")


def _named(lines: list[Line], best: int, known: int, query: Query) -> Header:
    places = [place for place, cells in enumerate(lines) if any(cells)]

    def line(number: int) -> Line:
        """Return a line by its number among those that are not empty."""
        fits = 0 <= number < len(places) and len(lines[places[number]]) == len(lines[best])
        return lines[places[number]] if fits else [""]

    start = places.index(best)
    start -= _are_levels(line(start - 1), line(start), query)
    stop = start + 1 + _are_levels(line(start), line(start + 1), query)
    headings: list[Heading] = [(cell,) for cell in line(start)]
    if stop - start > 1:
        first = line(start)[0] if not line(start + 1)[0] else ""
        headings = [(first,), *zip(_unmerged(line(start)[1:]), _unmerged(line(start + 1)[1:]), strict=True)]
    # pandas gives the index's name a row of its own.
    if plain(line(stop)[0]) in ANY_TIME and not any(line(stop)[1:]):
        headings[0], stop = (line(stop)[0],), stop + 1
    if not headings[0][0] and looks_like_time(line(stop)[0]):
        headings[0] = (INDEX,)
    return Header(headings, places[start], places[stop - 1] + 1, known)


def _are_levels(upper: Line, lower: Line, query: Query) -> bool:
    """Tell whether two lines are one header, as pandas writes columns of two levels.

    The first column then names the levels, or holds the time under a heading of one level, or is an unnamed index.
    """
    if len(upper) != len(lower) or len(upper) < 2:
        return False
    if not upper[0] and not lower[0]:
        return all(lower[1:]) and bool(upper[1]) and len({*_unmerged(upper[1:])}) < len(upper) - 1
    below_time = plain(upper[0]) in ANY_TIME and not lower[0] and all(re.search("[A-Z]", cell) for cell in lower[1:])
    return {plain(upper[0]), plain(lower[0])} in query.level_names or below_time


def _unmerged(cells: Line) -> Line:
    """Repeat each merged heading, which a workbook writes only in its first cell."""
    filled: Line = []
    for cell in cells:
        filled.append(cell or (filled[-1] if filled else ""))
    return filled
