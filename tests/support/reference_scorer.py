"""A slow, plain second reading of the method `moving-block/v1`.

It was written from the method's text alone, and shares no arithmetic with `ledger.scoring`.
Keep it that way: loops over dictionaries, one rule at a time.
"""

import math
import struct
from functools import cache
from hashlib import shake_256
from itertools import product

from scipy.special import stdtr, stdtrit

CHAMPION = "production_champion_frozen_at_preregistration"
PERSISTENCE = "persistence_origin_price"
SEASONAL = "seasonal_naive_24h_exact_hour"
STRONGEST = "strongest_simple_baseline_selected_on_training_only"
STRATA = ["all", "regime:range", "regime:trending", "regime:high_volatility"]
STRATA += ["volatility:low", "volatility:mid", "volatility:high"]
STATUSES = ["scored", "failed", "abstained", "missing", "ineligible"]
LEVELS = [0.1, 0.5, 0.9]
ENDPOINTS = ["point", "direction", "winkler", "pinball_0.1", "pinball_0.5", "pinball_0.9", "coverage"]
ELIGIBLE = "eligible_for_human_review"
HOUR, MINUTE = 3_600_000_000, 60_000_000
# The method does not say which way is looser. These follow docs/hourly.md.
AT_MOST = {
    "horizon_regression_limit": 0.05,
    "direction_limit": 0.02,
    "direction_deadband": 1e-6,
    "failure_rate_margin": 0.02,
    "fold_origins": 720,
    "max_missing_outcomes": 0.02,
    "max_unusable": 0.05,
}
AT_LEAST = {"purge_hours": 16, "embargo_hours": 24}
STATISTICS = ["se", "ci_low", "ci_high", "p_percentile", "p_value", "p_holm", "adjusted_low", "adjusted_high"]


def ln(top, bottom):
    ratio = top / bottom
    return math.log(ratio) if 1e-300 < ratio < 1e300 else math.log(top) - math.log(bottom)


def exp(x):
    return math.exp(x) if x < 709.78 else math.inf


def mean(values):
    return sum(values) / len(values) if values else None


def deviation(values):
    centre = mean(values)
    return math.sqrt(sum((x - centre) ** 2 for x in values) / (len(values) - 1))


def quantile(ascending, level):
    place = (len(ascending) - 1) * level
    below, above = ascending[math.floor(place)], ascending[math.ceil(place)]
    return below + (above - below) * (place - math.floor(place))


def rounded(loss):
    return round(loss * 2**32) / 2**32


class Prices:
    """Sections 1, 3 and 4: all that follows from the closes."""

    def __init__(self, plan, terms, closes):
        self.plan, self.terms = plan, terms
        self.known = {hour: close for hour, close in closes.items() if hour >= plan.history_hour}
        self.filled = {}
        for hour in range(plan.history_hour, plan.origins.stop):
            self.filled[hour] = self.known.get(hour) or self.filled[hour - 1]
        self.moves = {
            h: [ln(self.filled[s], self.filled[s - h]) for s in self.filled if s - h in self.filled]
            for h in {1, *terms.horizons}
        }
        for name in ("outcome", "ar1", "ema", "sigma", "strongest", "training_loss", "offsets", "cutpoints"):
            setattr(self, name, cache(getattr(self, name)))

    def outcome(self, t, h):
        return ln(self.known[t + h], self.known[t]) if t in self.known and t + h in self.known else None

    def last(self, k, t, h=1):
        stop = t - self.plan.history_hour - h + 1
        assert stop >= k
        return self.moves[h][stop - k : stop]

    def training_origins(self, s):
        rules = self.plan.rules
        return range(self.plan.history_hour + 169, s - rules.purge_hours - rules.embargo_hours + 1)

    def ema(self, t):
        weights = [(23 / 25) ** age for age in range(167, -1, -1)]
        return sum(w * x for w, x in zip(weights, self.last(168, t), strict=True)) / sum(weights)

    def ar1(self, t):
        xs, ys = self.last(168, t - 1), self.last(168, t)
        x_mean, y_mean, slope = mean(xs), mean(ys), 0
        if min(xs) != max(xs):
            slope = sum((x - x_mean) * (y - y_mean) for x, y in zip(xs, ys, strict=True))
            slope = max(-0.95, min(0.95, slope / sum((x - x_mean) ** 2 for x in xs)))
        steps = [ys[-1]]
        for _ in range(max(self.terms.horizons)):
            steps.append(y_mean - slope * x_mean + slope * steps[-1])
        return steps[1:]

    def baseline(self, name, t, h):
        if name == STRONGEST:
            name = self.strongest(t)
        if name == SEASONAL:
            then = t + h - 24 * math.ceil(h / 24)
            return ln(self.known[then], self.known[t]) if then in self.known else None
        if name == "drift_24h":
            return h * mean(self.last(24, t))
        if name == "drift_7d":
            return h * mean(self.last(168, t))
        if name == "ema_return_24h":
            return h * self.ema(t)
        if name == "ar1":
            return sum(self.ar1(t)[:h])
        assert name == PERSISTENCE
        return 0.0

    def training_loss(self, s):
        """Each pool member's. An origin at which one has no forecast counts for none of them."""
        losses = dict.fromkeys(self.terms.pool, 0)
        if any(self.outcome(s, h) is None for h in self.terms.horizons):
            return losses
        made = {(name, h): self.baseline(name, s, h) for name in losses for h in self.terms.horizons}
        if None not in made.values():
            for (name, h), predicted in made.items():
                losses[name] += rounded(abs(predicted - self.outcome(s, h)))
        return losses

    def strongest(self, t):
        losses = [self.training_loss(s) for s in self.training_origins(t)]
        return min(sorted(self.terms.pool), key=lambda name: sum([each[name] for each in losses]))

    def offsets(self, t, h):
        ascending = sorted(self.last(720, t, h))
        return [ascending[rank - 1] for rank in (72, 360, 648)]

    def sigma(self, k, t):
        return deviation(self.last(k, t))

    def regime(self, t):
        if self.sigma(24, t) > 1.35 * self.sigma(168, t):
            return "regime:high_volatility"
        if abs(sum(self.last(24, t))) > 1.2 * self.sigma(24, t) * math.sqrt(24):
            return "regime:trending"
        return "regime:range"

    def cutpoints(self, fold_start):
        ascending = sorted(self.sigma(24, s) for s in self.training_origins(fold_start))
        return [ascending[math.ceil(thirds * len(ascending) / 3) - 1] for thirds in (1, 2)]

    def tercile(self, t):
        first, second = self.cutpoints(t - (t - self.plan.origins.start) % self.plan.rules.fold_origins)
        sigma = self.sigma(24, t)
        return "volatility:" + ("low" if sigma <= first else "mid" if sigma <= second else "high")


def deadline(row, plan):
    return row.origin * HOUR + plan.grace_minutes * MINUTE if plan.phase == "shadow" else math.inf


def status_of(row, plan):
    """Section 2, from its second line."""
    if row is None:
        return "missing"
    if row.declared:
        return row.declared
    if row.logged > deadline(row, plan):
        return "ineligible"
    if any(time is not None and time > row.origin for time in (row.input_hour, row.selection_hour)):
        return "ineligible"
    if row.vintage not in (None, plan.series):
        return "ineligible"
    if row.seal:
        return {"sealed": "missing", "broken": "failed"}[row.seal]
    given = [q for q in row.quantiles if q is not None]
    if not all(0 < x < math.inf for x in (row.price or 0, *given)) or given != sorted(given):
        return "failed"
    return "scored"


def measures_of(predicted, quantiles, y, deadband):
    """Section 5, and the unrounded measures of section 9."""
    losses = {"point": abs(predicted - y)}
    if abs(predicted) > deadband and abs(y) > deadband:
        losses["direction"] = int((predicted > 0) != (y > 0))
    for level, q in zip(LEVELS, quantiles, strict=True):
        if q is not None:
            losses[f"pinball_{level}"] = max(level * (y - q), (level - 1) * (y - q))
    percent = 100 * (exp(predicted - y) - 1)
    plain = {"bias": predicted - y, "percent": percent, "absolute_percent": abs(percent)}
    low, _, high = quantiles
    if low is not None and high is not None:
        losses["winkler"] = high - low + 10 * max(low - y, 0) + 10 * max(y - high, 0)
        losses["coverage"] = int(low <= y <= high)
        plain |= {"width": high - low, "width_percent": 100 * (exp(high) - exp(low))}
    return {name: rounded(loss) for name, loss in losses.items()} | plain


class Reference:
    def __init__(self, plan, terms, closes, rows, registration_witnessed=0):
        """`rows` has each committed model's rows, oldest first."""
        self.plan, self.terms, self.rows = plan, terms, rows
        self.registration_witnessed = registration_witnessed
        self.unproven, self.shut = set(), set()
        self.prices = Prices(plan, terms, closes)
        self.keys = list(product(plan.origins, terms.horizons))
        self.members = {stratum: [] for stratum in STRATA}
        for t in plan.origins:
            for stratum in ("all", self.prices.regime(t), self.prices.tercile(t)):
                self.members[stratum].append(t)
        self.status, self.measures = {}, {}
        self.entrants = {plan.champion, *plan.candidates} - {
            PERSISTENCE,
            SEASONAL,
            STRONGEST,
            "drift_24h",
            "drift_7d",
            "ema_return_24h",
            "ar1",
        }
        for model in {plan.champion, *plan.candidates, *terms.comparators} - {CHAMPION}:
            self.judge(model)
        self.endpoints = ENDPOINTS if terms.quantiles else ["point", "direction"]
        self.size = len(plan.candidates) * len(terms.comparators) * 7 * (len(self.endpoints) * len(terms.horizons) + 1)
        self.starts = [self.draw(b) for b in range(terms.replicates)]

    def judge(self, model):
        standing = {}
        for row in self.rows.get(model, []):
            if (row.origin, row.horizon) not in standing or row.logged <= deadline(row, self.plan):
                standing[row.origin, row.horizon] = row
            if row.seal and not row.declared:
                self.shut.add(model)
        for key, row in standing.items():
            if row.witnessed > deadline(row, self.plan):
                self.unproven.add((model, *key))
        for t, h in self.keys:
            y = self.prices.outcome(t, h)
            if y is None:
                status = "ineligible"
            elif model in self.entrants:
                row, base = standing.get((t, h)), self.prices.known[t]
                if (status := status_of(row, self.plan)) == "scored":
                    predicted = ln(row.price, base)
                    quantiles = [None if q is None else ln(q, base) for q in row.quantiles]
            elif (predicted := self.prices.baseline(model, t, h)) is None:
                status = "missing"
            else:
                status, quantiles = "scored", [predicted + x for x in self.prices.offsets(t, h)]
            if not self.terms.quantiles:
                quantiles = [None] * 3
            self.status[model, t, h] = status
            self.measures[model, t, h] = (
                measures_of(predicted, quantiles, y, self.plan.rules.direction_deadband) if status == "scored" else {}
            )

    def draw(self, b):
        n, length = len(self.plan.origins), self.terms.block_length
        stream = shake_256(f"moving-block/v1 {self.terms.seed} {b}".encode()).digest(4 * (n // length))
        return [word % (n - length + 1) for (word,) in struct.iter_unpack("<I", stream)]

    def in_doubt(self, candidate, rival, t, h):
        return (candidate, t, h) in self.unproven or (rival, t, h) in self.unproven

    def pairs(self, candidate, comparator, stratum, endpoint, h, raised):
        """Both losses, by the origin's place in the study."""
        rival, pairs = self.plan.champion if comparator == CHAMPION else comparator, {}
        for t in self.members[stratum]:
            ours, theirs = self.measures[candidate, t, h], self.measures[rival, t, h]
            if endpoint in ours and endpoint in theirs:
                ours, theirs = ours[endpoint], theirs[endpoint]
                if candidate == raised and endpoint in ("point", "direction") and self.in_doubt(candidate, rival, t, h):
                    ours = max(ours, theirs)
                pairs[t - self.plan.origins.start] = ours, theirs
        return pairs

    def one_horizon(self, pairs):
        """Section 6. Returns the test, its replicates, and each batch's e."""
        n, length = len(self.plan.origins), self.terms.block_length
        batch = length * max(1, math.ceil(math.sqrt(n // length) / 2))
        gaps = {place: ours - theirs for place, (ours, theirs) in pairs.items()}
        test = {
            "pairs": len(pairs),
            "blocks": len({place // length for place in pairs if place // length < n // length}),
            "batches": len({place // batch for place in pairs}),
            "candidate_mean": mean([ours for ours, _ in pairs.values()]),
            "comparator_mean": mean([theirs for _, theirs in pairs.values()]),
            "difference": mean(list(gaps.values())),
        }
        if (
            test["pairs"] < self.terms.minimum_pairs
            or test["blocks"] < self.terms.minimum_blocks
            or test["batches"] < 2
        ):
            return test | {"status": "blocked"}, None, None
        errors = [0] * math.ceil(n / batch)
        for place, gap in gaps.items():
            errors[place // batch] += gap - test["difference"]
        totals, counts, replicates = [0], [0], []
        for place in range(n):
            totals.append(totals[-1] + gaps.get(place, 0))
            counts.append(counts[-1] + (place in gaps))
        for starts in self.starts:
            total = count = 0
            for start in starts:
                total += totals[start + length] - totals[start]
                count += counts[start + length] - counts[start]
            replicates.append(total / count if count else None)
        return test | {"status": "tested"}, replicates, [error / len(pairs) for error in errors]

    def primary(self, points):
        tests, replicates, errors = zip(*points, strict=True)
        test = {name: min(each[name] for each in tests) for name in ("pairs", "blocks", "batches")}
        for name in ("candidate_mean", "comparator_mean", "difference"):
            test[name] = mean([each[name] for each in tests]) if test["pairs"] else None
        if None in replicates:
            return test | {"status": "blocked"}, None, None
        replicates = [None if None in each else mean(each) for each in zip(*replicates, strict=True)]
        return test | {"status": "tested"}, replicates, [mean(each) for each in zip(*errors, strict=True)]

    def infer(self, test, replicates, errors):
        """Section 7, but for Holm."""
        kept = sorted(x for x in replicates or [] if x is not None)
        if not kept:
            return test | {"status": "blocked"} | dict.fromkeys(STATISTICS)
        batches, difference, tail = test["batches"], test["difference"], self.terms.alpha / (2 * self.size)
        se = math.sqrt(batches / (batches - 1) * sum(e * e for e in errors))
        p_percentile = min(1, 2 * min(sum(x <= 0 for x in kept), sum(x >= 0 for x in kept)) / len(kept))
        p_student = 2 * float(stdtr(batches - 1, -abs(difference / se))) if se else int(difference == 0)
        reach = -float(stdtrit(batches - 1, tail)) * se
        return test | {
            "se": se,
            "ci_low": quantile(kept, 0.025),
            "ci_high": quantile(kept, 0.975),
            "p_percentile": p_percentile,
            "p_value": max(p_percentile, p_student),
            "adjusted_low": min(quantile(kept, tail), difference - reach),
            "adjusted_high": max(quantile(kept, 1 - tail), difference + reach),
        }

    def tests(self, raised=None):
        """`raised` names the candidate whose losses are raised where a side is unproven."""
        tests = []
        for group in product(self.plan.candidates, self.terms.comparators, STRATA):
            cells = {
                cell: self.one_horizon(self.pairs(*group, *cell, raised))
                for cell in product(self.endpoints, self.terms.horizons)
            }
            cells["primary", None] = self.primary([cells["point", h] for h in self.terms.horizons])
            for cell, parts in cells.items():
                names = "candidate", "comparator", "stratum", "endpoint", "horizon_hours"
                tests.append(dict(zip(names, group + cell, strict=True)) | self.infer(*parts))
        highest, tested = 0, [test for test in tests if test["status"] == "tested"]
        for rank, test in enumerate(sorted(tested, key=lambda test: test["p_value"])):
            test["p_holm"] = highest = max(highest, min(1, (self.size - rank) * test["p_value"]))
        return tests

    def never_moves(self, comparator, h):
        """The method names only persistence. The seasonal case follows docs/hourly.md."""
        model = self.plan.champion if comparator == "production_champion_frozen_at_preregistration" else comparator
        return model == PERSISTENCE or (model == SEASONAL and h % 24 == 0)

    def finding(self, candidate, tests):
        """Section 8."""
        rules, floor = self.plan.rules, self.terms.effect_floor
        tests = [
            test
            for test in tests
            if test["candidate"] == candidate
            and not (test["endpoint"] == "direction" and self.never_moves(test["comparator"], test["horizon_hours"]))
        ]
        primary, point, direction = (
            [test for test in tests if test["stratum"] == "all" and test["endpoint"] == endpoint]
            for endpoint in ("primary", "point", "direction")
        )
        absent = sum(self.prices.outcome(*key) is None for key in self.keys)
        if absent / len(self.keys) > rules.max_missing_outcomes:
            return "blocked"
        if any(test["status"] == "blocked" for test in primary + point):
            return "blocked"
        if self.shut & {candidate, self.plan.champion}:
            return "blocked"
        limits = [(test, rules.horizon_regression_limit * test["comparator_mean"]) for test in point]
        limits += [(test, rules.direction_limit) for test in direction if test["status"] == "tested"]
        gains = [(test, -floor * test["comparator_mean"]) for test in primary]
        if any(test["adjusted_low"] > limit for test, limit in gains + limits):
            return "negative"
        ours, theirs = (
            sum(self.status[model, *key] != "scored" for key in self.keys) for model in (candidate, self.plan.champion)
        )
        if (ours - theirs) / len(self.keys) > rules.failure_rate_margin:
            return "blocked"
        if (
            all(test["status"] == "tested" for test in tests)
            and all(test["p_holm"] <= self.terms.alpha and test["difference"] < 0 for test in primary)
            and all(test["difference"] <= gain for test, gain in gains)
            and all(test["adjusted_high"] <= limit for test, limit in limits)
        ):
            return ELIGIBLE
        return "inconclusive"

    def evidence(self):
        plan, horizons, witnessed = self.plan, self.terms.horizons, self.registration_witnessed
        left = sum(math.sqrt(max(0, h - plan.grace_minutes / 60)) for h in horizons)
        conditions = [
            plan.phase == "shadow" and len(plan.origins) >= 30 * 24 and not plan.exploratory,
            plan.quorum and witnessed < plan.origins.start * HOUR,
            all(getattr(plan.rules, name) <= limit for name, limit in AT_MOST.items()),
            all(getattr(plan.rules, name) >= limit for name, limit in AT_LEAST.items()),
            1 - left / sum(math.sqrt(h) for h in horizons) <= self.terms.effect_floor / 4,
        ]
        return "confirmatory" if all(conditions) else "exploratory"

    def unusable(self, candidate):
        champion, count = self.plan.champion, 0
        for key in self.keys:
            paired = self.status[candidate, *key] == self.status[champion, *key] == "scored"
            count += not paired or self.in_doubt(candidate, champion, *key)
        return count / len(self.keys)

    def obstacle(self, candidate):
        """The first thing that turns an eligible finding into `blocked`."""
        if self.evidence() == "exploratory":
            return "confirmatory_evidence"
        if self.unusable(candidate) > self.plan.rules.max_unusable:
            return "usable_keys"
        if self.unproven and self.finding(candidate, self.tests(raised=candidate)) != ELIGIBLE:
            return "unproven_as_ties"
        return None

    def verdict(self, candidate, tests):
        found = self.finding(candidate, tests)
        return {"finding": found, "disposition": "blocked" if found == ELIGIBLE and self.obstacle(candidate) else found}

    def summary(self, model, h, stratum):
        statuses = [self.status[model, t, h] for t in self.members[stratum]]
        rows = [self.measures[model, t, h] for t in self.members[stratum]]

        def given(name):
            return [row[name] for row in rows if name in row]

        intervals = {name: mean(given(name)) for name in [*ENDPOINTS[2:], "width", "width_percent"]}
        intervals["interval_count"] = len(given("winkler"))
        return {
            "model": model,
            "horizon_hours": h,
            "stratum": stratum,
            "attempted": len(statuses),
            **{status: statuses.count(status) for status in STATUSES},
            "mean_absolute_log_return_error": mean(given("point")),
            "price_absolute_percent_error": mean(given("absolute_percent")),
            "signed_log_return_bias": mean(given("bias")),
            "signed_price_percent_bias": mean(given("percent")),
            "direction_count": len(given("direction")),
            "direction_accuracy": mean([1 - loss for loss in given("direction")]),
            **(intervals if self.terms.quantiles else {}),
        }

    def report(self):
        tests, models = self.tests(), sorted({model for model, _, _ in self.status})
        chosen = [self.prices.strongest(t) for t in self.plan.origins if self.terms.pool]
        return {
            "evidence": self.evidence(),
            "family_size": self.size,
            "strata": {stratum: len(origins) for stratum, origins in self.members.items()},
            "strongest_simple": {name: chosen.count(name) for name in self.terms.pool},
            "summaries": [self.summary(*cell) for cell in product(models, self.terms.horizons, STRATA)],
            "tests": tests,
            "candidates": {name: self.verdict(name, tests) for name in self.plan.candidates},
        }
