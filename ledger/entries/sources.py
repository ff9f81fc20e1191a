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


class SecondSource(Body, frozen=True):
    """Names a dataset, or a series of hourly closes, on which an eligible finding of a live study must hold too."""

    kind = "source"
    role = "oracle"
    since: ClassVar[int] = 3

    study: Name
    study_sha256: Sha256
    number: Count
    dataset: Name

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
        names = series_in(state, design, self.dataset)
        earlier = [each.body.dataset for each in SOURCES.run(state, self.study) if each.owner == owner]
        if self.dataset in earlier or len(earlier) == MAX_SOURCES:
            raise RefusedError(f"a member may give a study {MAX_SOURCES} second sources at most, and each once")
        SOURCES.append(state, self.study, self.number, context)
        if names != design.keys.series and DATASETS.get(state, self.dataset):  # which may gain more series later
            state.put(_stand_in_row(design, self.dataset), names[0].encode())

    def describe(self) -> str:
        return f"for {self.study}: {self.dataset}"


SOURCES = Register("source", SecondSource)


def outcomes_record(state: State, dataset: str) -> Record[Extent] | Record[Dataset]:
    """Return the owner and newest entry of a dataset, or of a series of hourly closes. Raises NotFoundError."""
    return SERIES.get(state, dataset) or DATASETS.require(state, dataset)


def self_supplied(state: State, design: Design) -> list[str]:
    """Return the candidates of a live study whose owner also supplies its outcomes."""
    return _candidates_of(state, design, outcomes_record(state, design.dataset).owner) if design.is_live else []


def series_in(state: State, design: Design, dataset: str) -> tuple[str, ...]:
    """Return the names that another dataset has for a study's series. Raises RefusedError if it lacks one.

    They are the same names, except that a dataset's only series stands for a study's only one. It still does if
    the dataset gains others once it is that study's second source.
    """
    if stand_in := state.get(_stand_in_row(design, dataset)):
        return (stand_in.decode(errors="replace"),)
    names, wanted = series_of(state, dataset) or (dataset,), design.keys.series
    if len(names) == len(wanted) == 1:
        return names
    if absent := set(wanted).difference(names):
        raise RefusedError(f"{dataset} has no series {quoted(min(absent))}, which the study {design.name} needs")
    return wanted


def _stand_in_row(design: Design, dataset: str) -> str:
    return f"source-series/{design.name}/{dataset}"


def _candidates_of(state: State, design: Design, member: str) -> list[str]:
    return [name for name in design.candidates if MODELS.require(state, name).owner == member]
