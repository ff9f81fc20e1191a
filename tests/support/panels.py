"""Studies under protocol version 3, written straight into a signed ledger from arrays."""

import json
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

import ledger
from ledger.client.drafts import Draft
from ledger.client.forecasts import draft_forecasts, stating
from ledger.entries.datasets import DATASETS, Observations
from ledger.entries.forecasts import VALUED
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.protocols import Protocol
from ledger.entries.studies import describe, design_of
from ledger.entries.terms_v3 import CalendarTerms
from ledger.study.history import read_history
from ledger.study.plans import with_defaults
from ledger.study.rows import Rows
from ledger.times import DAY, SECOND, show_instant

FIRST_DAY = 19_723  # 2024-01-01, in days


def day(offset):
    return show_instant((FIRST_DAY + offset) * DAY)


def table_of(values, days):
    """Some days of values that run by day and series."""
    times = pa.array((FIRST_DAY + np.array(days)) * DAY, pa.timestamp("us", "UTC"))
    return pa.table({"time": times} | {f"s{place}": column for place, column in enumerate(values[days].T)})


def protocol(loss="absolute_error", quantiles=(), comparators=("champion", "baseline:no_change"), **fields):
    """A protocol for daily values, forecast one and two days ahead."""
    return {
        "schema_version": 3,
        "protocol_version": "daily",
        "purpose": "To test.",
        "calendar": {"step": "1d"},
        "schedule": {"deadline": {"after": "5min"}},
        "horizons": [1, 2],
        "target": {"domain": "real"},
        "estimands": {
            "point": {"primary": loss},
            "interval": {"quantiles": list(quantiles)},
            "comparisons": {"required": list(comparators)},
        },
        "design": {"practical_effect_floor": 0.03},
        "uncertainty": {"replicates": 500},
    } | fields


class Panel:
    """A new ledger in a desk's folder, for the dataset `shops` and the study `trial`."""

    def __init__(self, desk):
        desk.run("init")
        self.desk, self.book = desk, ledger.open(desk.path, home=desk.home)
        self.oracle = self.book

    def hire_oracle(self):
        self.desk.hire_oracle()
        self.oracle = ledger.open(self.desk.path, home=self.desk.home, key=self.desk.oracle)

    def observe(self, values, first=0, series=None, domain="real"):
        """Log daily values, by day and series, from so many days after the first."""
        values = np.asarray(values, "<f8")
        seconds = (FIRST_DAY + first + np.arange(len(values), dtype="<i8")) * (DAY // SECOND)
        names = tuple(series or (f"s{place}" for place in range(values.shape[1])))

        def draft(view, signing):
            known = DATASETS.get(view.state, "shops")
            fields = known.body.entries if known else 0, domain, CalendarTerms("1d"), names
            return Draft(Observations("shops", *fields, seconds.tobytes(), values.tobytes()))

        return self.oracle.access.write("oracle", draft)

    def register(self, document, first, last, **fields):
        """Freeze a protocol, and register the models and the study. The origins are days after the first."""
        plan = {"name": "trial", "phase": "backtest", "champion": "old", "candidates": ["new"]} | fields
        for model in (plan["champion"], *plan["candidates"]):
            if ":" not in model:
                self.book.register_model(model)
        plan |= {"protocol_sha256": self.desk.freeze(document), "first_origin": day(first), "last_origin": day(last)}
        self.book.register_study(self.desk.file("study.json", json.dumps(plan)))
        with self.book.access.view() as view:
            self.design = design_of(view.state, plan["name"])
        return self.design

    def commit(self, model, values, first_round=0, secret=None, **provenance):
        """Log forecasts by round, series, horizon, and then the point and each quantile. A row of NaN is left out."""
        values = np.asarray(values, float).reshape(-1, self.design.values_per_key)
        given = np.flatnonzero(~np.isnan(values).all(axis=1))
        keys = given + first_round * self.design.keys.per_round
        rows = stating(Rows(keys, np.full(len(keys), VALUED, np.uint8), values[given], {}), provenance)
        secret = (secret or self.book.access.keyring.sealing_secret()) if self.design.sealed else None
        return self.book.access.write("team", partial(draft_forecasts, self.design, {model: rows}, secret))

    def history(self):
        with self.book.trusted_log() as trusted:
            return read_history(trusted, self.design.name)


def described(first, last, plan=(), **terms):
    """The description of a backtest from one origin to another, with no ledger. `terms` are as `protocol` takes."""
    terms = Protocol.of(protocol(**terms)).terms
    fields = {"name": "trial", "protocol_sha256": terms.sha256, "phase": "backtest", "dataset": "shops", "series": "s0"}
    fields |= {"first_origin": first, "last_origin": last, "champion": "old", "candidates": ["new"]}
    return describe(with_defaults(msgspec.convert(fields | dict(plan), StudyPlanV3), terms), terms)
