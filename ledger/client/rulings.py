"""Drafts of the entries that end a study: reveals, interim looks, withdrawals, verdicts and reviews."""

from collections.abc import Sequence
from dataclasses import replace

from ledger import times
from ledger.client.drafts import Draft, Signing, View
from ledger.entries.datasets import calendar_of
from ledger.entries.design import Design
from ledger.entries.forecasts import commit_positions, sealed_otherwise, sealed_under
from ledger.entries.models import MODELS
from ledger.entries.rulings import LOOKS, WITHDRAWALS, Look, Withdrawal, check_readable, is_published
from ledger.entries.sealing import (
    Opening,
    Reveal,
    RevealV3,
    RoundOpening,
    Seal,
    SealingKey,
    Secret,
    rounds_owed,
    secret_named,
    secrets_of,
)
from ledger.entries.sources import SOURCES, SecondSource, outcomes_record, self_supplied
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, design_of
from ledger.entries.verdicts import (
    ELIGIBLE,
    PATIENCE_HOURS,
    REVIEWS,
    VERDICTS,
    Decision,
    Review,
    Verdict,
    check_ripe,
    last_change,
    newest_outcome,
    to_review,
)
from ledger.errors import RefusedError, UnavailableError
from ledger.store.replay_state import CLOCK_TOLERANCE
from ledger.study.confirmation import calendar_shortfalls
from ledger.wording import counted, listed


def draft_reveal(study: str, secrets: Sequence[bytes], view: View, signing: Signing) -> Draft:
    """Draft what the sealing secrets at hand can open. Under versions 1 and 2, only the first is tried."""
    state = view.state
    design = design_of(state, study)
    models = _sealed_models(state, design, signing.member)
    if not models:
        raise RefusedError(f"{signing.member} has no sealed forecasts in {study}")
    check_readable(state, design, signing.time)  # the rule reads the log's clock, which is the operator's to set
    seals = {model: Seal(view.log, design, model) for model in models}
    known = {model: secrets_of(state, design, model) for model in models}
    earlier = {model: at for model in models if (at := max(each.revealed_at for each in known[model]))}
    if design.by_round:
        due, lacking = [], []
        for model, seal in seals.items():
            keys = {seal.id_of(key): key for key in map(seal.key, secrets)}
            due += [
                each for key in keys.values() for each in due_openings(state, design, model, seal, key, signing.time)
            ]
            if known[model][-1].id not in keys and known[model][-1].to_open(_rounds_ended(design, signing.time)):
                lacking.append(sealed_otherwise(model))
        if due:
            attention = tuple(f"Some rounds are still sealed: {each}." for each in lacking)
            return Draft(RevealV3(study, design.sha256, tuple(due)), attention=attention)
        if lacking:
            raise RefusedError(lacking[0])
        if not earlier:
            raise RefusedError(
                f"none of your rounds in {study} has ended, and each is opened only once its targets have"
            )
        return Draft(max(earlier.values()))
    openings = [Opening(model, seal.key(secrets[0]).secret) for model, seal in seals.items() if model not in earlier]
    if not openings:
        return Draft(max(earlier.values()))
    early = "The study is still running, so anyone can now read these models' later forecasts as they are committed."
    notes = (early,) if signing.time < design.cutoff else ()
    return Draft(Reveal(study, design.sha256, tuple(openings)), notes)


def due_openings(state: State, design: Design, model: str, seal: Seal, key: SealingKey, now: int) -> list[RoundOpening]:
    """Return what opens the rounds that have ended, if any is still sealed under the secret that gave this key."""
    secret = secret_named(state, design, model, seal.id_of(key))
    if not design.by_round or not (rounds := secret.to_open(_rounds_ended(design, now))):
        return []
    return [RoundOpening(model, secret.id, rounds[-1], seal.key_at(key, rounds[-1]).secret)]


def can_open_enough(design: Design, secret: Secret, sealing: int, now: int, log_time: int) -> bool:
    """Return whether the rounds that the log wants opened, to seal this one, have ended by the writer's clock."""
    owed = secret.to_open(rounds_owed(design, sealing, log_time))
    return not owed or owed[-1] < _rounds_ended(design, now)


def studies_due(secrets: Sequence[bytes], view: View, signing: Signing) -> list[str]:
    """Return the studies in which the member has sealed forecasts that are now due to be opened.

    Those under a secret that was replaced count only if it is at hand.
    """
    state, due = view.state, []
    for design in (design_of(state, name) for name in state.names("study/")):
        if design.by_round:
            rounds = 0 if is_published(state, design.name) else _rounds_ended(design, signing.time)
        else:
            rounds = len(design.schedule) if design.cutoff <= signing.time else 0
        for model in _sealed_models(state, design, signing.member):
            seal, known = Seal(view.log, design, model), secrets_of(state, design, model)
            wanted = known[-1].id, *(seal.id_of(seal.key(secret)) for secret in secrets)
            if any(each.to_open(rounds) for each in known if each.id in wanted):
                due.append(design.name)
                break
    return due


def _rounds_ended(design: Design, now: int) -> int:
    # By the writer's clock, since the log's is the operator's to set. The margin allows for a log that is behind.
    return design.keys.rounds_ended(now - CLOCK_TOLERANCE)


def _sealed_models(state: State, design: Design, member: str) -> list[str]:
    mine = (model for model in design.models if MODELS.require(state, model).owner == member)
    return [model for model in mine if sealed_under(state, design, model)]


def draft_look(study: str, reason: str, view: View, signing: Signing) -> Draft:
    design, looks = _own_design(view, study, signing), LOOKS.run(view.state, study)
    if looks and looks[-1].body.reason == reason:
        return Draft(looks[-1].entry)
    notes = ["The study can now be scored early, and its evidence is exploratory for good."]
    if design.sealed:
        notes.append("Its forecasts stay sealed until each team runs `ledger reveal --study`.")
    return Draft(Look(study, design.sha256, len(looks), reason), tuple(notes))


def draft_withdrawal(study: str, reason: str, view: View, signing: Signing) -> Draft:
    design, known = _own_design(view, study, signing), WITHDRAWALS.get(view.state, study)
    withdrawal = Withdrawal(study, design.sha256, reason)
    return Draft(known.entry if known and known.body == withdrawal else withdrawal)


def draft_source(study: str, dataset: str, series: str | None, view: View, signing: Signing) -> Draft:
    design, named = design_of(view.state, study), SOURCES.run(view.state, study)
    if known := [each.entry for each in named if (each.body.dataset, each.body.series) == (dataset, series)]:
        return Draft(known[0])
    outcomes_record(view.state, dataset)
    if late := calendar_shortfalls(replace(design, dataset=dataset), calendar_of(view.state, dataset)):
        raise RefusedError(f"{dataset} cannot bear {study} out. {late[0].removesuffix('.')}")
    notes = [f"Keep {dataset} current: it counts only if it lacks as few of the study's outcomes as the first may."]
    if design.by_round:
        start = design.calendar.show(design.history_start)
        notes.append(f"Log its history too, from {start} if you can: the baselines and scales read only its own.")
    return Draft(SecondSource(study, design.sha256, len(named), dataset, series), tuple(notes))


def draft_verdict(verdict: Verdict, view: View, signing: Signing) -> Draft:
    state, design = view.state, _own_design(view, verdict.study, signing)
    if known := VERDICTS.get(state, verdict.study):
        return Draft(known.entry)
    check_ripe(state, design, signing.time)  # the rule reads the log's clock, which is the operator's to set
    log_time = view.time_at(view.checkpoint.size - 1)
    if (rounds := design.rounds_decided(log_time)) > design.rounds_decided(signing.time):
        raise RefusedError(
            "the log's clock is ahead, so the verdict would be taken for that of a look which has not come. Publish "
            f"it from {times.show_instant(design.look_time(rounds))}"
        )
    if not design.is_live and not WITHDRAWALS.get(state, verdict.study):
        _check_under_way(state, design)
    if not WITHDRAWALS.get(state, verdict.study):
        _check_second_source(state, design, verdict)
        _check_gaps(view, design, verdict, signing.time)
    if (last := last_change(state, design)) >= verdict.size:
        raise UnavailableError(f"entry {last} landed while {verdict.study} was being scored; publish it again")
    return Draft(verdict)


def draft_review(
    replayed: Verdict, candidate: str | None, decision: Decision, reason: str, view: View, signing: Signing
) -> Draft:
    study, design = replayed.study, design_of(view.state, replayed.study)
    published = to_review(view.state, design)
    if (published.evidence, published.results) != (replayed.evidence, replayed.results):
        raise RefusedError(f"that is not the published verdict; score {study} again")
    reviews = REVIEWS.run(view.state, study)
    if candidate is None:
        candidate, *others = design.candidates
        if others:
            raise RefusedError(f"pass --candidate with one of {listed(design.candidates)}")
    mine = [each for each in reviews if (each.owner, each.body.candidate) == (signing.member, candidate)]
    if mine and (mine[-1].body.decision, mine[-1].body.reason) == (decision, reason):
        return Draft(mine[-1].entry)
    return Draft(Review(study, design.sha256, len(reviews), candidate, decision, reason))


def _check_second_source(state: State, design: Design, verdict: Verdict) -> None:
    """Refuse to block a candidate for good while a second source could still make it eligible."""
    own, latest = self_supplied(state, design), design.cutoff + PATIENCE_HOURS * times.HOUR
    passing = [x.candidate for x in verdict.results if x.candidate in own and x.finding == ELIGIBLE != x.disposition]
    is_final = times.now() >= (design.cutoff if SOURCES.run(state, design.name) else latest)
    if passing and verdict.evidence == "confirmatory" and not (is_final or design.is_legacy):
        raise RefusedError(
            f"{listed(passing)} passes on outcomes that its own team supplied, and no second source bears that out "
            "yet. A member who owns no candidate can name one with `ledger outcomes second`. A verdict is permanent, "
            f"so it can be published without that only from {times.show_instant(latest)}"
        )


def _check_gaps(view: View, design: Design, verdict: Verdict, now: int) -> None:
    """Refuse to deny a candidate for good while the values that a study lacks could still decide it."""
    denied = [each.candidate for each in verdict.results if each.finding in ("blocked", "inconclusive")]
    latest = design.cutoff + PATIENCE_HOURS * times.HOUR
    if not (denied and design.by_round and verdict.evidence == "confirmatory" and now < latest):
        return
    from ledger.study.outcomes import absent_ticks  # it needs NumPy

    if len(ticks := absent_ticks(view, design, verdict.size)):
        raise RefusedError(
            f"{design.name} lacks {counted(len(ticks), 'value')} of {design.dataset}, the first at "
            f"{design.calendar.show(int(ticks[0]))}. What is absent counts against "
            f"{listed(denied)}, and the oracle can still log it. A verdict is permanent, so it can be published "
            f"without that only from {times.show_instant(latest)}"
        )


def _check_under_way(state: State, design: Design) -> None:
    """Refuse a verdict on an unfinished backtest. It could only be `blocked`, and would end the study for good."""
    absent = [model for model in design.models if not commit_positions(state, design, model)]
    newest = newest_outcome(state, design.dataset)
    rounds_after = len(design.schedule) - 1 - design.schedule.round_at(design.calendar.tick_at(newest))
    if design.champion in absent or {*design.candidates} <= {*absent}:
        lack = f"nothing is committed for {listed(absent)}"
    elif rounds_after / len(design.schedule) > design.rules.max_missing_outcomes:
        lack = f"its outcomes end at {times.show_instant(newest)}"
    else:
        return
    raise RefusedError(
        f"{design.name} is unfinished: {lack}, and a verdict is permanent. To end it anyway, `ledger study withdraw` it"
    )


def _own_design(view: View, study: str, signing: Signing) -> Design:
    STUDIES.check_owner(view.state, study, signing.member)
    return design_of(view.state, study)
