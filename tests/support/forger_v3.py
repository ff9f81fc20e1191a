"""Signed entries of format 3, made from docs/format.md. Times are given as text, which may stop at any field."""

import json
import struct
from datetime import UTC, datetime, timedelta

from support import forger
from support.forger import base64, compact, digest, doubles, hashed
from support.second_verifier.conventions import EPOCH, SECOND, microseconds

NOW = "2024-01-01"
SECRET = digest(b"the first secret")
MODELS = {
    "old": forger.model("old")._replace(time=0),
    "new": forger.model("new")._replace(time=0),
    "theirs": forger.model("theirs", by="rival")._replace(time=0),
    "ETS (a=0.1)": forger.sign("model", {"name": "ETS (a=0.1)"}, version=3)._replace(time=0),
}


def at(time):
    return time if isinstance(time, int) else microseconds(datetime.fromisoformat(time).replace(tzinfo=UTC))


def spelled(time):
    return (EPOCH + timedelta(microseconds=at(time))).isoformat().replace("+00:00", "Z")


def sign(kind, body, time=NOW, by="founder", version=3):
    return forger.sign(kind, body, by, version=version)._replace(time=at(time))


def merged(base, changes):
    """Objects merge at every depth, and `...` removes a field."""
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    whole = base | {name: merged(base.get(name), value) for name, value in changes.items()}
    return {name: value for name, value in whole.items() if value is not ...}


def terms(loss="absolute_error", quantiles=(), required=("champion",), **changes):
    """A protocol for daily values, forecast one and two days ahead."""
    estimands = {"point": {"primary": loss}, "comparisons": {"required": [*required]}}
    document = {
        "schema_version": 3,
        "protocol_version": "daily",
        "purpose": "To test.",
        "calendar": {"step": "1d"},
        "schedule": {"deadline": {"after": "5min"}},
        "horizons": [1, 2],
        "target": {"domain": "real"},
        "estimands": estimands | ({"interval": {"quantiles": [*quantiles]}} if quantiles else {}),
        "design": {"practical_effect_floor": 0.03},
    }
    return hashed(merged(document, changes))


def local(time, day=0, **schedule):
    """A schedule whose deadline is at a local time."""
    return {"deadline": {"after": ..., "time": time, "day": day}, **schedule}


def protocol(document, time=NOW):
    return sign("protocol", {"document": compact(hashed(document))}, time)


def observations(times=("2023-12-31",), numbers=None, time=NOW, by="founder", **changes):
    body = {
        "dataset": "shops",
        "number": 0,
        "domain": "positive",
        "calendar": {"step": "1d", "anchor": "1970-01-01T00:00:00Z", "ends_after": "0min"},
        "series": ["north", "süd"],
        "times": base64(struct.pack(f"<{len(times)}q", *(at(each) // SECOND for each in times))),
    }
    body = merged(body, changes)
    numbers = [1] * len(times) * len(body["series"]) if numbers is None else numbers
    return sign("observations", {"values": doubles(*numbers)} | body, time, by)


def study(under, first="2024-03-01", last="2024-03-10", time=NOW, **changes):
    plan = {
        "name": "trial",
        "protocol_sha256": under["protocol_sha256"],
        "phase": "shadow",
        "dataset": "shops",
        "series": ["north", "süd"],
        "history_from": "2023-12-01",
        "first_origin": first,
        "last_origin": last,
        "champion": "old",
        "candidates": ["new"],
        "cutoff": "2030-01-01",
        "sealed": changes.get("phase", "shadow") == "shadow",
        "witnesses": [],
        "quorum": 0,
        "exploratory": False,
        "rules": {"failure_rate_margin": 0.02, "max_missing_outcomes": 0.02, "max_unusable": 0.05},
        "weights": [],
        "origins": [],
        "series_origins": {},
        "ticks": [],
        "utc_offsets": [],
    }
    plan = merged(plan, changes)
    plan |= {name: spelled(plan[name]) for name in ("history_from", "first_origin", "last_origin", "cutoff")}
    plan |= {name: [*map(spelled, plan[name])] for name in ("origins", "ticks")}
    plan["series_origins"] = {name: [*map(spelled, span)] for name, span in plan["series_origins"].items()}
    plan["utc_offsets"] = [[spelled(since), minutes] for since, minutes in plan["utc_offsets"]]
    models = [digest(MODELS[name].body) for name in (plan["champion"], *plan["candidates"]) if name in MODELS]
    return sign("study", {"plan": plan, "method": "every-gate/v1", "models_sha256": models}, time)


def invite(name="ann", roles=("team",), key="once", expires="2024-01-08", **how):
    body = {"name": name, "key": base64(forger.public(key)), "expires": at(expires)}
    return sign("invitation", body | ({"roles": roles} if roles else {}), **how)


def join(name="ann", key="ann", by="once", **how):
    return sign(
        "join", {"name": name, "key": base64(forger.public(key) if isinstance(key, str) else key)}, by=by, **how
    )


def cancel(name="ann", key="once", **how):
    return sign("cancellation", {"name": name, "key": base64(forger.public(key))}, **how)


def about(of):
    return {"study": json.loads(of.body)["plan"]["name"], "study_sha256": digest(of.body)}


def round_key(round_, last=20):
    key = bytes(32)
    for _ in range(last - round_):
        key = bytes.fromhex(digest(b"prospective-ledger earlier round\n" + key))
    return key


def item(origin="2024-03-01", marks="v", model="new", sealed=True, width=1, **changes):
    """Its values have the right length, and do not open."""
    sealed = sealed and "v" in marks
    values = base64(bytes(8 * width * marks.count("v") + 28 * sealed))
    fields = {"model": model, "first_origin": spelled(origin), "marks": marks, "values": values}
    seal = {"key_sha256": digest(f"{origin}{marks}".encode()), "secret_id": SECRET}
    return merged(fields | (seal if sealed else {}), changes)


def opening(round_, model="new", key=None, secret_id=SECRET):
    return {"model": model, "secret_id": secret_id, "round": round_, "key": base64(key or round_key(round_))}


def forecasts(of, *items, time=NOW, by="founder", **changes):
    return sign("forecasts", merged(about(of) | {"attempts": items, "openings": []}, changes), time, by)


def reveal(of, *openings, time, by="founder"):
    return sign("reveal", about(of) | {"openings": openings}, time, by)


def verdict(of, size, time, **changes):
    results = forger.results(*json.loads(of.body)["plan"]["candidates"])
    claims = {"method": "every-gate/v1", "size": size, "evidence": "exploratory", "results": results}
    return sign("verdict", about(of) | claims | changes, time, version=2)


# Members, models and the dataset `shops`, all logged at the start of 1970.
OPENING = (
    forger.genesis()._replace(time=0),
    forger.member("rival", "oracle", "team")._replace(time=0),
    *MODELS.values(),
    observations(["1969-12-31"], time=0),
)

# A day-ahead study over a clock change, with every field that a protocol has.
RICH = terms(
    "interval_score",
    [0.1, 0.9],
    ["champion", "baseline:seasonal"],
    calendar={"step": "1h", "anchor": spelled("2024-01-01"), "ends_after": "step"},
    schedule={
        "deadline": {"after": None, "time": "12:00", "day": -1},
        "every": 1,
        "at": ["00:00"],
        "zone": "Europe/Berlin",
        "until_next_origin": True,
    },
    horizons=[1, 25],
    estimands={"comparisons": {"window": 48}},
    target={
        "domain": "positive",
        "transform": "log_return",
        "season": 24,
        "scaled": True,
        "scale_window": 0,
        "settling": "1h",
    },
    design={"looks": [0.5], "limits": {"per_horizon_regression": 0.1, "directional_loss": 0.1}},
    sampling={
        "minimum_effective_sample": {"paired_origins_per_horizon": 2, "effective_independent_blocks_per_comparison": 2}
    },
    uncertainty={"replicates": 10, "seed": 2, "block_length_origins": 1, "multiplicity": {"alpha": 0.1}},
)
ORIGINS = ["2024-03-29T22:00", "2024-03-30T22:00", "2024-03-31T21:00"]
TRIAL = study(
    RICH,
    ORIGINS[0],
    ORIGINS[-1],
    candidates=["ETS (a=0.1)", "new"],
    cutoff="2024-04-02",
    weights=[1, 0.5],
    origins=ORIGINS,
    series_origins={"süd": ORIGINS[1:]},
    utc_offsets=[("2024-01-01", 60), ("2024-03-31T01:00", 120)],
)
STORY = [
    protocol(RICH),
    TRIAL,
    forecasts(TRIAL, item(ORIGINS[0], "vf.a", width=3, reason=[None, "down", "unsure"]), item(ORIGINS[1], width=3)),
    forecasts(
        TRIAL,
        item(ORIGINS[2], ".v", width=3, input_available_at=[0], units="log-return", replacement=0),
        openings=[opening(0)],
        time="2024-03-31",
    ),
    observations(["2024-03-31", "2024-04-01T22:00"], number=1, series=["west", "süd"], time="2024-04-02"),
    reveal(TRIAL, opening(1), opening(2), time="2024-04-02"),
    verdict(TRIAL, len(OPENING) + 6, "2024-04-02"),
]
