"""Ranking the models of a table or a hub with the scorer of a logged study, but with no ledger."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from ledger.client.keywords import Contesting
from ledger.entries.design import Design
from ledger.entries.models import check_model_name
from ledger.errors import RefusedError
from ledger.ingest.contests import Contest, read_contest
from ledger.ingest.options import ContestOptions
from ledger.ingest.sources import Source, path_of
from ledger.study.faults import first_faults
from ledger.study.rows import Rows
from ledger.study.starting_points import show_horizons
from ledger.threads import in_threads
from ledger.wording import counted

from .core.analysis import Analysis
from .core.attempts import Standing
from .report import ranking_text
from .report.leaderboard import Leaderboard
from .report.next_steps import live_study
from .report.report import Ranked, Ranking, Step
from .report.results import Tabulated, check_page_path, write_page

if TYPE_CHECKING:
    import pyarrow as pa

    from ledger.ingest.trust_files import File


@dataclass(frozen=True, repr=False)
class Compared(Tabulated):
    """The ranking of a contest's models. It is exploratory: nothing shows that the forecasts came first.

    Printing it gives what `ledger compare` shows.
    """

    leaderboard: list[Ranked]
    understood: Mapping[str, str]
    notes: tuple[str, ...]
    confirm: tuple[str, ...]  # the commands that would put the best model to a live study, if it can have one
    then: str  # what they leave to do, since it takes what only the user has
    board: Leaderboard
    design: Design
    evidence: str = field(default="exploratory", init=False)

    @property
    def best(self) -> str | None:
        """The model that the answer names first."""
        return row.model if (row := ranking_text.leader(self.leaderboard)) else None

    @property
    def answer(self) -> str:
        return ranking_text.answer(self.leaderboard, self.board.basis)

    @property
    def remarks(self) -> list[str]:
        return list(ranking_text.remarks(self.leaderboard, self.board.basis))

    @cached_property
    def ranking(self) -> Ranking:
        return self.board.ranking()

    def to_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        from msgspec import to_builtins

        names = ("evidence", "answer", "best", "understood", "notes", "leaderboard", "ranking", "confirm", "then")
        return {name: to_builtins(getattr(self, name)) for name in names}

    def batches(self, name: str) -> "Iterator[pa.Table]":
        from .report.tables import leaderboard_batches

        return leaderboard_batches(self.board, name)

    def to_html(self) -> str:
        """Return the comparison as one HTML page."""
        from .report.ranking_page import leaderboard_parts
        from .report.rendering import render
        from .report.svg import SvgRenderer

        parts = leaderboard_parts(self.leaderboard, self.ranking, self.board.analysis, SvgRenderer())
        return render("comparison.html", compared=self, **parts)

    def lines(self) -> list[str]:
        """Return the first part of the screen that `ledger compare` prints: the answer and the table."""
        told, design = self.understood, self.design
        read = (
            f"Read {counted(len(design.models), 'model')} with {told['forecasts']}, on "
            f"{counted(len(design.keys.series), 'series', 'series')} ({told['calendar']}), at "
            f"{'horizons' if design.horizons[1:] else 'horizon'} {told['horizons']}. Rounds: {told['rounds']}."
        )
        return ranking_text.leaderboard_text(self.leaderboard, self.board.basis, read)

    def ending(self) -> list[str]:
        """Return the last part of the screen, which follows the notes."""
        ending = "EXPLORATORY: nothing here shows that the forecasts came before their outcomes."
        if self.confirm:
            ending += f" To confirm {self.best} in a live study:"
        return ["", *ranking_text.step_lines(Step(text=ending, commands=self.confirm, then=self.then))]

    def __repr__(self) -> str:
        notes = (line for note in self.notes for line in ranking_text.wrapped(note))
        return "\n".join([*self.lines(), *notes, *self.ending()])


def compare(forecasts: Source, *, output: "File | None" = None, **how: Unpack[Contesting]) -> Compared:
    """Rank the models of a cross-validation table, a frame or a hubverse folder. It needs no ledger.

    It writes nothing but an HTML report to `output`. Raises RefusedError if the forecasts cannot be read, or if
    `output` holds anything but an earlier report.
    """
    options = ContestOptions(**how)
    if output:
        check_page_path(Path(output))  # before the long work too
    contest = read_contest(forecasts, options)
    design = contest.design
    standing = in_threads(lambda model: _standing(contest.rows[model], design), design.models, len(design.keys))
    board = Leaderboard(Analysis(design, contest.grid, dict(zip(design.models, standing, strict=True))))
    (confirm, then), notes = _confirming(contest, ranking_text.leader(board.rows), forecasts, options), contest.notes
    try:
        for model in design.models if confirm else ():
            check_model_name(model)
    except RefusedError as error:
        confirm, then, notes = [], "", (*notes, f"Rename the models before a live study. In a ledger, {error}.")
    compared = Compared(board.rows, dict(contest.understood), notes, tuple(confirm), then, board, design)
    if output:
        write_page(Path(output), compared.to_html())
    return compared


def _standing(rows: Rows, design: Design) -> Standing:
    """Return rows as they would stand in a logged backtest, where each key comes once and no time is proven."""
    everywhere = np.ones(len(rows), bool)
    faults, first = first_faults(rows, design, 0)
    nowhere, on_time, no_rows = ~everywhere, np.zeros(len(rows), np.int64), rows.take(slice(0))
    return Standing(rows, faults, first, on_time, everywhere, nowhere, nowhere, nowhere, no_rows.keys, no_rows)


def _confirming(
    contest: Contest, best: Ranked | None, source: Source, options: ContestOptions
) -> tuple[list[str], str]:
    """Return the commands of a live study of the best model, and what they leave to do. Importing logs its history."""
    design = contest.design
    if not best or best.model in design.baselines or contest.is_counted:
        return [], ""
    champion = design.baselines[0] if best.model == design.champion else design.champion
    commands, then = live_study(design, champion, best.model)
    past = shlex.join(["ledger", "import", _path(source, "forecasts.csv"), "--study", "past", *_as_options(options)])
    return ["ledger init", past, *commands], then


def _as_options(options: ContestOptions) -> Iterator[str]:
    given: dict[str, object] = {
        "outcomes": None if options.outcomes is None else _path(options.outcomes, "outcomes.csv"),
        "horizons": show_horizons(options.horizon_list()) or None,
    }
    for name in ("baseline", "loss", "transform", "season", "timezone", "label", "sheet"):
        given[name] = getattr(options, name)
    repeated = [("select", name) for name in ([options.select] if isinstance(options.select, str) else options.select)]
    repeated += [("column", f"{ours}={theirs}") for ours, theirs in options.column.items()]
    for name, value in [*given.items(), *repeated]:
        if value is not None:
            yield from (f"--{name}", str(value))


def _path(source: Source, stand_in: str) -> str:
    """Return a source's path, or the name under which a frame would be saved."""
    path = str(path_of(source) or stand_in)
    return f"./{path}" if path.startswith("-") else path
