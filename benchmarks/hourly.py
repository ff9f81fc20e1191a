"""Ledgers that grew one entry at a time, as a contest's does.

Each entry goes through the real writer and its rules. Only the clock is made up, and the waits for the disk and the
witness's network are left out, so that years take minutes.
"""

import struct
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
from workloads import HISTORY, HORIZONS, Workload

from ledger.entries.anchors import Anchor
from ledger.entries.base import Body
from ledger.entries.datasets import DATASETS, Observations
from ledger.entries.forecasts import Attempts, Forecasts
from ledger.entries.outcomes import Outcomes
from ledger.entries.sealing import ForecastsV3, Opening, Reveal, RevealV3, RoundOpening, Seal
from ledger.entries.studies import design_of
from ledger.keys import PrivateKey, public_key
from ledger.store.snapshot import Snapshot
from ledger.store.writer import Submission, Tip, Writer
from ledger.times import DAY, HOUR, MINUTE, SECOND, moment_at, now
from ledger.tlog.cosignature import cosign
from ledger.tlog.note import COSIGNER, VerifierKey

MODELS = 10
_ENTRIES_A_TRANSACTION = 20_000
Witness = tuple[VerifierKey, PrivateKey]


def unwitnessed(folder: Path, entries: int, spare_origins: int) -> Workload:
    """A backtest with one small entry for each model and origin, but for the last few origins."""
    origins = entries // MODELS
    workload = Workload(folder, origins + spare_origins, MODELS - 1)
    if workload.is_new:
        _append(workload, ((body, 0) for body in _Teams(workload).forecasts(origins)), None)
    return workload.finished()


def contest(kept: Path, origins: int, version: int = 1) -> Workload:
    """A shadow study, sealed and witnessed, with each close logged as it came. Beside it is a backtest of a month."""
    witness = PrivateKey.generate()
    named = VerifierKey("witness", public_key(witness), COSIGNER)
    workload = Workload(kept / f"contest-{origins}-v{version}", origins, MODELS - 1, [named.text], version)
    if workload.is_new:
        _append(workload, _contest_entries(workload), (named, witness))
        workload.register("small", 720, 1, phase="backtest")
        for model in workload.models[:2]:
            workload.commit_file(model, 0, 720, study="small")
        workload.run("verify")
    return workload.finished()


def published(contest: Workload) -> Workload:
    """A copy of a contest, with its verdict."""
    folder = contest.folder.with_name(f"{contest.folder.name}-published")
    workload = contest.copied_to(folder, keeps=(folder / "published").exists())
    if not (folder / "published").exists():
        workload.run("score bench --publish")
        (folder / "published").touch()
    return workload


def running(kept: Path, origins: int, elapsed: int) -> Workload:
    """A shadow study under version 3, in which two models had committed so many rounds when today began."""
    first = now() // DAY * (DAY // HOUR) - elapsed
    workload = Workload(kept / f"running-{first}", origins, 1, [], 3, last_origin=first + origins - 1)
    if workload.is_new:
        _append(workload, islice(_contest_entries(workload), elapsed * (1 + len(workload.models))), None)
    return workload.finished()


class _Teams:
    """Makes the entries of a workload's models, as their clients would."""

    def __init__(self, workload: Workload) -> None:
        with workload.open() as book, book.access.view() as view:
            self.design, secret = design_of(view.state, "bench"), book.access.keyring.sealing_secret()
            self._seals = {model: Seal(view.log, self.design, model) for model in workload.models}
        self._workload, self._keys = workload, {model: seal.key(secret) for model, seal in self._seals.items()}

    def forecasts(self, origins: int) -> Iterator[Forecasts]:
        workload, design = self._workload, self.design
        values = np.stack([workload.values(0, origins).reshape(origins, -1) for _ in workload.models], axis=1)
        for origin, by_model in zip(workload.origins.tolist(), values, strict=False):
            ended = design.keys.rounds_ended(origin * HOUR + MINUTE)
            for model, row in zip(workload.models, by_model, strict=True):
                attempts = Attempts(model, moment_at(origin * HOUR), "v" * len(HORIZONS), row.tobytes())
                if design.sealed:
                    attempts = self._seals[model].close(attempts, self._keys[model])
                fields = "bench", design.sha256, (attempts,)
                openings = (self._opening(model, ended - 1),) if design.by_round and ended else ()
                yield ForecastsV3(*fields, openings) if design.by_round else Forecasts(*fields)

    def reveal(self) -> Body:
        design = self.design
        if design.by_round:
            return RevealV3(
                "bench", design.sha256, tuple(self._opening(m, len(design.schedule) - 1) for m in self._keys)
            )
        return Reveal("bench", design.sha256, tuple(Opening(model, key.secret) for model, key in self._keys.items()))

    def _opening(self, model: str, round_: int) -> RoundOpening:
        seal, key = self._seals[model], self._keys[model]
        return RoundOpening(model, seal.id_of(key), round_, seal.key_at(key, round_).secret)


def _contest_entries(workload: Workload) -> Iterator[tuple[Body, int]]:
    teams, first = _Teams(workload), int(workload.origins[0])
    with workload.open() as book, book.access.view() as view:
        dataset = DATASETS.get(view.state, "s")
    forecasts = teams.forecasts(len(workload.origins))
    for hour, close in enumerate(workload.closes[HISTORY:].tolist(), first):
        if dataset:
            known, cells = dataset.body, (struct.pack("<q", hour * HOUR // SECOND), struct.pack("<d", close))
            number = known.entries + hour - first
            yield Observations("s", number, known.domain, known.calendar, ("s",), *cells), hour * HOUR
        else:
            yield Outcomes.of("s", {hour: close}), hour * HOUR
        for body in islice(forecasts, len(workload.models)):
            yield body, hour * HOUR + MINUTE
    yield teams.reveal(), teams.design.cutoff


def _append(workload: Workload, entries: Iterator[tuple[Body, int]], witness: Witness | None) -> None:
    with workload.open() as book, closing(Writer(workload.path, book.access.keyring.log_key)) as writer:
        key = book.access.key
        with writer.transaction() as (snapshot, tip):
            _cosign(snapshot, tip, witness)
        while lot := list(islice(entries, _ENTRIES_A_TRANSACTION)):
            with writer.transaction() as (snapshot, tip):
                for body, time in lot:
                    tip.append(snapshot, Submission.sign(body, tip.log, key), time)
                    _cosign(snapshot, tip, witness)


def _cosign(snapshot: Snapshot, tip: Tip, witness: Witness | None) -> None:
    if witness:
        note = tip.checkpoint.note + cosign(tip.checkpoint.text, *witness, tip.chain.time)
        anchor = Anchor(tip.chain.size, tip.chain.size, note.decode(), (witness[0].text,))
        tip.append(snapshot, Submission.sign(anchor, tip.log, tip.log_key), 0)
