"""Time the product beside its peers, and print a Markdown table. Usage: run.py [score|backfill|hourly|witnessed ...]"""

import random
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import median

import peers
from workloads import Workload, timed

YEAR = 8760


def report(work: str, ours: tuple[float, float | None], peer: str, theirs: float) -> None:
    seconds, megabytes = ours
    memory = f"{megabytes:,.0f} MB" if megabytes else ""
    print(f"| {work} | {seconds:.3g} s | {memory} | {peer} | {theirs:.3g} s | {theirs / seconds:.2f}× |", flush=True)


def middle(measure: Callable[[int], tuple[float, float]], runs: int = 5) -> tuple[float, float]:
    return sorted(map(measure, range(runs)))[runs // 2]


def filled(folder: Path, origins: int, candidates: int) -> Workload:
    workload = Workload(folder, origins, candidates)
    for model in workload.models:
        workload.commit_file(model, 0, origins)
    return workload


def score(scratch: Path) -> None:
    year = filled(scratch / "year", YEAR, 1)
    one = middle(lambda _: year.run("score bench --json"))
    report("`score`, 1 candidate, 1 year", one, "arch, resampling alone", peers.arch_bootstrap(YEAR, 10_000))
    large = filled(scratch / "large", 3 * YEAR, 20).run("score bench --json")
    report("`score`, 20 candidates, 3 years", large, "60 × the row above", 60 * one[0])


def backfill(scratch: Path) -> None:
    workload = Workload(scratch / "backfill", 250_000, 2)
    ours = middle(lambda run: workload.commit_file(workload.models[run], 0, 250_000), 3)
    theirs = median(peers.pymerkle_bulk_append(scratch / f"bulk{run}.db", 10**6) for run in range(3))
    report("`commit`, 1M rows from CSV", ours, "pymerkle, bulk append", theirs)


def hourly(scratch: Path) -> None:
    origins, sample = YEAR, 5000
    workload = Workload(scratch / "hourly", origins + 10, 9)
    entries = origins * len(workload.models)
    theirs = peers.pymerkle_single_appends(scratch / "single.db", sample) * entries / sample
    report(
        f"{entries:,} durable commits, in Python", (workload.commit_hourly(origins), None), "pymerkle, unsigned", theirs
    )
    verified = middle(lambda _: workload.run("verify"), 3)
    report(f"`verify`, {entries:,} entries", verified, "bare Ed25519 checks", peers.bare_signature_checks(entries))
    ours = middle(lambda run: workload.commit_file("model0", origins + run, origins + run + 1))
    numpy, _ = middle(lambda _: timed([sys.executable, "-c", "import numpy"]))
    report("`commit`, 4 rows, into that ledger", ours, "`import numpy`", numpy)
    indexes = random.Random(1).sample(range(entries), 100)
    theirs = peers.pymerkle_inclusion_proofs(scratch / "proofs.db", entries, indexes)
    report("100 receipts from it, in Python", (workload.prove(indexes), None), "pymerkle, inclusion proofs", theirs)
    with workload.witnessed():
        ours = middle(lambda run: workload.commit_file("model0", origins + 5 + run, origins + 6 + run))
    report("`commit`, 4 rows, with a witness on loopback", ours, "`import numpy`", numpy)


def witnessed(scratch: Path) -> None:
    origins = 720
    workload = Workload(scratch / "witnessed", origins, 9)
    commits = origins * len(workload.models)
    with workload.witnessed():
        seconds = workload.commit_hourly(origins)
    theirs = peers.pymerkle_single_appends(scratch / "unwitnessed.db", commits)
    report(f"{commits:,} cosigned commits, in Python", (seconds, None), "pymerkle, unsigned, no witness", theirs)
    # A commit has one signature. Its anchor has its own, the checkpoint's and the witness's.
    theirs = peers.bare_signature_checks(4 * commits)
    report("`verify` of that ledger", middle(lambda _: workload.run("verify"), 3), "bare Ed25519 checks", theirs)


if __name__ == "__main__":
    print("| Work | Time | Peak memory | Peer | Its time | Speed against it |\n|---|--:|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in (score, backfill, hourly, witnessed):
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                benchmark(Path(folder))
