"""What a scoring method consists of, and the registry from which a study's method is taken."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.progress import Progress
from ledger.study.rows import Flags, Floats

from . import paired
from .comparisons import Comparison, Losses, Stakes
from .gates import CountGate, Counts, Gate, StatisticGate
from .losses import Forecast
from .observations import Observations

# Gives each baseline's forecasts, and how often each member of the pool was the strongest.
Baselines = Callable[[Observations, Design], tuple[Mapping[str, Forecast], dict[str, int]]]


class Tests(Protocol):
    """A study's tests, once they have been run."""

    def results(self) -> list[Comparison]:
        """Return one result for each test of the family, in its order."""

    def results_with_ties(
        self,
        candidates: Sequence[str],
        unproven: Mapping[str, Flags],
        endpoints: Sequence[str],
        stakes: Stakes | None = None,
    ) -> list[Comparison]:
        """Return the results if, on these endpoints, some candidates could at best tie where a model is unproven.

        With `stakes`, an unscored key is a tie, and their primary loss at each horizon is that much more in all.
        """


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a study is judged. Once a verdict names a method, nothing that the method decides may change."""

    name: str
    baselines: Baselines
    # Whether each round is in each stratum. The first stratum is "all".
    strata: Callable[[Observations, Design], dict[str, Flags]]
    # One model's losses by endpoint. The endpoint "point" holds the primary loss.
    losses: Callable[[Forecast, Floats, Design], Mapping[str, Floats]]
    # Both lists of gates are in the order in which they decide.
    finding_gates: Callable[[Design], Sequence[Gate]]
    evidence_gates: Callable[[Design], Sequence[Gate]]
    # The rest serves a method that tests one family, once. One that has no such `tests` is judged look by look.
    tests: Callable[[Design, Mapping[str, Flags], Mapping[str, Losses], Progress], Tests] | None = None
    # Whether an endpoint can ever be tested against a model at a horizon. A test that cannot gates nothing.
    can_run: Callable[[str, str, int | None], bool] = lambda endpoint, model, horizon: True
    # Where the batches start and end, given the number of rounds and the block length.
    batch_edges: Callable[[int, int], list[int]] = paired.batch_edges
    # Whether a comparator's own losses, in a stratum, let a blocked test apply. One that cannot gates nothing.
    can_apply: Callable[[Comparison, Losses, Flags, Design], bool] = lambda test, losses, stratum, design: True

    def gated_endpoints(self, design: Design) -> list[str]:
        """Return the endpoints that a gate reads. The primary test is made of the point tests."""
        gates = (*self.finding_gates(design), *self.evidence_gates(design))
        named = (gate.endpoint for gate in gates if isinstance(gate, StatisticGate))
        return list(dict.fromkeys("point" if name == "primary" else name for name in named))

    def failed_counts(self, design: Design, counts: Counts) -> dict[str, CountGate]:
        """Return the count gates that these counts fail, by name. It needs no test, so status and planning use it."""
        gates = (*self.finding_gates(design), *self.evidence_gates(design))
        return {gate.name: gate for gate in gates if isinstance(gate, CountGate) and not gate.passes(counts)}


METHODS: dict[str, Method] = {}
_BUILT_IN = ("moving_block", "every_gate")  # modules beside this one, each of which registers a method


def register_method(method: Method) -> Method:
    """Register a method and return it. Raises ValueError if its name is taken."""
    if METHODS.setdefault(method.name, method) is not method:
        raise ValueError(f"a method is already named {method.name}")
    return method


def method_of(design: Design) -> Method:
    """Return the method that a study names. Raises RefusedError if this release does not have it."""
    for module in _BUILT_IN:
        import_module(f".{module}", __package__)
    if design.method not in METHODS:
        raise RefusedError(f"{design.name} uses the method {design.method}, which this release lacks")
    return METHODS[design.method]
