"""A server's pages for live studies, in headless Chromium. One server, whose clock stands still, serves every test."""

import json
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

import ledger
from ledger import scoring
from ledger.times import DAY, MINUTE
from support import forger
from support.browsing import DESKTOP, OVERFLOW, PHONE, assert_on_first_screen, least_contrast, needs_chromium
from support.desk import Desk
from support.live import Clock, Witness
from support.panels import FIRST_DAY, Panel, protocol
from support.served import Server, ask

pytestmark = needs_chromium
TODAY = 20


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ledger.times.time", clock := Clock())
        witness = Witness(tmp_path_factory.mktemp("witness"), "auditor")
        try:
            desk = troubled(Desk(tmp_path_factory.mktemp("pages")), clock, witness)
        finally:
            witness.stop()
        with closing(Server(desk, with_pages=True)) as server:
            desk.url = server.url + "/"
            yield desk


def troubled(desk, clock, witness):
    """In `trial`, `idle` has gone silent, the feed has stopped, and the witness contradicted the clock and went down.

    `later` has not begun but needs that feed, and `past` is a published backtest.
    """
    random = np.random.default_rng(0)
    truth = random.normal(size=(TODAY + 9, 2)).cumsum(axis=0)
    clock.instant = (FIRST_DAY + 3) * DAY
    panel = Panel(desk)
    witness.serve(desk)
    panel.observe(truth[:4])

    def commit(model, origin, first, noise):
        values = truth[origin + 1 : origin + 3].T + random.normal(0, noise, (2, 2))
        return panel.commit(model, values, origin - first)

    panel.register(protocol(), 1, 1, name="past")
    for model in ("old", "new"):
        commit(model, 1, 1, 1)
    desk.run("score", "past", "--publish")
    document = protocol(protocol_version="looks", design={"practical_effect_floor": 0.03, "looks": [0.5]})
    panel.register(document, 4, 303, phase="shadow", candidates=["new", "idle"])
    for today in range(4, TODAY + 1):
        clock.set_day(today)
        if today < TODAY - 2:
            panel.observe(truth[today : today + 1], today)
        with pytest.MonkeyPatch.context() as patch:
            if today == TODAY:
                patch.setattr("ledger.witness.cosigner.times", SimpleNamespace(now=lambda: clock.instant + 2 * MINUTE))
            commit("old", today, 4, 1)
        if today < 14:
            commit("idle", today, 4, 2)
        if today == TODAY:
            witness.stop()
        desk.sealed = commit("new", today, 4, 0.5).index
    desk.run("witness", "remove", "auditor")
    panel.register(document, 40, 339, name="later", phase="shadow", exploratory=True, witnesses=[])
    clock.instant += 2 * MINUTE
    return desk


def cells(page, table):
    return page.evaluate(
        "rows => [...document.querySelectorAll(rows)].map(row => [...row.cells].map(cell => cell.textContent.trim()))",
        f"{table} tbody tr",
    )


def test_a_studys_page_shows_every_trouble_of_status_and_starts_with_them(visit, desk):
    troubles = json.loads(forger.outcome(desk, "status", "trial", "--json").stdout)["troubles"]
    kinds = {each["id"].partition("/")[0] for each in troubles}
    assert kinds >= {"quorum-down", "clock", "feed-quiet", "not-cosigned", "round-lost", "sealed", "margin-low"}
    page = visit(desk.url + "studies/trial")
    shown = page.locator("header .troubles li").all_text_contents()
    assert len(shown) == len(troubles) and shown[0].startswith("Its quorum is down")
    assert page.inner_text(".why") == "idle must commit the next round by 2024-01-21 00:05 UTC."
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        box = page.locator("header .troubles li").first.bounding_box()
        assert box["y"] + box["height"] <= viewport["height"] and page.evaluate(OVERFLOW) == 0
    assert least_contrast(page) >= 4.5


def test_it_shows_each_models_round_now_due_last_commit_and_margin(visit, desk):
    page = visit(desk.url + "studies/trial", DESKTOP)
    assert [row[1:] for row in cells(page, ".models")] == [
        ["In and cosigned", "In and cosigned", "2024-01-21 00:01 UTC", ""],
        [
            "In, but not cosigned",
            "In and cosigned",
            "2024-01-21 00:01 UTC",
            "24 keys left of 24, which is 6 whole rounds",
        ],
        ["Not in yet", "Not in", "2024-01-14 00:01 UTC", "0 keys left of 24"],
    ]


def test_the_running_leaderboard_is_that_of_score_and_decides_nothing(visit, desk):
    page, report = (
        visit(desk.url + "studies/trial"),
        json.loads(forger.outcome(desk, "score", "trial", "--json").stdout),
    )
    wanted = [[f"{row['count']}", f"{row['relative_skill']:.3f}"] for row in report["leaderboard"]]
    assert [row[2:4] for row in cells(page, "#leaderboard")] == wanted
    ranks = {model: rank for rank, model, *_ in cells(page, "#leaderboard")}
    assert (ranks["new"], ranks["idle"]) == ("1", "")  # idle stopped, so it has too many gaps to be ranked
    text = page.inner_text("#leaderboard")
    assert "Decides nothing" in text and f"the next is at {report['looks'][0]['time'][:10]}" in text
    assert "No round has been opened" in visit(desk.url + "studies/later").inner_text("#leaderboard")


def test_the_report_of_a_study_in_trouble_says_so_on_its_first_screen(visit, desk):
    page = visit(scoring.score(ledger.open(desk.path, home=desk.home, warn=False), "trial").to_html())
    assert_on_first_screen(
        page, ["No verdict yet", "decide nothing", "ledger status", "idle stopped", "not scored", "clock contradicts"]
    )
    assert least_contrast(page) >= 4.5


def test_the_front_page_marks_each_troubled_study_and_puts_the_worst_first(visit, desk):
    page = visit(desk.url)
    assert page.locator(".ranking .stage").all_inner_texts() == ["Needs attention", "Needs attention", "Published"]
    assert "Its quorum is down" in page.locator(".ranking > li").first.inner_text()
    assert page.evaluate(OVERFLOW) == 0 and least_contrast(page) >= 4.5


def test_a_published_study_keeps_its_models(visit, desk):
    page = visit(desk.url + "studies/past")
    assert [row[0].split()[0] for row in cells(page, ".models")] == ["old", "new"]
    assert page.inner_text("main").count("4 committed") == 2


def test_a_sealed_forecast_is_shown_as_sealed(visit, desk):
    page = visit(f"{desk.url}entries/{desk.sealed}")
    assert {row[4] for row in cells(page, ".fit")} == {"sealed"}
    assert {row["status"] for row in desk.json("show", desk.sealed)["rows"]} == {"sealed"}


def test_entries_are_filtered_by_study_model_kind_and_date(visit, desk):
    def filtered(**fields):
        for name, value in fields.items():
            (page.fill if name in ("since", "until") else page.select_option)(f"[name={name}]", value)
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        return cells(page, ".entries")

    page = visit(desk.url + "entries")
    assert [row[1] for row in filtered(study="past")] == ["verdict", "forecasts", "forecasts", "study"]
    assert [row[1] for row in filtered(study="", model="idle")] == [*["forecasts"] * 10, "study", "model"]
    rows = filtered(kind="forecasts", since="2024-01-06", until="2024-01-07")
    assert [row[3][:10] for row in rows] == ["2024-01-07", "2024-01-06"] and page.evaluate(OVERFLOW) == 0
    options = "--model=idle", "--kind=forecasts", "--since=2024-01-06", "--until=2024-01-07"
    assert [str(each["index"]) for each in desk.json("log", *options)] == [row[0] for row in rows[::-1]]
    assert not filtered(study="past") and "No entry matches" in page.inner_text("main")


def test_paging_keeps_the_filter_and_leaves_nothing_out(visit, desk):
    page, seen = visit(desk.url + "entries"), []
    page.goto(desk.url + "entries?kind=anchor")
    for _ in range(9):
        seen += [int(row[0]) for row in cells(page, ".entries")]
        if not (older := page.get_by_role("link", name="Older")).count():
            break
        with page.expect_navigation():
            older.click()
    assert len(seen) > 50 and seen[::-1] == [each["index"] for each in desk.json("log", "--kind=anchor")]


@pytest.mark.parametrize(
    ("path", "status", "text"),
    [
        ("no/such/page", 404, "There is no such page."),
        ("studies/nobody", 404, "There is no such study."),
        ("entries?since=<b>", 422, "Since must be a date like 2024-02-01, and not '<b>'."),
        ("entries?study=nobody", 404, "The ledger has no study 'nobody'"),
        ("v1/read", 405, "Method"),
    ],
)
def test_a_browser_gets_a_page_for_an_error_and_a_program_gets_json(browser, desk, path, status, text):
    with browser.new_context() as context:
        page = context.new_page()
        assert page.goto(desk.url + path).status == status and text in page.inner_text("main")
        assert page.get_by_role("link", name="See the studies").evaluate("link => link.href") == desk.url
    answered, body = ask(desk.url, f"/{path}")
    assert answered == status and json.loads(body)["error"]
