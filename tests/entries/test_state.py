"""The paged state, against models too simple to be wrong."""

import random
from collections import defaultdict

import pytest

from ledger.entries.state import PagedArray, State
from ledger.errors import RefusedError
from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, HORIZONS
from support.forger import CLOSES, ORIGINS, SAMPLE, append, attempts, forecasts, outcomes, restock


@pytest.mark.parametrize("width", [1, 8])
def test_a_strip_behaves_like_a_dict_across_page_edges(width, seed=0):
    chance, per_page, blank = random.Random(seed), 512 // width, bytes(width)
    stored, cells, writers = {}, {}, defaultdict(set)

    def span():
        start = max(0, chance.randrange(5) * per_page + chance.randint(-2, 2))
        return range(start, start + chance.choice([0, 1, 2, 3, per_page, per_page + 1, 2 * per_page]))

    for entry in range(150):
        state = State(stored.get)
        strip, written, read = PagedArray(state, "strip", blank), span(), span()
        for place in written:
            cells[place] = chance.randbytes(width)
            writers[place // per_page].add(entry)
        strip.write(written.start, b"".join(cells[place] for place in written), entry)
        assert strip.read(read.start, len(read)) == b"".join(cells.get(place, blank) for place in read)
        pages = {place // per_page for place in read}
        assert strip.writers(read.start, len(read)) == sorted({n for page in pages for n in writers[page]})
        stored.update(state.changes)


@pytest.mark.parametrize("seed", range(2))
def test_the_first_attempt_stands_unless_it_was_a_declared_failure(desk, seed):
    restock(desk)
    chance, standing, admitted, retries = random.Random(seed), {}, 0, 0
    for _ in range(150):
        # Pages of attempts end after the origins 127 and 255.
        offset = chance.choice([128, 256]) + chance.randint(-4, 2)
        gap = "." * chance.choice([0, 0, 0, 505]) * (offset < ORIGINS // 2)
        marks = gap.join("".join(chance.choices("......ffva", k=4)) for _ in range(2)) + chance.choice("ffva")
        model = chance.choice(["old", "new"])
        rows = {(model, 4 * offset + place): mark for place, mark in enumerate(marks) if mark != "."}
        clashes = [key for key in rows if key in standing and (standing[key] != "f" or rows[key] == "f")]
        entry = forecasts(attempts(marks, offset, model))
        if clashes:
            origin, column = divmod(clashes[0][1], 4)
            first = f"origin {show_hour(FIRST_ORIGIN + origin)}, horizon {HORIZONS[column]}\\."
            with pytest.raises(RefusedError, match=first):
                append(desk, entry)
        else:
            append(desk, entry)
            admitted, retries = admitted + 1, retries + len(rows.keys() & standing.keys())
            standing |= rows
    assert retries
    assert desk.json("verify")["size"] == len(SAMPLE) + admitted
    append(desk, outcomes(max(CLOSES) + 1, *[40_000] * ORIGINS))  # so that every key counts
    counts = desk.json("score", "trial")["models"]["old"]["counts"]
    marks = [mark for (model, _), mark in standing.items() if model == "old"]
    assert (counts["failed"], counts["abstained"]) == (marks.count("f"), marks.count("a"))
