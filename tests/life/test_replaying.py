"""A stranger replays a published verdict, with their own machine's libraries and their own trust."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from ledger.entries.terms import CHAMPION
from ledger.trust.evidence import NEVER
from support.agreement import report_differences
from support.cheater import ELIGIBLE, MONTH, SKILLED, Cheater
from support.copies import said, stranger
from support.histories import FIRST, Scenario, shadow_plan
from support.live import policy

OTHER_NUMPY = Path(sys.prefix) / "other-numpy"
THREADS = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
ELSEWHERE = """
import sys, numpy
from ledger.cli.group import main
print(numpy.__version__, file=sys.stderr)
main()
"""


@pytest.mark.skipif(not OTHER_NUMPY.is_dir(), reason="there is no other NumPy; `make test` installs one")
def test_an_exported_verdict_replays_under_another_home_numpy_and_thread_count(ether):
    reader = stranger(ether)
    ether.run("export", reader.path)
    threads = "2" if (os.environ.get("OPENBLAS_NUM_THREADS") or str(os.cpu_count())) == "1" else "1"
    environment = reader.env | dict.fromkeys(THREADS, threads) | {"HOME": reader.folder, "PYTHONPATH": OTHER_NUMPY}

    def elsewhere(*args):
        command = [sys.executable, "-c", ELSEWHERE, *args, "--trust", ether.policy, "--json"]
        done = subprocess.run(command, env=environment, cwd=reader.folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        version = done.stderr.split()[0]
        assert version != np.__version__ and (OTHER_NUMPY / f"numpy-{version}.dist-info").is_dir()
        return json.loads(done.stdout)

    [life] = elsewhere("replay")["replayed"]
    assert life == ether.report["life"]
    assert life["verdict"]["results"] == [{"candidate": "new", "finding": ELIGIBLE, "disposition": ELIGIBLE}]
    assert (
        report_differences(
            {part: ether.report[part] for part in ("tests", "summaries", "strata")}, elsewhere("score", "trial")
        )
        == []
    )
    assert not list(reader.folder.rglob("*.key"))


def test_a_verdict_on_a_puppet_witness_replays_but_fails_a_readers_policy(tmp_path, clock, new_witness):
    cheater, puppet, trusted = Cheater(tmp_path, clock), new_witness(), new_witness()
    trusted.serve(cheater.register([puppet]))
    cheater.enter_champion()
    cheater.run("anchor")
    with cheater.calling_only(puppet):
        cheater.enter(SKILLED)
    assert cheater.finish().json("score", "trial", "--publish")["candidates"]["new"]["disposition"] == ELIGIBLE
    cheater.run("anchor")
    assert cheater.json("replay")["identities"] == "unchecked"
    trust = "--trust", policy(cheater, trusted)
    for command in (["verify"], ["replay"], ["score", "trial"], ["export", tmp_path / "out"]):
        assert "but not by your policy's" in said(cheater.run(*command, *trust, code=1))
    assert not (tmp_path / "out").exists()


def test_a_readers_policy_never_makes_a_blocked_candidate_eligible():
    """More ties can shrink the standard error, so doubting more forecasts may pass a gate that doubting few fails."""
    month = Scenario.of(shadow_plan(), horizons=(8,), comparators=(CHAMPION,), replicates=500, effect_floor=0.01)
    month = replace(month, plan=shadow_plan(grace_minutes=1))
    blunders = range(FIRST, FIRST + MONTH, 72)  # one in each batch
    old = [row._replace(price=row.price * 20) if row.origin in blunders else row for row in month.forecasts(0.5)]
    new = month.forecasts(1, noise=1e-5)
    new = [row._replace(witnessed=NEVER) if row.origin in blunders[::2] else row for row in new]
    new = [row._replace(trusted=NEVER) if row.origin in blunders else row for row in new]
    study = month.committing(old=old, new=new)
    claimed = study.report()["candidates"]["new"]
    assert (claimed["finding"], claimed["disposition"]) == (ELIGIBLE, "blocked")
    assert replace(study, identities="log and witnesses").report()["candidates"]["new"]["disposition"] == "blocked"
