"""The server's answers to questions, from one snapshot. None costs more than a few megabytes of reading."""

from contextlib import suppress

from ledger import times
from ledger.client.messages import PAGE_BYTES, Proven, Question, Reading
from ledger.client.proven_state import entry_behind
from ledger.client.replicas import head_of
from ledger.entries.datasets import DATASETS
from ledger.entries.forecasts import attempts_array
from ledger.entries.members import authorise
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES, Series
from ledger.entries.replacements import quorum_needed
from ledger.entries.rulings import WITHDRAWALS, is_published
from ledger.entries.sealing import secrets_of
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.errors import RefusedError
from ledger.ingest.prices.plausibility import LOOK_BACK
from ledger.store.snapshot import Snapshot
from ledger.times import HOUR
from ledger.tlog import merkle
from ledger.witness.peers import Peers

MOST_ROWS = 20_000
_MOST_KEYS = 1 << 20  # that are read ahead for a model, at a byte each


def answer(snapshot: Snapshot, question: Question, peers: Peers) -> Reading:
    """Return the rows and entries that a question asks for, with proofs. Raises RefusedError if there are too many."""
    rows: dict[str, bytes | None] = {}

    def noted(row: str) -> bytes | None:
        rows[row] = snapshot.state.get(row)
        return rows[row]

    under_prefix = snapshot.keys_under(question.prefix, MOST_ROWS + 1) if question.prefix else []
    if len(under_prefix) > MOST_ROWS:
        raise RefusedError(f"that prefix has over {MOST_ROWS:,} rows")
    for row in (*question.keys, *under_prefix):
        noted(row)
    with suppress(RefusedError):  # the client finds the same refusal in the rows so far
        _read_ahead(snapshot.state, State(noted), question)
    behind = [position for row, value in rows.items() if (position := entry_behind(row, value)) is not None]
    return Reading(
        head_of(snapshot, question.since),
        rows,
        _proven(snapshot, [*question.entries, *behind]),
        [*peers.witnesses],
        peers.rates,
    )


def _read_ahead(whole: State, noted: State, question: Question) -> None:
    """Read through `noted` the rows that a live commit will need, so that the commit takes one round trip."""
    member = authorise(noted, question.author, "team") if question.author else None
    if question.study is None:
        return
    design, now = design_of(noted, question.study), times.now()
    open_round = design.schedule.rounds_due(now)
    is_published(noted, question.study)
    WITHDRAWALS.get(noted, question.study)
    quorum_needed(noted, design)
    if SERIES.get(noted, design.dataset):
        Series(noted, design.dataset).standing(now // HOUR - LOOK_BACK, now // HOUR)
    else:
        DATASETS.get(noted, design.dataset)
    for model in design.models:
        if MODELS.require(whole, model).owner == member:
            MODELS.get(noted, model)
            secrets_of(noted, design, model)
            # The round that has just closed is read too, for a forecast that comes a little late.
            rounds = range(max(open_round - 1, 0), min(open_round + 1, len(design.schedule)))
            if 0 < (keys := len(rounds) * design.keys.per_round) <= _MOST_KEYS:
                attempts_array(noted, design, model).read(rounds.start * design.keys.per_round, keys)


def _proven(snapshot: Snapshot, positions: list[int]) -> dict[int, Proven]:
    size, budget, proven = snapshot.size(), PAGE_BYTES, {}
    for position, leaf, body in snapshot.rows_at([each for each in dict.fromkeys(positions) if each < size]):
        proven[position] = Proven(
            leaf.decode(), body.decode(), merkle.prove_inclusion(snapshot.hash_at, position, size)
        )
        if (budget := budget - len(body) - 2000) < 0:
            break
    return proven
