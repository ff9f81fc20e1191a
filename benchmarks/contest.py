"""Time a contest's top of the hour, and print a Markdown table. Usage: contest.py [TEAMS [HOURS]]

Each team is a process with its own key and LEDGER_HOME, and has imported the API. At one instant they all open the
URL and commit sealed forecasts. The clock stops when a team has checked and saved its cosigned receipt.
"""

import gc
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import ledger
from ledger import scoring
from ledger.keys import Keyring, public_key
from ledger.times import HOUR, now, show_hour
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import check_receipt

PROGRAM = str(Path(sys.executable).with_name("ledger"))
HISTORY, PRICE = 744, 40_000.0


class Timing(NamedTuple):
    seconds: float
    cpu: float
    receipt: bytes


def settings(folder: Path, home: str) -> dict[str, str]:
    chosen = {"LEDGER": str(folder / "ledger.db"), "LEDGER_HOME": str(folder / home)}
    return os.environ | chosen | {"LEDGER_KEY": "", "LEDGER_TOKEN": ""}


def run(environment: dict[str, str], *args: object) -> str:
    command = [PROGRAM, *map(str, args)]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def serving(environment: dict[str, str], *args: str) -> Iterator[str]:
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([PROGRAM, *args, "--port", "0"], env=environment, text=True, **pipes) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def set_up(folder: Path, url: str, teams: list[str]) -> int:
    """Enrol the teams and register the study. Returns its first origin."""
    hour, protocol, study = now() // HOUR, folder / "protocol.json", folder / "study.json"
    run(settings(folder, "operator"), "protocol", "new", protocol, "--schema-version=1")
    with ledger.open(url, home=folder / "operator") as book:
        book.add_prices([{"closed_at": show_hour(hour - n), "close": PRICE + n} for n in range(HISTORY)], "btcusd")
        for team in teams:
            key = public_key(Keyring(folder / team).new_member_key("default"))
            book.add_member(team, VerifierKey(team, key).text, "team")
            with ledger.open(url, home=folder / team) as theirs:
                theirs.register_model(team)
        plan = {
            "name": "contest",
            "protocol_sha256": book.freeze_protocol(protocol).body.terms.sha256,
            "phase": "shadow",
            "series": "btcusd",
            "history_from": show_hour(hour - HISTORY + 1),
            "first_origin": show_hour(hour + 2),
            "last_origin": show_hour(hour + 2 + 30 * 24),
            "champion": teams[0],
            "candidates": teams[1:],
            "exploratory": True,
        }
        study.write_text(json.dumps(plan))
        book.register_study(study)
    return hour + 2


def rows_at(origin: int) -> list[dict[str, object]]:
    quantiles = {"predicted_price": PRICE, "q10": PRICE - 400, "q50": PRICE, "q90": PRICE + 400}
    return [{"origin_at": show_hour(origin), "horizon_hours": horizon, **quantiles} for horizon in (2, 4, 8, 16)]


def compete(url: str, home: Path, origins: range, gate: Any, bell: Any, results: Any) -> None:
    for origin in origins:
        rows = rows_at(origin)
        gate.wait()
        time.sleep(max(bell.value - time.time(), 0))
        cpu = time.process_time()
        try:
            with ledger.open(url, home=home) as book:
                receipt = book.commit(rows, "contest", model=home.name).receipt
            timing: Timing | Exception = Timing(time.time() - bell.value, time.process_time() - cpu, receipt)
        except (ledger.LedgerError, ledger.AttentionWarning) as error:
            timing = error
        results.put(timing)
    gate.wait()  # a process that ends would take time from the others


def contest(folder: Path, url: str, teams: list[str], hours: int) -> Iterator[list[Timing]]:
    first = set_up(folder, url, teams)
    with ledger.open(url, home=folder / "operator") as book:
        book.preview(rows_at(first), "contest", model=teams[0])  # imports what a commit needs
    gc.freeze()  # or each child's collector would copy every page that it shares
    context = multiprocessing.get_context("fork")
    gate, bell, results = context.Barrier(len(teams) + 1), context.Value("d", lock=False), context.SimpleQueue()
    for team in teams:
        arguments = url, folder / team, range(first, first + hours), gate, bell, results
        context.Process(target=compete, args=arguments, daemon=True).start()
    for _ in range(hours):
        bell.value = time.time() + 2
        gate.wait()
        timings = [results.get() for _ in teams]
        for timing in timings:
            if isinstance(timing, Exception):
                raise timing
            receipt = check_receipt(timing.receipt, Trust())
            assert receipt.cosigned and receipt.body.attempts[0].key_sha256, "it must be cosigned and sealed"
        yield timings
    gate.wait()


def main(count: int = 100, hours: int = 4) -> None:
    warnings.simplefilter("error", ledger.AttentionWarning)
    with tempfile.TemporaryDirectory() as name:
        folder, teams = Path(name), [f"team{number}" for number in range(count)]
        operator, witness = settings(folder, "operator"), settings(folder, "witness")
        run(operator, "init")
        key = run(witness, "witness", "init", "--log", run(operator, "key", "show", "--log"))
        # Every team here has the same address, which real ones would not.
        with serving(witness, "witness", "serve") as called, serving(operator, "serve", "--rate=10000") as url:
            run(operator, "witness", "add", key, called)
            cores = os.cpu_count() or 1
            print(f"| Commit | Teams | Median | Worst | A team's CPU | All teams' CPU, over {cores} cores |")
            print("|---|---|---|---|---|---|")
            for number, timings in enumerate(contest(folder, url, teams, hours), 1):
                seconds, cpu = [each.seconds for each in timings], [each.cpu for each in timings]
                waits = f"{median(seconds):.2f} s | {max(seconds):.2f} s"
                print(f"| {number} | {count} | {waits} | {median(cpu) * 1000:.0f} ms | {sum(cpu) / cores:.2f} s |")
            with ledger.open(url, home=folder / "operator") as book:
                assert scoring.verify(book).kinds["forecasts"] == count * hours


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
