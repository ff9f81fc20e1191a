"""What the report says, for usual studies and odd ones."""

import gzip
import json
import re
import shlex
from base64 import b64decode
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from msgspec import structs

from ledger.entries.terms import PERSISTENCE, STRONGEST_SIMPLE
from ledger.entries.verdicts import ELIGIBLE, Result
from ledger.scoring.report import document
from ledger.study.life import Departure, Publication, Reviewed
from support import forger
from support.desk import random_walk
from support.histories import plan_of, shadow_plan
from support.showcase import entered, scored, small, text_of

pytestmark = pytest.mark.filterwarnings("error")

EVENT = {"entry": 7, "time": "2024-06-01T00:00:00Z", "by": "referee"}
PUBLISHED = Publication(**EVENT, size=7, evidence="confirmatory", results=(Result("new", ELIGIBLE, ELIGIBLE),))
APPROVED = {
    "state": "published",
    "verdict": PUBLISHED,
    "reviews": (Reviewed(**EVENT, candidate="new", decision="approve", reason="Ship it"),),
}


def first_screen(page):
    return text_of(page[page.index("<body>") : page.index("</header>")])


def findings(page):
    """The first screen, the leaderboard and each candidate's standing."""
    return text_of(page[page.index("<body>") : page.index("</dl>")])


def cells(page, table):
    body = re.search(rf'<table class="{table}">.*?<tbody>(.*?)</tbody>', page, re.S)[1]
    return [list(map(text_of, re.findall(r"<t[dh]\b.*?</t[dh]>", row, re.S))) for row in body.split("</tr>")[:-1]]


def numbers(text):
    found = re.findall(r"(−?[\d.]+(?:e-\d+)?)(%?)", text.replace(",", ""))
    return [float(number.replace("−", "-")) / (100 if sign else 1) for number, sign in found]


def tables(page):
    return [
        json.loads(gzip.decompress(b64decode(each)))
        for each in re.findall(r'id="(?:tests|summaries)"[^>]*data-rows="(.*?)"', page)
    ]


@pytest.fixture(scope="module")
def winner():
    return entered(small(shadow_plan(), horizons=(8,), block_length=8))


@pytest.mark.parametrize("name", ["eligible", "blocked"])
def test_the_gates_and_gains_are_those_of_the_report(shown, name):
    scores, page = shown(name)
    report, candidate = scores.report, scores.report.candidates["new"]
    for (result, title, value, threshold, reason), gate in zip(cells(page, "gates"), candidate.gates, strict=True):
        assert result.split()[1] == {True: "Pass", False: "Fail", None: "Open"}[gate.passed]
        assert title.lower().startswith(gate.name.replace("_", " "))
        assert ("Decides" in title) == (f"the gate {gate.name}." in candidate.reason)
        assert numbers(value) == pytest.approx([gate.value] * (gate.value is not None), abs=5e-4)
        assert threshold.startswith(gate.must_be) and numbers(threshold) == pytest.approx([gate.threshold])
        assert reason == gate.explanation
    primary = [test for test in report.tests if (test.endpoint, test.stratum) == ("primary", "all")]
    for row, test in zip(cells(page, "fit"), primary, strict=True):
        wanted = [test.gain, *test.gain_bounds, test.p_holm, test.pairs]
        assert numbers(" ".join(row[1:])) == pytest.approx(wanted, abs=5e-4)
    least, origins = min(test.gain for test in primary), len(report.study.origins)
    assert findings(page).endswith(
        f"Smallest observed gain {least:.1%} Gain required 3.0% Champion old Hourly origins {origins:,} "
        f"Tests {len(report.tests)} Other studies here 0"
    )
    assert all(f"{count:,} {status}" in text_of(page) for status, count in report.models["new"].counts.items())


def test_a_few_lucky_forecasts_make_no_headline():
    study = entered(small(), skill=1)
    page = scored(study.committing(new=study.commits["new"][0][:4])).to_html()
    assert "Smallest observed gain Not established" in findings(page)


def test_an_eligible_result_says_that_it_is_neither_published_nor_approved(shown):
    page = shown("eligible")[1]
    assert first_screen(page).startswith("Confirmatory not published") and '"CONFIRMATORY, NOT PUBLISHED"' in page
    assert "Eligibility is not approval. A person decides, and no review is logged yet." in findings(page)


def test_only_the_verdict_shows_its_approval(winner):
    verdict, rerun = (findings(scored(winner, each, APPROVED).to_html()) for each in ("first", "latest"))
    assert "referee decided to approve new" in verdict and "not published" not in verdict
    assert rerun.startswith("Sensitivity run not the verdict")
    assert re.search(r"for new is eligible for human review ?, and was published as eligible", rerun)
    assert not re.search("approve|Eligible for|Confirmatory|Published", rerun)


@pytest.mark.parametrize(
    ("life", "band"),
    [
        ({"withdrawal": Departure(**EVENT, reason="broken")}, "Exploratory withdrawn"),
        ({"looks": (Departure(**EVENT, reason="curious"),)}, "Exploratory not published"),
    ],
)
def test_a_winner_that_left_its_plan_is_shown_as_exploratory(winner, life, band):
    text = findings(scored(winner, life=life).to_html())
    assert text.startswith(band) and "it confirms nothing" in text and "Passed, unconfirmed" in text
    assert not re.search("Eligible for|Confirmatory|CONFIRMATORY", text)


def test_the_verdicts_of_other_studies_are_marked_as_claims(winner):
    other = structs.replace(winner.history.life, name="other", **APPROVED)
    text = text_of(scored(winner, other_studies=[other]).to_html())
    assert "published as confirmatory: new eligible for human review Those verdicts are their referees' claims" in text


def _priced(study, price):
    return entered(replace(study, closes={hour: price(hour, close) for hour, close in study.closes.items()}))


def _wild():
    study = entered(small())
    extremes = (5e-324, 1.7e308)
    rows = [row._replace(price=extremes[row.origin % 2], quantiles=(5e-324, 1, 1.7e308)) for row in study.forecasts(0)]
    return study.committing(new=rows)


ODD = {
    "point only": lambda: entered(small(quantiles=())),
    "one horizon": lambda: entered(small(horizons=(24,), comparators=("seasonal_naive_24h_exact_hour",))),
    "100 horizons": lambda: entered(small(_later(plan_of(24)), horizons=tuple(range(1, 101)))),
    "persistence as champion": lambda: entered(small(plan_of(champion=PERSISTENCE))),
    "a chosen baseline as champion": lambda: entered(small(plan_of(champion=STRONGEST_SIMPLE))),
    "no model took part": small,
    "no outcomes": lambda: (study := entered(small())).without(*range(study.plan.origins[0], max(study.closes))),
    "one origin": lambda: entered(small(plan_of(1))),
    "wild forecasts": _wild,
    "wild prices": lambda: _priced(small(), lambda hour, close: close * 10.0 ** (290 * (hour % 3 - 1))),
    "flat prices": lambda: _priced(small(comparators=(PERSISTENCE,)), lambda hour, close: 1.0),
}


def _later(plan):
    """With history enough for the longest horizon."""
    week = 7 * 24 * (plan.last_origin - plan.first_origin) / (len(plan.origins) - 1)
    return structs.replace(plan, first_origin=plan.first_origin + week, last_origin=plan.last_origin + week)


@pytest.mark.parametrize("name", ODD)
def test_an_odd_study_gives_a_sound_page(name):
    scores = scored(ODD[name]())
    page = scores.to_html()
    assert scores.report.candidates["new"].explanation in findings(page)
    assert not re.findall(r"\b(?:nan|inf)\b|None[ %]h", re.sub(r'data-rows=".*?"|id="\w+"', "", page))
    assert len(tables(page)[0]["candidate"]) == scores.report.family_size
    assert len(ids := re.findall(r' id="(.*?)"', page)) == len(set(ids))


def test_no_amount_of_prose_makes_the_file_large():
    study, long = entered(small(plan_of(500), version="<" * 10**6)), "'" * 990
    failures = [row._replace(declared="failed", reason=f"{n}{long}") for n, row in enumerate(study.forecasts(0))]
    life = {
        "looks": (Departure(**EVENT, reason=long),) * 3000,
        "reviews": tuple(
            Reviewed(**EVENT, candidate="new", decision="defer", reason=f"#{n} {long}") for n in range(3000)
        ),
    }
    others = [study.history.life] * 3000
    changes = [(7, "member", False, "admin")] * 3000
    history = {"protocol": {"purpose": "<" * 10**7}, "other_studies": others, "key_events": changes}
    page = scored(study.committing(new=failures), life=life, **history).to_html()
    assert len(page.encode()) < 1_000_000
    assert "#2999 " in first_screen(page) and "leaves out 2,995 earlier reviews" in first_screen(page)
    for left_out in ("looks", "reviews", "changes", "studies"):
        assert f"leaves out 2,970 earlier {left_out}." in page
    assert "1,992 rarer reasons" in page


@pytest.mark.parametrize(("candidates", "is_whole"), [(20, True), (100, False)])
def test_a_crowded_report_stays_under_3_mb_and_says_what_it_left_out(shown, monkeypatch, candidates, is_whole):
    """One real candidate, many times over, because scoring and drawing so many is slow."""
    scores, names = shown("eligible")[0], [f"model-{number}" for number in range(candidates)]
    report, figures = scores.report, document.figures_of(scores, "new", scores.report.tests, document.SvgRenderer())
    monkeypatch.setattr(document, "figures_of", lambda *_: figures)
    monkeypatch.setattr(
        scores.analysis, "predictions", dict.fromkeys([*names, "old"], scores.analysis.predictions["new"])
    )
    crowd = structs.replace(
        report,
        candidates=dict.fromkeys(names, report.candidates["new"]),
        models=report.models | dict.fromkeys(names, report.models["new"]),
        headline=structs.replace(report.headline, candidate=names[0]),
        tests=[structs.replace(test, candidate=name) for name in names for test in report.tests],
    )
    page = replace(scores, report=crowd).to_html()
    left_out = candidates - page.count('id="of-')
    assert len(page.encode()) < 3_000_000
    assert (left_out == 0) == is_whole != (f"The detail of {left_out} candidates is left out" in page)
    assert all(name in findings(page) for name in names)


@pytest.mark.parametrize(("room", "endpoints"), [(6000, 8), (0, 1)])
def test_tables_that_do_not_fit_are_narrowed_and_say_so(monkeypatch, room, endpoints):
    monkeypatch.setattr(document, "_MOST_TABLE_BYTES", room)
    tests, metrics = tables(page := scored(entered(small())).to_html())
    assert set(tests["stratum"]) == set(metrics["stratum"]) == {"all"} and "only the stratum all" in page
    assert len(set(tests["endpoint"])) == endpoints and ("only the primary tests" in page) == (endpoints == 1)


def test_one_candidate_can_be_asked_for_and_the_others_keep_their_verdicts():
    page = scored(entered(small(plan_of(candidates=("new", "other"))))).to_html(["other"])
    assert re.findall(r'id="of-(\w+)', page) == ["other"] and set(tables(page)[0]["candidate"]) == {"other"}
    assert "The detail of 1 candidate is left out." in page and "leave out every candidate but other" in page
    assert re.findall(r"<li>\s*<b>(?:<a .*?>)?(\w+)", page) in (["new", "other"], ["other", "new"])


def test_the_printed_command_makes_the_same_bytes_on_another_machine(marked, desk):
    page = (marked.folder / "trial.html").read_bytes()
    command = re.search(r"<pre>ledger (report .*?)</pre>", page.decode())[1]
    desk.file("matplotlibrc", "lines.linewidth: 9\naxes.facecolor: red\n")
    process = desk.spawn(*(marked.path if word == "LEDGER" else word for word in shlex.split(command)))
    assert "Wrote" in process.communicate()[0]
    [again] = desk.folder.glob("*.html")
    assert again.name != "trial.html" and again.read_bytes() == page


def test_a_report_replaces_only_a_report(desk):
    forger.stocked(desk)
    notes = desk.file("trial.html", "<!doctype html>\n<p>My notes")
    with chdir(desk.folder):
        for options in ([], ["-o", notes], ["-o", desk.path]):
            assert "is not a report" in desk.refused("report", "trial", *options)
        assert "new, theirs" in desk.refused("report", "trial", "-o", "other.html", "--candidate=nobody")
        assert notes.read_text().endswith("My notes") and not (desk.folder / "other.html").exists()
        notes.unlink()
        desk.run("report", "trial", "--candidate=theirs")
        desk.run("report", "trial", "--candidate=theirs", "--vintage=latest")
        assert "is not a sensitivity run" in desk.refused("report", "trial", "--vintage=latest", "-o", notes)
        desk.run("report", "trial", "--candidate=theirs", "--vintage=latest")
        assert "name it trial.html" in desk.refused("report", "trial", "-o", "trial.PDF")
    assert "--vintage latest" not in notes.read_text("utf-8") and not (desk.folder / "trial.PDF").exists()
    assert "--vintage latest --candidate theirs" in (desk.folder / "trial.sensitivity.html").read_text("utf-8")


def test_the_demo_writes_a_report_and_says_where(desk):
    closes = desk.prices_file(random_walk(35 * 24))
    said = desk.run("demo", desk.folder / "demo", "--prices", closes).stdout.splitlines()[-1]
    page = Path(said.removeprefix("# Open the report in a browser: ")).read_text("utf-8")
    assert first_screen(page).startswith("Exploratory") and "hour_of_day" in first_screen(page)


def test_a_running_study_has_no_report(marked, clock):
    assert "only after its cutoff" in marked.refused("report", "live", "-o", marked.folder / "live.html")


def test_a_false_verdict_has_no_report(desk):
    lie = forger.results("new", "theirs", finding="negative", disposition="negative")
    forger.append(forger.stocked(desk), forger.verdict(len(forger.SAMPLE), results=lie))
    for vintage in ("first", "latest"):
        failure = desk.run("report", "trial", "--vintage", vintage, "-o", desk.folder / "out.html", code=1)
        assert "does not follow" in failure.stderr and not (desk.folder / "out.html").exists()
