"""Running a team's model for each round of a live study. What is already in is always read from the ledger."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Unpack

import numpy as np

from ledger import times
from ledger.client.access import Landed
from ledger.client.book import Ledger
from ledger.client.committing import Commitment
from ledger.client.drafts import Draft, View
from ledger.client.keywords import check_text
from ledger.client.local import FileAccess
from ledger.entries.base import Body
from ledger.entries.design import Design
from ledger.entries.forecasts import FAILED, FINAL, Forecasts, attempts_array
from ledger.entries.models import MODELS
from ledger.entries.rulings import WITHDRAWALS, is_published
from ledger.entries.sources import outcomes_record, self_supplied
from ledger.errors import RefusedError, UnavailableError, VerificationError
from ledger.ingest.forecasts.attempts import ForecastFile
from ledger.ingest.options import ForecastOptions
from ledger.running.forecaster import Forecaster, Output, Predictor, Trying, command_for, live_design, planned_keys
from ledger.running.known_outcomes import KnownOutcomes
from ledger.running.processes import CommandError
from ledger.running.service import Service, Serving, split_serving
from ledger.running.timetable import Timetable, Window, duration
from ledger.running.unsent_outputs import UnsentOutputs
from ledger.study.rows import Ints, declared
from ledger.times import END_OF_TIME, HOUR, MINUTE, SECOND, show_instant
from ledger.witness.peers import need_of_study
from ledger.wording import counted, listed

ONE_SHOT_PATIENCE = 10 * MINUTE  # for an outcome, for a model that fails, and for the ledger or its witnesses


class Running(Trying, Serving, total=False):
    wait: float | None
    early: float | None


def run_model(book: Ledger, predictor: Predictor, study: str, model: str, **how: Unpack[Running]) -> tuple[str, ...]:
    """As a team, commit a model's forecast in each round of a live study, and return after the last reveal.

    `predictor` is a command, a function of a `Task`, or a function's place as "model.py:predict". The result says what
    still needs attention. Raises RefusedError at the start if the study, the model or the signing key will not do.
    """
    check_text(study=study, model=model)
    serving, rest = split_serving(how)
    limit = duration("--time-limit", rest.pop("time_limit", None), 0.1)
    wait, early = (duration(f"--{name}", rest.pop(name, None)) for name in ("wait", "early"))
    service = Service(book, f"run {study} {model}", **serving)
    if early is not None and not service.once:
        raise RefusedError("--early is only for --once")
    forecaster = Forecaster(*command_for(predictor), model, ForecastOptions(model=model, **rest), service.folder)
    runner = _Runner(book, study, forecaster, service, limit, wait)
    attention = service.run((lambda: runner.one_shot(early or 0)) if service.once else runner.step)
    book.warn(attention, depth=3)
    return attention


@dataclass
class _Round:
    """What this process has done about an open round."""

    due: int = 0  # when to look at it again
    began: int = 0
    tries: int = 0
    failing_since: int = END_OF_TIME
    printed: bytes | None = None  # kept until the ledger has taken it
    asked: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the keys that may be taken from it
    reason: str = ""
    is_declared: bool = False
    is_cosigned: bool = False


class _Runner:
    timetable: Timetable
    known: KnownOutcomes
    unsent: UnsentOutputs

    def __init__(
        self, book: Ledger, study: str, forecaster: Forecaster, service: Service, limit: int | None, wait: int | None
    ) -> None:
        self.book, self.study, self.forecaster, self.service = book, study, forecaster, service
        self.model, self._limit, self._wait = forecaster.model, limit, wait
        self.rounds = defaultdict[int, _Round](lambda: _Round(began=times.now()))
        self._patience = ONE_SHOT_PATIENCE if service.once else END_OF_TIME
        self._horizon = END_OF_TIME  # a round that opens later is left to the next run
        self._announced: int | None = None

    @property
    def design(self) -> Design:
        return self.timetable.design

    def one_shot(self, early: int) -> None:
        """Finish each round that is open, or that opens within `early`, and return."""
        self._horizon, failing_since = times.now() + early, END_OF_TIME
        while True:
            try:
                wake, failing_since = self.step(), END_OF_TIME
            except UnavailableError as error:
                if failing_since == END_OF_TIME:
                    failing_since = times.now()
                    self.service.report(f"Trying again: {error}.")
                deadlines = [self.design.schedule.deadline(round_) for round_ in self.rounds]
                if times.now() >= min(max(deadlines, default=END_OF_TIME), failing_since + self._patience):
                    raise
                self.service.sleep_until(times.now() + SECOND)
                continue
            if wake is None or (wake > self._horizon and all(x.due == END_OF_TIME for x in self.rounds.values())):
                return
            self.service.sleep_until(wake)

    def step(self) -> int | None:
        """Do the most urgent thing, and return when there will be another."""
        # This view is remembered, or a server could show the model a fork and then take its forecast in the true log.
        with self.book.access.view(self.study) as view:
            self._read_study(view)
            now, schedule = times.now(), self.design.schedule
            has_verdict = is_published(view.state, self.study)
            is_over = has_verdict or bool(WITHDRAWALS.get(view.state, self.study))
            closed, opened = schedule.rounds_due(now), self.timetable.rounds_opened(min(now, self._horizon))
            open_rounds = range(0) if is_over else range(closed, opened)
            if closed and not is_over and all(len(self._lacking(view, each)) for each in {closed - 1, *open_rounds}):
                self.service.alerts.start("round", f"The round of {self._origin(closed - 1)} closed incomplete.")
            # A first try comes before a retry, or a model that hangs in one round could starve the next.
            ready = [each for each in open_rounds if self.rounds[each].due <= now]
            urgent = min(ready, key=lambda x: self.rounds[x].tries > 0 and not self.rounds[x].printed, default=None)
            lacking = np.zeros(0, np.int64) if urgent is None else self._lacking(view, urgent)
            self.known.catch_up(view)
        # Only now is the view remembered. Before, a fork could have had an output dropped, and so drawn again.
        for round_ in self.rounds.keys() - open_rounds:
            del self.rounds[round_]
        self.unsent.keep_only(open_rounds)
        if urgent is not None:
            self._serve(urgent, lacking)
            return 0
        wakes = [now + HOUR, *(each.due for each in self.rounds.values())]
        # A commit that is near opens what is due, and a reveal before it would use up a witness's turn.
        if any(x.due < END_OF_TIME and schedule.deadline(round_) < now + HOUR for round_, x in self.rounds.items()):
            return min(wakes)
        if not self._reveal():
            wakes.append(now + MINUTE)
        elif has_verdict or now >= self.timetable.end:
            self.service.report(f"{self.study} needs nothing more from {self.model}.")
            return None
        if opened < len(schedule) and not is_over:
            opens = self.timetable.window(opened).opens
            wakes.append(opens if opens <= self._horizon else END_OF_TIME)
            if self._announced != opens and all(each.due == END_OF_TIME for each in self.rounds.values()):
                self._announced = opens
                self.service.report(f"The round of {self._origin(opened)} opens at {show_instant(opens)}.")
        return min(wakes if now >= self.timetable.end else [*wakes, self.timetable.end])

    def _read_study(self, view: View) -> None:
        member = self.book.access.member_in(view.state, "team")
        self.timetable = Timetable(live_design(view, self.study, self.model, member), self._limit, self._wait)
        if not hasattr(self, "known"):
            # What a commit will need is refused now, and not at the first deadline.
            if self.design.sealed and not self.design.by_round:
                self.book.access.keyring.sealing_secret()
            if isinstance(self.book.access, FileAccess):
                _ = self.book.access.log_key
            if self._is_champion and self._wait != 0:
                self._check_oracle()
            self.unsent = UnsentOutputs(self.service.folder, self.design.sha256)
            self.known = KnownOutcomes(self.design, self.service.folder / "outcomes.npz")

    def _check_oracle(self) -> None:
        """Refuse to feed a champion from a rival. Only the whole log proves who owns what."""
        with self.book.access.snapshot() as log:
            oracle, rivals = (
                outcomes_record(log.state, self.design.dataset).owner,
                self_supplied(log.state, self.design),
            )
            if rivals and oracle != MODELS.require(log.state, self.model).owner:
                raise RefusedError(
                    f"{oracle} owns {listed(rivals)} and supplies the outcomes, so it could mislead the champion. Have "
                    f"{self.model} read the series from a source of its own, and pass --wait 0"
                )

    def _origin(self, round_: int) -> str:
        return self.design.calendar.show(self.design.schedule.origin(round_))

    def _lacking(self, view: View, round_: int) -> Ints:
        """Return the keys of a round that have no attempt, or only a declared failure."""
        keys, width = planned_keys(self.design, round_), self.design.keys.per_round
        cells = attempts_array(view.state, self.design, self.model).read(round_ * width, width)
        return keys.compress(np.frombuffer(cells, np.uint8)[keys % width] & FINAL == 0)

    def _serve(self, round_: int, lacking: Ints) -> None:
        state, window, now = self.rounds[round_], self.timetable.window(round_), times.now()
        if not len(lacking):
            self.service.alerts.end("round")
        if not len(lacking) or state.is_declared:
            self._get_cosigned(round_, window)
        elif state.printed is not None:
            self._commit_output(round_, window)
        elif state.tries and now >= min(window.tries_end, state.failing_since + self._patience):
            self._declare(round_, lacking)
        elif state.tries or self._can_start(round_, window, lacking):
            # A first try that starts late still gets half of what is left.
            left = max(window.tries_end - now, 0 if state.tries else (window.deadline - now) // 2)
            # A draw stands for all its keys, since only the server says which are lacking.
            state.tries, state.asked = state.tries + 1, self._informed(window, planned_keys(self.design, round_))
            for keys, printed in self.unsent.of_round(round_):
                if np.isin(keys, lacking).any():
                    state.asked, state.printed = keys, printed
                    return
                state.asked = np.setdiff1d(state.asked, keys)
            if not np.isin(state.asked, lacking).any():
                reason = f"the ledger lacked the {self._newest(window)}"
                self._failed(round_, window, Output(None, reason, "a champion needs it, unless it has --wait 0"))
                return
            try:
                limit = min(window.time_limit, left)
                state.printed = self.forecaster.run(self.design, round_, self.known, limit, self.service.check_stop)
            except CommandError as error:
                self._failed(round_, window, Output(None, f"the model {error}"))
            except OSError as error:
                self._failed(round_, window, Output(None, "the model's input could not be saved", error.strerror or ""))
            else:
                self._commit_output(round_, window)

    def _can_start(self, round_: int, window: Window, lacking: Ints) -> bool:
        """Tell whether the newest outcome is in, or has been waited for long enough."""
        state, keys, now = self.rounds[round_], self.design.keys, times.now()
        wanted = np.isin(np.arange(len(keys.series)), keys.series_place(lacking))
        if self._wait == 0 or self.known.has_arrived(window.newest, wanted):
            self.service.alerts.end("outcomes")
            return True
        outcome = self._newest(window)
        until = min(window.wait_ends, END_OF_TIME if self._wait else state.began + self._patience)
        if now >= until:
            then = "the champion forecasts only once it has" if self._is_champion else "the model runs without"
            self.service.alerts.start("outcomes", f"The oracle or the log is late, so {then} the {outcome}.")
            return True
        if not state.due:
            self.service.report(f"Waiting for the {outcome}, until {times.show_second(until)}.")
        state.due = min(now + window.pause, until)
        return False

    def _informed(self, window: Window, keys: Ints) -> Ints:
        """Return the keys to forecast now. An operator could weaken a champion by holding its newest outcomes back."""
        if self._wait == 0 or not self._is_champion:
            return keys
        return keys.compress(np.isin(self.design.keys.series_place(keys), self.known.series_at(window.newest)))

    @property
    def _is_champion(self) -> bool:
        return self.model == self.design.champion

    def _newest(self, window: Window) -> str:
        return f"outcome of {self.design.calendar.show(window.newest)}"

    def _commit_output(self, round_: int, window: Window) -> None:
        state, printed = self.rounds[round_], self.rounds[round_].printed or b""
        self.unsent.keep(round_, state.asked, printed)
        with self.book.access.view(self.study) as view:
            # Read again, because the team may have committed by hand while the model ran.
            lacking = np.intersect1d(self._lacking(view, round_), state.asked)
            output = self.forecaster.read(printed, self.design, view, lacking, self.known) if len(lacking) else None
        if output and output.read:
            self._commit(round_, output.read, "Committed")
        state.printed = None
        self.unsent.keep(round_, np.setdiff1d(state.asked, lacking), printed)  # only the server says that those are in
        if output and (not output.read or len(output.read.rows[self.model]) < len(lacking)):
            self._failed(round_, window, output)

    def _failed(self, round_: int, window: Window, output: Output) -> None:
        state, now = self.rounds[round_], times.now()
        state.reason, state.failing_since = output.reason, min(state.failing_since, now)
        backoff = min(SECOND << min(state.tries - 1, 20), 10 * window.pause)
        state.due = min(now + backoff, window.tries_end)
        detail = f": {output.detail.rstrip('. ')}" if output.detail else ""
        problem = f"Try {state.tries} for {self._origin(round_)} failed, because {output.reason}{detail}."
        self.service.report(problem)
        if state.tries > 1:
            self.service.alerts.start("round", problem)

    def _declare(self, round_: int, lacking: Ints) -> None:
        state = self.rounds[round_]
        rows = declared(FAILED, state.reason, self.design.schedule.origin(round_), self.design)
        self.service.alerts.start("round", f"The round of {self._origin(round_)} failed, because {state.reason}.")
        failures = ForecastFile({self.model: rows.take(np.isin(rows.keys, lacking))}, {})
        self._commit(round_, failures, "Declared a failure at")
        state.is_declared, state.failing_since = True, END_OF_TIME

    def _commit(self, round_: int, read: ForecastFile, verb: str) -> None:
        self.rounds[round_].is_cosigned = False
        landed = Commitment(self.book.access, read, self.study, self.forecaster.options, {}, may_replace=False).land(
            None
        )
        keys = counted(len(read.rows[self.model]), "key")
        self.service.report(f"{verb} {keys} of {self._origin(round_)}, in entry {landed.index}.")
        for note in landed.notes:
            self.service.report(note)
        lack = self._lack(landed)
        self.rounds[round_].is_cosigned = not self._lacks_quorum(landed)
        if self.design.quorum.threshold and self._lacks_quorum(landed):  # now, since a server can prevent a second look
            self.service.alerts.start("cosigning", " ".join(landed.attention))
        others = " ".join(text for text in landed.attention if not lack or lack not in text)
        self.service.alerts.update({"commit": others} if others else {}, "commit")

    def _get_cosigned(self, round_: int, window: Window) -> None:
        """Ask again for the receipt of the round's newest entry, which has the witnesses asked again."""
        state, width = self.rounds[round_], self.design.keys.per_round

        def newest(view: View, signing: object) -> Draft:
            for position in reversed(
                attempts_array(view.state, self.design, self.model).writers(round_ * width, width)
            ):
                if self._is_of_round(view.entry(position).body, round_):  # one that needs no quorum would hide a fork
                    return Draft(position)
            raise VerificationError(f"table state: it lists no entry with an attempt for {self._origin(round_)}")

        if not state.is_cosigned and len(planned_keys(self.design, round_)):
            landed = self.book.access.write("team", newest)
            if self._lacks_quorum(landed):
                state.failing_since = min(state.failing_since, now := times.now())
                self.service.alerts.start("cosigning", " ".join(landed.attention))
                state.due = END_OF_TIME if now >= state.failing_since + self._patience else now + window.pause
                return
        self.service.alerts.end("cosigning")
        state.due = END_OF_TIME

    def _is_of_round(self, body: Body, round_: int) -> bool:
        design, width = self.design, self.design.keys.per_round
        items = body.attempts if isinstance(body, Forecasts) and body.study_sha256 == design.sha256 else ()
        starts = ((x, round_ * width - design.keys.first_of(design.origin_named(x.first_origin))) for x in items)
        return any(x.model == self.model and at >= 0 and x.marks[at : at + width].strip(".") for x, at in starts)

    def _lacks_quorum(self, landed: Landed) -> bool:
        """In a study with no quorum, any attention may mean that the operator's own witnesses are lacking."""
        return bool(landed.attention) and (landed.witnessed_at is None or not self.design.quorum.threshold)

    def _lack(self, landed: Landed) -> str:
        """Return how a write says that its study's quorum is lacking."""
        if not landed.attention:
            return ""
        with self.book.access.view(self.study) as view:
            need = need_of_study(view.state, landed.body, landed.time, landed.index)
        return need.lack(landed.index) if need else ""

    def _reveal(self) -> bool:
        """Open what is due, and tell whether that worked. A refusal must not get in the way of the next round."""
        try:
            if self.study in self.book.reveals_due():
                self.service.report(f"Revealed what was due, in entry {self.book.reveal(self.study).index}.")
        except RefusedError as error:
            self.service.alerts.start("reveal", f"{self.study} is still sealed: {error}.")
            return False
        self.service.alerts.end("reveal")
        return True
