"""At the edge of each rule of format 3, the product and the second verifier both do as docs/format.md says.

Each case is some entries, of which only the last is in doubt, and the second verifier's reason to refuse it.
"""

import json
from math import inf, nan

import pytest

from support import forger
from support.forger_v3 import (
    OPENING,
    SECRET,
    about,
    at,
    forecasts,
    item,
    local,
    observations,
    opening,
    protocol,
    reveal,
    sign,
    spelled,
    study,
    terms,
    verdict,
)
from support.second_verifier.notes import root_of
from support.twins import Twins

OK = None
N = len(OPENING)


@pytest.fixture(scope="module")
def log():
    return Twins().after(*OPENING)


def cases(name, table):
    return pytest.mark.parametrize(
        (name, "reason"), table, ids=[f"{n}: {row[1] or 'ok'}" for n, row in enumerate(table)]
    )


def calendar(step, anchor="1970-01-01", ends_after="0min"):
    return {"step": step, "anchor": spelled(anchor), "ends_after": ends_after}


HOURS = calendar("1h")
EVENT = {"loss": "brier", "target": {"transform": "rise"}}
ANCHORS = [
    (calendar("1d", "1700-01-01"), OK),
    (calendar("1d", "1699-12-31T23:59"), "time range"),
    (calendar("1d", "2199-12-31T23:59"), OK),
    (calendar("1d", "2200-01-01"), "time range"),
    (calendar("1d", "2024-01-01T00:00:01"), "an anchor within a minute"),
    *(
        ({**HOURS, "anchor": f"2024-01-01{rest}"}, "time spelling")
        for rest in ("", "T00:00:00", "T00:00Z", "T00:00:00+01:00", "T00:00:00+00", "T00:00:00.Z", "_00:00:00Z")
    ),
    (calendar("1mo", "2024-01-28"), OK),
    (calendar("1mo", "2024-01-29"), "a day that some months lack"),
    (calendar("1mo", "2024-02-29"), OK),
    (calendar("12mo", "2024-01-30"), "a day that some months lack"),
    (calendar("3mo", "2024-04-30", "step"), OK),
    (calendar("listed", ends_after="1d"), OK),
    (calendar("listed", "2024-01-01T00:00:01"), "an anchor within a minute"),
    (calendar("listed", ends_after="step"), "a listed tick has no step"),
    (calendar("99999w", ends_after="99999w"), OK),
]

LOOSE = [
    "T00:00:00+00:00",
    "T00:00:00-0000",
    " 00:00:00.000Z",
    "t00:00:00z",
    "T00:00:00.00000049Z",
    "T00:00:59.9999995Z",
]


@cases(
    "changes",
    [
        *(({"calendar": {"anchor": f"2024-01-01{rest}"}}, "time spelling") for rest in LOOSE),
        ({"calendar": {"anchor": "2024-01-01T00:00:00.000001Z"}}, "an anchor within a minute"),
        *(({"calendar": each}, reason) for each, reason in ANCHORS),
        ({"schema_version": 3.0}, "protocol schema"),
        ({"horizons": [1.0]}, "protocol schema"),
        ({"schedule": {"deadline": {"time": None, "day": 0}}}, OK),
        ({"schedule": {"deadline": {"after": "-0min"}}}, OK),
        ({"schedule": {"deadline": {"after": None}}}, "one form of deadline"),
        ({"schedule": {"deadline": {"time": "09:00"}}}, "one form of deadline"),
        ({"schedule": {"deadline": {"day": 1}}}, "a day without a time"),
        ({"schedule": {"zone": "No/Where"}}, OK),
        ({"horizons": [1, 1]}, "order of a list"),
        ({"quantiles": [0.5, 0.5]}, "order of a list"),
        ({"design": {"looks": [0.5, 0.5]}}, "order of a list"),
        ({"calendar": HOURS, "schedule": {"at": ["09:00", "09:00"]}}, "order of a list"),
        ({"calendar": calendar("1439min"), "schedule": {"at": ["09:00"]}}, OK),
        ({"calendar": calendar("24h"), "schedule": {"at": ["09:00"]}}, "times of day"),
        ({"calendar": calendar("listed"), "schedule": {"at": ["09:00"]}}, "times of day"),
        ({"calendar": HOURS, "schedule": {"at": ["09:00"], "every": 2}}, "times of day"),
        ({"schedule": {"until_next_origin": True}}, OK),
        ({"schedule": {"until_next_origin": True}, "horizons": [0, 1]}, "until_next_origin"),
        ({"target": {"settling": "cutoff"}}, OK),
        ({"target": {"settling": "cutoff"}, "design": {"looks": [0.5]}}, "looks that never settle"),
        ({"target": {"domain": "positive", "transform": "log_return"}}, OK),
        ({"target": {"domain": "non_negative", "transform": "log_return"}}, "domain of the transform"),
        ({"target": {"domain": "non_negative", "transform": "log1p"}}, OK),
        ({"target": {"transform": "log1p"}}, "domain of the transform"),
        ({"loss": "log_score", "target": {"domain": "binary"}}, OK),
        ({"loss": "log_score", "target": {"domain": "binary", "transform": "rise"}}, "domain of the transform"),
        ({"loss": "brier"}, "loss of an event"),
        ({"target": {"transform": "rise"}}, "loss of an event"),
        (EVENT | {"required": ["baseline:past_frequency"]}, OK),
        (EVENT | {"required": ["baseline:no_change"]}, "comparators"),
        (EVENT | {"quantiles": [0.5]}, "an event"),
        (EVENT | {"target": {"transform": "rise", "scaled": True}}, "an event"),
        (EVENT | {"target": {"transform": "rise", "scale_window": 1}}, "window of the scale"),
        (EVENT | {"target": {"transform": "rise", "scale_window": 0}}, OK),
        ({"target": {"scale_window": 10_000}}, OK),
        ({"target": {"scale_window": 10_001}}, "protocol schema"),
        ({"target": {"scale_window": 1, "scaled": True}}, "window of the scale"),
        ({"loss": "mase", "target": {"scale_window": 1}}, "window of the scale"),
        (EVENT | {"design": {"limits": {"directional_loss": 0}}}, "an event"),
        (EVENT | {"design": {"limits": {"directional_loss": None}}}, OK),
        ({"loss": "pinball"}, "quantiles of the loss"),
        ({"loss": "wis", "quantiles": [0.3]}, OK),
        ({"loss": "wis", "quantiles": [1e-15]}, OK),
        ({"loss": "wis", "quantiles": [9e-16]}, "protocol schema"),
        ({"loss": "interval_score", "quantiles": [0.5]}, "quantiles of the loss"),
        ({"loss": "interval_score", "quantiles": [0.1, 0.2, 0.9 + 0.9e-9]}, OK),
        ({"loss": "interval_score", "quantiles": [0.1, 0.9 + 1.1e-9]}, "quantiles of the loss"),
        ({"required": ["champion", "champion"]}, "comparators"),
        ({"required": ["baseline:past_frequency"]}, "comparators"),
        ({"required": ["baseline:seasonal"]}, "comparators"),
        ({"required": ["baseline:seasonal"], "target": {"season": 2}}, OK),
    ],
)
def test_a_protocol(log, changes, reason):
    assert log.refusal(protocol(terms(**changes))) == reason


@pytest.mark.parametrize(
    "changes",
    [
        {"calendar": {"step": "1d\n"}},
        {"calendar": HOURS, "schedule": {"at": ["00:00\n"]}},
        {"schedule": {"zone": "UTC\n"}},
        {"schedule": local("12:00\n")},
        {"target": {"settling": "1h\n"}},
    ],
)
def test_a_pattern_matches_the_whole_text(log, changes):
    assert log.refusal(protocol(terms(**changes))) == "protocol schema"


def more(*args, **changes):
    return observations(*args, **{"number": 1} | changes)


def other(*args, **changes):
    return observations(*args, dataset="other", **changes)


PRICES = forger.outcomes(0, 1.5)._replace(time=0)


@cases(
    "entries",
    [
        *(([other(calendar=each)], reason) for each, reason in ANCHORS),
        *(([other(calendar={"anchor": f"2024-01-01{rest}"})], "time spelling") for rest in LOOSE),
        ([more(["1969-12-31"])], OK),
        ([more(number=0)], "an entry's number"),
        ([more(number=2)], "an entry's number"),
        ([more(by="rival")], "another's dataset"),
        ([more(domain="real")], "a changed dataset"),
        ([more(calendar={"step": "24h"})], "a changed dataset"),
        ([other(calendar={"ends_after": ...})], "a missing field"),
        ([PRICES, observations(dataset="btcusd")], "a series' name"),
        ([forger.outcomes(0, 1.5, series="shops")], "a dataset's name"),
        ([more(series=["é" * 200, ' "\\\xa0\u2028📈', "north"])], OK),
        *(([more(series=[name])], "a series name") for name in ("", "é" * 201, "a\n", "\x7f", "\x9f")),
        ([more(series=["a", "a"])], "series"),
        ([more(["1700-01-01", "1969-12-31T23:59:59", "2024-01-01"])], OK),
        ([more(["1699-12-31T23:59:59"])], "range of times"),
        ([more(["2024-01-01"], time=at("2024-01-01") - 1)], "range of times"),
        ([more([(2**63 - 1) * 10**6])], "range of times"),
        ([more([-(2**63) * 10**6, 0])], "range of times"),
        ([more([0, (2**63 - 1) * 10**6, -2 * 10**6])], "order of times"),
        ([more([0, 0])], "order of times"),
        ([more(["1800-01-01", "2000-01-01"], [nan, nan, 1, nan])], OK),
        ([other(["1964-09-28T23:59:59", "1964-09-29"], calendar=calendar("1mo"))], OK),
        ([more(numbers=[nan, nan])], "number of values"),
        ([more(numbers=[1])], "number of values"),
        ([more(values=forger.base64(b"x" * 17))], "length of an array"),
        ([more(numbers=[1, 1, 1])], "number of values"),
        *(
            ([other(numbers=[1, value], domain=domain)], reason)
            for domain, inside, outside in [
                ("positive", 5e-324, 0),
                ("non_negative", -0.0, -5e-324),
                ("real", -1e308, -inf),
                ("binary", -0.0, 0.5),
            ]
            for value, reason in [(inside, OK), (outside, "outside the domain"), (inf, "outside the domain")]
        ),
    ],
)
def test_observations(log, entries, reason):
    assert log.refusal(*entries) == reason


def closes(number, follows, version=3):
    body = json.loads(forger.outcomes(number, 1.5).body)
    return sign("outcomes", body | {"follows": follows}, version=version)


@pytest.mark.parametrize("values", [closes, lambda number, follows: other(number=number, follows=follows)])
def test_linked_values_name_the_log_through_their_predecessor(log, values):
    first = values(0, root_of(log.replay.hashes[:1]).hex())
    assert log.refusal(values(0, root_of(log.replay.hashes).hex())) == "link"
    longer = log.after(first, more())
    reasons = [longer.refusal(values(1, root_of(longer.replay.hashes[:size]).hex())) for size in (1, N, N + 1, N + 2)]
    assert reasons == ["link", "link", OK, "link"]


def test_linked_closes_are_of_format_3(log):
    assert log.refusal(closes(0, root_of(log.replay.hashes[:1]).hex(), version=1)) == "leaf format"


def under(changes=(), *args, **plan):
    document = terms(**dict(changes))
    return [protocol(document), study(document, *args, **plan)]


def back(changes=(), *args, **plan):
    return under(changes, *args, phase="backtest", **plan)


def cutoff_is(time, *args, **plan):
    """The earliest cutoff of a study."""
    return [(back(*args, cutoff=time, **plan), OK), (back(*args, cutoff=at(time) - 1, **plan), "early cutoff")]


def closes_at(time, *args, **plan):
    """The first moment at which a shadow study is too late."""
    return [(under(*args, time=at(time) - 1, **plan), OK), (under(*args, time=time, **plan), "registered too late")]


def history_from(day, *args, **plan):
    """The latest start of a daily shadow study's history, in February."""
    return [
        (under(*args, history_from=f"2024-02-{day}", **plan), OK),
        (under(*args, history_from=at(f"2024-02-{day}") + at("1970-01-02"), **plan), "too little history"),
    ]


def due_at(time, day=0, **changes):
    """Hourly or daily rounds in Berlin, whose targets are over before their deadline."""
    return {
        "schedule": local(time, day, zone="Europe/Berlin"),
        "horizons": [-100 if "calendar" in changes else -5],
    } | changes


BERLIN = {"utc_offsets": [("2024-01-01", 60), ("2024-03-31T01:00", 120), ("2024-10-27T01:00", 60)]}
MONTH_ENDS = {"calendar": calendar("1mo", "2023-02-28")}
QUARTERS = {"calendar": calendar("3mo", "2024-02-01", "step")}
LISTED = {"calendar": calendar("listed", ends_after="16h")}
WEEK = {"ticks": [f"2024-03-{day:02}" for day in (1, 4, 5, 6, 7, 8, 11)], "history_from": "2024-03-01"}
DAY_AHEAD = {
    "calendar": HOURS,
    "horizons": [1, 25],
    "schedule": {"at": ["00:00"], "zone": "Europe/Berlin", "until_next_origin": True},
}
NIGHTLY = {"calendar": HOURS, "schedule": {"at": ["02:00", "03:00"], "zone": "Europe/Berlin"}}
HOLDOUT = {"name": "held", "phase": "holdout"}
MINUTES = {"calendar": calendar("1min"), "horizons": [0]}
SPARSE = MINUTES | {"schedule": {"every": 1_000_000}}
BUSY = MINUTES | {"schedule": {"at": [f"{hour:02}:{minute:02}" for hour in range(20) for minute in range(4)]}}
WIDE = MINUTES | {"horizons": [*range(500)], "quantiles": [0.1, 0.5]}


def minutes(count):
    return count * 60_000_000


@cases(
    "entries",
    [
        (under(champion="baseline:drift", candidates=["ETS (a=0.1)", "theirs"]), OK),
        (under(champion="baseline:seasonal"), "unknown model"),
        (under(champion="drift_7d"), "unknown model"),
        (under(candidates=["baseline:drift"]), "unknown model"),
        (under(candidates=["old"]), "a model twice"),
        (back(sealed=True), "sealed or witnessed, but not live"),
        (under(witnesses=[forger.witness("w")], quorum=1), OK),
        (under(witnesses=[forger.witness("w")]), "quorum"),
        (under(rules={"max_unusable": ...}), "a missing rule"),
        ([forger.protocol(forger.PROTOCOL)._replace(time=0), study(forger.PROTOCOL)], "unknown protocol"),
        ([*back(), study(terms(), "2024-03-10", "2024-03-20", **HOLDOUT)], "a touched holdout"),
        ([*back(), study(terms(), "2024-03-11", "2024-03-20", **HOLDOUT)], OK),
        (under(dataset="other"), "unknown dataset"),
        *((under(series=series), "series") for series in (["west"], ["north", "north"], "north")),
        ([PRICES, *under(dataset="btcusd", series=["btcusd"])], OK),
        ([PRICES, *under(dataset="btcusd", series=["north"])], "series"),
        ([other(calendar=HOURS), *under(dataset="other")], OK),
        ([other(domain="binary"), *under({"target": {"domain": "non_negative"}}, dataset="other")], OK),
        (
            [other(domain="binary"), *under({"target": {"domain": "positive"}}, dataset="other")],
            "domain of the dataset",
        ),
        ([other(domain="real"), *under({"target": {"domain": "positive"}}, dataset="other")], OK),
        (under({"loss": "brier", "target": {"domain": "binary"}}), "domain of the dataset"),
        (under(weights=[1, 0.5]), OK),
        (under(weights=[1]), "weights"),
        (under(weights=[1e15, 1e-15]), OK),
        (under(weights=[1, 9e-16]), "StudyV3 has the wrong shape"),
        (
            [*back(), other(), study(terms(), "2024-03-10", "2024-03-20", dataset="other", **HOLDOUT)],
            "a touched holdout",
        ),
        # Origins
        (under({}, "2024-03-01", "2024-02-29"), "span of the origins"),
        (under({}, "2024-03-01T00:00:00.000001"), "not a tick"),
        (under(history_from="2023-12-01T12:00"), "not a tick"),
        (under({"schedule": {"every": 3}}), OK),
        (under({"schedule": {"every": 2}}), "first or last origin"),
        (under({"schedule": {"every": 2}}, origins=["2024-03-01", "2024-03-02", "2024-03-10"]), OK),
        (under(origins=["2024-03-01", "2024-03-01", "2024-03-10"]), "order of origins"),
        (under(origins=["2024-03-02", "2024-03-10"]), "first or last origin"),
        (under(series_origins={"süd": ["2024-03-04", "2024-03-04"]}), OK),
        (under(series_origins={"süd": ["2024-03-04", "2024-03-03"]}), "series_origins"),
        (under(series_origins={"west": ["2024-03-04", "2024-03-04"]}), "series_origins"),
        (under({"schedule": {"every": 3}}, series_origins={"süd": ["2024-03-04", "2024-03-05"]}), "not an origin"),
        # Months and listed ticks
        *cutoff_is("2024-04-30", MONTH_ENDS, "2024-01-31", "2024-02-29", history_from="1700-02-28"),
        (back(MONTH_ENDS, "2024-01-31", "2024-02-28", history_from="2023-12-31"), "not a tick"),
        *cutoff_is("2025-02-01", QUARTERS, "2024-02-01", "2024-05-01", history_from="1700-02-01"),
        *closes_at("2024-05-01", QUARTERS, "2024-02-01", "2024-05-01", history_from="2023-11-01"),
        *cutoff_is("2199-11-01", QUARTERS, "2024-02-01", "2199-02-01", history_from="2023-11-01"),
        (
            back(QUARTERS, "2024-02-01", "2199-05-01", history_from="2023-11-01", cutoff="2199-12-31"),
            "past the last tick",
        ),
        *cutoff_is("2024-03-11T16:00", LISTED, "2024-03-04", "2024-03-07", **WEEK),
        (back(LISTED, "2024-03-04", "2024-03-08", **WEEK), "past the last tick"),
        (back(LISTED, "2024-03-03", "2024-03-07", **WEEK), "not a tick"),
        *cutoff_is(
            "2024-03-01T16:00",
            LISTED | {"horizons": [-1], "schedule": {"deadline": {"after": "-1w"}}},
            "2024-03-04",
            "2024-03-04",
            **WEEK,
        ),
        (under(LISTED | {"schedule": {"deadline": {"after": "-3d"}}}, "2024-03-04", "2024-03-07", **WEEK), OK),
        (
            under(LISTED | {"schedule": {"deadline": {"after": "-4321min"}}}, "2024-03-04", "2024-03-07", **WEEK),
            "too little history",
        ),
        (under(LISTED), "ticks"),
        (under(**WEEK), "ticks"),
        (back(LISTED, "2024-03-04", "2024-03-07", **WEEK | {"ticks": ["2024-03-01", *WEEK["ticks"]]}), "ticks"),
        (back(LISTED, "2024-03-04", "2024-03-07", **WEEK | {"ticks": [*WEEK["ticks"], "2024-03-12T00:00:00.5"]}), OK),
        # Local time. 02:30 does not occur on 31 March, and occurs twice on 27 October.
        (under(**BERLIN), "presence of utc_offsets"),
        (under({"schedule": {"zone": "Etc/UTC"}}), "presence of utc_offsets"),
        (back(due_at("12:00"), utc_offsets=[("2024-01-01", 0), ("2024-01-01", 60)]), "order of utc_offsets"),
        *(
            (back(due_at("12:00"), utc_offsets=[("2024-01-01", 60), ("2024-02-01", 0), (time, 0)]), reason)
            for time, reason in [("2024-02-01T01:00", "order of utc_offsets"), ("2024-02-01T01:01", OK)]
        ),
        *cutoff_is("2024-03-31T01:30", due_at("02:30"), last="2024-03-31", **BERLIN),
        *cutoff_is("2024-03-31T01:00", due_at("03:00"), last="2024-03-31", **BERLIN),
        *cutoff_is("2024-10-27T00:30", due_at("02:30", 1), last="2024-10-26", **BERLIN),
        *cutoff_is("2024-10-27T02:00", due_at("03:00", -1), last="2024-10-28", **BERLIN),
        *cutoff_is("2023-12-10T11:00", due_at("12:00"), "2023-12-10", "2023-12-10", **BERLIN),
        *cutoff_is("2024-03-10T17:00", due_at("12:00"), utc_offsets=[("2024-01-01", -300)]),
        *cutoff_is("2024-03-10T11:00", due_at("12:00", calendar=HOURS), last="2024-03-10T22:00", **BERLIN),
        *cutoff_is("2024-03-11T11:00", due_at("12:00", calendar=HOURS), last="2024-03-10T23:00", **BERLIN),
        *closes_at("2024-02-29T11:00", due_at("12:00", -1, horizons=[1]), **BERLIN),
        *(
            (back(due_at("12:00", calendar=HOURS), "2024-03-01", "2024-03-02", utc_offsets=offsets), reason)
            for offsets, reason in [
                ([("2024-01-01", 0), ("2024-03-01T00:30", -60)], OK),
                ([("2024-01-01", 0), ("2024-03-01T00:30", -61)], "order of deadlines"),
            ]
        ),
        # Origins at local times, and days of 23 and 25 hours
        *cutoff_is("2024-03-31T22:00", DAY_AHEAD, "2024-03-28T23:00", "2024-03-30T23:00", **BERLIN),
        *cutoff_is("2024-10-27T23:00", DAY_AHEAD, "2024-03-28T23:00", "2024-10-26T22:00", **BERLIN),
        (back(DAY_AHEAD, "2024-03-28T23:00", "2024-03-31T23:00", **BERLIN), "first or last origin"),
        *cutoff_is(
            "2024-03-02T02:00",
            DAY_AHEAD,
            "2024-03-01T01:00",
            "2024-03-01T01:00",
            origins=["2024-03-01T01:00"],
            **BERLIN,
        ),
        (
            back(
                DAY_AHEAD,
                "2024-03-28T23:00",
                "2024-03-30T23:00",
                utc_offsets=[("2024-01-01", 60), ("2024-04-01T12:00", 90)],
            ),
            OK,
        ),
        (
            back(
                DAY_AHEAD,
                "2024-03-28T23:00",
                "2024-03-30T23:00",
                utc_offsets=[("2024-01-01", 60), ("2024-03-31T12:00", 90)],
            ),
            "no tick ends at a local time",
        ),
        (back(NIGHTLY, "2024-03-29T01:00", "2024-03-30T02:00", **BERLIN), OK),
        (back(NIGHTLY, "2024-03-29T01:00", "2024-04-01T01:00", **BERLIN), OK),
        (back(NIGHTLY, "2024-10-26T00:00", "2024-10-27T02:00", **BERLIN), OK),
        (back(NIGHTLY, "2024-10-26T00:00", "2024-10-27T01:00", **BERLIN), "first or last origin"),
        # Registration, cutoff and history
        *closes_at("2024-03-01"),
        *closes_at("2024-02-29T23:00", {"schedule": {"deadline": {"after": "-1h"}}}),
        *cutoff_is("2024-03-12"),
        *cutoff_is("2024-03-11", {"schedule": {"until_next_origin": True}}),
        *cutoff_is("2024-03-17", {"schedule": {"deadline": {"after": "1w"}}}),
        *cutoff_is("1900-03-12", {}, "1900-03-01", "1900-03-10", history_from="1700-01-01"),
        (back(history_from="2024-03-02"), OK),
        (back(history_from="2024-03-03"), "history starts too late"),
        (back({"horizons": [-2]}, history_from="2024-03-01"), OK),
        (back({"horizons": [-2]}, history_from="2024-03-02"), "history starts too late"),
        (back({"horizons": [-1]}, last="2024-03-01", history_from="2024-03-01"), "history starts too late"),
        (under(history_from="2024-03-01"), OK),
        *history_from(29, {"horizons": [0]}),
        *history_from(27, {"schedule": {"deadline": {"after": "-49h"}}}),
        *history_from(28, {"quantiles": [0.5]}),
        *history_from(24, {"quantiles": [0.5], "horizons": [-1, 2]}),
        *history_from(28, EVENT),
        *history_from(29, champion="baseline:drift"),
        *history_from(29, {"required": ["baseline:drift"], "target": {"season": 7}}),
        *history_from(23, {"target": {"season": 7}}, champion="baseline:seasonal"),
        *history_from(23, {"target": {"season": 7, "scaled": True}}),
        *history_from(23, {"target": {"season": 7, "scale_window": 50}}),
        *history_from(23, {"target": {"season": 7}, "loss": "mase"}),
        # Sizes
        *(
            (back(changes, "1700-01-03", "1700-02-01", history_from="1700-01-01"), reason)
            for changes, reason in [
                ({"horizons": [-2, 1]}, OK),
                ({"horizons": [-3, 1], "calendar": calendar("1d", ends_after="2d")}, "before 1700"),
                ({"schedule": {"deadline": {"after": "-2880min"}}}, OK),
                ({"schedule": {"deadline": {"after": "-2881min"}}}, "before 1700"),
            ]
        ),
        (back(MINUTES, 0, minutes(499_999), history_from=0), OK),
        (back(MINUTES, 0, minutes(500_000), history_from=0), "number of origins"),
        (back(SPARSE, 0, 0, history_from=minutes(-49_999_999)), OK),
        (back(SPARSE, 0, 0, history_from=minutes(-50_000_000)), "too many ticks"),
        (back(SPARSE, 0, minutes(101_000_000), history_from=0, cutoff="2199-01-01"), "span of the origins"),
        (back(BUSY, 0, minutes(6247 * 1440), history_from=0), "number of local times"),
        (back(WIDE, 0, minutes(49_999), history_from=0), OK),
        (back(WIDE, 0, minutes(50_000), history_from=0), "too many keys"),
    ],
)
def test_a_study(log, entries, reason):
    assert log.refusal(*entries) == reason


@pytest.mark.parametrize(("horizon", "reason"), [(10_000, "early cutoff"), (-10_000, "history starts too late")])
def test_a_study_that_reaches_past_any_date_is_refused(log, horizon, reason):
    far = {"calendar": calendar("52w", "2024-03-01"), "horizons": [horizon]}
    assert log.refusal(*under(far, last="2024-03-01", history_from="2024-03-01")) == reason


def test_an_opening_comes_after_a_deadline_that_follows_the_last_target(log):
    frozen, trial = under({"schedule": {"deadline": {"after": "2d"}}})
    log = log.after(frozen, trial, forecasts(trial, item()))
    assert log.refusal(reveal(trial, opening(0), time="2024-03-03")) == "an early opening"
    assert log.refusal(reveal(trial, opening(0), time=at("2024-03-03") + 1)) is None


# Ten rounds of four keys from 1 March. The look after five rounds is due on 8 March, and the last on 20 March.
LOOKING = terms(design={"looks": [0.05, 0.59]}, target={"settling": "1d"})
LIVE = study(LOOKING, cutoff="2024-03-20", candidates=["new", "theirs"])
PLAIN = study(LOOKING, name="plain", phase="backtest")
SEALED = forecasts(LIVE, item("2024-03-01"), item("2024-03-03"), item("2024-03-07"))
LOOK, CUTOFF, GRACE = at("2024-03-08"), at("2024-03-20"), at("1970-01-04")
RESEALED = forecasts(LIVE, item("2024-03-02", secret_id="0" * 64), time=LOOK)  # under another secret
SIZE = N + 3


def bare(*args, **changes):
    return item(*args, sealed=False, **changes)


def opens(*rounds, time=LOOK):
    return reveal(LIVE, *map(opening, rounds), time=time)


def under_secret(number, origin="2024-03-01", marks="v"):
    return item(origin, marks, secret_id=f"{number:064x}")


def in_turn(count):
    """So many secrets each seal a round, and open it at once."""
    return [
        forecasts(LIVE, under_secret(n, f"2024-03-0{n + 1}"), openings=[opening(n, secret_id=f"{n:064x}")], time=CUTOFF)
        for n in range(count)
    ]


def values_to(time):
    return more([time], time=time)


@pytest.fixture(scope="module")
def studies(log):
    return log.after(protocol(LOOKING), LIVE, PLAIN)


@cases(
    "entries",
    [
        ([forecasts(PLAIN, bare(marks="vfa." * 10))], OK),
        ([forecasts(PLAIN, bare(marks="vfa." * 10 + "."))], "a mark off the study"),
        ([forecasts(PLAIN, bare("2024-03-11"))], "not an origin"),
        ([forecasts(PLAIN, bare("2024-02-29"))], "not an origin"),
        ([forecasts(PLAIN, bare(width=2))], "length of values"),
        ([forecasts(PLAIN, bare(units="log-return"))], "units"),
        ([forecasts(PLAIN, item())], "presence of key_sha256"),
        ([forecasts(PLAIN, bare(), openings=...)], "ForecastsV3 has the wrong shape"),
        ([forecasts(PLAIN, bare(marks="f"), bare(marks=".v"))], "an origin twice"),
        ([forecasts(PLAIN, bare(marks="....f"), bare("2024-03-02"))], OK),
        ([forecasts(PLAIN, bare("2024-03-02"), bare(marks="....f"))], "a repeated row"),
        ([forecasts(LIVE, bare())], "presence of key_sha256"),
        ([forecasts(LIVE, item(marks="v..."))], OK),
        ([forecasts(LIVE, item(marks="v...."))], "a seal over two rounds"),
        ([forecasts(LIVE, item(marks="aaaaa"))], OK),
        ([forecasts(LIVE, item(model="theirs"))], "another's model"),
        ([SEALED, forecasts(LIVE, item("2024-03-07", ".v"), item("2024-03-02"))], OK),
        # Openings
        ([opens(0)], "nothing to open"),
        ([SEALED, opens(0, time="2024-03-03")], OK),
        ([SEALED, opens(0, time=at("2024-03-03") - 1)], "an early opening"),
        ([SEALED, opens(1, 2, 6, time=CUTOFF)], OK),
        ([SEALED, opens(7, time=CUTOFF)], "nothing to open"),
        ([SEALED, opens(2, 2)], "nothing to open"),
        ([SEALED, opens(2), opens(1)], "nothing to open"),
        ([SEALED, opens()], "RevealV3 has the wrong shape"),
        ([SEALED, reveal(LIVE, opening(0, key=b"x" * 32), time=LOOK)], OK),
        ([SEALED, reveal(LIVE, opening(0, key=b"x" * 31), time=LOOK)], "nothing to open"),
        ([SEALED, opens(0), reveal(LIVE, opening(2, key=b"x" * 32), time=LOOK)], "a key of another chain"),
        ([SEALED, reveal(LIVE, opening(0), time=LOOK, by="rival")], "another's model"),
        ([forecasts(LIVE, item(), openings=[opening(0)], time=LOOK)], OK),
        ([SEALED, forecasts(LIVE, item(model="old"), openings=[opening(0)], time=LOOK)], OK),
        ([SEALED, opens(2), forecasts(LIVE, item("2024-03-02"), time=LOOK)], OK),
        # Secrets
        ([forecasts(LIVE, item(secret_id=...))], "presence of secret_id"),
        ([forecasts(LIVE, item(marks="f", secret_id=SECRET))], "presence of secret_id"),
        ([SEALED, reveal(LIVE, opening(0, secret_id="0" * 64), time=LOOK)], "nothing to open"),
        ([SEALED, opens(2), RESEALED, reveal(LIVE, opening(1, key=b"x" * 32, secret_id="0" * 64), time=LOOK)], OK),
        ([SEALED, RESEALED, forecasts(LIVE, under_secret(1, "2024-03-09"), time=LOOK)], "a third secret"),
        ([SEALED, RESEALED, opens(6, time=CUTOFF), forecasts(LIVE, under_secret(1, "2024-03-09"), time=CUTOFF)], OK),
        ([SEALED, RESEALED, forecasts(LIVE, under_secret(1, "2024-03-09"), openings=[opening(6)], time=CUTOFF)], OK),
        ([forecasts(LIVE, under_secret(0), under_secret(1, "2024-03-02"), under_secret(0, "2024-03-03"))], OK),
        ([forecasts(LIVE, *(under_secret(n, f"2024-03-0{n + 1}") for n in range(3)))], "a third secret"),
        (in_turn(8), OK),
        (in_turn(9), "too many secrets"),
        # Openings that are owed. The targets of round 2 end on 5 March, and round 4 is due five minutes later.
        ([SEALED, forecasts(LIVE, item("2024-03-06"), openings=[opening(1)], time=LOOK)], "an opening is owed"),
        ([SEALED, forecasts(LIVE, item("2024-03-06"), openings=[opening(2)], time=LOOK)], OK),
        ([SEALED, forecasts(LIVE, item("2024-03-06"), openings=[opening(1)], time=at("2024-03-05T00:05") - 1)], OK),
        (
            [SEALED, forecasts(LIVE, item("2024-03-09"), openings=[opening(1)], time="2024-03-05T00:05")],
            "an opening is owed",
        ),
        ([SEALED, forecasts(LIVE, item("2024-03-02"), item("2024-03-06"), time=LOOK)], "an opening is owed"),
        ([SEALED, forecasts(LIVE, item("2024-03-06", "fa"), time=LOOK)], OK),
        ([forecasts(LIVE, item(), item("2024-03-06"), time=LOOK)], OK),
        # Replacements
        ([SEALED, forecasts(LIVE, item())], "a repeated row"),
        ([SEALED, forecasts(LIVE, item(replacement=0), time="2024-03-01T00:05")], OK),
        ([SEALED, forecasts(LIVE, item(replacement=0), time=at("2024-03-01T00:05") + 1)], "a repeated row"),
        ([SEALED, forecasts(LIVE, item(marks=".a......a", replacement=0), time="2024-03-02")], OK),
        ([SEALED, forecasts(LIVE, item(marks="a.......a", replacement=0), time="2024-03-02")], "a repeated row"),
        ([SEALED, forecasts(LIVE, item(marks="f", replacement=0))], "a repeated row"),
        ([SEALED, forecasts(LIVE, item(replacement=1))], "a replacement's number"),
        ([SEALED, forecasts(LIVE, item(replacement=0), item("2024-03-03", replacement=1))], OK),
        ([SEALED, *(forecasts(LIVE, item(replacement=n)) for n in (0, 1, 0))], "a replacement's number"),
        ([forecasts(PLAIN, bare()), forecasts(PLAIN, bare(replacement=0))], "a replacement outside a live study"),
        # Looks and verdicts
        (
            [
                SEALED,
                values_to(LOOK),
                forecasts(LIVE, under_secret(0, "2024-03-09"), time=LOOK),
                verdict(LIVE, SIZE + 3, LOOK),
            ],
            OK,
        ),
        ([SEALED, values_to(LOOK), RESEALED, verdict(LIVE, SIZE + 3, LOOK)], "an opening is awaited"),
        ([sign("look", about(LIVE) | {"number": 0, "reason": "why"}, version=2)], "an unplanned look"),
        ([sign("withdrawal", about(LIVE) | {"reason": "why"}, version=2), forecasts(LIVE, item())], OK),
        ([verdict(PLAIN, SIZE, "2024-01-01")], OK),
        ([verdict(PLAIN, SIZE, LOOK, method="moving-block/v2")], "method"),
        ([values_to(LOOK), verdict(PLAIN, SIZE, LOOK)], "prefix"),
        ([other(), verdict(PLAIN, SIZE, LOOK)], OK),
        ([verdict(PLAIN, SIZE, "2024-01-01"), forecasts(PLAIN, bare())], "published already"),
        ([SEALED, verdict(LIVE, SIZE + 1, LOOK + GRACE), opens(0, time=CUTOFF)], "published already"),
        ([values_to("2024-03-07"), verdict(LIVE, SIZE + 1, LOOK)], OK),
        ([values_to("2024-03-07"), verdict(LIVE, SIZE + 1, LOOK - 1)], "an early verdict"),
        ([values_to("2024-03-06T23:59:59"), verdict(LIVE, SIZE + 1, LOOK + GRACE - 1)], "a value is awaited"),
        ([more([0, LOOK], [1, 1, nan, nan], time=LOOK), verdict(LIVE, SIZE + 1, LOOK)], OK),
        ([verdict(LIVE, SIZE, LOOK + GRACE)], OK),
        ([verdict(LIVE, SIZE, CUTOFF - 1)], OK),
        ([verdict(LIVE, SIZE, CUTOFF)], "a value is awaited"),
        ([other(time=LOOK), verdict(LIVE, SIZE, LOOK + GRACE)], OK),
        ([other(time=LOOK - 1), verdict(LIVE, SIZE, LOOK + GRACE)], "prefix"),
        ([other(time=LOOK), verdict(LIVE, SIZE, CUTOFF + GRACE)], "prefix"),
        ([SEALED, values_to(LOOK), opens(4), verdict(LIVE, SIZE + 3, LOOK)], OK),
        ([SEALED, values_to(LOOK), opens(3), verdict(LIVE, SIZE + 3, LOOK)], "an opening is awaited"),
        ([SEALED, values_to(LOOK), opens(4), verdict(LIVE, SIZE + 2, LOOK + GRACE)], "prefix"),
        ([SEALED, values_to(CUTOFF), opens(6, time=CUTOFF), verdict(LIVE, SIZE + 3, CUTOFF)], OK),
        ([SEALED, values_to(CUTOFF), opens(5, time=CUTOFF), verdict(LIVE, SIZE + 3, CUTOFF)], "an opening is awaited"),
        (
            [forecasts(LIVE, item()), values_to("2024-03-06"), opens(0), verdict(LIVE, SIZE + 3, LOOK)],
            "a value is awaited",
        ),
    ],
)
def test_what_follows_a_study(studies, entries, reason):
    assert studies.refusal(*entries) == reason


def test_a_study_of_hourly_prices_takes_no_field_of_version_3():
    log = Twins().after(*forger.SAMPLE)
    assert log.refusal(forger.forecasts(forger.attempts())) is None
    assert log.refusal(forger.forecasts(forger.attempts(units="log-return"), openings=[])) == "units"
    assert log.refusal(forger.forecasts(forger.attempts(secret_id=SECRET))) == "presence of secret_id"
    assert log.refusal(forger.forecasts(forger.attempts(replacement=0))) == "a replacement outside a live study"
    assert log.refusal(forger.forecasts(forger.attempts(), openings=[])) == "Forecasts has the wrong shape"


@pytest.mark.parametrize(("method", "reason"), [("moving-block/v1", "units"), ("moving-block/v2", OK)])
def test_a_live_study_of_hourly_prices_takes_log_returns_under_the_second_method(method, reason):
    body = json.loads(forger.SHADOW.body) | {"method": method}
    live = sign("study", body, forger.SHADOW.time, version=1 if reason else 3)
    log = Twins().after(*forger.SAMPLE, live)
    returns = item(at(body["plan"]["first_origin"]), width=4, secret_id=..., units="log-return")
    assert log.refusal(forecasts(live, returns, time=live.time)) == reason
    assert log.refusal(forecasts(live, returns, openings=[opening(0)], time=live.time))
    assert log.refusal(sign("forecasts", about(live) | {"attempts": [returns]}, live.time, version=1))


def test_a_holdout_is_compared_with_studies_of_hourly_prices():
    log = Twins().after(*forger.SAMPLE)
    hourly, last = terms(calendar=calendar("1h", ends_after="1d")), json.loads(forger.TRIAL.body)["plan"]["last_origin"]
    log, now = log.after(protocol(hourly, time=forger.TRIAL.time)), forger.TRIAL.time
    for first, reason in [(at(last), "a touched holdout"), (at(last) + minutes(60), OK)]:
        entry = study(hourly, first, first, now, dataset="btcusd", series=["btcusd"], **HOLDOUT)
        body = json.loads(entry.body) | {
            "models_sha256": [forger.digest(forger.MODELS[m].body) for m in ("old", "new")]
        }
        assert log.refusal(sign("study", body, now)) == reason


@pytest.mark.parametrize(("hour", "reason"), [("2024-03-12T00:00", OK), ("2024-03-11T23:00", "a value is awaited")])
def test_a_verdict_awaits_a_series_of_outcomes_too(log, hour, reason):
    frozen, trial = under(dataset="btcusd", series=["btcusd"], cutoff="2024-03-12")
    close = forger.outcomes(at(hour) // minutes(60), 2.5)._replace(time=at(hour))
    assert log.refusal(PRICES, frozen, trial, close, verdict(trial, N + 4, "2024-03-12")) == reason


def test_a_leaf_has_one_format(log):
    entries = [
        sign("model", {"name": "a b"}),
        sign("model", {"name": "m" * 65}),
        sign("model", {"name": "m" * 64}, version=1),
        more(),
        protocol(LOOKING),
        LIVE,
        SEALED,
        opens(0),
        verdict(LIVE, N + 8, CUTOFF + GRACE),
    ]
    for entry in entries:
        for version in {1, 2, 3} - {entry.format}:
            assert log.refusal(sign(entry.kind, entry.body, entry.time, version=version)) == "leaf format"
        log = log.after(entry)


def source(of, dataset="other", number=0, by="rival", time="2024-03-02", **more):
    return sign("source", about(of) | {"number": number, "dataset": dataset} | more, time, by)


def others(dataset="other", by="rival", **changes):
    return observations(dataset=dataset, by=by, **changes)


_, OWN = under()
_, NORTH = under(series=["north"])
_, SHARED_OUT = under(candidates=["new", "theirs"])
_, THEIRS = under(candidates=["theirs"])
_, PAST = back()
FOUR = [others(f"other{n}") for n in range(4)] + [source(OWN, f"other{n}", n) for n in range(4)]


@cases(
    "entries",
    [
        ([OWN, others(), source(OWN)], OK),
        ([OWN, source(OWN)], "unknown dataset"),
        ([OWN, others(), source(OWN, number=1)], "a source's number"),
        ([OWN, others(), source(OWN), source(OWN, number=1)], "a source twice"),
        ([OWN, others(series=["north"]), source(OWN)], "series"),
        ([NORTH, others(series=["elsewhere"]), source(NORTH)], "series"),
        ([NORTH, others(series=["east", "west"]), source(NORTH, series="west")], OK),
        ([NORTH, others(series=["east", "west"]), source(NORTH, series="north")], "series"),
        ([OWN, others(), source(OWN, series="north")], "series"),
        ([NORTH, others(series=["east", "west"]), source(NORTH)], "series"),
        ([OWN, source(OWN, "shops")], "another's dataset"),
        ([OWN, others(by="founder"), source(OWN, by="founder")], "a contestant's source"),
        ([SHARED_OUT, others(), source(SHARED_OUT)], "a contestant's source"),
        ([THEIRS, others(by="founder"), source(THEIRS, by="founder")], "a needless source"),
        ([PAST, others(), source(PAST)], "a needless source"),
        ([OWN, *FOUR[:-1]], OK),
        ([OWN, *FOUR], "too many sources"),
        ([OWN, others(), verdict(OWN, N + 3, "2031-01-01"), source(OWN, time="2031-01-01")], "published already"),
        ([OWN, others(), source(OWN), others(number=1, time="2030-06-01"), verdict(OWN, N + 5, "2031-01-01")], OK),
        (
            [OWN, others(), source(OWN), others(number=1, time="2030-06-01"), verdict(OWN, N + 4, "2031-01-01")],
            "prefix",
        ),
    ],
)
def test_a_second_source(log, entries, reason):
    assert log.refusal(protocol(terms()), *entries) == reason
