"""Drafts of members and their keys, protocols, models and studies."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping

from ledger.client.drafts import Draft, Signing, View
from ledger.client.quorums import loss_notes, rate_warnings
from ledger.entries.base import ANYONE, Role
from ledger.entries.datasets import calendar_of
from ledger.entries.design import Design
from ledger.entries.members import MEMBERS, KeyChange, Member, retired_by
from ledger.entries.models import MODELS, Model
from ledger.entries.outcomes import Series
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.entries.sources import self_supplied
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, AnyPlan, all_designs, check_not_begun, study_of
from ledger.entries.terms import ProtocolTerms
from ledger.errors import RefusedError
from ledger.ingest.documents import PlanFile
from ledger.study.confirmation import hopeless_for
from ledger.study.plans import check_zone, completed_plan
from ledger.study.protocol_texts import changes
from ledger.times import show_hour, show_instant
from ledger.wording import counted, first_few, listed, quoted

# Enough symbols to tell when a series' name plainly means a market. A name without any, such as `binance`, means none.
_QUOTES = ("usd", "usdt", "usdc", "eur", "gbp", "jpy", "chf", "cad", "aud", "krw", "btc", "eth")
_ASSETS = ("btc", "xbt", "bitcoin", "eth", "ether", "ethereum", "sol", "xrp", "bnb", "ada", "doge", "ltc", "xau")
_SAME_AS = {"xbt": "btc", "bitcoin": "btc", "ether": "eth", "ethereum": "eth", "usdt": "usd", "usdc": "usd"}
_JOINED_PAIR = re.compile(f"({'|'.join(_ASSETS)}|[a-z]{{3,4}})({'|'.join(_QUOTES)})")


def draft_member(name: str, key: bytes, roles: Iterable[Role], view: View, signing: Signing) -> Draft:
    known = MEMBERS.get(view.state, name)
    member = Member(name, key, tuple(sorted({*roles, *(known.body.roles if known else ())})))
    return Draft(known.entry if known and known.body == member else member)


def draft_protocol(protocol: Protocol, view: View, signing: Signing) -> Draft:
    check_zone(protocol.terms)
    known = PROTOCOLS.get(view.state, protocol.terms.sha256)
    if known or not (frozen := [record.body for record in PROTOCOLS.all(view.state)]):
        return Draft(known.entry if known else protocol)
    version = protocol.terms.version
    before = next((each for each in frozen if each.terms.version == version), frozen[-1])
    paths = [change.path for change in changes(before.parsed, protocol.parsed) if change.path != "protocol_version"]
    changed = (
        f"It differs from version {quoted(before.terms.version)} in: {listed(paths)}. `ledger protocol diff` shows how"
    )
    if before.terms.version == version:
        raise RefusedError(
            f"that version is already frozen; a changed protocol needs a new protocol_version. {changed}"
        )
    return Draft(protocol, (f"{changed}.",))


def draft_model(model: Model, view: View, signing: Signing) -> Draft:
    known = MODELS.get(view.state, model.name)
    return Draft(known.entry if known and (known.owner, known.body) == (signing.member, model) else model)


def draft_study(
    given: PlanFile | AnyPlan,
    usual_witnesses: tuple[str, ...],
    view: View,
    signing: Signing,
    rates: Mapping[str, int] | None = None,
) -> Draft:
    state = view.state
    plan = given.plan(state) if isinstance(given, PlanFile) else given
    terms, known = PROTOCOLS.require(state, plan.protocol_sha256).body.terms, STUDIES.get(state, plan.name)
    # The witnesses in use may have changed since, and the request is still the same one.
    if (
        known
        and signing.member in (known.owner, ANYONE)
        and known.body.plan == completed_plan(plan, terms, state, known.body.plan.witnesses or ())
    ):
        return Draft(known.entry)
    if plan.is_live and plan.witnesses is None and not usual_witnesses and any(state.names("anchored/")):
        raise RefusedError(
            "this ledger has had witnesses, but this LEDGER_HOME names none. Add them with `ledger witness add`, or "
            'list them in the study; "witnesses": [] means none'
        )
    study = study_of(completed_plan(plan, terms, state, usual_witnesses), state)
    design = study.design(state)
    reasons = hopeless_for(design, calendar_of(state, design.dataset))
    if not known:  # a taken name is the rule's to refuse, and matters more
        check_not_begun(design, signing.time)
    if reasons and not plan.exploratory and not known:
        raise RefusedError(
            f"no candidate could ever be eligible in this study. {' '.join(reasons)} Change that, or add "
            '"exploratory": true to run it anyway'
        )
    notes = market_notes(design) + (given.notes if isinstance(given, PlanFile) else [])
    if reasons:
        notes.append("Its evidence can only be exploratory.")
    elif own := self_supplied(state, design):
        notes.append(
            f"The owner of {listed(own)} also supplies the outcomes. Such a candidate is not eligible until a member "
            "who owns no candidate logs a second source, names it with `ledger outcomes second`, and the finding "
            "holds on both."
        )
    if design.has_registered_scale and not known:
        notes += _scale_notes(design, view)
    notes += [*_seal_notes(design), *_gap_notes(design, state), *_overlap_notes(design, state)]
    return Draft(study, (*notes, *loss_notes(design.quorum)), tuple(rate_warnings(design, rates or {})))


def _scale_notes(design: Design, view: View) -> list[str]:
    """Name the series that would have no scale. Raises RefusedError if that is all of them."""
    from ledger.study.outcomes import read_settled  # it needs NumPy

    grid, season = read_settled(view, design, sys.maxsize).standing, design.target.season
    has_moved = (abs(grid[season:] - grid[:-season]) > 0).sum(axis=0)
    why = (
        "A live study's scales read only the outcomes that were logged before it was registered, and each needs two "
        f"different values that are {counted(season, 'tick')} apart"
    )
    if not any(has_moved):
        raise RefusedError(f"no series has a scale yet, so log more history first. {why}")
    flat = [name for name, moved in zip(design.keys.series, has_moved, strict=True) if not moved]
    return [f"These series have no scale, so they count nowhere: {first_few(flat)}. {why}."] if flat else []


def _seal_notes(design: Design) -> Iterator[str]:
    if design.sealed and design.by_round:
        yield (
            "Forecasts are sealed by round, so they open before the cutoff: anyone who can read the ledger sees each "
            "round once its targets have ended."
        )
    elif design.sealed:
        yield (
            "Forecasts stay sealed until the cutoff. A team that loses its sealing.key can neither commit nor reveal "
            "again in this study, so back that file up. Protocol version 3 survives such a loss."
        )


def market_notes(design: Design) -> list[str]:
    """Return `instrument_notes` for a study, if its protocol is of a version that names an instrument."""
    return instrument_notes(design.dataset, design.terms.instrument) if isinstance(design.terms, ProtocolTerms) else []


def instrument_notes(series: str, instrument: str) -> list[str]:
    """Return a warning if a series' name plainly means another market than a protocol's pair, such as BTC/USD.

    >>> [len(instrument_notes(series, "BTC/USD")) for series in ("ethusd", "kraken-xbtusd", "binance")]
    [1, 0, 0]
    """
    pair = re.fullmatch(r"([a-z]+)[/-]([a-z]+)", instrument.lower())
    named = _symbols_in(series)
    if not pair or {_SAME_AS.get(each, each) for each in named} <= {_SAME_AS.get(each, each) for each in pair.groups()}:
        return []
    if len(named) == 1:
        named = [named[0], pair[2]] if named[0] in _ASSETS else [pair[1], named[0]]
    return [
        f"The protocol is written for {instrument}, but the name of the series {series} suggests another market. If "
        f"so, base the study on a protocol from `ledger protocol new FILE --instrument {'/'.join(named[:2]).upper()} "
        "--version NEW`. A study that is already registered keeps its protocol, so register another."
    ]


def _symbols_in(series: str) -> list[str]:
    symbols: list[str] = []
    for word in re.findall(r"[a-z]+", series.lower()):
        if word in _ASSETS or word in _QUOTES:
            symbols.append(word)
        elif joined := _JOINED_PAIR.fullmatch(word):
            symbols += joined.groups()
    return symbols


def _overlap_notes(holdout: Design, state: State) -> Iterator[str]:
    if (limit := holdout.selection_limit) is None:
        return
    for earlier in sorted(all_designs(state), key=lambda each: each.name):
        shares_models = not set(holdout.candidates).isdisjoint(earlier.models)
        last, most = earlier.calendar.instant(earlier.keys.last_target), holdout.calendar.instant(limit)
        if shares_models and earlier.schedule.start < holdout.schedule.start and last > most:
            yield (
                f"The study {earlier.name} reads outcomes up to {show_instant(last)}. A model that was chosen "
                f"on its scores is ineligible here, where selection must end by {show_instant(most)}."
            )


def _gap_notes(design: Design, state: State) -> Iterator[str]:
    if design.hashed_through is None:
        return
    hours = range(design.schedule.origins[0], design.hashed_through + 1)
    closes = Series(state, design.dataset).standing(hours.start, hours.stop - 1)
    if gaps := [hour for hour in hours if hour not in closes]:
        yield (
            f"The series lacks {counted(len(gaps), 'close')} inside this study, first at {show_hour(gaps[0])}. The "
            f"study will never read them, and is blocked if over {design.rules.max_missing_outcomes:.0%} of its "
            "keys have no outcome. To use them, log them and register a study under another name."
        )


def draft_new_key(member: str | None, key: bytes, view: View, signing: Signing) -> Draft:
    """Draft the replacement of a member's key, or without a member, of the signer's own."""
    known = MEMBERS.require(view.state, member or signing.member)
    if known.body.key == key and not retired_by(view.state, key):
        return Draft(known.entry)
    return Draft(KeyChange(known.body.name, known.body.key, key))


def draft_revocation(member: str, view: View, signing: Signing) -> Draft:
    key = MEMBERS.require(view.state, member).body.key
    return Draft(retired_by(view.state, key) or KeyChange(member, key))
