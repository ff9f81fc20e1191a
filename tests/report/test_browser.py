"""The report and a real server's pages, in headless Chromium."""

import pytest

from ledger import scoring
from ledger.scoring.report.sentences import short_name
from support.browsing import DESKTOP, OVERFLOW, PHONE, least_contrast, needs_chromium, wait_for_tables
from support.contests import noisy, table
from support.histories import plan_of
from support.showcase import entered, scored, small

pytestmark = needs_chromium

PAPER = {"width": 688, "height": 1000}  # A4, within the margins
TOKEN = "0123456789abcdef"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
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
    best = page.get_attribute(".panel", "id").removeprefix("of-")
    candidate = scores.report.candidates[best]
    for viewport in (PHONE, DESKTOP):
        page.set_viewport_size(viewport)
        for text in (
            best,
            candidate.disposition.replace("_", " "),
            candidate.why,
            f"{scores.report.evidence} evidence",
        ):
            box = page.locator("header").get_by_text(text).first.bounding_box()
            assert box["y"] + box["height"] <= viewport["height"], text
        page.evaluate(OPEN_ALL)
        assert page.evaluate(OVERFLOW) == 0
        assert page.evaluate("(bar => bar.scrollWidth - bar.clientWidth)(document.querySelector('.bar div'))") == 0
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


def test_many_horizons_fit_on_paper(visit):
    page = visit(scored(entered(small(horizons=tuple(range(1, 24))))).to_html(), PAPER)
    page.emulate_media(media="print")
    assert page.locator(".map td").count() == 7 * 23 and page.evaluate(OVERFLOW) == 0


def test_the_keyboard_reaches_a_folded_candidate(visit, shown):
    page = visit(shown("crowded")[1], DESKTOP)
    for _ in range(page.locator("nav a").count() + 2):
        page.keyboard.press("Tab")
    panel = page.locator(page.locator(":focus").get_attribute("href"))
    assert not panel.locator(".gates").is_visible()
    page.keyboard.press("Enter")
    panel.locator(".gates").wait_for()


def test_without_javascript_it_reads_and_prints_whole(visit, shown):
    scores, html = shown("crowded")
    page = visit(html, PAPER, java_script_enabled=False)
    text = page.inner_text("main")
    assert "need JavaScript" in text and all(each.why in text for each in scores.report.candidates.values())
    page.emulate_media(media="print")
    assert page.inner_text("main").count("Strata by horizon") == len(scores.report.candidates)
    assert page.evaluate(OVERFLOW) == 0


def test_it_prints_within_the_paper_and_marks_each_page(visit, shown):
    page = visit(shown("blocked")[1], PAPER)
    page.emulate_media(media="print")
    assert page.evaluate(OVERFLOW) == 0
    assert page.evaluate(CUT_LABELS) == []
    assert 4 <= page.pdf(format="A4").count(b"/Type /Page\n") <= 15
    rules = page.evaluate("[...document.styleSheets[0].cssRules].map(rule => rule.cssText)")
    assert any(rule.startswith("@page") and "EXPLORATORY" in rule for rule in rules)


def test_a_comparison_fits_a_phone_and_its_tables_filter(visit):
    page = visit(scoring.compare(table(noisy({"a long name for the best model": 1, "b": 2}))).to_html())
    page.evaluate(OPEN_ALL)
    assert page.inner_text("h1").startswith("a long name for the best model is best")
    assert page.evaluate(OVERFLOW) == 0 and least_contrast(page) >= 4.5
    page.select_option("#by_series select[name=series]", "s1")
    assert page.locator("#by_series tbody tr").count() == page.locator(".board tbody tr").count()
