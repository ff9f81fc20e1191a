"""Forecasts of a chosen skill for any horizons, as the reference scorer and the command line each take them."""

import json
import math
import random
from itertools import product

from ledger.entries.protocols import Protocol
from ledger.entries.state import State
from ledger.entries.terms import ProtocolTerms
from ledger.ingest.documents import PlanFile
from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.histories import Row
from support.reference_scorer import Reference


def knowing(skill, closes, offsets, horizons=HORIZONS):
    """Point forecasts that know the share `skill` of each move."""
    noise, rows = random.Random(skill), []
    for origin, horizon in product((FIRST_ORIGIN + offset for offset in offsets), horizons):
        move = math.log(closes[origin + horizon] / closes[origin])
        rows.append(Row(origin, horizon, closes[origin] * math.exp(skill * move + noise.gauss(0, 0.0003))))
    return rows


def enter(desk, model, rows, *options, code=0):
    table = [forecast(row.origin - FIRST_ORIGIN, row.horizon, row.price) for row in rows]
    return desk.commit(table, *options, model=model, code=code)


def small_protocol(desk, *options, pairs=4, blocks=2, **uncertainty):
    """The hourly protocol with these options, with minimums that a short study can meet."""
    desk.run("protocol", "new", path := desk.folder / "new.json", f"--schema-version={2 if options else 1}", *options)
    document = json.loads(path.read_text())
    path.unlink()
    minimums = {"paired_origins_per_horizon": pairs, "effective_independent_blocks_per_comparison": blocks}
    document["sampling"]["minimum_effective_sample"] |= minimums
    document["uncertainty"] |= {"replicates": 500} | uncertainty
    return document


def start_under(desk, document, closes, origins, **fields):
    """Add prices, the models `old` and `new`, and the study `trial` to a new ledger."""
    series = fields.get("series", "btcusd")
    desk.run("outcomes", "add", desk.prices_file(closes), "--series", series)
    for model in ("old", "new"):
        desk.run("model", "register", model)
    desk.run("study", "register", desk.study_file(origins, protocol_sha256=desk.freeze(document), **fields))
    return desk


def reference_report(desk, document, closes, rows, witnesses=()):
    """Of the study file that the desk wrote last."""
    terms = ProtocolTerms.of(document | {"protocol_sha256": ""})
    plan = PlanFile(desk.folder / "study.json").plan(State(), Protocol.of(document)).completed(terms, witnesses)
    return Reference(plan, terms, closes, rows).report()
