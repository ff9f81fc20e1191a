import json
from functools import cache

import pytest

from support import showcase
from support.browsing import browser, visit  # noqa: F401
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, forecast, random_walk
from support.entrants import enter, knowing, small_protocol, start_under
from support.live import Clock, Witness

MARKUP = """</q></title></script>"'><img/src=x/onerror=window.ran=1><script>window.ran=1</script>{{7*7}}"""


@pytest.fixture(scope="session")
def shown():
    """Gives a showcase study's scores and page, each made once."""

    @cache
    def make(name):
        scored = showcase.scored(showcase.crowded(3, 20) if name == "crowded" else getattr(showcase, name)())
        return scored, scored.to_html()

    return make


@pytest.fixture(scope="session")
def marked(tmp_path_factory):
    """A real ledger with markup in all its free text. `trial` is published and reviewed, and `live` is still sealed."""
    desk, clock = Desk(tmp_path_factory.mktemp("marked")), Clock()
    desk.markup, desk.sealed_price = MARKUP, 41234.5678
    witness = Witness(tmp_path_factory.mktemp("witness"), f"witness{MARKUP}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ledger.times.time", clock)
        try:
            _fill(desk, clock, witness)
        finally:
            witness.stop()
    return desk


def _fill(desk, clock, witness):
    desk.closes = random_walk(FIRST_ORIGIN - START + 48 + max(HORIZONS))
    desk.run("init", "--name", f"ledger{MARKUP}")
    witness.serve(desk)
    options = f"--instrument=pair{MARKUP}", "--horizons=2,4"
    document = small_protocol(desk, *options, block_length_origins=6)
    document |= {"protocol_version": f"version{MARKUP}", "purpose": f"purpose{MARKUP}"}
    past = {hour: close for hour, close in desk.closes.items() if hour < FIRST_ORIGIN}
    start_under(desk, document, past, 48, phase="shadow")
    for model, skill in [("old", 0), ("new", 0.5)]:
        enter(desk, model, knowing(skill, desk.closes, range(47), (2, 4)))
    desk.commit([forecast(47, 2, "", status="failed", reason=f"failure{MARKUP}")])

    desk.run("model", "register", "newer")
    digest = json.loads((desk.folder / "study.json").read_text())["protocol_sha256"]
    live = desk.study_file(
        720, name="live", grace_minutes=2, phase="shadow", candidates=["newer"], protocol_sha256=digest
    )
    desk.run("study", "register", live)
    desk.run("commit", desk.csv("live.csv", [forecast(0, 2, desk.sealed_price)]), "--study=live", "--model=newer")

    desk.run("study", "look", "trial", "--reason", f"look{MARKUP}")
    desk.run("study", "withdraw", "trial", "--reason", f"withdrawal{MARKUP}")
    clock.set(60)
    desk.add_prices({hour: close for hour, close in desk.closes.items() if hour <= FIRST_ORIGIN + 60})
    desk.run("reveal", "--due")
    desk.run("score", "trial", "--publish")
    desk.run("review", "trial", "--decision=reject", "--reason", f"review{MARKUP}")
    desk.run("witness", "remove", f"witness{MARKUP}")
    desk.run("report", "trial", "--output", desk.folder / "trial.html")
    desk.report = desk.json("score", "trial")
