"""What a server's pages give away, and what they cost it. The server is in this process, to share its clock."""

import random
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event
from urllib.parse import urlencode

import pytest
import urllib3

from ledger.client.book import Ledger
from ledger.scoring.report import scored, site
from support import forger
from support.served import PATIENCE, Server, eventually
from support.showcase import text_of


@pytest.fixture
def serve(monkeypatch):
    """Starts a server on a desk's ledger, and gives a function that asks it for a path. Its pages are never old."""
    monkeypatch.setattr("ledger.server.pages._REST", 0)
    monkeypatch.setattr("ledger.server.pages._PATIENCE_SECONDS", PATIENCE)

    def start(desk):
        url = stack.enter_context(closing(Server(desk, with_pages=True))).url
        return lambda path: urllib3.request(
            "GET", url + path, headers={"Accept": "text/html"}, timeout=120, retries=False
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture
def copy(marked, desk, clock):
    shutil.copytree(marked.folder, desk.folder, dirs_exist_ok=True)
    clock.set(61)
    return desk


@pytest.fixture
def work(monkeypatch):
    """Counts the server's verifications, and its scorings."""
    counts = Counter()

    def count(holder, name):
        real = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *args, **named: counts.update([name]) or real(*args, **named))

    count(Ledger, "trusted_log")
    count(scored, "score_study")
    return counts


def crowd(get, *paths):
    with ThreadPoolExecutor(8) as visitors:
        return {answer.status for answer in visitors.map(get, paths * 8)}


def test_a_running_study_shows_its_progress_but_no_score_and_no_sealed_value(serve, copy, marked):
    get = serve(copy)
    progress = text_of(get("/studies/live").data.decode())
    assert "Running" in progress and "61 of 720" in progress and "1 committed M 121 missing 1,318 not due" in progress
    assert not re.findall(r"(?i)\b(?:gain|error|loss|negative|inconclusive)\b", progress)
    assert get("/studies/live/report").status == 404
    entries = [text_of(get(f"/entries/{index}").data.decode()) for index in range(marked.report["log"]["size"])]
    [sealed] = [text for text in entries if text.startswith("Entry") and "Forecasts ·" in text and "newer" in text]
    assert "sealed" in sealed
    assert not any(f"{marked.sealed_price:.2f}"[:-1] in text for text in [progress, *entries])


def test_many_visitors_cause_one_verification_and_one_scoring(serve, copy, work, clock):
    get = serve(copy)
    assert crowd(get, "/", "/studies/live", "/entries", "/entries/3") == {200}
    assert work == {"trusted_log": 2}  # the front page and the study's
    assert crowd(get, "/studies/trial/report", "/studies/trial/report?again") == {200}
    assert work == {"trusted_log": 3, "score_study": 1}  # the report reads the ledger for itself
    clock.set(70)
    assert crowd(get, "/studies/trial/report") == {200} and work["score_study"] == 1


def test_a_new_review_or_key_change_reaches_the_served_report(serve, copy, monkeypatch):
    monkeypatch.setattr("ledger.scoring.report.document.report_page", lambda scored, **_: str(scored.report))
    get = serve(copy)
    assert b"second thoughts" not in get("/studies/trial/report").data
    copy.run("review", "trial", "--decision=defer", "--reason=second thoughts")
    assert b"second thoughts" in (page := get("/studies/trial/report").data) and b"key_changes=[]" in page
    copy.run("key", "rotate")
    assert b"change='replaced'" in get("/studies/trial/report").data


def test_one_slow_build_holds_up_no_other_page_and_its_own_says_that_it_is_old(serve, copy, clock, monkeypatch):
    get, may_end, real = serve(copy), Event(), site.Site.study

    def study(self, name, now, **how):
        assert name != "live" or may_end.wait(PATIENCE)
        return real(self, name, now, **how)

    assert b"61 of 720" in get("/studies/live").data
    monkeypatch.setattr(site.Site, "study", study)
    clock.set(62)
    try:
        with monkeypatch.context() as impatient:
            impatient.setattr("ledger.server.pages._PATIENCE_SECONDS", 0)
            old = get("/studies/live")
        assert b"61 of 720" in old.data and b"out of date" in old.data and old.headers["Refresh"]
        assert all(b"as of <time>2024-02-03 14:00" in get(path).data for path in ("/", "/studies/trial"))
    finally:
        may_end.set()
    eventually(lambda: b"62 of 720" in get("/studies/live").data)
    assert b"out of date" not in get("/studies/live").data


@pytest.mark.parametrize("error", [OSError, ZeroDivisionError])
def test_a_failed_report_is_tried_again_later_and_not_for_each_visitor(serve, copy, clock, monkeypatch, error):
    tries = []

    def report(self, study):
        tries.append(study)
        if len(tries) == 1:
            raise error
        return "made"

    monkeypatch.setattr(site.Site, "report", report)
    get = serve(copy)
    assert crowd(get, "/studies/trial/report") == {503} and len(tries) == 1
    clock.set(62)
    assert crowd(get, "/studies/trial/report") == {200} and len(tries) == 2


def test_a_false_verdict_is_shown_only_as_a_claim(serve, desk, work):
    lie = forger.results("new", "theirs", finding="negative", disposition="negative")
    forger.append(forger.stocked(desk), forger.verdict(len(forger.SAMPLE), results=lie))
    get = serve(desk)
    assert crowd(get, "/studies/trial/report") == {503} and work["score_study"] == 1
    for path in ("/", "/studies/trial", "/studies/trial/report"):
        assert not {"negative", "exploratory"} & {*text_of(get(path).data.decode()).lower().split()}
    assert "<code>ledger verify</code> says why" in get("/studies/trial/report").data.decode()
    assert "claim, and was not replayed" in get(f"/entries/{len(forger.SAMPLE)}").data.decode()


def test_a_downloaded_receipt_verifies_and_other_paths_are_absent(serve, copy):
    get = serve(copy)
    assert (
        "Entry 3 is in the log"
        in copy.run("verify", "--receipt", copy.file("r", get("/entries/3/receipt").data)).stdout
    )
    paths = ("/studies/nobody", "/studies/nobody/report", "/entries/999", "/entries/-1", "/entries/" + "9" * 5000)
    assert {get(path).status for path in paths} == {404}
    assert {get(f"/entries?before={text}").status for text in ("0", "1", "x", "-1", "9" * 30)} == {200}


def test_no_filter_of_the_entries_breaks_the_server_or_becomes_markup(serve, copy, marked):
    get, draw = serve(copy), random.Random(0)
    odd = ["", " ", "\0", "%", "\N{SNOWMAN}", "9" * 30, "2024-02-30", "0001-01-01", "9999-12-31", marked.markup]
    sound = {"study": "trial", "model": "new", "kind": "forecasts", "since": "2024-01-31", "until": "2024-02-09"}
    seen = set()
    for _ in range(80):
        names = draw.sample([*sound, "before"], draw.randint(1, 3))
        answer = get("/entries?" + urlencode({x: draw.choice([sound.get(x, "20"), draw.choice(odd)]) for x in names}))
        seen.add(answer.status)
        assert b"<script>window" not in answer.data and b"<img" not in answer.data
    assert seen == {200, 404, 422}
