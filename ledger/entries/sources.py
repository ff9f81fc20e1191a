"""The entry that gives a study a second source of outcomes, where a contestant supplies the first."""

from typing import ClassVar

from ledger.entries.base import ANYONE, AdmissionContext, Body, Name
from ledger.entries.datasets import DATASETS, Dataset, series_of
from ledger.entries.design import Design
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES, Extent
from ledger.entries.rulings import is_published
from ledger.entries.state import Record, Register, State
from ledger.entries.studies import design_of
from ledger.errors import NotAllowedError, RefusedError
from ledger.tlog.canonical import Count, Sha256
from ledger.wording import listed, quoted

MAX_SOURCES = 3  # of one member in one study; each costs every reader one more scoring of the study


class SecondSource(Body, frozen=True, omit_defaults=True):
    """Names a dataset, or a series of hourly closes, on which an eligible finding of a live study must hold too."""

    kind = "source"
    role = "oracle"
    since: ClassVar[int] = 3

    study: Name
    study_sha256: Sha256
    number: Count
    dataset: Name
    series: str | None = None  # the dataset's name for the study's only series, if that is another

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        if not self_supplied(state, design):
            raise RefusedError(f"{self.study} needs no second source: it is not live, or its oracle owns no candidate")
        # A verdict of the old method never read one, so a later source can still clear its doubt.
        if is_published(state, self.study) and not design.is_legacy:
            raise RefusedError(f"{self.study} has its verdict, and nothing logged after that counts")
        owner = outcomes_record(state, self.dataset).owner
        if context.member not in (owner, ANYONE):
            raise NotAllowedError(f"{self.dataset} belongs to {owner}, and this key is {context.member}'s")
        if owned := _candidates_of(state, design, owner):
            raise NotAllowedError(f"{owner} owns {listed(owned)}, and a second source's member must own no candidate")
        if not design.by_round:
            SERIES.require(state, self.dataset)
        self.series_for(state, design)
        earlier = [each.body.dataset for each in SOURCES.run(state, self.study) if each.owner == owner]
        if self.dataset in earlier or len(earlier) == MAX_SOURCES:
            raise RefusedError(f"a member may give a study {MAX_SOURCES} second sources at most, and each once")
        SOURCES.append(state, self.study, self.number, context)

    def series_for(self, state: State, design: Design) -> tuple[str, ...]:
        """Return the dataset's names for the study's series. Raises RefusedError if it lacks one.

        Only the author may say that one stands for another, since the operator chooses which ones the dataset has yet.
        """
        names, wanted = series_of(state, self.dataset), design.keys.series
        if len(wanted) > 1 and (self.series is not None or not names):
            raise RefusedError(f"the study {design.name} has several series, and one cannot stand for them")
        if not names and self.series is None:  # hourly closes, which have no other name
            return (self.dataset,)
        wanted = wanted if self.series is None else (self.series,)
        if absent := set(wanted).difference(names):
            remedy = ". Name the one that stands for it with --series" * (len(wanted) == 1 and self.series is None)
            raise RefusedError(
                f"{self.dataset} has no series {quoted(min(absent))} for the study {design.name}{remedy}"
            )
        return wanted

    def describe(self) -> str:
        return f"for {self.study}: {self.dataset}" + (f", series {quoted(self.series)}" if self.series else "")


SOURCES = Register("source", SecondSource)


def outcomes_record(state: State, dataset: str) -> Record[Extent] | Record[Dataset]:
    """Return the owner and newest entry of a dataset, or of a series of hourly closes. Raises NotFoundError."""
    return SERIES.get(state, dataset) or DATASETS.require(state, dataset)


def self_supplied(state: State, design: Design) -> list[str]:
    """Return the candidates of a live study whose owner also supplies its outcomes."""
    return _candidates_of(state, design, outcomes_record(state, design.dataset).owner) if design.is_live else []


def _candidates_of(state: State, design: Design, member: str) -> list[str]:
    return [name for name in design.candidates if MODELS.require(state, name).owner == member]
