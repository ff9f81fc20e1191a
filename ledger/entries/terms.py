"""The numbers and names in a protocol document that the ledger acts on."""

from dataclasses import dataclass
from typing import Any

from ledger.errors import RefusedError
from ledger.wording import listed, quoted

CHAMPION = "production_champion_frozen_at_preregistration"
PERSISTENCE = "persistence_origin_price"
SEASONAL_NAIVE = "seasonal_naive_24h_exact_hour"
STRONGEST_SIMPLE = "strongest_simple_baseline_selected_on_training_only"
SIMPLE_BASELINES = (PERSISTENCE, SEASONAL_NAIVE, "drift_24h", "drift_7d", "ema_return_24h", "ar1")
BASELINES = (*SIMPLE_BASELINES, STRONGEST_SIMPLE)
COMPARATORS = (CHAMPION, *BASELINES)

# The methods of a study under these terms. Formats 1 and 2 have only the first.
MOVING_BLOCK_V1, MOVING_BLOCK_V2 = METHODS = "moving-block/v1", "moving-block/v2"
# Hours of history that the method reads: before a training origin, and for a baseline's quantiles.
WARM_UP_HOURS = 169
QUANTILE_WINDOW = 720


@dataclass(frozen=True)
class ProtocolTerms:
    sha256: str
    version: str
    instrument: str
    horizons: tuple[int, ...]
    quantiles: tuple[float, ...]  # empty without intervals
    comparators: tuple[str, ...]
    pool: tuple[str, ...]
    minimum_pairs: int
    minimum_blocks: int
    effect_floor: float
    block_length: int
    replicates: int
    alpha: float
    seed: int
    schema_version: int = 1

    @classmethod
    def of(cls, document: dict[str, Any]) -> "ProtocolTerms":
        """Return the terms of a document that fits the schema, which lets 24.0 stand for 24.

        Raises RefusedError if a comparator cannot be computed.
        """
        comparisons = document["estimands"]["comparisons"]
        minimum = document["sampling"]["minimum_effective_sample"]
        uncertainty = document["uncertainty"]
        if STRONGEST_SIMPLE in comparisons["required"] and "simple_baseline_pool" not in comparisons:
            raise RefusedError(f"the comparator {STRONGEST_SIMPLE} needs a simple_baseline_pool")
        return cls(
            sha256=document["protocol_sha256"],
            version=document["protocol_version"],
            instrument=document["market"]["instrument"],
            horizons=tuple(map(int, document["horizons_hours"])),
            quantiles=tuple(document["estimands"].get("interval", {}).get("quantiles", ())),
            comparators=_computable(comparisons["required"], COMPARATORS, "comparator"),
            pool=_computable(comparisons.get("simple_baseline_pool", []), SIMPLE_BASELINES, "pool baseline"),
            minimum_pairs=int(minimum["paired_origins_per_horizon"]),
            minimum_blocks=int(minimum["effective_independent_blocks_per_comparison"]),
            effect_floor=float(document["design"]["practical_effect_floor"]),
            block_length=int(uncertainty["block_length_origins"]),
            replicates=int(uncertainty["replicates"]),
            alpha=uncertainty["multiplicity"]["alpha"],
            seed=int(uncertainty["seed"]),
            schema_version=int(document["schema_version"]),
        )


def _computable(names: list[str], known: tuple[str, ...], what: str) -> tuple[str, ...]:
    for name in names:
        if name not in known:
            raise RefusedError(f"the {what} {quoted(name)} cannot be computed. These can: {listed(known)}")
    return tuple(names)
