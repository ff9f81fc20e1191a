import re
import shutil
import subprocess
from contextlib import chdir

import pytest

from ledger.client.demo import models
from support import SHARED, needs_shared
from support.desk import HORIZONS, START, random_walk


def run_demo(desk, *options):
    process = desk.spawn("demo", *options, stderr=subprocess.STDOUT)
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output


def test_the_demo_tells_the_story_and_its_commands_can_be_repeated(desk):
    output = run_demo(desk)
    assert "SIMULATED" in output.split("$")[0]
    ending = output.rpartition("$ ledger score simulated\n")[2]
    assert ending.startswith("hour_of_day is best in this backtest, but is not confirmed.") and ending.count("\n") <= 31
    assert re.search("hour_of_day .* Passed, unconfirmed", ending) and re.search("trend_chaser .* Not good", ending)
    assert "Verification FAILED: entry 9" in output
    assert not desk.path.exists() and not desk.home.exists()

    for file in (desk.folder / "ledger-demo").glob("*.csv"):
        shutil.copy(file, desk.folder)
    shutil.copy(desk.folder / "ledger-demo/study.json", desk.folder)
    commands = [each for each in re.findall(r"^\$ ledger (.*)", output, re.M) if "edited" not in each]
    with chdir(desk.folder):
        *_, repeated = [desk.run(*command.split()).stdout for command in commands]
    assert repeated in output


@needs_shared
def test_real_closes_end_in_a_verdict_marked_exploratory(desk):
    output = run_demo(desk, "--prices", SHARED / "data/coinbase_btcusd_1h_2024.csv", "--label", "open")
    assert "SIMULATED" not in output
    assert "EXPLORATORY" in output.rpartition("$ ledger score")[2]


@pytest.mark.parametrize("model", [models.CHAMPION, *models.CANDIDATES])
def test_no_demo_model_looks_ahead(model):
    def predict(closes):
        return list(models.forecasts(model, closes, range(origin, origin + 1), HORIZONS, (0.1, 0.5, 0.9)))

    closes, origin = random_walk(900), START + 800
    del closes[origin - 3]
    assert predict(closes) == predict({hour: close for hour, close in closes.items() if hour <= origin})
    assert predict(closes) != predict(closes | {origin: 1.0})


def test_the_demo_refuses_a_folder_in_use_and_too_few_prices(desk):
    prices = desk.prices_file(random_walk(100))
    assert "not empty" in desk.run("demo", desk.folder, code=2).stderr
    assert "34 days" in desk.run("demo", desk.folder / "new", "--prices", prices, code=2).stderr
    assert not (desk.folder / "new").exists()
