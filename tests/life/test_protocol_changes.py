"""A changed protocol needs a new version, and a diff shows what changed."""

import json

from support.copies import said


def changed(desk, **fields):
    document = desk.protocol() | fields
    document["design"]["practical_effect_floor"] = 0.01
    return desk.file("changed.json", json.dumps(document))


def test_a_change_needs_a_new_version_and_is_named_either_way(trial):
    refusal = trial.refused("protocol", "freeze", changed(trial))
    assert "new protocol_version" in refusal and "design.practical_effect_floor" in refusal
    assert "design.practical_effect_floor" in said(
        trial.run("protocol", "freeze", changed(trial, protocol_version="2"))
    )


def test_a_diff_takes_a_file_a_version_or_a_digest(trial):
    digest = trial.freeze(trial.protocol())
    floor = {"path": "design.practical_effect_floor", "old": "0.03", "new": "0.01"}
    for old in ("1.0", digest[:8], trial.folder / "protocol.json"):
        assert trial.json("protocol", "diff", old, changed(trial)) == [floor]
    assert "say the same" in trial.run("protocol", "diff", "1.0", trial.folder / "protocol.json").stderr
    assert "frozen versions are: 1.0" in trial.refused("protocol", "diff", "1.0", "9")


def test_a_diff_shows_removed_clauses_and_needs_no_ledger(desk):
    old, new = desk.folder / "old.json", desk.folder / "new.json"
    desk.run("protocol", "new", old, "--schema-version=1")
    desk.run("protocol", "new", new, "--schema-version=2", "--no-intervals")
    changes = {each["path"]: (each["old"], each["new"]) for each in desk.json("protocol", "diff", old, new)}
    assert (changes["schema_version"], changes["estimands.interval.quantiles"]) == (
        ("1", "2"),
        ("[0.1, 0.5, 0.9]", None),
    )
    assert "estimands.interval.quantiles" in desk.run("protocol", "diff", old, new).stdout
    assert not desk.path.exists()
