"""The pages that a server shows. None but the report of a published study holds a score."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from ledger.api.book import Ledger
from ledger.output.listing import Description, Heading
from ledger.service.pages import Overview

from ..watching.health import ledger_status
from ..watching.studies import STAGES
from .rendering import render

_ROWS_SHOWN = 48


class Site:
    def __init__(self, book: Ledger) -> None:
        self._book = book

    def overview(self, now: int) -> Overview:
        with self._book.checked() as checked:
            status = ledger_status(checked, now, in_use=self._book.access.usual_witnesses)
            found, log = list(checked.lives.values()), checked.verified.log
        studies = list(zip(status.studies, found, strict=True))
        shared = {"status": status, "log": log, "STAGES": STAGES}
        return Overview(
            index=render("studies.html", studies=studies, **shared),
            studies={life.name: render("study.html", study=study, life=life, **shared) for study, life in studies},
            published={life.name for life in found if life.verdict},
            lives=msgspec.json.encode(found),
        )

    def report(self, study: str) -> str:
        from ..report.scored import score_study
        from .document import report_page  # matplotlib is slow to import

        with self._book.checked() as checked:
            scored = score_study(checked, study)
        return report_page(scored, is_served=True)

    def entries(self, headings: Sequence[Heading], size: int) -> str:
        return render("entries.html", headings=headings, size=size)

    def entry(self, shown: Description, receipt: bytes, size: int) -> str:
        rows = None if shown.rows is None else list(islice(shown.rows, _ROWS_SHOWN + 1))
        body = msgspec.json.format(msgspec.json.encode(shown.body)).decode() if rows is None and shown.body else None
        return render(
            "entry.html", shown=shown, rows=rows, most=_ROWS_SHOWN, body=body, receipt=receipt.decode(), size=size
        )

    def problem(self, text: str) -> str:
        return render("problem.html", text=text)
