"""The report and a real server's pages, in headless Chromium."""

import re

import pytest

from ledger import scoring
from ledger.scoring.report.sentences import short_name
from support.browsing import (
    DESKTOP,
    OVERFLOW,
    PHONE,
    assert_on_first_screen,
    least_contrast,
    needs_chromium,
    printed,
    wait_for_tables,
)
from support.contests import noisy, table
from support.histories import plan_of, shadow_plan
from support.showcase import entered, scored, small

pytestmark = needs_chromium

PAPER = {"width": 688, "height": 1000}  # A4, within the margins
TOKEN = "0123456789abcdef"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
HIDDEN = "frame => frame.scrollWidth - frame.clientWidth"
CUT_LABELS = """[...document.querySelectorAll('svg text')].filter(text => {
    const [own, frame] = [text, text.closest('svg')].map(each => each.getBoundingClientRect());
    return own.left < frame.left;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def server(marked):
    with marked.spawn("serve", "--port=0", "--token-file", marked.file("token", TOKEN)) as process:
        try:
            yield process.stdout.readline().split()[-1] + "/"
        finally:
            process.terminate()


def rows_of(page, table):
    names, *rows = (
        [*first.split(" · "), *rest]
        for first, *rest in page.evaluate(
            "id => [...document.querySelectorAll(`#${id} tr`)].map(row => [...row.cells].map(cell => cell.innerText))",
            table,
        )
    )
    names = [name.replace(" ", "_").replace("horizon", "horizon_hours") for name in names]
    return [dict(zip(names, map(value_of, row), strict=True)) for row in rows]


def value_of(text):
    try:
        return float(text.replace("−", "-").replace(",", "").removesuffix("\N{NO-BREAK SPACE}h"))
    except ValueError:
        return None if text in ("\N{EN DASH}", "all horizons") else text


def four_digits(value):
    return float(f"{value:.4g}") if isinstance(value, float) else value


def assert_same_rows(found, wanted):
    assert len(found) == len(wanted) > 1
    for row, record in zip(found, wanted, strict=True):
        assert row == {name: four_digits(x) for name, x in record.items()}


def test_every_page_of_a_server_opens_with_a_token_fits_a_phone_and_shows_markup_as_text(visit, server, marked):
    page = visit(server, http_credentials={"username": "anyone", "password": TOKEN})
    waiting, texts = [server], {}
    while waiting:
        if (url := waiting.pop()) in texts or url.endswith("/receipt"):
            continue
        assert page.goto(url).ok, url
        wait_for_tables(page)
        page.evaluate(OPEN_ALL)
        facts = f"[{OVERFLOW}, window.ran ?? 0, document.images.length, document.body.innerText]"
        *faults, texts[url] = page.evaluate(facts)
        assert faults == [0, 0, 0], url
        assert re.search(r"/entries/\d\d", url) or least_contrast(page) >= 4.5, url
        waiting += page.evaluate("[...document.links].map(link => link.href.split(/[#?]/)[0])")

    assert len(texts) == marked.report["log"]["size"] + len(["", "entries", "trial", "trial/report", "live"])
    for path, sources in {
        "": "ledger",
        "entries": "look withdrawal",
        "studies/trial": "version look withdrawal review",
        "studies/trial/report": "ledger witness pair version purpose failure look withdrawal review",
    }.items():
        assert [each for each in sources.split() if each + marked.markup not in texts[server + path]] == [], path
    assert any(f"failure{marked.markup}" in text for url, text in texts.items() if "/entries/" in url)


def test_a_browser_without_the_token_is_shown_nothing(browser, server):
    with browser.new_context() as context:
        for path in ("", "studies/trial", "studies/trial/report", "entries", "entries/0", "entries/0/receipt"):
            answer = context.request.get(server + path)
            assert answer.status == 401 and answer.headers["www-authenticate"].startswith("Basic")


def test_filters_and_sorting_give_the_rows_of_the_json(visit, marked):
    page, report = visit((marked.folder / "trial.html").as_uri(), DESKTOP), marked.report
    assert page.evaluate("window.ran") is None
    assert page.inner_text("#tests output") == f"Showing 20 of {len(report['tests'])} rows"

    page.select_option("#tests [name=comparator]", "persistence_origin_price")
    page.select_option("#tests [name=endpoint]", "point")
    wanted = [t for t in report["tests"] if (t["comparator"], t["endpoint"]) == ("persistence_origin_price", "point")]
    assert_same_rows(rows_of(page, "tests"), wanted)

    heading = page.locator("#tests").get_by_role("button", name="adjusted low")
    bounds = sorted(test["adjusted_low"] for test in wanted if test["status"] == "tested")
    blocked = [None] * (len(wanted) - len(bounds))
    assert bounds and blocked
    for order in (bounds, bounds[::-1]):
        heading.press("Enter")
        assert [row["adjusted_low"] for row in rows_of(page, "tests")] == [*map(four_digits, order), *blocked]

    while (more := page.locator("#summaries .pager button")).is_visible():
        more.press("Enter")
    metrics = [row | {"model": short_name(row["model"])} for row in report["summaries"]]
    assert_same_rows(rows_of(page, "summaries"), metrics)


@pytest.mark.parametrize("name", ["eligible", "blocked", "crowded"])
def test_the_first_screen_holds_the_answer_and_all_text_is_legible(visit, shown, name):
    scores, html = shown(name)
    page = visit(html)
    head = scores.report.headline
    sentences = head.title, head.finding, head.certainty, head.next_step.text, head.outcomes, head.silent, head.trust
    assert_on_first_screen(page, [sentence.replace("`", "") for sentence in sentences])
    assert page.locator(".board tbody tr").first.bounding_box()["y"] < DESKTOP["height"]
    page.evaluate(OPEN_ALL)
    assert "\n".join(page.locator(".told pre").all_text_contents()) == "\n".join(head.next_step.commands)
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        assert page.evaluate(OVERFLOW) == 0
    assert least_contrast(page) >= 4.5

    page.evaluate("document.querySelector('#proof').scrollIntoView()")
    assert page.locator("nav b").bounding_box()["y"] >= 0
    assert scores.report.evidence in page.inner_text("nav b").lower()


def test_the_longest_names_and_sub_cent_prices_fit_a_phone(visit):
    study = small(plan_of(champion="M" * 64, candidates=("W" * 64, "X" * 64)), instrument="W" * 100, version="W" * 500)
    study.closes.update({hour: close * 1e-12 for hour, close in study.closes.items()})
    page = visit(scored(entered(study)).to_html())
    page.evaluate(OPEN_ALL)
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(CUT_LABELS) == []
    below_rank = """th => {
        const name = document.createRange();
        name.selectNode(th.lastChild);
        return name.getBoundingClientRect().top - th.firstChild.getBoundingClientRect().top;
    }"""
    assert all(cell.evaluate(below_rank) < 8 for cell in page.locator(".board tbody th").all())


def test_many_horizons_fit_on_paper(visit):
    page = visit(scored(entered(small(horizons=tuple(range(1, 24))))).to_html(), PAPER)
    page.emulate_media(media="print")
    assert page.locator(".map td").count() == 7 * 23 and page.evaluate(OVERFLOW) == 0


def test_the_keyboard_reaches_a_folded_candidate(visit, shown):
    page = visit(shown("crowded")[1], DESKTOP)
    for _ in range(page.locator("nav a, header :is(a, summary), #leaderboard .scroll").count() + 2):
        page.keyboard.press("Tab")
    panel = page.locator(page.locator(":focus").get_attribute("href"))
    assert not panel.locator(".gates").is_visible()
    page.keyboard.press("Enter")
    panel.locator(".gates").wait_for()


def test_without_javascript_it_reads_and_prints_whole(visit, shown):
    scores, html = shown("crowded")
    page = visit(html, PAPER, java_script_enabled=False)
    text = page.inner_text("main")
    assert "need JavaScript" in text and all(each.explanation in text for each in scores.report.candidates.values())
    page.emulate_media(media="print")
    assert page.inner_text("main").count("Strata by horizon") == len(scores.report.candidates)
    assert page.evaluate(OVERFLOW) == 0


def test_it_prints_within_the_paper_and_marks_each_page(visit, shown):
    page = visit(shown("blocked")[1], PAPER)
    page.emulate_media(media="print")
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(CUT_LABELS) == []
    assert 4 <= len(sheets := printed(page)) <= 16
    assert all("EXPLORATORY, NOT PUBLISHED" in sheet for sheet in sheets)


def test_a_comparison_fits_a_phone_and_its_tables_filter(visit):
    page = visit(scoring.compare(table(noisy({"a long name for the best model": 1, "b": 2}))).to_html())
    page.evaluate(OPEN_ALL)
    assert page.inner_text("h1").startswith("a long name for the best model is best")
    assert page.evaluate(OVERFLOW) == 0 and least_contrast(page) >= 4.5
    page.select_option("#by_series select[name=series]", "s1")
    assert page.locator("#by_series tbody tr").count() == page.locator(".board tbody tr").count()


@pytest.fixture(scope="module")
def hub():
    """The page of 54 models on 53 series."""
    return scoring.compare(table(noisy({f"team-{n}": 1 + n / 20 for n in range(54)}, (12, 53, 2)))).to_html()


def test_a_hub_has_a_plot_of_each_pair_and_series_that_fits_a_desktop_and_paper(visit, hub):
    page = visit(hub)
    assert_on_first_screen(page, ["team-0", "confirms nothing", "in a live study"])
    models = page.locator(".board tbody tr").count()
    assert page.locator("#pair-map td[title]").count() == models * (models - 1) and models > 54
    assert page.locator(".series svg").count() == page.locator("#series-map tbody tr").count() == 53
    assert page.locator("#pair-map .scroll").evaluate(HIDDEN) == 0 and len(hub) < 500_000
    assert least_contrast(page) >= 4.5
    page.set_viewport_size(PAPER)
    page.emulate_media(media="print")
    assert page.evaluate(OVERFLOW) == 0
    widths = page.locator("#pair-map tbody tr").first.locator("td").evaluate_all("all => all.map(x => x.offsetWidth)")
    assert min(widths) >= max(widths) - 1 > 0
    # With no break allowed between two sections, a plot is cut from its title.
    ends = page.locator("section > :last-child").evaluate_all("all => all.map(x => getComputedStyle(x).breakAfter)")
    assert ends and "avoid" not in ends


def test_a_table_says_that_it_hides_columns_only_while_it_does(visit, hub):
    page = visit(hub)
    for viewport in (PHONE, DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        assert (page.locator("#leaderboard .scroll").evaluate(HIDDEN) > 0) == (viewport is PHONE)
        cue = "getComputedStyle(document.querySelector('#leaderboard .scroll'), '::before')"
        page.wait_for_function(f"hides => ({cue}.height !== '0px') === hides", arg=viewport is PHONE)
    assert "more columns" in page.evaluate(f"{cue}.content")


def test_each_sheet_of_a_printed_table_has_its_headings(visit, hub):
    page = visit(hub, PAPER)
    page.evaluate(OPEN_ALL)
    page.locator("#pairs .pager button").click()
    sheets = printed(page)
    for row, headings in {
        r"team-\d+ · team-\d+": "count ratio difference",
        r"team-\d+ 0\.\d{3} \d": "Model Skill",
    }.items():
        holding = [sheet for sheet in sheets if re.search(row, sheet)]
        assert len(holding) > 1 and all(headings in sheet.replace("ﬀ", "ff") for sheet in holding), headings


@pytest.mark.parametrize("viewport", [PHONE, {"width": 900, "height": 720}])
def test_sorting_by_p_value_keeps_each_tests_name_in_view(visit, shown, viewport):
    scores, html = shown("blocked")
    page = visit(html, viewport)
    (heading := page.locator("#tests").get_by_role("button", name="p value")).click()
    name, frame = page.locator("#tests tbody th").first, page.locator("#tests .scroll")
    assert frame.evaluate("frame => frame.scrollLeft") > 0
    assert name.bounding_box()["x"] == pytest.approx(frame.bounding_box()["x"], abs=1)
    assert name.bounding_box()["x"] + name.bounding_box()["width"] <= heading.bounding_box()["x"]
    least = min((test for test in scores.report.tests if test.p_value is not None), key=lambda test: test.p_value)
    assert name.inner_text().startswith(f"new · {short_name(least.comparator)} · {least.endpoint}")


def test_every_line_of_a_chart_shows_on_a_dark_page_and_paper_stays_light(visit, shown):
    page = visit(shown("eligible")[1], DESKTOP, color_scheme="dark")
    colours = """[...new Set([...document.querySelectorAll('svg :is(path, use)')].map(x => getComputedStyle(x).stroke))]
        .filter(colour => colour !== 'none')"""
    paper = "getComputedStyle(document.body).backgroundColor"

    def lightness(colour):
        return sum(map(int, re.findall(r"\d+", colour))) / 3

    grid, *lines = sorted(map(lightness, page.evaluate(colours)))
    assert lightness(page.evaluate(paper)) < 30 < grid and len(lines) >= 4 and min(lines) > 150
    page.emulate_media(media="print")
    *lines, grid = sorted(map(lightness, page.evaluate(colours)))
    assert lightness(page.evaluate(paper)) == 255 and max(lines) < 130


def test_the_best_of_a_backtest_does_not_look_like_a_model_that_never_took_part(visit):
    plan = shadow_plan(phase="backtest", candidates=("new", "absent"), sealed=False, quorum=0)
    scores = scored(entered(small(plan, horizons=(8,), block_length=8)).committing(absent=[]))
    assert [each.disposition for each in scores.report.candidates.values()] == ["blocked", "blocked"]
    page = visit(scores.to_html())
    looks = "all => all.map(badge => [badge.innerText, getComputedStyle(badge).color])"
    for place in (".board", ".ranking"):
        best, absent = page.locator(f"{place} .badge").evaluate_all(looks)
        assert "Passed" in best[0] and "Did not take part" in absent[0] and best[1] != absent[1]


def test_the_first_screen_leads_to_each_run_of_lost_rounds_with_its_reason(visit, shown):
    page = visit(shown("blocked")[1])
    page.locator("header").get_by_role("link", name="240 of 3,840 forecasts").click()
    failed, missing = (" ".join(row.split()) for row in page.locator(".lost tbody tr").all_inner_texts())
    assert re.fullmatch(r"2024-02-05 .* to 2024-02-06 .* 10 rounds 40 forecasts Failed: .*out of memory", failed)
    assert missing.endswith("50 rounds 200 forecasts Missing: nothing was committed")
