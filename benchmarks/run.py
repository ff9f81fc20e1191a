"""Time the product beside its peers in one run, and print Markdown tables."""

import argparse
import compileall
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from statistics import median

import hourly
import peers
import urllib3
from workloads import HORIZONS, Workload, timed

from ledger.times import HOUR, now
from ledger.tlog.policy import Quorum
from ledger.trust.receipts import make_receipt

MONTH, YEAR, DECADE, MILLION = 720, 8760, 87_600, 10**6
VERSIONS = (1, 3)  # of the protocol
Timing = tuple[float, float | None]  # seconds, and peak megabytes


def report(work: str, ours: Timing, peer: str, theirs: float) -> None:
    seconds, megabytes = ours
    cells = [work, shown(seconds), f"{megabytes:,.0f} MB" if megabytes else "", peer, shown(theirs)]
    print(f"| {' | '.join(cells)} | {theirs / seconds:.3g}× |", flush=True)


def shown(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def middle(measure: Callable[[int], Timing], runs: int = 5) -> Timing:
    return sorted(map(measure, range(runs)))[runs // 2]


def each(work: Callable[[int], object], count: int) -> Timing:
    """The mean time of a call in this process, after a first that loads what it needs."""
    work(0)
    started = time.perf_counter()
    for number in range(1, count + 1):
        work(number)
    return (time.perf_counter() - started) / count, None


def filled(folder: Path, origins: int, candidates: int) -> Workload:
    workload = Workload(folder, origins, candidates)
    for model in workload.models if workload.is_new else ():
        workload.commit_file(model, 0, origins)
    return workload.finished()


def score(kept: Path, scratch: Path) -> None:
    year = filled(kept / "year", YEAR, 1)
    one = middle(lambda _: year.run("score bench --json"))
    theirs = min(peers.arch_bootstrap(YEAR, 10_000) for _ in range(3))  # some of its runs take half as long again
    report("`score`, 1 candidate, 1 year", one, "arch, resampling alone", theirs)


def wide(kept: Path, scratch: Path) -> None:
    one = middle(lambda _: filled(kept / "year", YEAR, 1).run("score bench --json"))
    large = filled(kept / "large", 3 * YEAR, 20).run("score bench --json")
    report("`score`, 20 candidates, 3 years", large, "60 × 1 candidate, 1 year", 60 * one[0])


def backfill(kept: Path, scratch: Path) -> None:
    workload = Workload(scratch / "backfill", MILLION // len(HORIZONS), 4)
    ours = middle(lambda run: workload.commit_file(workload.models[run], 0, len(workload.origins)))
    theirs = median(peers.pymerkle_bulk_append(scratch / f"bulk{run}.db", MILLION) for run in range(3))
    report("`commit`, 1M rows from CSV", ours, "pymerkle, bulk append", theirs)


def million(kept: Path, scratch: Path) -> None:
    original, small = hourly.unwitnessed(kept / "million", MILLION, 2000), Workload(scratch / "small", 100, 1)
    workload, first_free = original.copied_to(scratch / "million"), MILLION // hourly.MODELS
    full = workload.run("verify --full")
    report("`verify`, 1M entries", full, "bare Ed25519 checks", 5 * peers.bare_signature_checks(MILLION // 5))
    report("`verify` again", middle(lambda _: workload.run("verify"), 3), "the row above", full[0])
    numpy, _ = middle(lambda _: timed([sys.executable, "-c", "import numpy"]), 15)
    into_small = middle(lambda run: small.commit_file("model0", run, run + 1), 15)
    report("`commit`, 4 rows", into_small, "`import numpy`", numpy)
    into_large = middle(lambda run: workload.commit_file("model0", first_free + run, first_free + run + 1), 15)
    report("The same, into 1M entries", into_large, "the row above", into_small[0])
    with workload.serving("serve") as url:
        ours = middle(lambda n: workload.commit_file("model1", first_free + n, first_free + n + 1, LEDGER=url), 15)
    report("The same, by URL", ours, "`import numpy`", numpy)


def receipt(kept: Path, scratch: Path) -> None:
    indexes = random.Random(1).sample(range(MILLION), 101)
    with hourly.contest(kept, DECADE).open() as book, book.access.snapshot() as snapshot:
        ours = each(lambda number: make_receipt(snapshot, indexes[number], Quorum()), 100)
    theirs = peers.pymerkle_inclusion_proofs(scratch / "proofs.db", MILLION, indexes[:20]) / 20
    report("A receipt at 1.9M entries, in Python", ours, "pymerkle, inclusion proof at 1M", theirs)


def decade(kept: Path, scratch: Path) -> None:
    for version in VERSIONS:
        year, ten_years = (_verdicts(hourly.contest(kept, origins, version)) for origins in (YEAR, DECADE))
        for name, timing in ten_years.items():
            report(f"{name}, ten years, version {version}", timing, "10 × the same on a year", 10 * year[name][0])


def _verdicts(contest: Workload) -> dict[str, Timing]:
    return {"`score`": contest.run("score bench --json"), "`replay`": hourly.published(contest).run("replay")}


def status(kept: Path, scratch: Path) -> None:
    for version in VERSIONS:
        month, ten_years = (_statuses(hourly.contest(kept, origins, version)) for origins in (MONTH, DECADE))
        for name, timing in ten_years.items():
            report(f"{name}, ten years, version {version}", timing, "The same on a month", month[name][0])


def _statuses(workload: Workload) -> dict[str, Timing]:
    def page(run: int) -> Timing:
        with workload.serving("serve") as url:  # a new server, which has no page ready
            started = time.perf_counter()
            assert urllib3.request("GET", f"{url}/studies/bench", timeout=600).status == HTTPStatus.OK
            return time.perf_counter() - started, None

    workload.run("status")  # the first of a day reads every row
    return {"`status`": middle(lambda _: workload.run("status")), "A study's page": middle(page, 3)}


def rounds(kept: Path, scratch: Path) -> None:
    for name, elapsed in {"early": 0, "late": DECADE - MONTH}.items():
        workload = hourly.running(kept, DECADE, elapsed).copied_to(scratch / name)
        first, numpy, ours = now() // HOUR + 1 - int(workload.origins[0]), [], []
        for round_ in range(first, first + 15):
            numpy.append(timed([sys.executable, "-c", "import numpy"])[0])
            ours.append(workload.commit_file("model0", round_, round_ + 1))
        work = f"One round's sealed `commit`, {name} in ten years"
        report(work, sorted(ours)[len(ours) // 2], "`import numpy`", median(numpy))


def witnessed(kept: Path, scratch: Path) -> None:
    workload = hourly.contest(kept, YEAR)
    with workload.open() as book, book.access.view() as view:
        # An entry has one signature. Its anchor has its own, the checkpoint's and the witness's.
        signatures = 2 * view.checkpoint.size
    ours = middle(lambda _: workload.run("verify --full"), 3)
    report(
        "`verify`, a witnessed year of 10 models", ours, "bare Ed25519 checks", peers.bare_signature_checks(signatures)
    )


def growth(kept: Path, scratch: Path) -> None:
    """Every reader's command on a contest of one year and of ten, by path and by URL."""
    sizes = [_readers(hourly.contest(kept, n).copied_to(scratch / f"c{n}")) for n in (YEAR, DECADE)]
    print("\n| Command | 1 year, path | 1 year, URL | 10 years, path | 10 years, URL |\n|---|--:|--:|--:|--:|")
    for command in sizes[0]:
        cells = (
            f"{shown(seconds)}, {megabytes:,.0f} MB" for timings in sizes for seconds, megabytes in timings[command]
        )
        print(f"| {command} | {' | '.join(cells)} |")


def _readers(workload: Workload) -> dict[str, list[Timing]]:
    timings: dict[str, list[Timing]] = {}
    timings["`verify`, the first time"] = [workload.run("verify --full")]
    with workload.serving("serve") as url:

        def both(name: str, command: str) -> None:
            readers = enumerate([{}, {"LEDGER": url, "LEDGER_HOME": "visitor"}])
            timings[name] = [workload.run(command.format(place), **settings) for place, settings in readers]

        timings["`verify`, the first time"].append(workload.run("verify", LEDGER=url, LEDGER_HOME="visitor"))
        both("`verify` again", "verify")
        both("`sync`, the first time", "sync replica{}.db")
        both("`sync`, with nothing new", "sync replica{}.db")
        both("`score` of a month's backtest beside it", "score small --json")
        both("`score`", "score bench --json")
        both("`report`", "report bench --output report{}.html")
        workload.run("score bench --publish")
        both("`replay`, once published", "replay")
        both("`export FILE`", "export copy{}.db")
        both("`export --csv`", "export --study bench --csv tables{}")
    shutil.rmtree(workload.folder)
    return timings


BENCHMARKS = {
    each.__name__: each for each in (score, wide, decade, status, rounds, million, receipt, witnessed, backfill, growth)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the large ledgers here, to use them again")
    given = parser.parse_args()
    for package in ("ledger", "cli", "scoring"):  # as an installation does
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print("| Work | Time | Peak memory | Beside | Its time | Speed against it |\n|---|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as shared:
        for name in given.names or BENCHMARKS:
            with tempfile.TemporaryDirectory() as folder:
                BENCHMARKS[name](given.keep or Path(shared), Path(folder))
