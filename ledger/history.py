"""One study's part of a verified log: all that the scorer may read."""

from collections import defaultdict
from dataclasses import dataclass

from ledger.kinds.base import Entry
from ledger.kinds.forecasts import Attempts, Forecasts
from ledger.kinds.outcomes import Closes, Outcomes
from ledger.kinds.plans import Plan
from ledger.kinds.studies import Design, Study
from ledger.progress import Progress, unwatched
from ledger.storage.snapshot import Snapshot
from ledger.times import hour_of
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.verification import verify


@dataclass(frozen=True)
class History:
    log: VerifierKey
    checkpoint: Checkpoint
    design: Design
    closes: Closes
    attempts: dict[str, list[Attempts]]  # by model, oldest first
    other_studies: list[Plan]


def read_history(snapshot: Snapshot, study: str, progress: Progress = unwatched) -> History:
    """Verify the whole log, keeping what concerns one study from the very bytes that were checked."""
    collector = _Collector(study)
    verified = verify(snapshot, observe=collector.observe, progress=progress)
    design = Design.of(verified.state, study)
    return History(
        log=verified.log,
        checkpoint=verified.checkpoint,
        design=design,
        closes=collector.closes[design.plan.series],
        attempts={model: collector.attempts[model] for model in design.plan.models},
        other_studies=collector.other_studies,
    )


class _Collector:
    def __init__(self, name: str) -> None:
        self._name = name
        self._study: Study | None = None
        self.closes: defaultdict[str, Closes] = defaultdict(dict)
        self.attempts: defaultdict[str, list[Attempts]] = defaultdict(list)
        self.other_studies: list[Plan] = []

    def observe(self, entry: Entry) -> None:
        match entry.body:
            case Forecasts() as forecasts if forecasts.study == self._name:
                for attempts in forecasts.attempts:
                    self.attempts[attempts.model].append(attempts)
            case Outcomes() as outcomes if not self._study or outcomes.series == self._study.plan.series:
                self._add_closes(outcomes)
            case Study() as study if study.plan.name == self._name:
                self._study = study
            case Study() as study:
                self.other_studies.append(study.plan)

    def _add_closes(self, outcomes: Outcomes) -> None:
        """The first close of an hour stands, and none may join the span that registration hashed."""
        frozen_through = hour_of(self._study.prices_through) if self._study else -1
        closes = self.closes[outcomes.series]
        for hour, close in outcomes.by_hour().items():
            if hour > frozen_through:
                closes.setdefault(hour, close)
