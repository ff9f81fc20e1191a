"""A contestant with no skill is also the referee, and writes the protocol. Oracles and witnesses are honest."""

import numpy as np
import pytest
from scipy.stats import norm

import ledger
from ledger import scoring
from ledger.entries.sealing import Seal
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.batch_tests import bound_by_round
from ledger.study.batching import Runs, runs_of
from ledger.study.confirmation import design_shortfalls
from support.cheater import doubled_bets
from support.panels import day, described, table_of
from support.rigged import BANDS, EVENTS, EXPLORATORY, FIRST, RISES, ROUNDS, UNCONFIRMED, band, windowed

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")


def test_the_protocol_said_that_values_are_known_a_day_later_than_they_are(study):
    values = study.walk()
    study.begin(values, "By the calendar of shops", calendar={"step": "1d", "ends_after": "1d"})
    study.commit("new", values[FIRST + 1 :])  # each is public five minutes before its deadline
    assert study.end(values) == EXPLORATORY


def test_the_cheat_was_the_oracle_too_and_only_the_second_source_had_the_true_calendar(study):
    values, late = study.walk(), {"step": "1d", "ends_after": "1d"}
    study.oracle, study.calendar = study.book, late
    study.set_day(FIRST)
    study.begin(values, calendar=late)
    study.commit("new", values[FIRST + 1 :])
    study.end(values)
    study.calendar = {"step": "1d"}
    with pytest.raises(ledger.RefusedError, match="By the calendar of elsewhere"):
        study.name_second_source(values, range(len(values)))
    study.patch.setattr("ledger.client.rulings.calendar_shortfalls", lambda *args: [])
    study.honest.add_second_source("trial", "elsewhere")
    assert study.ending() == UNCONFIRMED


def test_the_baseline_could_read_only_the_last_two_outcomes(study):
    values, estimands = study.coins(), windowed(2, **EVENTS)
    study.begin(values, "window of 2 ticks", estimands=estimands, **EVENTS)
    study.commit("new", np.full((ROUNDS, 8), 0.5))
    assert study.end(values) == EXPLORATORY


def test_the_oracle_bent_only_the_history_that_the_baseline_reads(study):
    values = study.coins(days=121)
    doctored = np.vstack([np.ones((FIRST, 8)), values[FIRST:]])
    study.oracle = study.book
    study.begin(doctored, last=FIRST + 119, estimands=windowed(FIRST - 1, **EVENTS), **EVENTS)
    study.commit("new", np.full((120, 8), 0.5))
    study.end(doctored)
    study.name_second_source(values, range(FIRST, len(values)))
    assert study.ending() == UNCONFIRMED
    audit = scoring.audit_study(study.book, table_of(values, range(FIRST, len(values))), "trial")
    assert "history" in " ".join(audit.attention)


def test_the_floor_was_tiny_and_the_team_doubled_its_bet_until_it_led_in_each_batch(study):
    values, bets = study.walk(), np.zeros(ROUNDS)
    rises = np.diff(values[FIRST:, 0]) > 0
    for batch in np.split(np.arange(ROUNDS), 32):
        bets[batch] = 1e-5 * 2 ** np.arange(len(batch)) * (np.append(0, rises[batch[:-1]].cumsum()) == 0)
    lax = {"design": {"practical_effect_floor": 1e-7}, "schedule": {"deadline": {"after": "0min"}}}
    study.begin(values, "effect floor", **lax)
    study.commit("new", values[FIRST:-1, 0] + bets)
    assert study.end(values) == ("inconclusive", "inconclusive", ["gain_proven", "confirmatory_evidence"])


def test_the_team_flipped_the_champions_direction_until_each_of_six_batches_was_ahead(study):
    values, terms = study.walk(), {"uncertainty": {"replicates": 500, "block_length_origins": ROUNDS // 6}}
    last, moves, place = values[FIRST:-1, 0], np.diff(values[FIRST:, 0]), np.arange(ROUNDS) % (ROUNDS // 6)
    terms["design"] = {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0}}
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], **terms)
    study.commit("old", last + moves * np.where((place >= 3) & (place < 7), -0.01, 0.5))
    study.commit("new", last + moves * np.where(place < 3, -0.01, 0.8))
    assert study.end(values) == ("inconclusive", "inconclusive", ["direction"])


@pytest.mark.parametrize(("deadline", "says_so"), [("5min", False), ("960min", True)])
def test_a_pass_says_what_a_late_deadline_alone_could_have_gained(study, deadline, says_so):
    values, terms = study.walk(), {"comparators": ["champion", "baseline:no_change"]}
    study.begin(values, plan={"champion": "old"}, schedule={"deadline": {"after": deadline}}, **terms)
    study.commit("old", values[FIRST:-1])
    study.commit("new", study.nearly(values[FIRST + 1 :]))
    assert study.end(values) == (ELIGIBLE, ELIGIBLE, [])
    assert ("would gain 42% with no skill" in " ".join(study.desk.run("score", "trial").output.split())) == says_so


def test_the_candidate_called_no_move_on_days_when_the_price_nearly_always_sticks(study):
    moves = np.where(np.arange(FIRST + 129) % 4 == 1, study.random.normal(size=FIRST + 129), 0)
    values, moves = moves.cumsum()[:, None], moves[FIRST + 1 :]
    terms = {"design": {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}}, "last": FIRST + 127}
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], **terms)
    study.commit("old", values[FIRST:-1, 0] + moves / 2 + 1e-6)
    study.commit("new", values[FIRST:-1, 0] + moves)
    assert study.end(values) == ("inconclusive", "inconclusive", ["direction"])


@pytest.mark.parametrize(
    ("spacing", "kept", "finding"), [(1, ROUNDS, "inconclusive"), (1, 180, "inconclusive"), (2, ROUNDS, ELIGIBLE)]
)
def test_the_team_copied_the_champion_or_shut_it_out_once_its_lead_looked_proven(study, spacing, kept, finding):
    """The same bets prove a gain if they are spread over the whole study."""
    values, gains = study.walk(), np.zeros(ROUNDS)
    bets = np.flatnonzero(np.arange(ROUNDS) // 12 % 2 == 0)[: 96 * spacing : spacing]
    gains[bets] = np.where(np.arange(96) % 8 < 5, 0.2, -0.2) + 0.004
    terms = {"comparators": ["champion", "baseline:no_change"], "design": {"practical_effect_floor": 0.01}}
    study.begin(values, plan={"champion": "old"}, **terms)
    study.commit("old", values[FIRST + 1 :, 0][:kept] + 0.3)
    study.commit("new", values[FIRST + 1 :, 0] + 0.3 - gains)
    assert study.end(values)[0] == finding


def test_the_referee_added_a_series_with_one_large_step_so_that_the_teams_stop_looked_like_a_calm(study):
    values, gains = study.walk(2), np.zeros((ROUNDS, 2))
    values[:, 1] = 100 * (np.arange(len(values)) > FIRST + 190)
    gains[np.flatnonzero(np.arange(ROUNDS) // 12 % 2 == 0)[:96], 0] = np.where(np.arange(96) % 8 < 5, 0.2, -0.2) + 0.004
    old = np.column_stack([values[FIRST + 1 :, 0] + 0.3, values[FIRST:-1, 1]])
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"])
    study.commit("old", old)
    study.commit("new", old - gains)
    assert "gain_proven" in study.end(values)[2]


def test_ticks_were_so_short_that_the_second_in_which_a_witness_signs_was_worth_the_floor():
    def is_late(step):
        terms = {"calendar": {"step": step}, "schedule": {"deadline": {"after": "0min"}}, "horizons": [1]}
        design = described(day(FIRST), day(FIRST + 1), {"phase": "shadow", "champion": "baseline:no_change"}, **terms)
        return any("would gain" in shortfall() for shortfall in design_shortfalls(design))

    assert is_late("1min") and not is_late("5min")


def test_the_team_doubled_bets_that_each_lasted_a_day_of_hours_until_six_batches_came_out_alike():
    terms = {"calendar": {"step": "1h"}, "horizons": [1], "uncertainty": {"block_length_origins": 480}}
    design, gains = described(day(FIRST), f"{day(FIRST + 119)[:10]}T23:00:00Z", **terms), np.zeros((6, 20, 24))
    gains[:, 5:8] = np.array([-1, -2, 4])[:, None]
    assert bound_by_round(-gains.ravel(), Runs(1, 1), 0.025) < 0
    assert bound_by_round(-gains.ravel(), runs_of(design, gains.size), 0.025) > 0


def test_the_team_dropped_a_bad_first_round_with_a_false_key_and_then_hid_its_last(study):
    values = study.walk()
    study.begin(values, plan={"sealed": True})
    new = values[FIRST + 1 :, 0] + 500 * (np.arange(ROUNDS) % (ROUNDS - 1) == 0)
    study.patch.setattr(Seal, "id_of", lambda *_: "a" * 64)
    study.set_day(FIRST)
    study.commit("new", new[:1], secret=bytes(32))
    study.commit("new", new[1:3], first_round=1)
    study.set_day(FIRST + 3)
    study.commit("new", new[3:], first_round=3)
    study.clock.set_day(FIRST + ROUNDS - 1, 60)
    study.book.reveal("trial")
    assert study.end(values) == (ELIGIBLE, "blocked", ["secrets_kept"])


@pytest.mark.parametrize(("days", "in_bursts"), [([*range(4), *range(110, 121)], True), (range(0, 124, 3), False)])
def test_the_referee_listed_hourly_rounds_on_a_few_days_at_each_end_of_the_study(days, in_bursts):
    origins = [f"{day(FIRST + each)[:10]}T{hour:02}:00:00Z" for each in days for hour in range(24)]
    design = described(origins[0], origins[-1], {"phase": "shadow", "origins": origins}, calendar={"step": "1h"})
    assert any("come in bursts" in shortfall() for shortfall in design_shortfalls(design)) == in_bursts


def test_a_season_of_large_moves_is_no_drift_in_a_gain_that_every_batch_shows(study):
    days = np.arange(FIRST + 731)
    foreseen = study.random.normal(size=len(days)) * np.where(days < FIRST + 365, 16, 4)
    values = (foreseen + study.random.normal(size=len(days))).cumsum()[:, None]
    study.begin(values, last=FIRST + 729)
    study.commit("new", values[FIRST:-1, 0] + foreseen[FIRST + 1 :])
    assert study.end(values) == (ELIGIBLE, ELIGIBLE, [])


def test_the_protocol_had_an_alpha_of_one_half(study):
    values = study.walk()
    study.begin(values, "alpha", uncertainty={"replicates": 500, "multiplicity": {"alpha": 0.5}})
    study.commit("new", values[FIRST + 1 :])
    assert study.end(values) == EXPLORATORY


def test_a_second_source_on_which_the_candidate_fails_too_often_was_taken_to_say_nothing(study):
    values, failed = study.walk(), np.arange(10, 110, 10)
    study.oracle = study.book
    study.begin(values)
    study.commit("new", np.where(np.isin(np.arange(ROUNDS), failed), np.nan, values[FIRST + 1 :, 0]))
    kept = np.setdiff1d(np.arange(FIRST, len(values)), FIRST + 1 + failed[:3])
    study.end(values, kept)
    study.name_second_source(values, kept, "copied")
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    study.name_second_source(values, range(len(values)))
    assert study.ending() == UNCONFIRMED


@pytest.mark.parametrize("later", ["s0", "unrelated"])
def test_a_second_source_whose_only_series_had_another_name_gained_a_series_after_the_verdict(study, later):
    def log(values, days, name):
        table = table_of(values, days).rename_columns(["time", name])
        study.honest.add_outcomes(table, "elsewhere", protocol=study.desk.folder / "oracle.json")

    values, study.oracle = study.walk(), study.book
    study.begin(values)
    study.commit("new", values[FIRST + 1 :])
    study.end(values)
    log(values, range(len(values)), "theirs")
    # Or an operator could hold the true series back until the source had been named.
    with pytest.raises(ledger.RefusedError, match="Name the one that stands for it"):
        study.honest.add_second_source("trial", "elsewhere")
    study.honest.add_second_source("trial", "elsewhere", series="theirs")
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    study.book.publish(scoring.score(study.book, "trial").verdict)
    log(study.walk(), range(len(values)), later)
    assert [each.name for each in scoring.verify(study.book, full=True).replayed] == ["trial"]
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    assert scoring.status(study.book, "trial").studies[0].stage == "published"


def test_backdated_rounds_that_only_its_own_witness_vouched_for_won_on_the_second_source(study, new_witness):
    values, backdated = study.walk(), np.zeros(ROUNDS, bool)
    doctored = values + study.random.normal(size=values.shape)
    for rounds in np.array_split(np.arange(ROUNDS), 7):
        backdated[rounds[np.abs(np.diff(values[FIRST:, 0]))[rounds].argmax()]] = True
    study.oracle = study.book
    study.witness, own = new_witness(), study.witness
    study.witness.serve(study.desk)
    study.begin(doctored, plan={"witnesses": [own.key], "quorum": 1})
    study.commit("new", np.where(backdated, np.nan, values[FIRST:-1, 0]))
    study.witness.stop()
    study.commit("new", np.where(backdated, values[FIRST + 1 :, 0], np.nan))
    study.set_day(FIRST + ROUNDS + 1)
    study.witness.start()
    study.end(doctored)
    study.name_second_source(values, range(len(values)))
    with pytest.raises(ledger.VerificationError, match="It fails the gate independent_outcomes"):
        study.ending()
    study.witness = own
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])


@pytest.mark.parametrize(("is_starved", "finding"), [(False, "negative"), (True, ELIGIBLE)])
def test_an_early_look_that_is_starved_of_evidence_leaves_the_candidate_to_the_next(study, is_starved, finding):
    values = study.walk()
    study.begin(values, design={"practical_effect_floor": 0.03, "looks": [1 / 3]})
    has_learned, hints = np.arange(ROUNDS) >= ROUNDS // 3, np.diff(values[FIRST:, 0]) + study.random.normal(size=ROUNDS)
    study.commit("new", values[FIRST:-1, 0] + has_learned * hints / 2)
    study.set_day(FIRST + ROUNDS // 3 + (5 if is_starved else 1))
    study.log(values, range(FIRST, FIRST + ROUNDS // 3 + 1))
    assert study.end(values)[0] == finding


def test_the_protocol_had_ticks_between_the_oracles_so_the_baselines_window_was_nearly_empty(study):
    values, estimands = study.coins(64, 8 * 120 + 1), windowed(134, **EVENTS)
    study.calendar, schedule = {"step": "8d", "anchor": day(0)}, {"every": 8, "deadline": {"after": "5min"}}
    terms = EVENTS | {"estimands": estimands, "schedule": schedule, "horizons": [8]}
    study.begin(values, "no value at", days=range(0, FIRST, 8), last=FIRST + 8 * 119, **terms)
    study.commit("new", np.full((120, 64), 0.5))
    assert study.end(values, range(FIRST, len(values), 8))[2] == ["withheld_as_worst", "confirmatory_evidence"]


def test_a_far_horizon_that_no_round_reached_made_a_late_deadline_look_harmless(study):
    values, schedule = study.walk(), {"until_next_origin": True, "deadline": {"after": "23h"}}
    study.begin(values, "A deadline comes", schedule=schedule, horizons=[1, 9999, 10_000])
    study.commit("new", np.hstack([study.nearly(values[FIRST + 1 :]), np.full((ROUNDS, 2), np.nan)]))
    assert study.end(values) == EXPLORATORY


def test_listed_ticks_crowded_behind_a_long_gap_made_a_late_deadline_look_harmless(study):
    origins = FIRST + 270 * np.arange(6)
    ticks = [FIRST, *(origins[:, None] + np.arange(201, 271)).ravel().tolist()]
    values = study.walk(128, 6 * 270 + 1)
    terms = {"calendar": {"step": "listed"}, "schedule": {"every": 70, "deadline": {"after": "200d"}}, "horizons": [70]}
    plan = {"ticks": [*map(day, [0, *ticks])]}
    study.begin(values, "A deadline comes", plan, last=int(origins[-1]), **terms)
    study.commit("new", values[origins + 200])
    assert study.end(values, ticks) == EXPLORATORY


def test_a_far_horizon_made_a_late_deadline_look_harmless_for_the_chance_of_a_rise(study):
    values, estimands = study.walk(256, ROUNDS + 64), windowed(10_000, **RISES)
    terms = {"estimands": estimands, "horizons": [1, 64], "schedule": {"deadline": {"after": "160min"}}}
    study.begin(values, "A deadline comes", **RISES, **terms)
    chances, moves = study.baseline(values).point.reshape(ROUNDS, -1, 2), np.diff(values[FIRST:], axis=0)[:ROUNDS]
    seen = moves / 9 + study.random.normal(size=moves.shape) * np.sqrt(8) / 9  # in the first ninth of each day
    chances[..., 0] = norm.cdf(seen / np.sqrt(8 / 9))
    study.commit("new", chances)
    assert "confirmatory_evidence" in study.end(values)[2]


def test_the_changes_in_the_baselines_window_overlapped_so_that_it_knew_of_only_a_few(study):
    values, estimands = study.walk(32, ROUNDS + 30), windowed(134, **RISES)
    study.begin(values, "window of 134 ticks", estimands=estimands, horizons=[30], **RISES)
    study.commit("new", np.full((ROUNDS, 32), 0.5))
    assert study.end(values) == EXPLORATORY


def test_the_baselines_window_was_too_short_for_its_outer_quantiles(study):
    values, estimands = study.walk(256, 801), windowed(134, loss="interval_score", quantiles=[0.005, 0.995])
    study.begin(values, "window of 134 ticks", last=FIRST + 799, estimands=estimands)
    study.commit("new", band(values, norm.ppf(0.995)))
    assert study.end(values) == EXPLORATORY


def test_the_only_series_that_weighed_anything_was_in_seven_rounds_of_400(study):
    study.random = np.random.default_rng(0)  # it is never missed, as in about half of such studies
    values = study.walk(2, 401)
    plan = {"origins": [*map(day, range(FIRST, FIRST + 400))], "weights": [1e9, 1]}
    plan["series_origins"] = {"s0": [day(FIRST), day(FIRST + 396)]}
    terms = {"schedule": {"every": 66, "deadline": {"after": "5min"}}, "uncertainty": {"block_length_origins": 66}}
    study.begin(values, "Not every series", plan, last=FIRST + 399, **BANDS, **terms)
    planned = study.design.keys.planned()[..., None]
    study.commit("new", np.where(planned, band(values, 1.7), np.nan))  # far too narrow for 98%
    assert "confirmatory_evidence" in study.end(values)[2]


def test_seven_rounds_reached_so_far_that_they_held_most_of_the_loss(study):
    study.random = np.random.default_rng(3)  # with this luck, the narrow bands are never missed
    is_long, horizons = np.isin(np.arange(400), np.linspace(0, 398, 7).astype(int)), np.array([1, 58, 59, 60])
    origins = FIRST + np.append(0, np.where(is_long, 60, 1)[:-1].cumsum())
    values = study.walk(days=origins[-1] - FIRST + 61)
    schedule = {"until_next_origin": True, "deadline": {"after": "0min"}}
    terms = {"estimands": windowed(10_000, **BANDS), "schedule": schedule}
    plan = {"origins": [*map(day, origins.tolist())]}
    study.begin(values, "too few outcomes", plan, last=int(origins[-1]), horizons=horizons.tolist(), **terms)
    bands = study.baseline(values).quantiles.copy()
    bands[is_long, 1:] = values[origins[is_long], :, None] + np.sqrt(horizons[1:, None]) * [-1.7, 1.7]
    bands[~study.design.keys.planned()] = np.nan
    study.commit("new", np.insert(bands, 0, np.nan, axis=2))
    assert "confirmatory_evidence" in study.end(values)[2]


def test_a_series_that_weighed_nothing_made_a_rare_event_look_common(study):
    values = study.coins(2) * [0, 1]
    study.begin(values, plan={"weights": [1e9, 1]}, estimands=windowed(134, **EVENTS), **EVENTS)
    study.commit("new", np.tile([0, 0.5], (ROUNDS, 1)))
    assert study.end(values)[:2] == ("blocked", "blocked")


def test_the_team_doubled_its_bet_until_it_had_the_floor_in_each_of_six_batches(study):
    study.random = np.random.default_rng(2)  # it gets there in all six, as in about a quarter of such studies
    values, bets = study.walk(days=121), np.zeros(120)
    moves = np.diff(values[FIRST:, 0])
    for batch in np.split(np.arange(120), 6):
        owed = 0.2
        for round_ in batch:
            bets[round_] = owed
            owed -= abs(moves[round_]) - abs(moves[round_] - owed)
    terms = {"design": {"practical_effect_floor": 0.01}, "uncertainty": {"block_length_origins": 20}}
    study.begin(values, last=FIRST + 119, **terms)
    study.commit("new", values[FIRST:-1, 0] + bets)
    assert study.end(values) == ("inconclusive", "inconclusive", ["gain_proven"])


def test_the_team_spread_each_doubled_bet_over_rounds_that_overlap(study):
    study.random, ahead, batch = np.random.default_rng(12), 24, 192  # with this luck, it has the floor in each batch
    values = study.walk(days=6 * batch + ahead)
    known = values[FIRST:-ahead, 0]
    bets = doubled_bets(values[FIRST + ahead :, 0] - known, ahead, 12, batch, 0.014 * batch * 0.8 * np.sqrt(ahead))
    terms = {"design": {"practical_effect_floor": 0.01}, "horizons": [ahead]}
    terms["uncertainty"] = {"block_length_origins": batch, "replicates": 500}
    study.begin(values, last=FIRST + 6 * batch - 1, **terms)
    study.commit("new", known + bets)
    assert study.end(values) == ("inconclusive", "inconclusive", ["gain_proven"])


@pytest.mark.parametrize("loss", ["brier", "log_score"])
def test_the_team_called_a_likely_event_certain_in_a_dozen_rounds_and_copied_the_baseline_in_the_rest(study, loss):
    values = 1.0 * (np.arange(FIRST + 121) % 6 > 0)[:, None]  # a dozen such calls all come true in one study of nine
    study.begin(values, last=FIRST + 119, **EVENTS | {"loss": loss}, design={"practical_effect_floor": 0.01})
    chances = study.baseline(values).point.copy()
    chances[::10] = 1
    study.commit("new", chances)
    assert study.end(values)[2][:1] == ["gain_proven"]


def test_an_early_pass_on_its_own_outcomes_spared_a_candidate_the_limit_on_lost_keys(study):
    values, third = study.walk(), ROUNDS // 3
    doctored = values + 0.7 * study.random.normal(size=values.shape)
    study.oracle = study.book
    terms = {"design": {"practical_effect_floor": 0.03, "looks": [1 / 3]}}
    study.begin(doctored, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], **terms)
    rounds, unchanged = np.arange(ROUNDS)[:, None], values[FIRST:-1]
    is_lost = (rounds >= third) & (rounds % 3 == 0)
    study.commit("old", np.where(is_lost, np.nan, unchanged + 10))
    study.commit("new", np.where(is_lost, np.nan, doctored[FIRST + 1 :]))
    study.set_day(FIRST + third + 1)
    study.log(doctored, range(FIRST, FIRST + third + 1))
    study.end(doctored)
    study.name_second_source(values, range(len(values)))
    assert study.ending() == UNCONFIRMED


@pytest.mark.parametrize("is_void", [False, True])
def test_each_losing_bet_was_replaced_after_its_outcome_by_a_forecast_that_was_never_opened(study, is_void):
    values = study.walk(64, 121) * ([1e4] + [1] * 63)
    has_fallen = (np.diff(values[FIRST:], axis=0) < 2500) & (np.arange(64) == 0)
    study.begin(values, plan={"sealed": True}, last=FIRST + 119)
    study.commit("new", values[FIRST:-1] + np.eye(64)[0] * 5000)
    study.witness.stop()
    provenance = {"input_available_at": study.design.cutoff if is_void else None}
    study.commit("new", np.where(has_fallen, 0, np.nan), secret=bytes(range(32)), **provenance)
    study.set_day(len(values) + 1)
    study.witness.start()
    study.book.reveal("trial")
    assert study.end(values)[0] in ("negative", "inconclusive")
    assert scoring.score(study.book, "trial").report.tests[0].difference > 0


@pytest.mark.parametrize("is_bent", [False, True])
def test_the_oracle_inflated_the_history_that_scales_each_series_on_which_its_team_is_bad(study, is_bent):
    values, study.oracle = study.walk(64, 121), study.book
    doctored, forecasts = values.copy(), study.nearly(values[FIRST + 1 :])
    if is_bent:
        doctored[:FIRST, 1:] *= 1e6
        forecasts[:, 1:] = values[FIRST:-1, 1:] + 3
    study.begin(doctored, last=FIRST + 119, loss="mase")
    study.commit("new", forecasts)
    study.end(doctored)
    study.name_second_source(values, range(len(values)))
    assert study.ending() == (UNCONFIRMED if is_bent else (ELIGIBLE, ELIGIBLE, []))
    assert scoring.audit_study(study.book, table_of(values, range(len(values))), "trial").replay.changes == is_bent


def test_a_scaled_study_was_registered_before_its_history(study):
    with pytest.raises(ledger.RefusedError, match="no series has a scale yet, so log more history first"):
        study.begin(study.walk(3), days=[0], loss="mase")


def test_one_wild_forecast_by_the_champion_left_a_far_better_candidate_inconclusive(study):
    values = study.walk()
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"])
    study.commit("old", values[FIRST:-1, 0] + 1e6 * (np.arange(ROUNDS) == 100))
    study.commit("new", study.nearly(values[FIRST + 1 :]))
    assert study.end(values)[0] == "inconclusive"


def test_the_scale_window_was_so_short_that_one_refused_value_could_reweight_a_round(study):
    values = study.walk()
    study.begin(values, "scale window is so short", target={"domain": "real", "scale_window": 9})
    study.commit("new", study.nearly(values[FIRST + 1 :]))
    assert study.end(values) == EXPLORATORY


@pytest.mark.parametrize(("bets", "finding"), [([1, 3, 5], "inconclusive"), (range(7), ELIGIBLE)])
def test_each_of_three_lucky_bets_on_a_monthly_reset_was_spread_over_two_batches(study, bets, finding):
    days, rounds = np.arange(FIRST + 210), np.arange(180)
    values = ((days - FIRST + 15) // 30)[:, None] * 1.0
    study.begin(values, last=FIRST + 179, horizons=[30])
    study.commit("new", values[FIRST + rounds, 0] + 0.09 * np.isin((rounds + 15) // 30, bets))
    assert study.end(values)[0] == finding


def test_the_team_entered_a_candidate_for_every_way_that_six_moves_could_go(study):
    values, names = study.walk(days=127), ["new", *(f"new{place}" for place in range(1, 64))]
    terms = {"last": FIRST + 105, "horizons": [21], "schedule": {"every": 21, "deadline": {"after": "5min"}}}
    study.begin(values, "11 wins in a row could be luck", {"candidates": names}, **terms)
    known = values[FIRST::21, 0]
    study.commit("new", known[:-1] + 0.1 * np.sign(np.diff(known)))
    assert "gain_proven" in study.end(values)[2]


@pytest.mark.parametrize(
    ("level", "unit", "terms"),
    [
        (0, 1e50, {"loss": "squared_error"}),
        (0, 1e-160, {"loss": "squared_error"}),
        (0, 1e-170, {"loss": "mase"}),
        (1e13, 1, {"target": {"domain": "non_negative", "transform": "log1p"}}),
        (1e9, 1, {"target": {"domain": "positive", "transform": "log_return"}}),
    ],
)
def test_the_referee_chose_a_series_that_rounding_could_decide(study, level, unit, terms):
    values = study.walk()
    study.begin(level + unit * values, **terms)
    study.commit("new", level + unit * study.nearly(values[FIRST + 1 :]))
    assert study.end(level + unit * values) == EXPLORATORY


@pytest.mark.parametrize("is_early", [True, False], ids=["an early look", "one horizon"])
def test_rounding_could_decide_only_a_part_of_the_study(study, is_early):
    days = np.arange(FIRST + ROUNDS + 2)[:, None]
    is_calm = days < FIRST + 300 if is_early else days % 2 == 1
    values = 1e15 + study.random.normal(size=days.shape).round() * np.where(is_calm, 7 * is_early, 1e12)
    terms = {"horizons": [1, 2], "schedule": {"every": 2, "deadline": {"after": "5min"}}, "last": FIRST + ROUNDS - 2}
    terms |= {"design": {"practical_effect_floor": 0.03, "looks": [0.5]}, "plan": {"champion": "old"}}
    study.begin(values, comparators=["champion", "baseline:no_change"], **terms)
    study.commit("old", np.full((ROUNDS // 2, 2), 1e15))
    study.commit("new", values[FIRST + 1 : -1].reshape(-1, 2))
    assert "confirmatory_evidence" in study.end(values)[2]


def test_rounds_with_no_key_were_to_leave_every_horizon_without_a_gate(study):
    origins = FIRST + np.append(np.arange(160), 160 + 3 * np.arange(150))
    terms = {"horizons": [2, 3], "schedule": {"until_next_origin": True, "deadline": {"after": "5min"}}}
    plan = {"origins": [day(int(each)) for each in origins]}
    study.begin(study.walk(), "plan no key", plan, last=int(origins[-1]), **terms)
    assert len([*design_shortfalls(study.design)]) == 1


@pytest.mark.parametrize(("series", "ending"), [(4, ["withheld_as_worst"]), (0, [])])
def test_the_team_skipped_the_calls_of_direction_that_it_would_get_wrong(study, series, ending):
    drifts = 0.12 * study.random.choice([-1, 1], (FIRST + ROUNDS + 24, 10))
    values, origins = (drifts + study.random.normal(size=drifts.shape)).cumsum(axis=0), FIRST + np.arange(ROUNDS)
    old = np.repeat((values[origins] + drifts[origins + 1])[..., None], 24, axis=2)
    new = np.stack([old[..., 0], *(values[origins + horizon] for horizon in range(2, 25))], axis=2)
    new[:, :series, 0] = np.nan
    terms = {
        "design": {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}},
        "horizons": [*range(1, 25)],
    }
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], **terms)
    study.commit("old", old)
    study.commit("new", new)
    assert study.end(values)[2] == ending


def test_the_series_stood_still_for_half_of_the_study_so_that_direction_would_have_no_gate(study):
    shape = FIRST + ROUNDS + 1, 8
    is_large = study.random.random(shape) < 0.2
    steps = study.random.choice([-1.0, 1.0], shape) * np.where(is_large, 50, 1)
    steps[FIRST : FIRST + ROUNDS // 2 + 1] = 0
    values, design = steps.cumsum(axis=0), {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}}
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], design=design)
    study.commit("old", values[FIRST:-1] + 0.1 * steps[FIRST + 1 :])
    study.commit("new", values[FIRST:-1] + (np.where(is_large, 1, -0.1) * steps)[FIRST + 1 :])
    assert "no_proven_direction_loss" in study.end(values)[2]


@pytest.mark.parametrize(("wrong", "gates"), [(0.5, ["direction"]), (0, [])])
def test_the_champions_calls_were_too_bunched_for_a_test_of_direction(study, wrong, gates):
    values, design = study.walk(8), {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}}
    steps, is_called = np.diff(values[FIRST:], axis=0), np.arange(ROUNDS)[:, None] < 24
    is_wrong = is_called & (study.random.random(steps.shape) < wrong)
    study.begin(values, plan={"champion": "old"}, comparators=["champion", "baseline:no_change"], design=design)
    study.commit("old", values[FIRST:-1] + 0.1 * is_called * steps)
    study.commit("new", values[FIRST:-1] + np.where(is_wrong, -0.1, 0.9) * steps)
    assert study.end(values)[2] == gates
    assert ("FAIL direction" in " ".join(study.desk.run("score", "trial", "--gates").output.split())) == bool(gates)
