"""Files for other people: a study's report, its tables, and a copy of the whole ledger."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ledger.client.arguments import texts
from ledger.client.book import Ledger
from ledger.client.keywords import Time
from ledger.errors import RefusedError
from ledger.files import check_new
from ledger.ingest.trust_files import File
from ledger.progress import Progress, unwatched
from ledger.store.snapshot import write_copy
from ledger.study.history import read_history
from ledger.study.outcomes import Vintage
from ledger.trust.beliefs import Trust

from .api import score, warned
from .core.replay import published_studies, replay_verdicts
from .report.results import check_page_path, write_page

if TYPE_CHECKING:
    from ledger.client.exporting import TableKeys

    from .report.scored import Scored


@dataclass(frozen=True)
class WrittenReport:
    path: Path
    scored: "Scored"


@dataclass(frozen=True)
class Exported:
    """The paths that were `written`, under "ledger", "csv" and "sqlite", and the log that they were made from."""

    written: dict[str, Path]
    size: int
    root: bytes
    notes: tuple[str, ...]
    attention: tuple[str, ...]


def write_report(
    book: Ledger,
    study: str,
    output: File | None = None,
    *,
    candidates: str | Iterable[str] = (),
    vintage: Vintage = "first",
    at: str | None = None,
    time: Time | None = None,
    trust: Trust | File | None = None,
    progress: Progress = unwatched,
) -> WrittenReport:
    """Score a study, write its report as one HTML file, and return the file's path with the score.

    `output` is STUDY.html by default, with .sensitivity or .again before the ending for a sensitivity run or a repeat.
    `candidates` keeps the detail to some. Raises what `score` does, and RefusedError if the path holds anything but an
    earlier report. A sensitivity run replaces only another, and a repeat replaces no page that differs.
    """
    only, is_sensitivity = texts("candidates", candidates), vintage != "first"
    if output:
        check_page_path(Path(output), is_sensitivity=is_sensitivity)  # before the long work too
    scored = score(book, study, vintage=vintage, at=at, time=time, trust=trust, progress=progress)
    path, page = Path(output or scored.file_name(is_repeat=bool(at))), scored.to_html(only)
    if at and path.is_file() and path.read_bytes() not in (b"", page.encode()):
        raise RefusedError(f"{path} differs from the page at that checkpoint, and is kept; choose another --output")
    write_page(path, page)
    return WrittenReport(path, scored)


def export(
    book: Ledger,
    file: File | None = None,
    *,
    study: str | None = None,
    csv: File | None = None,
    sqlite: File | None = None,
    trust: Trust | File | None = None,
    progress: Progress = unwatched,
) -> Exported:
    """Verify the ledger, write it as one `file` or a study as tables or both, and return what was written.

    The tables of `study` go to the folder `csv`, the database `sqlite`, or both. Raises RefusedError if a path is
    taken, since nothing is overwritten, and VerificationError if the log or a published verdict is false.
    """
    from ledger.client.exporting import check_folder, write_csv, write_sqlite  # Arrow is slow to import

    if bool(study) != bool(csv or sqlite) or not (file or study):
        raise RefusedError("give FILE for the whole ledger, or --study NAME with --csv DIR or --sqlite FILE")
    paths = {name: Path(path) for name, path in {"ledger": file, "csv": csv, "sqlite": sqlite}.items() if path}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise RefusedError("two of its outputs have one path; choose another name")
    for name, check in (("ledger", check_new), ("sqlite", check_new), ("csv", check_folder)):
        if name in paths:
            check(paths[name])
    denials: list[str] = []
    with book.trusted_log(trust, progress) as trusted:
        if study:
            from .report.scored import score_study
            from .report.tables import TABLES, table_batches

            scored = score_study(trusted, study, progress=progress)
            denials += scored.report.denials
        if file:
            histories = (read_history(trusted, name) for name in published_studies(trusted))
            denials += replay_verdicts(histories, progress).denials
            write_copy(trusted.verified.snapshot, paths["ledger"])
    if csv:
        write_csv(paths["csv"], {name: table_batches(scored, name) for name in TABLES})
    if sqlite:
        write_sqlite(paths["sqlite"], {name: table_batches(scored, name) for name in TABLES}, _table_keys(scored))
    checkpoint = trusted.verified.checkpoint
    return Exported(
        paths, checkpoint.size, checkpoint.root, trusted.notes, warned(book, trusted, dict.fromkeys(denials))
    )


def _table_keys(scored: "Scored") -> "dict[str, TableKeys]":
    """`tests` and `summaries` have no primary key, because a row for all horizons has a null one."""
    from ledger.client.exporting import TableKeys

    candidate, origin = ("candidate", "candidates", "candidate"), ("origin_index", "strata", "origin_index")
    is_v3 = scored.analysis.design.by_round
    key = ("origin_index", "series", "horizon") if is_v3 else ("origin_index", "horizon_hours")
    starts = () if is_v3 else (("first_origin_index", "strata", "origin_index"),)
    model = ("model", "leaderboard", "model")
    return {
        "candidates": TableKeys(("candidate",)),
        "strata": TableKeys(("origin_index",)),
        "gates": TableKeys(("candidate", "name"), (candidate,)),
        "tests": TableKeys((), (candidate,), ("candidate",)),
        "attempts": TableKeys(("model", *key), (origin,), ("origin_index",)),
        "paired_losses": TableKeys(("candidate", "comparator", *key), (candidate, origin), ("origin_index",)),
        "block_draws": TableKeys((), starts, ("replicate",)),
        "leaderboard": TableKeys(("model",)),
        "pairs": TableKeys(("model", "against"), (model, ("against", *model[1:]))),
        "by_horizon": TableKeys(("model", "horizon"), (model,)),
        "by_series": TableKeys(("model", "series"), (model,)),
    }
