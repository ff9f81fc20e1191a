"""The set-up and the workflow of docs/publishing.md, run as they are written, on a fresh machine for each job."""
# ruff: noqa: F811

import os
import re
import shutil
import subprocess
import sys
from datetime import date, timedelta

import pytest
import yaml

from ledger.times import HOUR
from support import ROOT
from support.copies import stranger
from support.desk import FIRST_ORIGIN
from support.live import policy
from support.running import NO_CHANGE
from support.served import opened, start  # noqa: F401
from support.static import StaticHost

WORKFLOW = yaml.safe_load((ROOT / "docs/study.yml").read_text())
(JOB,) = WORKFLOW["jobs"].values()
SET_UP = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/publishing.md").read_text(), re.S)[1]
# The installed command, on the test's clock, with patience for a busy machine.
LEDGER = f"""#!{sys.executable}
import os, types
import ledger.times, ledger.witness.anchoring as anchoring
from ledger.cli.__main__ import run
ledger.times.time = types.SimpleNamespace(time_ns=lambda: int(os.environ["NOW"]) * 1000)
anchoring.WAIT_SECONDS = 60
run()
"""


class Provider:
    """A repository, its secret and its pages, and the actions of the workflow."""

    def __init__(self, desk, clock, host):
        self.folder, self.clock, self.jobs = desk.folder, clock, 0
        self.origin, self.pages, self.secret = (self.folder / name for name in ("origin.git", "www/summer", "secret"))
        (tools := self.folder / "bin").mkdir()
        for name, text in {"ledger": LEDGER, "gh": f"#!/bin/sh\ncat > {self.secret}", "pip": "#!/bin/sh"}.items():
            desk.file(f"bin/{name}", text).chmod(0o755)
        self.env = {"PATH": f"{tools}:{os.environ['PATH']}", "HOME": str(self.folder), "OMP_NUM_THREADS": "1"}
        self.settings = WORKFLOW["env"] | {"FEED_URL": f"{host.url}/sales.csv"}
        self.shell(self.folder, "git init --quiet --bare --initial-branch main origin.git")

    def shell(self, folder, script, **env):
        env = self.env | env | {"NOW": str(self.clock.instant)}
        done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, (script, done.stdout, done.stderr)

    def run_job(self, dies_after=None):
        self.jobs += 1
        (machine := self.folder / f"machine-{self.jobs}").mkdir()
        for step in JOB["steps"]:
            action, given = step.get("uses", "").partition("@")[0], step.get("with", {})
            if action == "actions/checkout":
                self.shell(
                    machine, f"git clone -q -b {given.get('ref', 'main')} {self.origin} {given.get('path', '.')}"
                )
            elif action == "actions/upload-pages-artifact":
                artifact = machine / given["path"]
            elif action == "actions/deploy-pages":
                shutil.rmtree(self.pages, ignore_errors=True)
                shutil.copytree(artifact, self.pages, ignore=shutil.ignore_patterns(".git"))
            elif "run" in step and "if" not in step:  # that one runs after a failure, and here none is allowed
                secrets = {"${{ secrets.LEDGER_KEYS }}": self.secret.read_text()}
                env = {name: secrets[value] for name, value in step.get("env", {}).items()}
                self.shell(machine, step["run"], **self.settings, **env)
            if dies_after and step.get("name") == dies_after:
                break
        shutil.rmtree(machine)


def sales(days_after):
    """The table through the day before the clock's, which starts on 2024-01-31."""
    days = (date(2024, 1, 31) + timedelta(n) for n in range(-120, days_after))
    return "ds,y\n" + "".join(f"{day},{100 + day.toordinal() * 37 % 23}\n" for day in days)


@pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
def test_a_ci_job_died_after_cosigning_and_before_publishing(desk, clock, new_witness, start):
    (desk.folder / "www").mkdir()
    host, witness, laptop = start(StaticHost, desk.folder / "www"), new_witness(), stranger(desk, "laptop")
    provider = Provider(desk, clock, host)
    for model in ("incumbent", "challenger"):
        laptop.file(f"{model}.py", f"def predict(task):\n    {NO_CHANGE}\n")
    laptop.file("sales.csv", sales(0))
    identity = {name: value for name, value in provider.settings.items() if "GIT" in name or name == "EMAIL"}
    repository = f"git init -q -b main; git remote add origin {provider.origin}; git add *.py; git commit -qm Model"
    follow = f'LEDGER_HOME={witness.cosigner.home} ledger witness init --log "$(ledger key show --log)"'
    script = f"{repository}; git push -q origin main\n{SET_UP.replace('ledger key show --log', follow)}"
    provider.shell(laptop.folder, script, WITNESS_KEY=witness.key, WITNESS_URL=witness.url, **identity)

    # Each job starts hours late, and the last only after the first round's deadline.
    for day, hour, dies_after in [(1, 2, "Forecast with the champion"), (1, 11, "Cosign"), (2, 6, None)]:
        desk.file("www/sales.csv", sales(day + 1))
        clock.set(24 * day + hour)
        provider.run_job(dies_after)

    reader = stranger(desk)
    reader.env["LEDGER"] = f"{host.url}/summer/"
    assert reader.json("verify", "--trust", policy(reader, witness))["kinds"]["forecasts"] == 4
    with opened(reader) as book:
        commits = [each.index for each in book.log.entries(kind="forecasts")]
        cosigned = [min(book.check_receipt(book.log.prove(each)).cosigned.values()) for each in commits]
    assert [instant // HOUR - FIRST_ORIGIN for instant in cosigned] == [24 + 11] * 2 + [48 + 6] * 2
