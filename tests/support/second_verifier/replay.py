"""The rules of each kind of entry, for studies of hourly prices."""

import json
import math
import re
import struct
from collections import Counter
from typing import NamedTuple

import rfc8785

from .conventions import (
    DEFS,
    HOUR,
    SCHEMAS,
    Validator,
    b64,
    canonical,
    check_signature,
    hour,
    instant,
    need,
    no_empty_fields,
    public_key,
    python_json,
    sha256,
    time_of,
    unbase64,
)
from .notes import KEY_NAME, WITNESS, check_author, is_ml_dsa, note_key, open_note, root_of

ROLES = ["admin", "oracle", "referee", "team"]
ROLE_OF = {
    "member": "admin",
    "protocol": "referee",
    "model": "team",
    "outcomes": "oracle",
    "observations": "oracle",
    "source": "oracle",
    "study": "referee",
    "forecasts": "team",
    "reveal": "team",
    **dict.fromkeys(["look", "withdrawal", "verdict", "review", "replacement"], "referee"),
    **dict.fromkeys(["invitation", "cancellation"], "admin"),
    "join": None,
    "key": None,
    "anchor": None,
}
SIMPLE = {"persistence_origin_price", "seasonal_naive_24h_exact_hour", "drift_24h", "drift_7d", "ema_return_24h", "ar1"}
STRONGEST = "strongest_simple_baseline_selected_on_training_only"
BASELINES = SIMPLE | {STRONGEST}
RESERVED = BASELINES | {"production_champion_frozen_at_preregistration"}
STRATA = [
    "all",
    *("regime:range", "regime:trending", "regime:high_volatility"),
    *("volatility:low", "volatility:mid", "volatility:high"),
]
ENDPOINTS = ["point", "direction", "winkler", "pinball_0.1", "pinball_0.5", "pinball_0.9", "coverage"]
LISTS = ["reason", "vintage_id", "input_available_at", "selection_data_through", "vintage_sha256"]
METHODS = ("moving-block/v1", "moving-block/v2")
PROTOCOLS = [Validator(json.loads((SCHEMAS / f"protocol-v{number}.json").read_bytes())) for number in (1, 2)]


def quantiles_of(protocol):
    return protocol["estimands"].get("interval", {}).get("quantiles", [])


def pool_of(protocol):
    return protocol["estimands"]["comparisons"].get("simple_baseline_pool", [])


def origins_of(plan):
    return range(hour(plan["first_origin"]), hour(plan["last_origin"]) + 1)


def check_quorum(witnesses, quorum):
    need(len({note_key(each, WITNESS)[2] for each in witnesses}) == len(witnesses), "a witness twice")
    need(len(witnesses) / 2 < quorum <= len(witnesses) if witnesses else quorum == 0, "quorum")


class Registered(NamedTuple):
    digest: str
    plan: dict
    protocol: dict
    models: list
    referee: str
    method: str


class Replay:
    """What the entries so far have established. Each kind's rule is the method of its name."""

    def __init__(self):
        self.hashes, self.times, self.time = [], [], 0
        self.names, self.members, self.protocols, self.models, self.studies = {}, {}, {}, {}, {}
        self.owners, self.closes, self.retired = {}, {}, set()
        self.rows, self.pages = {}, {}
        self.format, self.counts, self.verdicts = 1, Counter(), {}
        self.last_of_study, self.last_of_series, self.sources = {}, {}, {}

    def entry(self, position, stored_hashes, leaf_bytes, body_bytes):
        self.position = len(self.hashes)
        need(position == self.position, "a gap in the positions")
        leaf = canonical(leaf_bytes, "Leaf")
        kind = leaf["kind"]
        need(leaf["index"] == position, "leaf index")
        need(leaf["previous"] == (self.hashes[-1] if position else bytes(32)).hex(), "broken chain")
        need(leaf["time"] >= self.time, "time runs backwards")
        need(kind in (ROLE_OF if position else ["genesis"]), "kind")
        need(len(body_bytes) <= 256 << 20, "body size")
        need(leaf["body_sha256"] == sha256(body_bytes).hex(), "body digest")
        body = canonical(body_bytes, self.shape_of(kind, json.loads(body_bytes.decode())))

        self.time, self.body, self.digest = leaf["time"], body_bytes, leaf["body_sha256"]
        self.times.append(self.time)
        self.signer = public_key(leaf["author"])
        if kind not in ("genesis", "anchor", "join"):
            self.author = self.names.get(self.signer)
            need(self.author and self.signer not in self.retired, "author's key")
            need(ROLE_OF[kind] in (None, *self.members[self.author]["roles"]), "author's role")
        getattr(self, kind)(**body)
        need(leaf["format"] == self.format_of(kind, body), "leaf format")
        check_author(leaf, self.verifier_key)
        self.format = max(self.format, leaf["format"])
        if kind in ("forecasts", "reveal", "look", "withdrawal", "replacement"):
            self.last_of_study[body["study"]] = position

        self.hashes.append(sha256(b"\x00" + leaf_bytes))
        size = len(self.hashes)
        widths = [1 << level for level in range(size.bit_length()) if size % (1 << level) == 0]
        need(stored_hashes == b"".join(root_of(self.hashes[-n:]) for n in widths), "stored hashes")

    def shape_of(self, kind, body):
        return {"key": "KeyChange", "source": "SecondSource"}.get(kind, kind.title())

    def format_of(self, kind, body):
        if kind == "protocol":
            return json.loads(body["document"])["schema_version"]
        if kind == "anchor":
            return 3 if any(map(is_ml_dsa, body.get("witnesses", ()))) else 1
        if kind == "model":
            return 1 if re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,63}", body["name"]) else 3
        if kind == "study" and body["method"] != "moving-block/v1":
            return 3
        if kind == "study":
            return 2 if body["plan"]["phase"] == "holdout" else 1
        return 2 if kind in ("look", "withdrawal", "verdict", "review") else 1

    def record(self, key, body=None):
        self.rows[key] = f"{self.position} {self.author} ".encode() + (body or self.body)

    def touch(self, prefix, first, last, slots, width):
        """List this entry on every page that its span reaches into."""
        for number in range(first // slots, last // slots + 1):
            page = self.pages.setdefault(f"{prefix}/{number}", bytearray(slots * width))
            page += struct.pack("<Q", self.position)

    def genesis(self, origin, log_key, founder):
        need(re.fullmatch(KEY_NAME + "{1,255}", origin), "origin")
        self.origin, self.log_key, self.author = origin, public_key(log_key), founder
        self.key_id = sha256(origin.encode() + b"\n\x01" + self.log_key)[:4]
        self.verifier_key = "+".join([origin, self.key_id.hex(), b64(b"\x01" + self.log_key)])
        self.rows[f"key/{self.log_key.hex()}"] = b"the log itself"
        self.member(founder, b64(self.signer), ROLES)

    def member(self, name, key, roles):
        need(roles == [role for role in ROLES if role in roles], "order of roles")
        raw = public_key(key)
        if known := self.members.get(name):
            need(known["key"] == key and set(known["roles"]) < set(roles), "a known member")
        else:
            self.need_unused(raw)
        self.enrol(name, key, roles)

    def need_unused(self, key):
        need(f"key/{key.hex()}" not in self.rows, "key in use")

    def enrol(self, name, key, roles):
        raw = unbase64(key)
        self.names[raw], self.members[name] = name, {"name": name, "key": key, "roles": roles}
        self.rows[f"key/{raw.hex()}"] = name.encode()
        self.record(f"member/{name}", rfc8785.dumps(self.members[name]))

    def key(self, member, old_key, new_key=None):
        need(member in self.members, "unknown member")
        by_admin, old = "admin" in self.members[self.author]["roles"], unbase64(old_key)
        need(self.author == member or by_admin, "another's key")
        need(old_key == self.members[member]["key"], "not the newest key")
        if new_key:
            new = public_key(new_key)
            self.need_unused(new)
            self.enrol(member, new_key, self.members[member]["roles"])
        else:
            need(old not in self.retired, "retired already")
            need(not (by_admin and self.author == member), "an admin's own key")
        self.retired.add(old)
        self.rows.setdefault(f"retired/{old.hex()}", b"%d" % self.position)

    def protocol(self, document):
        text = document.encode()
        need(len(text) <= 1 << 20, "protocol size")
        rules = json.loads(document)
        json.loads(document, parse_int=lambda n: need(math.isfinite(float(n)), "a huge integer"))
        need(python_json(rules) == text, "protocol spelling")
        self.check_terms(rules)
        digest = rules.pop("protocol_sha256")
        need(digest == sha256(python_json(rules)).hex(), "protocol digest")
        version = f"protocol-version/{sha256(rules['protocol_version'].encode()).hex()}"
        need(version not in self.rows, "protocol version in use")
        self.protocols[digest], self.rows[version] = rules, digest.encode()
        self.record(f"protocol/{digest}")

    def check_terms(self, rules):
        need(any(schema.is_valid(rules) for schema in PROTOCOLS), "protocol schema")
        comparisons = rules["estimands"]["comparisons"]
        need(set(pool_of(rules)) <= SIMPLE, "baseline pool")
        need(pool_of(rules) or STRONGEST not in comparisons["required"], "no pool")
        need(set(comparisons["required"]) <= RESERVED, "comparators")

    def model(self, name, **optional):
        need(name not in self.models and name not in RESERVED, "model name in use")
        self.models[name] = {"owner": self.author, "digest": self.digest}
        self.record(f"model/{name}")

    def outcomes(self, series, first_close, closes):
        need(self.owners.setdefault(series, self.author) == self.author, "another's series")
        first, data = hour(first_close), unbase64(closes)
        need(data and len(data) % 8 == 0, "length of closes")
        doubles = [data[i : i + 8] for i in range(0, len(data), 8)]
        last = first + len(doubles) - 1
        need(any(doubles[0]) and any(doubles[-1]), "a gap at an end")
        need(last * HOUR <= self.time, "a close from the future")
        self.touch(f"closes/{series}", first, last, 64, 8)
        standing = self.closes.setdefault(series, {})
        for at, double in enumerate(doubles, first):
            if not any(double):
                continue
            need(0 < struct.unpack("<d", double)[0] < math.inf, "not a price")
            if at in standing:
                revision = f"revision/{series}/{at}/{double.hex()}"
                need(double != standing[at] and revision not in self.rows, "a repeated close")
                self.rows[revision] = b"%d" % self.position
            else:
                standing[at] = double
                self.pages[f"closes/{series}/{at // 64}"][at % 64 * 8 : at % 64 * 8 + 8] = double
        self.last_of_series[series] = self.position
        self.record(f"series/{series}", b'{"last_hour":%d}' % max(standing))

    def check_plan(self, plan, shape, rules_shape):
        """The rules that a plan of any version follows by itself."""
        need(plan.keys() == DEFS[shape]["properties"].keys() and None not in plan.values(), "a missing field")
        need(plan["rules"].keys() == DEFS[rules_shape]["properties"].keys(), "a missing rule")
        need(plan["name"] not in self.studies, "study name in use")
        witnesses, quorum, candidates = plan["witnesses"], plan["quorum"], plan["candidates"]
        if plan["phase"] != "shadow":
            need([plan["sealed"], witnesses] == [False, []], "sealed or witnessed, but not live")
        check_quorum(witnesses, quorum)
        need(len({plan["champion"], *candidates}) == 1 + len(candidates), "a model twice")
        for earlier in (each.plan for each in self.studies.values() if plan["phase"] == "holdout"):
            if {earlier["champion"], *earlier["candidates"]} & set(candidates):
                start = max(time_of(each["first_origin"]) for each in (earlier, plan))
                need(start > min(time_of(each["last_origin"]) for each in (earlier, plan)), "a touched holdout")

    def register(self, plan, protocol, baselines, method, models_sha256):
        models = plan["candidates"] if plan["champion"] in baselines else [plan["champion"], *plan["candidates"]]
        need(all(model in self.models for model in models), "unknown model")
        need(models_sha256 == [self.models[model]["digest"] for model in models], "models_sha256")
        self.studies[plan["name"]] = Registered(self.digest, plan, protocol, models, self.author, method)
        self.last_of_study[plan["name"]] = self.position
        self.record(f"study/{plan['name']}")

    def study(self, plan, method, family_sha256, models_sha256, prices_through, prices_sha256):
        self.check_plan(plan, "Plan", "Rules")
        protocol, closes = self.protocols.get(plan["protocol_sha256"]), self.closes.get(plan["series"])
        need(protocol and protocol["schema_version"] < 3 and closes, "unknown protocol or series")
        is_dated_by_the_log = plan["phase"] == "shadow" and (method == METHODS[0] or not plan["witnesses"])
        need(not is_dated_by_the_log or self.time < instant(plan["first_origin"]), "registered too late")
        need(method != METHODS[0] or not any(map(is_ml_dsa, plan["witnesses"])), "an ML-DSA-44 witness")
        need(pool_of(protocol) or plan["champion"] != STRONGEST, "no pool")

        horizons, rules, bootstrap = [*map(int, protocol["horizons_hours"])], plan["rules"], protocol["uncertainty"]
        gap = rules["purge_hours"] + rules["embargo_hours"]
        need(protocol["schema_version"] == 1 or gap >= max(horizons), "purge and embargo")
        start, first, last = (hour(plan[f]) for f in ("history_from", "first_origin", "last_origin"))
        origins, target = last - first + 1, last + max(horizons)
        lead = max(720 + max(horizons), 169 + gap)
        need(origins > 0 and first - start >= lead and last - start < 500_000, "study dates")
        need(origins * len(horizons) <= 4_000_000, "too many keys")
        need(instant(plan["cutoff"]) >= target * HOUR, "early cutoff")
        draws = bootstrap["replicates"] * (origins // bootstrap["block_length_origins"])
        need(bootstrap["replicates"] <= 1_000_000 and draws <= 250_000_000, "bootstrap size")
        need(start in closes, "no close at history_from")

        through = min(max(closes), target)
        hours = [at for at in sorted(closes) if start <= at <= through]
        prices = b"".join(struct.pack("<q", at * 3600) + closes[at] for at in hours)
        endpoints = ENDPOINTS if quantiles_of(protocol) else ENDPOINTS[:2]
        tests = [("primary", None), *((name, h) for name in endpoints for h in horizons)]
        family = [
            [candidate, comparator, stratum, *test]
            for candidate in plan["candidates"]
            for comparator in protocol["estimands"]["comparisons"]["required"]
            for stratum in STRATA
            for test in tests
        ]
        need(method in METHODS, "method")
        need(hour(prices_through) == through, "prices_through")
        need(prices_sha256 == sha256(prices).hex(), "prices_sha256")
        need(family_sha256 == sha256(rfc8785.dumps(family)).hex(), "family_sha256")
        self.register(plan, protocol, BASELINES, method, models_sha256)

    def study_of(self, study, study_sha256, items=()):
        """The study that an entry names, if its items are for models of that study and author."""
        need(study in self.studies, "unknown study")
        found, models = self.studies[study], [item["model"] for item in items]
        need(study_sha256 == found.digest, "study_sha256")
        need(all(m in found.models and self.models[m]["owner"] == self.author for m in models), "another's model")
        return found

    def forecasts(self, study, study_sha256, attempts):
        _, plan, protocol, *_, method = self.study_of(study, study_sha256, attempts)
        need(len({item["model"] for item in attempts}) == len(attempts), "a model twice")
        origins, per_origin = origins_of(plan), len(protocol["horizons_hours"])
        for item in attempts:
            need("units" not in item or (plan["phase"], method) == ("shadow", "moving-block/v2"), "units")
            need("secret_id" not in item, "presence of secret_id")
            need("replacement" not in item, "a replacement outside a live study")
            self.attempt(study, item, (hour(item["first_origin"]) - origins[0]) * per_origin, len(origins) * per_origin)
            if digest := item.get("key_sha256", "").encode():
                need(self.rows.setdefault(f"seal/{study}/{item['model']}", digest) == digest, "a second sealing key")

    def attempt(self, study, item, first, keys, may_replace=lambda key: False):
        """One item of `attempts`, whose first mark is on the key `first` of so many."""
        _, plan, protocol, *_ = self.studies[study]
        no_empty_fields(item)
        marks, per_forecast = item["marks"], 8 * (1 + len(quantiles_of(protocol)))
        need(first >= 0 and first + len(marks) <= keys, "a mark off the study")
        rows = len(marks) - marks.count(".")
        need(rows, "no rows")
        sealed = plan["sealed"] and "v" in marks
        need(("key_sha256" in item) == sealed, "presence of key_sha256")
        need(len(unbase64(item["values"])) == marks.count("v") * per_forecast + 28 * sealed, "length of values")
        need(all(len(item[name]) in (1, rows) for name in LISTS if name in item), "length of a list")
        prefix = f"attempts/{study}/{item['model']}"
        self.touch(prefix, first, first + len(marks) - 1, 512, 1)
        for key, mark in enumerate(marks, first):
            if mark != ".":
                page, code = self.pages[f"{prefix}/{key // 512}"], 1 if mark == "f" else 3
                need(page[key % 512] < code or (mark != "f" and may_replace(key)), "a repeated row")
                page[key % 512] = code

    def reveal(self, study, study_sha256, openings):
        cutoff = instant(self.study_of(study, study_sha256, openings).plan["cutoff"])
        need(self.time >= cutoff or self.counts["look", study], "an early reveal")
        for opening in openings:
            name, key = f"{study}/{opening['model']}", unbase64(opening["key"])
            need(f"reveal/{name}" not in self.rows, "revealed before")
            need(len(key) == 32 and self.rows.get(f"seal/{name}") == sha256(key).hex().encode(), "not the sealing key")
            self.rows[f"reveal/{name}"] = b"%d " % self.position + key

    def own_open_study(self, study, study_sha256):
        found = self.study_of(study, study_sha256)
        need(found.referee == self.author, "another's study")
        need(study not in self.verdicts, "published already")
        return found

    def record_next(self, kind, study, number):
        need(number == self.counts[kind, study], f"a {kind}'s number")
        self.counts[kind, study] += 1
        self.record(f"{kind}/{study}/{number}")

    def look(self, study, study_sha256, number, reason):
        plan = self.own_open_study(study, study_sha256).plan
        need(plan["phase"] == "shadow" and self.time < instant(plan["cutoff"]), "a needless look")
        self.record_next("look", study, number)

    def withdrawal(self, study, study_sha256, reason):
        self.own_open_study(study, study_sha256)
        need(f"withdrawal/{study}" not in self.rows, "withdrawn already")
        self.record(f"withdrawal/{study}")

    def verdict(self, study, study_sha256, method, size, evidence, results):
        found = self.own_open_study(study, study_sha256)
        plan = found.plan
        need(method == found.method, "method")
        need([result["candidate"] for result in results] == plan["candidates"], "results")
        read = [plan.get("dataset") or plan["series"], *self.sources.get(study, ())]
        observed = max(self.last_of_series[name] for name in read)
        need(max(self.last_of_study[study], observed) < size <= self.position, "prefix")
        if plan["phase"] == "shadow":
            due = self.due(study)
            need(self.time >= due, "an early verdict")
            need(all(time >= due for time in self.times[size : self.position]), "prefix")
            if self.time - due < 72 * HOUR:
                self.check_nothing_is_awaited(study)
        self.verdicts[study] = {result["candidate"]: result["disposition"] for result in results}
        self.record(f"verdict/{study}")

    def due(self, study):
        return instant(self.studies[study].plan["cutoff"])

    def check_nothing_is_awaited(self, study):
        _, plan, protocol, models, *_ = self.studies[study]
        sealed = [model for model in models if f"seal/{study}/{model}" in self.rows]
        need(all(f"reveal/{study}/{model}" in self.rows for model in sealed), "a reveal is awaited")
        hours = {origin + h for origin in origins_of(plan) for h in (0, *protocol["horizons_hours"])}
        need(hours <= self.closes[plan["series"]].keys(), "a close is awaited")

    def review(self, study, study_sha256, number, candidate, decision, reason):
        self.study_of(study, study_sha256)
        disposition = self.verdicts.get(study, {}).get(candidate)
        need(disposition, "nothing to review")
        need(decision != "approve" or disposition == "eligible_for_human_review", "not eligible")
        self.record_next("review", study, number)

    def anchor(self, position, size, note, witnesses=(), tokens=()):
        need(self.signer == self.log_key, "an anchor's author")
        need(position == self.position and 1 <= size <= position, "an anchor's place")
        need((witnesses or tokens) and len(set(witnesses)) == len(witnesses), "an anchor's lists")
        need(all(1 <= len(unbase64(token)) <= 64 << 10 for token in tokens), "size of a token")
        signed = open_note(note, self.verifier_key, witnesses)
        need(signed[:2] == (size, root_of(self.hashes[:size])), "an anchor of another tree")
        for row in (f"anchored/{witness}" for witness in ("", *witnesses)):
            self.rows[row] = b"%d" % max(size, int(self.rows.get(row, 0)))

    def checkpoint(self, note):
        text = f"{self.origin}\n{len(self.hashes)}\n{b64(root_of(self.hashes))}\n"
        start = f"{text}\n\N{EM DASH} {self.origin} "
        need(note.startswith(start) and note.endswith("\n"), "checkpoint text")
        signature = unbase64(note[len(start) : -1])
        need(signature[:4] == self.key_id, "checkpoint key id")
        check_signature(self.log_key, signature[4:], text, "checkpoint signature")
