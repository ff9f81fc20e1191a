"""Attempts on sealed forecasts, by an operator who holds every key but a rival's sealing secret."""

import json
import struct
from base64 import b64decode, b64encode

import pytest

from support.desk import forecast
from support.forger import (
    CUTOFF,
    IN_SHADOW,
    NOW,
    SAMPLE,
    SHADOW,
    forecasts,
    forge,
    outcome,
    outcomes,
    public,
    reveal,
    sealed,
)

VALUES = {"price": 41234.56789, "q10": 40987.65432, "q50": 41357.91357, "q90": 42468.02468}
SECRET = [forecast(**VALUES)]
BLOCKED = "It fails the gate forecasts_opened. "


def spellings(value):
    """As text and as a double, each also in hexadecimal and in base64 at every alignment."""
    for data in (repr(value).encode(), struct.pack("<d", value), struct.pack(">d", value)):
        yield from (data, data.hex().encode())
        for shift in range(3):
            yield b64encode(data[shift:][: (len(data) - shift) // 3 * 3])


def leaked(data):
    return {name for name, value in VALUES.items() if any(spelling in data for spelling in spellings(value))}


def commit_secret(desk):
    """Returns the entry's index, and everything that can then be seen from outside the team, by its source."""
    receipt = desk.folder / "receipt"
    index = json.loads(desk.commit(SECRET, "--receipt", receipt, "--json").stdout)["index"]
    seen = {"file": b"".join(path.read_bytes() for path in desk.folder.glob("ledger.db*"))}
    # A receipt wraps the body in a second layer of base64.
    extra = next(line for line in receipt.read_text().splitlines() if line.startswith("extra "))
    seen["receipt"] = receipt.read_bytes() + b64decode(extra.removeprefix("extra "))
    commands = {
        "show": ("show", index),
        "show as JSON": ("show", index, "--json"),
        "show as CSV": ("show", index, "--csv"),
        "verified receipt": ("verify", "--receipt", receipt, "--json"),
        "log": ("log",),
        "log as JSON": ("log", "--json"),
        "early score": ("score", "trial", "--json"),
        "early reveal": ("reveal", "--study", "trial"),
        "clash": desk.commit_args([forecast()]),
        "rehearsed clash": (*desk.commit_args([forecast()]), "--dry-run"),
    }
    return index, seen | {name: outcome(desk, *command).output.encode() for name, command in commands.items()}


def test_read_a_rivals_forecast(register, cheater, reader):
    register(1)
    index, seen = commit_secret(cheater)
    assert all(seen.values())
    assert {name for name, data in seen.items() if leaked(data)} == set()
    cheater.finish()
    assert leaked(reader.receive(cheater).run("show", index, "--csv").stdout_bytes) == set(VALUES)


def test_the_search_for_leaks_finds_the_values_of_a_plain_study(register, cheater):
    register(1, sealed=False)
    found = {name for name, data in commit_secret(cheater)[1].items() if leaked(data) == set(VALUES)}
    assert found == {"file", "receipt", "show", "show as JSON", "show as CSV", "verified receipt"}


@pytest.mark.parametrize("options", [(), ("--dry-run",)], ids=["for real", "in a dry run"])
def test_guess_a_rivals_forecast(register, cheater, desk, options):
    def answers(guesser):
        guesses = SECRET, [forecast(**VALUES | {"price": 41234.5})]
        results = [outcome(guesser, *guesser.commit_args(guess), *options) for guess in guesses]
        return [(result.exit_code, result.output) for result in results]

    register(1)
    cheater.commit(SECRET)
    assert [code for code, _ in answers(cheater)] == [0, 2]  # the secret's holder can tell

    desk.run("init")
    (cheater.home / "sealing.key").write_bytes((desk.home / "sealing.key").read_bytes())
    right, wrong = answers(cheater)
    assert right == wrong
    assert right[0] == 2 and "sealed with another secret" in right[1]


@pytest.fixture
def scored(desk, reader, clock):
    """The reader's report at the cutoff of the forger's shadow study, which has these entries."""

    def run(*entries):
        closes = outcomes(NOW + 1, *[40_000] * 17)._replace(time=CUTOFF)
        forge(desk, [*SAMPLE, SHADOW, *entries, closes])
        clock.instant = CUTOFF
        return reader.receive(desk).json("score", "live")

    return run


def test_copy_a_rivals_forecast(scored):
    theirs = sealed("vvvv", "theirs")
    # The rival's reveal makes the key public, so the copier can reveal it too.
    report = scored(
        forecasts(theirs, by="rival", **IN_SHADOW),
        forecasts(theirs | {"model": "new"}, **IN_SHADOW),
        reveal("theirs", by="rival"),
        reveal("new", key=public("theirs")),
    )
    assert report["models"]["theirs"]["counts"]["scored"] == report["models"]["new"]["counts"]["failed"] == 4
    assert report["candidates"]["new"]["reason"].startswith(BLOCKED + "Some forecasts of new do not open")


def test_reveal_only_the_good_forecasts_by_sealing_the_rest_under_another_key(scored):
    good, hedged = sealed("vv"), sealed("..vv", key="other")
    hedged["key_sha256"] = good["key_sha256"]
    report = scored(forecasts(good, **IN_SHADOW), forecasts(hedged, **IN_SHADOW), reveal("new"))
    counts = report["models"]["new"]["counts"]
    assert (counts["scored"], counts["failed"]) == (2, 2)
    assert report["candidates"]["new"]["reason"].startswith(BLOCKED + "Some forecasts of new do not open")


def test_reveal_only_the_good_model_and_keep_the_champion_sealed(scored):
    report = scored(forecasts(sealed("vvvv"), sealed("vvvv", "old"), **IN_SHADOW), reveal("new"))
    assert report["models"]["new"]["counts"]["scored"] == 4
    assert report["candidates"]["new"]["reason"] == BLOCKED + "The team founder has not revealed the forecasts of old."
