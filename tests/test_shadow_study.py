"""A whole live study, through the commands, with real witnesses."""

import math
import random

from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.live import policy, rhythmic_closes, start_shadow

ORIGINS = 30 * 24
OUTAGE = (300, 301)


def hourly_rows(closes, offset, noise):
    """The candidate is simulated as knowing most of each move, and the champion none of it."""
    origin = FIRST_ORIGIN + offset
    for model, skill in (("old", 0), ("new", 0.9)):
        for horizon in HORIZONS:
            move = skill * math.log(closes[origin + horizon] / closes[origin]) + noise.gauss(0, 0.0003)
            price = closes[origin] * math.exp(move)
            yield forecast(offset, horizon, price, model=model, q10=price * 0.99, q50=price, q90=price * 1.01)


def test_an_honest_study_reaches_a_confirmatory_verdict_despite_a_two_hour_outage(desk, clock, new_witness):
    witnesses = [new_witness() for _ in range(3)]
    closes, noise = rhythmic_closes(ORIGINS), random.Random(1)
    document = desk.protocol()
    # Thirty days cannot put 200 pairs in every stratum.
    document["sampling"]["minimum_effective_sample"] |= {
        "paired_origins_per_horizon": 20,
        "effective_independent_blocks_per_comparison": 3,
    }
    desk.hire_oracle()
    start_shadow(desk, witnesses, ORIGINS, closes, protocol_sha256=desk.freeze(document))

    def log_prices_through(offset):
        desk.add_prices({hour: close for hour, close in closes.items() if hour <= FIRST_ORIGIN + offset})

    for offset in range(ORIGINS):
        clock.set(offset, minutes=2)
        for witness in witnesses[1:]:
            if offset == OUTAGE[0]:
                witness.stop()
            elif offset == OUTAGE[-1] + 1:
                witness.start()
        file = desk.csv("forecasts.csv", list(hourly_rows(closes, offset, noise)))
        desk.run("commit", file, "--study", "trial", code=4 if offset in OUTAGE else 0)
        if offset % 24 == 0:
            log_prices_through(offset)

    assert "after its cutoff" in desk.refused("score", "trial")
    assert "only after its cutoff" in desk.refused("reveal", "--study", "trial")
    clock.set(ORIGINS - 1 + max(HORIZONS))
    log_prices_through(ORIGINS - 1 + max(HORIZONS))
    assert "founder has not revealed" in desk.json("score", "trial")["candidates"]["new"]["reason"]
    desk.run("reveal", "--due")

    trust = "--trust", policy(desk, *witnesses, threshold=2)
    desk.run("verify", *trust)
    report = desk.json("score", "trial", *trust)
    candidate, timing = report["candidates"]["new"], report["models"]["new"]["timing"]
    assert report["evidence"] == "confirmatory"
    assert candidate["disposition"] == "eligible_for_human_review", candidate["reason"]
    assert report["log"]["identities"] == "log and witnesses"
    assert (timing["witnessed"], timing["on_the_logs_clock"]) == (4 * (ORIGINS - 2), 4 * 2)
    assert any("8 of 2,880 keys have an unproven side" in gate["reason"] for gate in candidate["gates"])
    printed = desk.run("score", "trial", "--gates").stdout
    assert "new: ELIGIBLE_FOR_HUMAN_REVIEW" in printed and "No trust policy" in printed
    assert max(map(len, printed.splitlines())) <= 80
