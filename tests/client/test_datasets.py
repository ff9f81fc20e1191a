"""Logging and auditing the outcomes of a dataset, and which revision stands."""

import csv
import io
import re
import tarfile
from datetime import datetime

import numpy as np
import pytest

import ledger
from ledger.client.datasets import OutcomesFile
from ledger.ingest.observations import ObservationOptions, read_observations
from ledger.study.outcomes import read_settled
from ledger.times import DAY, HOUR, MINUTE, instant_of, show_instant
from support import ROOT, SHARED, needs_shared
from support.copies import said
from support.panels import FIRST_DAY, Panel, day, protocol


def table(desk, *values, first=0, name="outcomes.csv"):
    """A value for each day, of the series a and of its negative, b."""
    return desk.csv(name, [{"date": day(first + n)[:10], "a": x, "b": -x} for n, x in enumerate(values)])


def add(desk, file, *options, code=0):
    return desk.run("outcomes", "add", file, "--dataset", "shops", *options, code=code)


def logged(desk, index=-1):
    shown = desk.json("show", desk.json("log")[index]["index"])
    return [(row["series"], row["time"], row["value"]) for row in shown["rows"]]


def standing(panel):
    with panel.book.trusted_log() as trusted:
        verified = trusted.verified
        return read_settled(verified, panel.design, verified.checkpoint.size).standing


@pytest.fixture
def panel(desk, clock):
    clock.instant = (FIRST_DAY + 30) * DAY
    return Panel(desk)


def test_only_what_is_new_or_revised_is_logged(desk, panel):
    assert "has 2 series: 'a', 'b'. Its domain is real, and it has a tick every 1d" in said(
        add(desk, table(desk, 1, 0))
    )
    assert "Already in the ledger" in said(add(desk, table(desk, 1, 0)))
    assert "It revises 2 values" in said(add(desk, table(desk, 1, 2, 3)))
    assert logged(desk) == [("a", day(1), 2), ("b", day(1), -2), ("a", day(2), 3), ("b", day(2), -3)]
    assert len(desk.json("log")) == 3


def test_a_rare_disagreement_between_rows_leaves_out_only_that_value(desk, panel):
    file = table(desk, *range(25))
    file.write_text(file.read_text() + "2024-01-25,99,-24\n")
    assert "Left out 1 value on which two rows disagree, first in rows 26 and 27" in said(add(desk, file, code=4))
    assert logged(desk)[-2:] == [("b", day(23), -23), ("b", day(24), -24)]


def test_a_dry_run_prints_the_values_and_writes_nothing(desk, panel):
    assert add(desk, table(desk, 1, 2), "--dry-run").stdout.splitlines()[:2] == ["series,time,value", f"a,{day(0)},1.0"]
    assert len(desk.json("log")) == 1


def test_an_old_file_undoes_no_revision_unless_that_is_meant(desk, panel):
    add(desk, table(desk, 1, 2))
    add(desk, table(desk, 1, 5))
    assert "pass --revert" in said(add(desk, table(desk, 1, 2), code=4))
    assert logged(desk)[0] == ("a", day(1), 5)
    add(desk, table(desk, 1, 2), "--revert")
    assert logged(desk)[0] == ("a", day(1), 2)
    add(desk, table(desk, 1, 5, 7))  # a release with news of its own is not an old file
    assert logged(desk)[0] == ("a", day(1), 5)


def test_the_calendar_and_the_domain_are_for_good(desk, panel):
    def refusal(file, *options):
        return desk.refused("outcomes", "add", file, "--dataset", "shops", *options)

    one = desk.file("one.csv", "date,y\n2024-01-06,1\n")
    assert "pass --step" in refusal(one)
    add(desk, one, "--step=1w", "--domain=non_negative")
    assert logged(desk) == [("shops", day(5), 1)]
    assert "has the step 1w and the domain non_negative for good" in refusal(one, "--step=1d")
    assert "row 2, date: '2024-01-12' is not a tick" in refusal(desk.file("one.csv", "date,y\n2024-01-12,1\n"))
    assert "is not finite and not negative" in refusal(desk.file("one.csv", "date,y\n2024-01-13,-1\n"))
    add(desk, desk.file("one.csv", "date,y\n2024-01-13,0\n"), "--series=other")
    assert "say which it holds with --series" in refusal(one)


def test_a_large_table_takes_several_entries_and_a_repeat_finishes_it(desk, panel, monkeypatch):
    monkeypatch.setattr("ledger.client.datasets.CELLS_IN_ENTRY", 6)
    add(desk, table(desk, 1, 2, 3))
    assert "It took 3 entries" in said(add(desk, table(desk, *range(1, 12))))
    assert [x for index in range(1, 5) for name, _, x in logged(desk, index) if name == "a"] == [*range(1, 12)]


def test_a_part_is_not_skipped_when_an_older_draft_lands_in_its_place(desk, panel, monkeypatch):
    monkeypatch.setattr("ledger.client.datasets.CELLS_IN_ENTRY", 6)
    add(desk, table(desk, 1, 2))
    access = panel.book.access
    addition = OutcomesFile(table(desk, *range(1, 12)), "shops").addition(access, {})
    access.rehearse(addition)  # its first part is drafted, and never lands
    add(desk, table(desk, 1, 2, 3, name="older.csv"))
    addition.land(access)
    assert [x for index in range(1, 6) for name, _, x in logged(desk, index) if name == "a"] == [*range(1, 12)]


def test_shifted_values_are_refused_but_real_revisions_are_not(desk, panel):
    values = [3, 1, 4, 15, 9, 2, 6, 5, 35, 8]
    add(desk, table(desk, *values))
    message = desk.refused("outcomes", "add", table(desk, *values, first=1), "--dataset=shops")
    assert "that the ledger has 1 day, 0:00:00 earlier" in message
    add(desk, table(desk, *(1000 * x for x in values)))
    add(desk, table(desk, *values, first=1), "--confirm", message.split()[-1])


def test_a_close_from_before_1970_can_be_confirmed_as_the_message_says(desk, panel):
    closes = [{"date": f"1960-01-{n:02}", "close": 10_000 if n == 21 else 100 + n % 3} for n in range(1, 32)]
    message = desk.refused("outcomes", "add", file := desk.csv("bars.csv", closes), "--dataset=shops")
    add(desk, file, "--confirm", message.split()[-1])
    assert ("shops", "1960-01-21T00:00:00Z", 10_000) in logged(desk)


@pytest.mark.parametrize("span", [f"{day(0)}/2199-01-01T00:00:00Z", f"{day(1)}/{day(0)}"])
def test_a_confirmed_span_runs_forwards_and_has_ended(desk, panel, span):
    message = desk.refused("outcomes", "add", table(desk, 1, 2), "--dataset=shops", "--confirm", span)
    assert "a span must run forwards, and must have ended" in message


@pytest.mark.parametrize(("close", "problem"), [(1000, "times the"), (0, "is not positive")])
def test_an_implausible_close_needs_confirming_but_a_count_does_not(desk, panel, close, problem):
    times = [show_instant(FIRST_DAY * DAY + n * 15 * MINUTE) for n in range(21)]
    bars = [{"closed_at": at, "close": 100 + n % 3} for n, at in enumerate(times[:-1])]
    add(desk, desk.csv("bars.csv", bars))
    file = desk.csv("bars.csv", [{"closed_at": times[-1], "close": close}])
    assert problem in desk.refused("outcomes", "add", file, "--dataset=shops")
    add(desk, file, "--confirm", times[-1])
    counts = [{"time": at, "y": x} for at, x in zip(times, [100] * 20 + [close], strict=True)]
    assert panel.book.add_outcomes(counts, "visits").summary.startswith("visits: 21 values")


@pytest.mark.parametrize(
    "text",
    [
        "closed_at,close\n2024-01-01T01:00Z,0\n",
        "closed_at,close\n2024-01-01T01:00Z,-1\n",
        "date,close\n2024-01-01,1\n2024-01-02,1\n",
        "open_time,close\n2024-01-01T00:00Z,1\n2024-01-02T00:00Z,1\n",
        "closed_at,close\n2024-01-01T00:15Z,1\n2024-01-01T00:30Z,1\n",
        "symbol,closed_at,close\nA,2024-01-01T01:00Z,1\nB,2024-01-01T01:00Z,1\n",
        "date,location,value\n2024-01-06,US,1\n",
    ],
)
def test_a_table_that_is_not_hourly_prices_is_sent_to_a_dataset(desk, panel, text):
    assert "pass --dataset NAME" in desk.refused("outcomes", "add", desk.file("x.csv", text), "--series=x")


def test_a_version_3_study_reads_hourly_prices(desk, panel):
    desk.add_prices({FIRST_DAY * 24 + hour: 100.0 + hour for hour in range(80)})
    design = panel.register(protocol(calendar={"step": "1h"}, target={"domain": "positive"}), 1, 2)
    first = design.history_start - FIRST_DAY * 24
    assert standing(panel)[max(-first, 0) :, 0].tolist() == [100.0 + hour for hour in range(max(first, 0), 51)]
    assert "pass it as --series" in desk.refused("outcomes", "add", table(desk, 1, 2), "--dataset=btcusd")


def test_a_value_outside_a_studys_domain_is_absent_only_if_it_cannot_be_scored(desk, panel):
    add(desk, table(desk, 1, 0, 0.5, 4))
    panel.register(protocol(target={"domain": "non_negative", "transform": "log1p"}), 0, 1)
    np.testing.assert_array_equal(standing(panel), [[1, np.nan], [0, 0], [0.5, -0.5], [4, np.nan]])


def test_the_newest_value_within_the_settling_time_stands(desk, panel, clock):
    add(desk, table(desk, 1, 2, 3, 4))
    panel.register(protocol(), 0, 1)
    clock.instant += 72 * HOUR
    add(desk, table(desk, 1, 20, 3, 4))
    clock.instant += 1
    add(desk, table(desk, 1, 21, 30, 4))
    assert standing(panel)[:, 0].tolist() == [1, 20, 3, 4]

    audit = ("outcomes", "audit", table(desk, 1, 21, 30, 4), "--dataset=shops")
    assert desk.json(*audit)["revised"] == 4
    assert "basis points in 4 values" in said(desk.run(*audit, "--study=trial", code=4))


def test_an_audit_finds_differences_and_gaps(desk, panel):
    add(desk, table(desk, 1, 2))
    add(desk, table(desk, 4, 5, first=3))
    with pytest.warns(ledger.AttentionWarning):
        audit = panel.book.audit_outcomes(table(desk, 1, 2, 3, 8), "shops").audit
    assert (audit.compared, audit.beyond_tolerance, audit.worst[0].basis_points) == (6, 2, -5000)
    assert (audit.ledger_lacks.inside, audit.file_lacks.outside) == (2, 2)
    assert "nothing overlaps" in desk.refused("outcomes", "audit", table(desk, 1, first=9), "--dataset=shops")


@needs_shared
def test_a_hubs_releases_in_order_settle_on_those_of_the_cutoff(desk, panel, clock):
    with tarfile.open(SHARED / "contests/flusight/hub.tar.gz") as archive:
        files = {
            each.name.partition("target-data/")[2]: archive.extractfile(each).read()
            for each in archive
            if each.isfile() and "target-data/" in each.name
        }
    releases = [*csv.DictReader(io.StringIO(files["vintages.csv"].decode()))]
    assert len(releases) == 37
    for release in releases:
        clock.instant = instant_of(datetime.fromisoformat(release["committed_at"]))
        panel.book.add_outcomes(desk.file("release.csv", files[f"vintages/{release['file']}"]), "flu")
    weekly = {"step": "1w", "anchor": "2025-11-22T00:00:00Z", "ends_after": "1d"}
    document = protocol(calendar=weekly, target={"domain": "non_negative", "settling": "cutoff"})
    # The hub's own file is its release of 27 May. The five releases after that revise 85 of its values.
    for name, cutoff, file in [
        ("season", "2026-05-31T00:00:00Z", "target-hospital-admissions.csv"),
        ("later", "2026-07-02T00:00:00Z", f"vintages/{releases[-1]['file']}"),
    ]:
        design = panel.register(document, 691, 691 + 24 * 7, name=name, cutoff=cutoff)
        expected = read_observations(desk.file("final.csv", files[file]), ObservationOptions()).grid(design)
        assert np.isfinite(expected).sum() == 266
        np.testing.assert_array_equal(standing(panel), expected)


def test_the_page_on_outcomes_runs(desk, panel, monkeypatch):
    monkeypatch.chdir(desk.folder)
    table(desk, 1, 2, name="sales.csv")
    for line in re.findall(r"^ledger (outcomes [^#\n]*)", (ROOT / "docs/outcomes.md").read_text("utf-8"), re.M):
        printed = desk.run(*line.split()).stdout
    assert "4 values of 2 series in shops" in printed
