"""The feed from a URL or a command: what it asks for, what it holds back, and what it corrects."""

import json
import shutil
import struct
from base64 import b64decode, b64encode
from email.utils import formatdate
from urllib.parse import parse_qsl, urlsplit

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ledger.fetching import Answer
from ledger.running.feed.sources import pause_in
from ledger.times import DAY, HOUR, SECOND, now, show_hour
from support.copies import said
from support.desk import FIRST_ORIGIN
from support.exchanges import close_at
from support.feeding import logged, serve_until
from support.mocks import Mock, response
from support.served import Server, ask, team_of, twin

NOW = FIRST_ORIGIN * 3600
HOURLY, DATASET = ("--series", "btc"), ("--dataset", "btc")
either_kind = pytest.mark.parametrize("target", [HOURLY, DATASET])


def closes(first=-50, last=0):
    return {hour: close_at(NOW + hour * 3600) for hour in range(first, last + 1)}


def as_logged(table):
    return {NOW + hour * 3600: [close] for hour, close in table.items()}


def csv(table, column="close"):
    return f"closed_at,{column}\n" + "".join(f"{show_hour(FIRST_ORIGIN + x)},{y}\n" for x, y in table.items())


@pytest.fixture
def site(start):
    """Answers with each of its `tables` in turn, and then keeps to the last."""

    def answer(request):
        table = mock.tables.pop(0) if mock.tables[1:] else mock.tables[0]
        return (
            table
            if isinstance(table, bytes)
            else response(200, (table if isinstance(table, str) else csv(table)).encode())
        )

    mock = start(Mock, answer)

    def feed(desk, target, *tables, code=0):
        mock.tables = [*tables]
        return desk.run("feed", "--once", *target, "--url", f"{mock.url}/k3y-in-path?key=s3cret-key", code=code)

    mock.feed = feed
    return mock


@either_kind
def test_a_glitch_is_held_back_and_so_are_later_values_until_its_second_reading(oracle, clock, site, target):
    site.feed(oracle, target, closes(last=-10), code=4)
    true = closes()
    glitched = true | {hour: true[hour] * 1.6 for hour in range(-6, -2)}
    result = site.feed(oracle, target, glitched, true)
    assert logged(oracle, "btc") == as_logged(true)
    held, first, second = (line for line in result.stdout.splitlines() if "Held" in line or "Entry" in line)
    assert ("implausible" in held, ": 3 " in first, ": 7 " in second) == (True, True, True)


@either_kind
def test_a_real_jump_is_logged_once_a_later_reading_agrees_and_the_feed_goes_on(oracle, clock, site, target):
    site.feed(oracle, target, closes())
    crashed = closes() | {hour: close / 20 for hour, close in closes(1, 3).items()}
    for hour, wait in [(1, 31), (2, 0), (3, 0)]:
        clock.set(hour, 5)
        before = clock.instant
        site.feed(oracle, target, crashed)
        assert clock.instant - before == wait * SECOND
    assert logged(oracle, "btc") == as_logged(crashed)


def test_readings_that_never_agree_log_nothing_and_need_attention(oracle, clock, site):
    site.feed(oracle, HOURLY, closes())
    clock.set(1, 5)
    tables = (closes() | {1: 4e6 + number} for number in range(9))
    assert "Two readings disagree" in said(site.feed(oracle, HOURLY, *tables, code=4))
    assert logged(oracle, "btc") == as_logged(closes())
    assert "OVER" in site.feed(oracle, HOURLY, closes(last=1)).stdout


def test_later_values_still_wait_when_the_source_restates_a_doubted_one(oracle, clock, site):
    site.feed(oracle, HOURLY, closes())
    clock.set(3, 5)
    site.feed(oracle, HOURLY, *(closes(last=3) | {1: 4e6 + number} for number in range(9)), code=4)
    assert logged(oracle, "btc") == as_logged(closes())


@either_kind
def test_one_run_of_a_feed_says_that_its_ledger_is_out_of_reach(oracle, site, start, target, impatient):
    remote = team_of(oracle, start)
    remote.relay.target = None
    assert "safe to retry" in said(site.feed(remote, target, closes(), code=3))


@pytest.fixture
def feed_of(oracle, clock, start):
    """Runs one of several feeds of a dataset, at an hour."""

    def answer(request):
        query = dict(parse_qsl(urlsplit(source.paths[-1]).query))
        hours = range(max(-(-int(query["from"]) // 3600), FIRST_ORIGIN - 20), now() // HOUR + 1)
        rows = (f"{query['name']},{show_hour(hour)},{close_at(hour * 3600)}\n" for hour in hours)
        return response(200, "".join(["unique_id,ds,y\n", *rows]).encode())

    def feed(name, hour):
        clock.set(hour, 5)
        oracle.run("feed", "--once", *DATASET, "--url", f"{source.url}/?name={name}&from={{since_s}}")

    source = start(Mock, answer)
    return feed


@pytest.mark.parametrize("keeps_memory", [True, False])
@pytest.mark.parametrize(("has_begun", "hours"), [(False, 300), (True, 300), (True, 9500)])
def test_a_feed_that_was_shut_out_fills_its_gap_although_another_kept_the_dataset_current(
    oracle, feed_of, keeps_memory, has_begun, hours
):
    for name, hour in [("a", 0), ("b" if has_begun else "a", 0), ("a", hours), ("b", hours)]:
        feed_of(name, hour)
        if not keeps_memory:
            shutil.rmtree(oracle.home / "running")
    assert logged(oracle, "btc", "b") == as_logged(closes(-20, hours))


def test_a_feed_says_that_its_own_series_is_stale_although_another_is_current(oracle, feed_of, clock, site):
    table = "unique_id,ds,y\n" + "".join(f"b,{line}\n" for line in csv(closes()).splitlines()[1:])
    site.feed(oracle, DATASET, table)
    feed_of("a", 10)
    assert "has had no value from" in said(site.feed(oracle, DATASET, table, code=4))


def test_each_feed_of_a_dataset_fills_what_a_restored_ledger_lost(oracle, feed_of):
    for name in "ab":
        feed_of(name, 0)
    backup = twin(oracle)
    for name in "ab":
        feed_of(name, 300)
    shutil.copy(backup.path, oracle.path)
    oracle.run("forget", "--signed")
    for name in "ab":
        feed_of(name, 301)
    assert logged(oracle, "btc", "b") == as_logged(closes(-20, 301))


def test_a_feed_since_the_first_day_of_1970_leaves_out_what_is_older(oracle, site):
    table = "date,value\n1969-12-30,1\n1969-12-31,2\n1970-01-01,3\n1970-01-02,4\n"
    site.feed(oracle, (*DATASET, "--since", "1970-01-01"), table, code=4)
    assert logged(oracle, "btc") == {0: [3], 86_400: [4]}


def test_a_close_that_is_no_price_is_left_out_alone(oracle, site):
    assert "is not finite and positive" in said(site.feed(oracle, HOURLY, closes() | {-3: 0}, code=4))
    assert logged(oracle, "btc").keys() == as_logged(closes()).keys() - {NOW - 3 * 3600}
    site.feed(oracle, HOURLY, closes())
    assert logged(oracle, "btc") == as_logged(closes())


def test_a_doubted_count_holds_back_no_other_series(oracle, clock, site):
    def table(last, glitch=0):
        rows = (f"{show_hour(FIRST_ORIGIN + x)},{x % 7 + glitch * (x == last)},{x % 5}\n" for x in range(-20, last + 1))
        return "time,north,south\n" + "".join(rows)

    site.feed(oracle, DATASET, table(0))
    clock.set(1, 5)
    assert "Entry 2: btc: 1 value" in site.feed(oracle, DATASET, table(1, 9999), table(1)).stdout
    assert [logged(oracle, "btc", name)[NOW + 3600] for name in ("north", "south")] == [[1], [1]]


def test_a_number_that_is_cut_short_holds_back_no_other_series(oracle, site):
    whole = "time,north,south\n" + "".join(f"{show_hour(FIRST_ORIGIN + x)},1.50,22.50\n" for x in range(-5, 1))
    assert "11 values" in site.feed(oracle, DATASET, whole[:-5], whole).stdout
    assert logged(oracle, "btc", "south")[NOW] == [22.5]


@either_kind
def test_a_correction_is_logged_and_one_reading_of_a_stale_copy_does_not_undo_it(oracle, site, target):
    first, corrected = closes(), closes() | {-2: 40_001.0}
    site.feed(oracle, target, first)
    site.feed(oracle, target, corrected, code=4 if target is HOURLY else 0)
    site.feed(oracle, target, first, corrected)
    assert logged(oracle, "btc")[NOW - 7200] == [first[-2], 40_001]
    site.feed(oracle, target, first)
    assert logged(oracle, "btc")[NOW - 7200][2:] == ([] if target is HOURLY else [first[-2]])


@either_kind
@pytest.mark.parametrize(
    ("misread", "message"),
    [(lambda hour, x: (hour + 1, x), "--label"), (lambda hour, x: (hour, x / 20), "far from the ledger's")],
)
def test_a_second_reading_does_not_confirm_a_table_that_is_misread(oracle, clock, site, target, misread, message):
    site.feed(oracle, target, closes())
    clock.set(2, 5)
    for _ in range(2):
        assert message in said(site.feed(oracle, target, dict(misread(*x) for x in closes(-20, 1).items()), code=2))
    assert logged(oracle, "btc") == as_logged(closes())


@either_kind
def test_a_bar_that_was_running_when_the_answer_was_made_is_left_out(oracle, clock, site, target):
    for header in ("Date", "Last-Modified"):
        made = f"{header}: {formatdate(NOW - 60, usegmt=True)}\r\n"
        site.feed(oracle, target, response(200, csv(closes()).encode(), made))
        assert max(logged(oracle, "btc")) == NOW - 3600


def test_a_bar_that_ends_while_it_is_being_read_is_left_out(oracle, clock, start):
    def slow(request):
        clock.set(1, 5)
        return response(200, csv(closes(last=1)).encode())

    oracle.run("feed", "--once", *HOURLY, "--url", start(Mock, slow).url)
    assert logged(oracle, "btc") == as_logged(closes())


def test_a_url_with_since_is_paged_and_a_gap_inside_the_ledger_is_asked_for(oracle, start):
    def page(request):
        since = int(dict(parse_qsl(urlsplit(mock.paths[-1]).query))["from"])
        rows = [[end * 1000, *[close_at(end + 3600)] * 4, 1] for end in range(since, NOW + 1, 3600)[:100]]
        return response(200, json.dumps(rows).encode())

    mock = start(Mock, page)
    oracle.add_prices({FIRST_ORIGIN + hour: x for hour, x in (closes(-700, -600) | closes(-300, -5)).items()})
    oracle.run("feed", "--once", "--series=btcusd", "--label=open", "--url", mock.url + "/?from={since_s}")
    assert logged(oracle, "btcusd") == as_logged(closes(-700))


def test_a_feed_that_forgets_everything_raises_no_old_gap_again(oracle, site):
    holed = closes(-400, -350) | closes(-300)
    site.feed(oracle, HOURLY, holed)
    shutil.rmtree(oracle.home / "running")
    assert "lacks 49 ticks" in site.feed(oracle, HOURLY, holed).stdout
    assert site.feed(oracle, HOURLY, holed).output == ""


@pytest.mark.parametrize(
    ("step", "dates"),
    [
        ("1mo", ["2023-10", "2023-11", "2024-01", "2024-02"]),
        ("listed", ["2024-01-25", "2024-01-26", "2024-01-31", "2024-02-01"]),
    ],
)
def test_a_command_feeds_other_calendars_and_is_told_since_when(oracle, step, dates):
    table = oracle.file("table.csv", "date,value\n" + "".join(f"{date},{n}\n" for n, date in enumerate(dates)))
    script = 'echo "$1" >> "$0.asked"; cat "$0"'
    options = "--dataset=rain", "--step", step, "--since=2023-09-01"
    oracle.run("feed", "--once", *options, "--", "sh", "-c", script, table, "{since_date}")
    assert [*logged(oracle, "rain").values()] == [[0], [1], [2]]
    assert oracle.folder.joinpath("table.csv.asked").read_text().startswith("2023-08-")


def test_a_service_outlasts_garbage_and_says_when_the_source_is_stale(oracle, clock, site):
    def meanwhile():
        hour = now() // HOUR - FIRST_ORIGIN
        site.tables = ["<html>Sorry</html>" if hour < 1 else closes(last=0 if hour < 3 else 9)]

    site.tables = [closes()]
    lines = serve_until(oracle, (FIRST_ORIGIN + 4) * HOUR, meanwhile, dataset="btc", url=site.url)
    assert logged(oracle, "btc") == as_logged(closes(last=3))
    stale = f"btc has had no value from {show_hour(FIRST_ORIGIN + 1)} on."
    assert [line for line in lines if stale in line] == [f"{x} (feed btc): {stale}" for x in ("TROUBLE", "OVER")]
    assert len(site.paths) < 60


ECHOES = ["Cannot GET /k3y-in-path?key=s3cret-key", f"{'.' * 58} s3cret-key, and so on", "time,close\n1,s3cret-key"]


@either_kind
@pytest.mark.parametrize(
    ("answer", "code"), [(response(404), 2), (response(503), 3), (b"", 3), (b"\0\xff", 3), *((x, 2) for x in ECHOES)]
)
def test_no_message_and_no_file_has_a_urls_secrets(oracle, site, target, answer, code):
    text = site.feed(oracle, target, answer, code=code).output
    text += "".join(file.read_text() for file in (oracle.home / "running").rglob("*.json"))
    assert "127.0.0.1" in text and "-in-path" not in text and "cret-" not in text


@either_kind
def test_a_header_alone_means_that_nothing_is_new(oracle, site, target):
    site.feed(oracle, target, closes())
    site.feed(oracle, target, {})
    assert logged(oracle, "btc") == as_logged(closes())


def test_a_command_that_hangs_is_ended(oracle, monkeypatch):
    monkeypatch.setattr("ledger.running.feed.job.PATIENCE_SECONDS", 0)
    assert "did not finish" in said(oracle.run("feed", "--once", *HOURLY, "--timeout=0.1", "sleep", "999", code=3))


def test_a_server_cannot_claim_one_close_that_it_lacks_while_it_takes_another(oracle, site, start):
    remote, table = team_of(oracle, start), closes()
    site.feed(remote, HOURLY, {hour: close for hour, close in table.items() if hour < -1}, code=4)

    def claim(answer):
        page, place = divmod(FIRST_ORIGIN - 1, 64)
        if cells := bytearray(b64decode(answer["state"].get(row := f"closes/btc/{page}") or "")):
            struct.pack_into("<d", cells, 8 * place, table[-1])
            answer["state"][row] = b64encode(cells).decode()

    remote.relay.edit("/v1/read", claim)
    site.feed(remote, HOURLY, table)
    assert logged(oracle, "btc") == as_logged(table)


@either_kind
def test_an_operator_cannot_erase_a_close_by_keeping_the_oracle_on_a_fork(oracle, site, start, clock, target):
    def feed(hour, code=0):
        clock.set(hour, 5)
        site.feed(remote, target, closes(last=hour), code=code)

    remote = team_of(oracle, start)
    feed(0)
    real, forks = remote.relay.target, (start(Server, twin(oracle, name)).url for name in "abc")

    def refuse(exchange):
        if exchange.path == "/v1/entries":
            exchange.status, exchange.answer, remote.relay.target = 403, b'{"error":"no"}', next(forks)

    remote.relay.target, remote.relay.meddle = next(forks), refuse
    feed(1, code=2)
    remote.relay.be_honest()
    feed(2)  # which the operator wants gone
    feed(3)
    _, refused, *_, last = remote.relay.sent("/v1/entries")
    assert ask(real, refused.target, refused.request)[0] == 200
    answer = ask(real, last.target, last.request)[1]
    assert logged(oracle, "btc") == as_logged(closes(last=1))
    assert b"signed to follow other values" in answer


def test_a_server_cannot_hide_a_revision_from_the_oracle(oracle, site, start):
    remote = team_of(oracle, start)
    site.feed(remote, DATASET, closes())
    site.feed(remote, DATASET, closes() | {0: 40_001.0})

    def hide(answer):
        answer["state"] |= {
            key: x[:11] + "=" for key, x in answer["state"].items() if key.startswith("observed/") and x
        }

    remote.relay.edit("/v1/read", hide)
    added = remote.run("outcomes", "add", remote.file("table.csv", csv(closes())), *DATASET, "--revert")
    assert "It revises 1 value" in said(added)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("true", "give --dataset NAME"),
        ("--series=btc", "give one source"),
        ("--series=btc --url=http://127.0.0.1:1 true", "give one source"),
        ("--series=btc --url=file:///table.csv", "--url is not like"),
        ("--series=btc --step=1d true", "needs --dataset"),
        ("--series=btc --symbol=BTC/USD true", "needs --exchange"),
        ("--series=btc --since=soon true", "--since must be"),
        ("--series=btc --since=2100-01-01 true", "in the future"),
        ("--series=btc --timeout=nan true", "--timeout must be"),
        ("--dataset=btc --step=often true", "often"),
        ("--dataset=btc --step=0h true", "0h"),
        ("--dataset=a/b true", "dataset"),
        ("--series=btc no-such-program", "not a program"),
        ("--series=btc echo hello", "the command: "),
    ],
)
def test_wrong_options_are_refused_even_by_a_service(oracle, options, message):
    assert message in oracle.refused("feed", *options.split())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text() | st.integers().map(str) | st.datetimes().map(lambda at: f"{at:%a, %d %b %Y %H:%M:%S} GMT"))
def test_any_retry_after_gives_a_pause_of_at_most_three_days(text):
    assert now() <= pause_in("it", Answer(429, {"retry-after": text}, b"")).not_before <= now() + 3 * DAY


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.dictionaries(st.integers(-8, 0), st.sampled_from([0, 0.01, 0.5, 3, 100, None]), max_size=3), max_size=4)
)
def test_glitches_that_do_not_repeat_leave_only_true_closes(oracle, clock, site, glitches):
    target = "--series", f"s{len(site.paths)}"
    site.feed(oracle, target, closes(last=hour_now()))
    for factors in [*glitches, {}]:
        clock.instant += 3 * HOUR
        true = closes(last=hour_now())
        wrong = {hour_now() + x: "" if y is None else true[hour_now() + x] * y for x, y in factors.items()}
        site.tables = [true | wrong, true]
        serve_until(oracle, clock.instant + 60 * SECOND, series=target[1], url=site.url)
    assert logged(oracle, target[1]) == as_logged(true)


def hour_now():
    return now() // HOUR - FIRST_ORIGIN
