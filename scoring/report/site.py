"""The pages that a server shows. A score is only in a published report, or on the page of a live study that opens its
rounds as they end.
"""

from collections.abc import Sequence
from itertools import islice

import msgspec

from ledger.client.book import Ledger
from ledger.client.listing import Description, Heading
from ledger.client.log import KINDS
from ledger.entries.anchors import Anchor
from ledger.entries.datasets import DATASETS, Observations, observation_positions
from ledger.entries.forecasts import Forecasts
from ledger.entries.outcomes import Outcomes, Series
from ledger.entries.sealing import Reveal
from ledger.entries.studies import design_of
from ledger.server.pages import Overview, Search
from ledger.store.replay import VerifiedLog
from ledger.study.history import History, read_history
from ledger.study.life import lives_of
from ledger.times import HOUR
from ledger.trust.reader import TrustedLog

from . import ranking_text
from .margins import ROUND_STATES
from .opened_rounds import opened_so_far
from .rendering import render
from .status import Status, ledger_status
from .study_status import STAGES

_ROWS_SHOWN = 48
_KEYS_SCORED_AT_ONCE = 100_000
_ROUTINE = {each.kind for each in (Anchor, Forecasts, Reveal, Outcomes, Observations)}
_OUTDATED = (
    '<p class="caveat" role="status"><b>This page is out of date.</b> It will reload once a newer one is made.</p>'
)


class Site:
    def __init__(self, book: Ledger) -> None:
        self._book = book

    def overview(self, now: int) -> Overview:
        with self._book.trusted_log(reread="daily") as trusted:
            verified = trusted.verified
            status, lives = self._status(trusted, now), lives_of(verified)
        # The most troubled studies come first, and then the newest.
        studies = sorted(status.studies, key=lambda each: (-len(each.troubles), -lives[each.name].registration.entry))
        return Overview(
            index=render("studies.html", status=status, studies=studies, lives=lives, log=verified.log, STAGES=STAGES),
            studies=list(lives),
            published={name: _report_version(verified, name) for name, life in lives.items() if life.verdict},
        )

    def study(self, name: str, now: int, *, with_scores: bool = True) -> str:
        """Return a study's page. Without `with_scores`, a large study's running scores are only linked to."""
        with self._book.trusted_log(reread="daily") as trusted:
            state = trusted.verified.state
            design, is_open = design_of(state, name), lives_of(trusted.verified)[name].state == "open"
            has_scores = design.by_round and design.is_live and is_open
            is_scored = has_scores and (with_scores or len(design.keys) * len(design.models) <= _KEYS_SCORED_AT_ONCE)
            history = read_history(trusted, name, outlined=not is_scored)
            status = self._status(trusted, now, name, history)
        board = None
        if is_scored:
            from ..core.analysis import Analysis  # SciPy is slow to import
            from .leaderboard import Leaderboard

            board = Leaderboard(opened_so_far(Analysis.of(history), now))
        return render(
            "study.html",
            status=status,
            study=status.studies[0],
            life=history.life,
            board=board,
            has_scores=has_scores,
            text=ranking_text,
            STAGES=STAGES,
            ROUND_STATES=ROUND_STATES,
        )

    def _status(
        self, trusted: TrustedLog, now: int, study: str | None = None, history: History | None = None
    ) -> Status:
        in_use, rates = self._book.access.usual_witnesses, self._book.access.witness_rates
        return ledger_status(trusted, now, study, in_use=in_use, history=history, rates=rates)

    def report(self, study: str) -> str:
        from .document import report_page  # matplotlib is slow to import
        from .scored import score_study

        with self._book.trusted_log() as trusted:
            scored = score_study(trusted, study)
        return report_page(scored, is_served=True)

    def entries(self, headings: Sequence[Heading], size: int, search: Search | None = None) -> str:
        return render("entries.html", headings=headings, size=size, search=search, KINDS=KINDS)

    def entry(self, shown: Description, receipt: bytes, size: int) -> str:
        rows = None if shown.rows is None else list(islice(shown.rows, _ROWS_SHOWN + 1))
        body = msgspec.json.format(msgspec.json.encode(shown.body)).decode() if rows is None and shown.body else None
        return render(
            "entry.html", shown=shown, rows=rows, most=_ROWS_SHOWN, body=body, receipt=receipt.decode(), size=size
        )

    def problem(self, title: str, text: str, root: str) -> str:
        return render("problem.html", heading=title, text=text, root=root)

    def outdated(self, page: str) -> str:
        return page.replace("<main>", f"<main>{_OUTDATED}", 1)


def _report_version(verified: VerifiedLog, study: str) -> object:
    """Return a value that changes with whatever a published report tells of later entries, such as a key change."""
    state, replay_state, design = verified.state, verified.replay_state, design_of(verified.state, study)
    first, last = map(design.calendar.instant, (design.history_start, design.keys.last_target))
    if DATASETS.get(state, design.dataset):
        outcomes = observation_positions(state, design.dataset, first, last)
    else:
        outcomes = Series(state, design.dataset).cells.writers(first // HOUR, (last - first) // HOUR + 1)
    events = max(positions[-1] for kind, positions in replay_state.positions.items() if kind not in _ROUTINE)
    return events, outcomes[-1:], replay_state.contradictions
