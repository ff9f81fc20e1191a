"""Recompute a study's first primary test from the tables of `ledger export --csv`, with the standard library alone.

Usage: python3 recompute.py FOLDER. It exits 1 unless the result is that of tests.csv.
"""

import csv
import math
import sys
from itertools import accumulate, groupby
from pathlib import Path
from statistics import fmean, quantiles


def rows(table):
    with (Path(sys.argv[1]) / f"{table}.csv").open(newline="", encoding="utf-8") as file:
        yield from csv.DictReader(file)


def student_p(t, df):
    """Two-sided, from the distribution's series in cos²θ, where tan θ = |t| / √df."""
    theta = math.atan(abs(t) / math.sqrt(df))
    term, total = math.cos(theta) ** (df % 2), 0.0
    for k in range(df % 2, df - 1, 2):
        total, term = total + term, term * math.cos(theta) ** 2 * (k + 1) / (k + 2)
    return 1 - (2 / math.pi * (theta + math.sin(theta) * total) if df % 2 else math.sin(theta) * total)


[study] = rows("study")
if "block_length" not in study:
    sys.exit("This recomputes only studies under protocol versions 1 and 2.")
n, length = int(study["origins"]), int(study["block_length"])
primaries = [row for row in rows("tests") if (row["endpoint"], row["stratum"]) == ("primary", "all")]
test = next((row for row in primaries if row["status"] == "tested"), None)
if test is None:
    sys.exit("Every primary test is blocked, so there is nothing to recompute.")

# By horizon: running totals over the origins of the paired differences, and of the pairs.
differences = {horizon: [None] * n for horizon in study["horizons"].split()}
for row in rows("paired_losses"):
    if (row["candidate"], row["comparator"]) == (test["candidate"], test["comparator"]) and row["candidate_point"]:
        difference = float(row["candidate_point"]) - float(row["comparator_point"])
        differences[row["horizon_hours"]][int(row["origin_index"])] = difference
running = [
    ([0, *accumulate(d or 0 for d in each)], [0, *accumulate(d is not None for d in each)])
    for each in differences.values()
]
difference = fmean(sums[n] / pairs[n] for sums, pairs in running)

replicates = []
for _, draws in groupby(rows("block_draws"), lambda row: row["replicate"]):
    starts = [int(row["first_origin_index"]) for row in draws]
    drawn = [[sum(totals[s + length] - totals[s] for s in starts) for totals in each] for each in running]
    if all(pairs for _, pairs in drawn):
        replicates.append(fmean(total / pairs for total, pairs in drawn))
low, *_, high = quantiles(replicates * 2 if len(replicates) == 1 else replicates, n=40, method="inclusive")
p_percentile = min(1, 2 * min(sum(r <= 0 for r in replicates), sum(r >= 0 for r in replicates)) / len(replicates))

step = length * math.ceil(math.sqrt(n // length) / 2)
batches = [(start, min(start + step, n)) for start in range(0, n, step)]
count = min(sum(pairs[b] > pairs[a] for a, b in batches) for _, pairs in running)
errors = [
    fmean((sums[b] - sums[a] - (pairs[b] - pairs[a]) * sums[n] / pairs[n]) / pairs[n] for sums, pairs in running)
    for a, b in batches
]
se = math.sqrt(count / (count - 1) * sum(e * e for e in errors))
p_value = max(p_percentile, student_p(difference / se, count - 1) if se else float(difference == 0))

print(f"primary: {test['candidate']} against {test['comparator']}")
ours = {
    "difference": difference,
    "ci_low": low,
    "ci_high": high,
    "se": se,
    "p_percentile": p_percentile,
    "p_value": p_value,
}
for name, value in ours.items():
    print(f"{name:<13}{value:>14.6g}   exported {float(test[name]):.6g}")
sys.exit(not all(math.isclose(value, float(test[name]), rel_tol=1e-6, abs_tol=1e-12) for name, value in ours.items()))
