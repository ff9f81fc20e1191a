"""Every model's predictions and losses at every key of a study."""

from collections.abc import Mapping, Sequence

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.study.history import Commit

from .attempts import Standing, committed_predictions, derived_predictions
from .methods import method_of
from .observations import Observations


class Analysis:
    """The arrays behind a verdict, by round and horizon. Models come in the study's order, and then the baselines."""

    def __init__(self, design: Design, closes: Closes, commits: Mapping[str, Sequence[Commit]]) -> None:
        self.design, self.method = design, method_of(design)
        self.observed = observed = Observations.of(closes, design)
        self.outcomes = outcomes = observed.outcomes(observed.origins)
        self.strata = self.method.strata(observed, design)
        baselines, self.strongest = self.method.baselines(observed, design)
        self.standing = {model: Standing.of(each, design) for model, each in commits.items()}
        self.predictions = {
            model: committed_predictions(each, design, observed, outcomes) for model, each in self.standing.items()
        } | {name: derived_predictions(forecast, outcomes) for name, forecast in baselines.items()}
        self.losses = {
            model: self.method.losses(each.forecast, outcomes, design) for model, each in self.predictions.items()
        }
