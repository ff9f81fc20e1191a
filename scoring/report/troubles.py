"""What is wrong with an open live study, and who can mend it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from ledger.client.own_secrets import OwnSecrets
from ledger.entries.sealing import Opened, secrets_of, show_rounds, still_sealed
from ledger.entries.state import State
from ledger.entries.verdicts import awaited
from ledger.times import SECOND
from ledger.trust.evidence import NEVER
from ledger.wording import counted, listed, quoted

from .margins import ModelStatus, StudyProgress, last_overdue
from .opened_rounds import rounds_to_be_open

if TYPE_CHECKING:
    from .study_status import StudyStatus

BEFORE_LAST_DEADLINE = ("registered", "running")
_WRITE_TAKES = 10 * SECOND  # after that, a commit with no cosignature is no longer on its way to one
_MOST_NAMED = 5


class Trouble(Struct, frozen=True, kw_only=True):
    """Something that is wrong now. Its `id` is the same for as long as it lasts, though its `text` may change."""

    id: str  # its kind, and then the names of what it concerns, joined by slashes
    text: str
    can_act: bool = True  # someone can still mend it


class StudyTroubles:
    """Finds the troubles of one study. `found` is its status, complete but for them."""

    def __init__(self, found: "StudyStatus", progress: StudyProgress, state: State, secrets: OwnSecrets | None) -> None:
        self._found, self._progress, self._state, self._secrets = found, progress, state, secrets
        self._design, self._history = progress.design, progress.history
        # A referee who chose exploratory evidence knows that no candidate can be eligible.
        self._is_exploratory = bool(self._design.exploratory or self._history.life.looks)
        to_be_open = rounds_to_be_open(self._design, progress.now) if self._design.by_round else 0
        due_to_open = still_sealed(state, self._design, to_be_open)
        self._silent, self._unopened = {*found.reveals_due, *due_to_open}, still_sealed(state, self._design)

    def _trouble(self, kind: str, text: str, *subjects: str, can_act: bool = True) -> Trouble:
        name = self._design.name
        return Trouble(id="/".join((kind, name, *subjects)), text=f"{name}: {text}", can_act=can_act)

    def of_model(self, status: ModelStatus) -> Iterator[Trouble]:
        yield from self._of_rounds(status)
        yield from self._of_seals(status)
        model, margin = status.model, status.margin
        prospect = next((each for each in self._found.prospects if each.candidate == model), None)
        if prospect and not (prospect.can_be_eligible or self._is_exploratory):
            text = f"{model} can no longer be eligible. {prospect.reason}"
            yield self._trouble("ruled-out", text, model, can_act=False)
        if prospect and prospect.can_be_eligible and self._progress.lacks_second_source(model):
            lack = (
                "its second sources have too many gaps" if self._history.second_sources else "it has no second source"
            )
            text = (
                f"{model} cannot be eligible while its own team supplies the outcomes and {lack}. An oracle who owns "
                "no candidate should log them too, and name its dataset with `ledger outcomes second`."
            )
            # A team that works alone has nobody to ask, and its job must not fail for ever.
            yield self._trouble("no-second-source", text, model, can_act=bool(self._history.second_sources))
        if margin and margin.keys_left < 0:
            yield self._trouble("margin-spent", f"the margin of {model} is {margin.summary()}.", model, can_act=False)
        elif margin and 4 * margin.keys_left < margin.keys_allowed and self._found.stage in BEFORE_LAST_DEADLINE:
            text = f"the margin of {model} is nearly spent: {margin.summary()}."
            yield self._trouble("margin-low", text, model, can_act=False)

    def _of_rounds(self, status: ModelStatus) -> Iterator[Trouble]:
        """Yield a model's lost or uncosigned rounds. Each lasts until the next deadline, so that someone sees it."""
        schedule, now, model = self._design.schedule, self._progress.now, status.model
        last = status.last_round if now <= schedule.last_deadline + schedule.calendar.step else None
        due, before = status.next_round, f"before the deadline, {self._found.next_deadline}"
        if due and due.state in ("failed", "ineligible"):
            retry = f" Commit a forecast {before}." if due.state == "failed" else ""
            text = f"{model} is {due.state} in the round now due, {due.origin}.{retry}"
            yield self._trouble("round-lost", text, model)
        elif last and last.keys_in < last.keys:
            word = "missing" if last.state == "partly_in" else last.state
            share = f", in {last.keys - last.keys_in:,} of {last.keys:,} keys" if self._design.by_round else ""
            yield self._trouble("round-lost", f"{model} is {word} at the newest origin, {last.origin}{share}.", model)
        if due and due.state == "not_cosigned" and abs(now - self._history.commits[model].logged_at[-1]) > _WRITE_TAKES:
            text = f"the forecast of {model} for {due.origin} is not cosigned. Run `ledger anchor` {before}."
            yield self._trouble("not-cosigned", text, model)
        elif last and last.state == "not_cosigned":
            text = f"the forecast of {model} for {last.origin} was not cosigned by its deadline."
            yield self._trouble("not-cosigned", text, model)

    def _of_seals(self, status: ModelStatus) -> Iterator[Trouble]:
        design, model, secrets = self._design, status.model, self._secrets
        if model in self._silent:
            yield self._trouble(
                "sealed",
                f"{model} is still sealed where it should be open. {status.team} should run `ledger reveal --due`.",
                model,
            )
        if shut := [each.unopened for each in secrets_of(self._state, design, model)[:-1] if each.unopened]:
            rounds = " and ".join(show_rounds(design, each) for each in shut)
            text = (
                f"{model} lost the sealing secret of its rounds of {rounds}. If it turns up, {status.team} should run "
                f"`ledger reveal --study {design.name} --secret FILE`."
            )
            yield self._trouble("secret-lost", text, model, can_act=False)
        if broken := int((self._history.commits[model].opened == Opened.BROKEN).sum()):
            text = f"the keys that {status.team} revealed do not open {counted(broken, 'commit')} of {model}."
            yield self._trouble("does-not-open", text, model, can_act=False)
        is_needed = self._found.stage in BEFORE_LAST_DEADLINE or model in self._unopened
        if design.sealed and is_needed and secrets and (fault := secrets.fault(design, model)):
            going_on = " A new secret would let it go on, but lose its unopened rounds." if design.by_round else ""
            yield self._trouble("secret", f"this machine cannot open {model}: {fault}.{going_on}", model)

    def of_everyone(self) -> Iterator[Trouble]:
        if absent := self._progress.outcomes_blocking():
            text = (
                f"the outcomes of {counted(absent, 'key')} are overdue, which blocks every candidate unless they come."
            )
            yield self._trouble("outcomes-missing", text)
        elif absent := self._progress.outcomes_skipped():
            text = f"the oracle skipped the outcomes of {counted(absent, 'key')}, which counts against every candidate."
            text += " It should log them if they exist."
            # They may not exist, and a job must not fail for ever.
            yield self._trouble("outcomes-skipped", text, can_act=False)

    def of_referee(self) -> Iterator[Trouble]:
        found, design, history = self._found, self._design, self._history
        if found.stage == "registered" and design.quorum.threshold and history.registration_witnessed_at == NEVER:
            text = "its registration lacks its quorum. Run `ledger anchor` before the first origin."
            yield self._trouble("registration", text)
        is_hopeless = not any(each.can_be_eligible for each in found.prospects)
        if found.stage in BEFORE_LAST_DEADLINE and is_hopeless and not self._is_exploratory:
            text = f"no candidate can be eligible, so consider `ledger study withdraw {found.name}` and a new study."
            yield self._trouble("no-candidate", text)
        if found.stage in ("running", "closing") and (quiet := self._quiet_series()):
            names = listed(map(quoted, quiet[:_MOST_NAMED])) + (" and more" if quiet[_MOST_NAMED:] else "")
            text = f"the outcomes of {len(quiet):,} of its {found.series_count:,} series have stopped: {names}."
            yield self._trouble("series-quiet", text)
        if found.stage == "awaiting" and not found.reveals_due:
            yield self._trouble("awaiting", f"it awaits {next(awaited(self._state, design))}.")
        if found.stage == "ready":
            referee = history.life.registration.by
            yield self._trouble("ready", f"it is ready. {referee} should run `ledger score {found.name} --publish`.")

    def _quiet_series(self) -> list[str]:
        """Return the series that are still being forecast, and lack an overdue value that others have."""
        design, progress = self._design, self._progress
        if not design.keys.series[1:] or (row := last_overdue(design, progress.now) - design.history_start) < 0:
            return []
        has_value = ~np.isnan(self._history.outcomes.grid(design, "latest")[row:]).all(axis=0)
        is_forecast = progress.planned[max(progress.due - 1, 0)].reshape(design.keys.cube[1:]).any(axis=1)
        return [design.keys.series[place] for place in np.flatnonzero(is_forecast & ~has_value & has_value.any())]
