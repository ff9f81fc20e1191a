"""The rules of a protocol of version 3."""

import json

from jsonschema import validators

from .calendars import Calendar
from .conventions import DAY, SCHEMAS, Validator, ascends, need

SCHEMA = json.loads((SCHEMAS / "protocol-v3.json").read_bytes())
_NO_FRACTIONS = Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
SHAPE = validators.extend(Validator, type_checker=_NO_FRACTIONS)(SCHEMA)


def filled(value, schema=SCHEMA):
    """A part of a protocol, with the schema's defaults for its absent fields."""
    if "$ref" not in schema:
        return value
    fields = SCHEMA["$defs"][schema["$ref"].rpartition("/")[2]]["properties"]
    return {name: filled(value.get(name, field.get("default")), field) for name, field in fields.items()}


def is_event(terms):
    return terms["target"]["domain"] == "binary" or terms["target"]["transform"] == "rise"


def has_fixed_scale(terms):
    return terms["target"]["scaled"] or terms["estimands"]["point"]["primary"] == "mase"


def baselines_of(terms):
    if is_event(terms):
        return {"baseline:past_frequency"}
    plain = {"baseline:no_change", "baseline:drift"}
    return plain | {"baseline:seasonal"} if terms["target"]["season"] > 1 else plain


def lead_of(terms, champion):
    """The ticks of history that a shadow study needs before its first round's last known tick."""
    target, horizons, estimands = terms["target"], terms["horizons"], terms["estimands"]
    used, leads = {champion, *estimands["comparisons"]["required"]}, [0]
    if estimands["interval"]["quantiles"] or target["transform"] == "rise":
        leads.append(horizons[-1] + 1 - min(1, horizons[0]))
    if "baseline:seasonal" in used or has_fixed_scale(terms) or target["scale_window"]:
        leads.append(target["season"])
    if "baseline:drift" in used:
        leads.append(1)
    return max(leads)


def check_terms(document):
    need(SHAPE.is_valid(document) and type(document["schema_version"]) is int, "protocol schema")
    terms = filled(document)
    schedule, target, design, estimands = (terms[part] for part in ("schedule", "target", "design", "estimands"))
    calendar, deadline = Calendar(**terms["calendar"]), schedule["deadline"]
    quantiles, loss = estimands["interval"]["quantiles"], estimands["point"]["primary"]

    need((deadline["after"] is None) != (deadline["time"] is None), "one form of deadline")
    need(deadline["time"] or deadline["day"] == 0, "a day without a time")
    need(all(map(ascends, (schedule["at"], terms["horizons"], design["looks"], quantiles))), "order of a list")
    need(not schedule["at"] or (schedule["every"] == 1 and calendar.usual < DAY), "times of day")
    need(not schedule["until_next_origin"] or terms["horizons"][0] >= 1, "until_next_origin")
    need(not design["looks"] or target["settling"] != "cutoff", "looks that never settle")

    domains = {"log_return": ["positive"], "log1p": ["positive", "non_negative"]}
    need(target["domain"] in domains.get(target["transform"], [target["domain"]]), "domain of the transform")
    need(target["domain"] != "binary" or target["transform"] == "none", "domain of the transform")
    need((loss in ("brier", "log_score")) == is_event(terms), "loss of an event")
    if is_event(terms):
        need(not quantiles and not target["scaled"] and design["limits"]["directional_loss"] is None, "an event")
    need(not target["scale_window"] or not (is_event(terms) or has_fixed_scale(terms)), "window of the scale")
    need(quantiles or loss not in ("pinball", "interval_score", "wis"), "quantiles of the loss")
    if loss == "interval_score":
        need(len(quantiles) > 1 and abs(quantiles[0] + quantiles[-1] - 1) <= 1e-9, "quantiles of the loss")
    required = estimands["comparisons"]["required"]
    need(len(set(required)) == len(required) and set(required) <= {"champion", *baselines_of(terms)}, "comparators")
