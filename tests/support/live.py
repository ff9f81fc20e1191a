"""What a live study needs: a clock that tests control, and real witnesses on loopback."""

import math
import random
import time
from pathlib import Path
from threading import Thread

from ledger.client.drafts import Draft
from ledger.client.mirror_server import MirrorService
from ledger.entries.plans import StudyPlan
from ledger.entries.protocols import PROTOCOLS
from ledger.entries.studies import Study
from ledger.ingest.documents import PlanFile
from ledger.keys import Keyring
from ledger.serving import listen, server_for
from ledger.study.history import read_history
from ledger.times import DAY, HOUR, MINUTE
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner
from ledger.witness.server import application
from support.desk import FIRST_ORIGIN, HORIZONS, START, random_walk
from support.panels import FIRST_DAY


class Clock:
    """Stands in for the `time` module in `ledger.times`, for the log and its witnesses alike."""

    def __init__(self):
        self.set(-1)

    def set(self, offset, minutes=0):
        """To a time after the origin that lies `offset` hours after the first."""
        self.instant = (FIRST_ORIGIN + offset) * HOUR + round(minutes * MINUTE)

    def set_day(self, offset, minutes=1):
        """To a time on the day that lies `offset` days after a panel's first."""
        self.instant = (FIRST_DAY + offset) * DAY + minutes * MINUTE

    def time_ns(self):
        return self.instant * 1000


class Witness:
    """The product's own server, in a thread of this process."""

    def __init__(self, home, name):
        self.cosigner = Cosigner.set_up(Keyring(Path(home)), name)
        self.key, self.port, self._running = self.cosigner.key.text, 0, None
        self.start()

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        served = application(self.cosigner, MirrorService(self.cosigner).routes)
        listener, running = listen("127.0.0.1", self.port), server_for(served)
        self.port = listener.getsockname()[1]
        self._running = running, Thread(target=running.run, args=[[listener]], daemon=True)
        self._running[1].start()
        while not running.started:
            time.sleep(0.002)

    def stop(self):
        if self._running:
            running, thread = self._running
            running.should_exit = running.force_exit = True
            thread.join()
            self._running = None

    def serve(self, desk):
        """Follow a desk's ledger, and have that ledger use this witness."""
        self.cosigner.follow(VerifierKey.parse(desk.json("key", "show", "--log")["key"]))
        desk.run("witness", "add", self.key, self.url)


def rhythmic_closes(origins, trend=0.0015):
    """Each three days have a storm, a trend and a calm, so that a month fills every stratum evenly."""
    noise, price, closes = random.Random(0), 40_000.0, {}
    for hour in range(START, FIRST_ORIGIN + origins + max(HORIZONS)):
        drift, spread = [(0, 0.008), (trend, 0.002), (0, 0.002)][hour // 24 % 3]
        price *= math.exp(drift + spread * noise.choice([-1, 1]) * noise.uniform(0.7, 1.3))
        closes[hour] = round(price, 2)
    return closes


def start_shadow(desk, witnesses=(), origins=48, closes=None, checked=True, **fields):
    """Register the live study `trial` of the models `old` and `new`. The clock must be before its first origin."""
    desk.closes = closes or random_walk(FIRST_ORIGIN - START + origins + max(HORIZONS))
    desk.run("init")
    for witness in witnesses:
        witness.serve(desk)
    desk.add_prices({hour: close for hour, close in desk.closes.items() if hour < FIRST_ORIGIN})
    for model in ("old", "new"):
        desk.run("model", "register", model)
    file = desk.study_file(origins, phase="shadow", **fields)
    if checked:
        desk.run("study", "register", file)
    else:
        _register_unchecked(desk, file)
    return desk


def _register_unchecked(desk, file):
    """Register as a referee can who skips the command's checks: only the rule of the format applies."""
    with desk.ledger() as ledger:

        def draft(snapshot, signing):
            plan = PlanFile(file).shaped(StudyPlan)
            terms = PROTOCOLS.require(snapshot.state, plan.protocol_sha256).body.terms
            return Draft(Study.of(plan.completed(terms, ledger.usual_witnesses), snapshot.state))

        ledger.write("referee", draft)


def witnessed_at(desk, model="new"):
    """When the quorum of `trial` saw each of a model's commits, as the scorer reads that."""
    with desk.ledger() as access, access.trusted_log() as trusted:
        return read_history(trusted, "trial").commits[model].witnessed_at.tolist()


def policy(desk, *witnesses, threshold="all"):
    """A trust policy for a desk's ledger."""
    lines = [f"log {desk.json('key', 'show', '--log')['key']}"]
    lines += [f"witness w{number} {witness.key} {witness.url}" for number, witness in enumerate(witnesses)]
    names = " ".join(f"w{number}" for number in range(len(witnesses)))
    lines += [f"group mine {threshold} {names}", "quorum mine"] if witnesses else ["quorum none"]
    return desk.file("policy.txt", "\n".join(lines) + "\n")
