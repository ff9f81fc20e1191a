"""What differs for datasets, and for studies under protocol version 3."""

import math
import re
import struct

import rfc8785

from .calendars import Calendar, Rounds
from .conventions import SECOND, ascends, need, public_key, time_of, unbase64
from .notes import KEY_NAME, root_of
from .replay import ROLES, Replay, check_quorum, quantiles_of
from .sealing import earlier_key
from .terms import baselines_of, check_terms, filled, lead_of

METHOD = "every-gate/v1"
EARLIEST = time_of("1700-01-01T00:00:00Z")
IN_DOMAIN = {
    "positive": lambda value: value > 0,
    "non_negative": lambda value: value >= 0,
    "real": lambda value: True,
    "binary": lambda value: value in (0, 1),
}


def includes(wide, narrow):
    return wide in (narrow, "real") or (wide == "non_negative" and narrow in ("positive", "binary"))


def unpacked(code, text):
    data = unbase64(text)
    need(data and len(data) % 8 == 0, "length of an array")
    return struct.unpack(f"<{len(data) // 8}{code}", data)


class ReplayV3(Replay):
    """Each rule hands the entries of a study of hourly prices on to `Replay`."""

    def __init__(self):
        super().__init__()
        self.datasets, self.series = {}, {}
        self.rounds, self.sealed, self.opened = {}, {}, {}
        self.invitations = {}
        self.quorums = {}

    def is_version_3(self, kind, body):
        if not isinstance(body, dict):
            return False
        if kind == "study":
            return body.get("method") == METHOD
        items = body.get("attempts") if kind == "forecasts" else None
        if isinstance(items, list) and any(isinstance(item, dict) and "units" in item for item in items):
            return True
        return kind in ("forecasts", "reveal") and isinstance(body.get("study"), str) and body["study"] in self.rounds

    def shape_of(self, kind, body):
        return super().shape_of(kind, body) + "V3" * self.is_version_3(kind, body)

    def format_of(self, kind, body):
        if kind in ("source", "replacement", "invitation", "join", "cancellation") or "follows" in body:
            return 3
        return 3 if kind == "observations" or self.is_version_3(kind, body) else super().format_of(kind, body)

    def replacement(self, study, study_sha256, number, witnesses, quorum, reason):
        found = self.own_open_study(study, study_sha256)
        registered = set(found.plan["witnesses"])
        need(registered and found.method != "moving-block/v1", "witnesses that cannot change")
        check_quorum(witnesses, quorum)
        need(len(set(witnesses) - registered) < quorum, "a quorum of newcomers")
        need(self.quorums.get(study, (registered, found.plan["quorum"])) != (set(witnesses), quorum), "no change")
        self.quorums[study] = set(witnesses), quorum
        self.record_next("replacement", study, number)

    def invitation(self, name, key, expires, roles=None):
        need(re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,63}" if roles else KEY_NAME + "{1,255}", name), "invited name")
        need(roles in (None, [role for role in ROLES if role in (roles or ())] or None), "order of roles")
        need(not (roles and name in self.members), "a member already")
        need(expires > self.time, "expired at once")
        self.need_unused(raw := public_key(key))
        self.invitations[name] = raw, expires, roles
        self.rows[f"inviter/{raw.hex()}"] = self.signer
        self.rows[f"key/{raw.hex()}"] = f"the invitation of {name}".encode()
        self.record(f"invitation/{name}")

    def spend(self, name, key):
        one_time, expires, roles = self.invitations.pop(name, (None, None, None))
        need(key == one_time, "no open invitation")
        self.rows[f"retired/{key.hex()}"] = b"%d" % self.position
        return expires, roles

    def join(self, name, key):
        expires, roles = self.spend(name, self.signer)
        need(self.time <= expires, "expired")
        need(self.rows[f"inviter/{self.signer.hex()}"] not in self.retired, "inviter's key")
        public_key(key)
        if roles:
            need(name not in self.members, "a member already")
            self.author = name
            self.member(name, key, roles)

    def cancellation(self, name, key):
        self.spend(name, unbase64(key))

    def check_terms(self, rules):
        if isinstance(rules, dict) and rules.get("schema_version") == 3:
            check_terms(rules)
        else:
            super().check_terms(rules)

    def check_link(self, name, follows):
        need(follows is None or follows == root_of(self.hashes[: self.last_of_series.get(name, 0) + 1]).hex(), "link")

    def outcomes(self, series, follows=None, **fields):
        need(series not in self.datasets, "a dataset's name")
        self.check_link(series, follows)
        super().outcomes(series, **fields)

    def observations(self, dataset, number, domain, calendar, series, times, values, follows=None):
        need(dataset not in self.closes, "a series' name")
        self.check_link(dataset, follows)
        need(self.owners.setdefault(dataset, self.author) == self.author, "another's dataset")
        need(len(calendar) == 3, "a missing field")
        time_of(calendar["anchor"])
        page_width = 64 * Calendar(**calendar).usual // SECOND
        times, values = unpacked("q", times), unpacked("d", values)
        new = {"calendar": calendar, "domain": domain, "entries": 0, "first": times[0], "last": times[-1]}
        known = self.datasets.get(dataset, new)
        need(number == known["entries"], "an entry's number")
        need((calendar, domain) == (known["calendar"], known["domain"]), "a changed dataset")
        need(all(re.fullmatch(r"[^\x00-\x1f\x7f-\x9f]{1,200}", name) for name in series), "a series name")
        names = self.series[dataset] = self.series.get(dataset, {}) | dict.fromkeys(series)
        need(len(set(series)) == len(series) and len(names) <= 100_000, "series")
        need(ascends(times), "order of times")
        need(times[0] * SECOND >= EARLIEST and times[-1] * SECOND <= self.time, "range of times")
        given = [value for value in values if not math.isnan(value)]
        need(given and len(values) == len(times) * len(series), "number of values")
        need(all(math.isfinite(value) and IN_DOMAIN[domain](value) for value in given), "outside the domain")

        span = {"first": min(known["first"], times[0]), "last": max(known["last"], times[-1])}
        self.datasets[dataset] = known | span | {"entries": number + 1}
        self.last_of_series[dataset] = self.position
        self.record(f"dataset/{dataset}", rfc8785.dumps(self.datasets[dataset]))
        self.rows[f"dataset-series/{dataset}"] = rfc8785.dumps([*names])
        for page in {time // page_width for time in times}:
            self.touch(f"observed/{dataset}", page, page, 1, 0)

    def dataset(self, name):
        """The domain, the series and the latest time of a dataset, or of a series of `outcomes`."""
        if name in self.closes:
            return "positive", {name}, max(self.closes[name]) * 3600 * SECOND
        need(name in self.datasets, "unknown dataset")
        return self.datasets[name]["domain"], set(self.series[name]), self.datasets[name]["last"] * SECOND

    def study(self, plan, method, models_sha256, **digests):
        if method != METHOD:
            super().study(plan, method, models_sha256=models_sha256, **digests)
            return
        self.check_plan(plan, "PlanV3", "Availability")
        need(self.protocols.get(plan["protocol_sha256"], {}).get("schema_version") == 3, "unknown protocol")
        terms = filled(self.protocols[plan["protocol_sha256"]])
        self.register(plan, terms, baselines_of(terms), method, models_sha256)
        self.check_series(plan, terms["target"]["domain"])
        rounds = self.rounds[plan["name"]] = Rounds(terms, plan)
        for name, (first, last) in plan["series_origins"].items():
            need(name in plan["series"] and rounds.round_of(first) <= rounds.round_of(last), "series_origins")

        start, horizons = rounds.calendar.named(plan["history_from"]), terms["horizons"]
        latest = min(rounds.origins[0] + max(0, horizons[0]), rounds.last_target(rounds.last))
        need(start <= latest, "history starts too late")
        if plan["phase"] == "shadow":
            begins = min(rounds.calendar.end(rounds.origins[0]), rounds.deadline(0))
            need(plan["witnesses"] or self.time < begins, "registered too late")
            need(start <= rounds.last_known(0) - lead_of(terms, plan["champion"]), "too little history")
        need(min(rounds.calendar.name(rounds.origins[0] + horizons[0]), rounds.deadline(0)) >= EARLIEST, "before 1700")
        need(time_of(plan["cutoff"]) >= rounds.over(rounds.last), "early cutoff")
        need((rounds.last_target(rounds.last) - start + 1) * len(plan["series"]) <= 100_000_000, "too many ticks")
        keys = len(rounds.origins) * len(plan["series"]) * len(horizons)
        forecasters = len(models_sha256) + len(baselines_of(terms))
        need(keys * (1 + len(quantiles_of(terms))) * forecasters <= 600_000_000, "too many keys")

    def check_series(self, plan, domain):
        logged_domain, logged, _ = self.dataset(plan["dataset"])
        series = plan["series"]
        need(isinstance(series, list) and len(set(series)) == len(series) and set(series) <= logged, "series")
        need(includes(domain, logged_domain) or includes(logged_domain, domain), "domain of the dataset")
        need(len(plan["weights"]) in (0, len(series)), "weights")

    def forecasts(self, study, study_sha256, attempts, openings=()):
        if study not in self.rounds:
            super().forecasts(study, study_sha256, attempts)
            need(not openings, "an opening outside version 3")
            return
        _, plan, terms, *_ = self.study_of(study, study_sha256, attempts)
        need(len({(item["model"], item["first_origin"]) for item in attempts}) == len(attempts), "an origin twice")
        rounds, per_round = self.rounds[study], len(plan["series"]) * len(terms["horizons"])
        before, highest = {name: dict(spans) for name, spans in self.sealed.items()}, {}

        def is_open(key):
            return self.time <= rounds.deadline(key // per_round)

        for item in attempts:
            round_, name = rounds.round_of(item["first_origin"]), f"{study}/{item['model']}"
            replacing = [is_open] if "replacement" in item else []
            if replacing:
                need(plan["phase"] == "shadow", "a replacement outside a live study")
                need(item["replacement"] == self.counts["replacement", name], "a replacement's number")
                self.counts["replacement", name] += 1
                self.rows[f"replacements/{name}"] = b"%d" % self.counts["replacement", name]
            self.attempt(study, item, round_ * per_round, len(rounds.origins) * per_round, *replacing)
            need("units" not in item or terms["target"]["transform"] == "log_return", "units")
            need(("secret_id" in item) == ("key_sha256" in item), "presence of secret_id")
            if secret := item.get("secret_id"):
                need(len(item["marks"]) <= per_round, "a seal over two rounds")
                spans = self.sealed.setdefault(name, {})
                low, high = spans.pop(secret, (round_, round_))
                spans[secret] = min(low, round_), max(high, round_)
                need(len(spans) <= 8, "too many secrets")
                self.rows[f"seal/{name}"] = "\n".join(f"{each} {a} {b}" for each, (a, b) in spans.items()).encode()
                highest[name, secret] = max(round_, highest.get((name, secret), 0))
        self.reveal(study, study_sha256, openings)
        for (name, secret), round_ in highest.items():
            if round_ and secret in before.get(name, {}):
                origin_end = rounds.calendar.end(rounds.origins[round_])
                by = min(self.time, rounds.deadline(round_ - 1), origin_end) - 300 * SECOND
                shut = self.unopened(name, secret, before)
                need(
                    not shut or by <= rounds.deadline(shut[0]) or by < rounds.target_end(shut[0]), "an opening is owed"
                )
            need(sum(bool(self.unopened(name, each, self.sealed)) for each in self.sealed[name]) <= 2, "a third secret")

    def unopened(self, name, secret, sealed):
        low, high = sealed[name][secret]
        return range(max(low, self.opened.get(f"{name}/{secret}", (-1,))[0] + 1), high + 1)

    def reveal(self, study, study_sha256, openings):
        if study not in self.rounds:
            super().reveal(study, study_sha256, openings)
            return
        self.study_of(study, study_sha256, openings)
        need(study not in self.verdicts, "published already")
        rounds = self.rounds[study]
        for opening in openings:
            name, round_, key = f"{study}/{opening['model']}", opening["round"], unbase64(opening["key"])
            _, highest = self.sealed.get(name, {}).get(opening["secret_id"], (-1, -1))
            name += f"/{opening['secret_id']}"
            previous, previous_key = self.opened.get(name, (-1, None))
            need(len(key) == 32 and previous < round_ <= highest, "nothing to open")
            need(self.time > rounds.deadline(round_) and self.time >= rounds.target_end(round_), "an early opening")
            need(previous < 0 or earlier_key(key, round_ - previous) == previous_key, "a key of another chain")
            self.opened[name], self.rows[f"opened/{name}"] = (round_, key), b"%d %d " % (self.position, round_) + key

    def source(self, study, study_sha256, number, dataset, series=None):
        found = self.study_of(study, study_sha256)
        plan, named = found.plan, self.sources.setdefault(study, [])
        contestants = {self.models[name]["owner"] for name in plan["candidates"]}
        oracle = self.owners[plan.get("dataset") or plan["series"]]
        need(plan["phase"] == "shadow" and oracle in contestants, "a needless source")
        need(study not in self.verdicts or found.method == "moving-block/v1", "published already")
        _, has, _ = self.dataset(dataset)
        need(self.owners[dataset] == self.author, "another's dataset")
        need(self.author not in contestants, "a contestant's source")
        wanted = set(plan["series"]) if study in self.rounds else {plan["series"]}
        need(study in self.rounds or dataset in self.closes, "not hourly closes")
        if dataset in self.datasets:
            need(wanted <= has if series is None else series in has and len(wanted) == 1, "series")
        else:
            need(series is None and len(wanted) == 1, "series")
        need(dataset not in named, "a source twice")
        need(sum(self.owners[each] == self.author for each in named) < 3, "too many sources")
        self.record_next("source", study, number)
        named.append(dataset)
        self.last_of_study[study] = self.position

    def look(self, study, **fields):
        need(study not in self.rounds, "an unplanned look")
        super().look(study, **fields)

    def current_look(self, study):
        """The last round of the longest look that is due, and when it fell due."""
        due = [look for look in self.rounds[study].looks().items() if look[1] <= self.time]
        need(due, "an early verdict")
        return max(due)

    def due(self, study):
        return self.current_look(study)[1] if study in self.rounds else super().due(study)

    def check_nothing_is_awaited(self, study):
        if study not in self.rounds:
            super().check_nothing_is_awaited(study)
            return
        found, rounds, (last, _) = self.studies[study], self.rounds[study], self.current_look(study)
        for name in (f"{study}/{model}" for model in found.models):
            for secret in [*self.sealed.get(name, ())][-1:]:
                need(all(round_ > last for round_ in self.unopened(name, secret, self.sealed)), "an opening is awaited")
        *_, latest = self.dataset(found.plan["dataset"])
        need(latest >= rounds.calendar.name(rounds.last_target(last)), "a value is awaited")
