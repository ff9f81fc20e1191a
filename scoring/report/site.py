"""The pages that a server shows. None but the report of a published study holds a score."""

from collections.abc import Sequence
from itertools import islice

import msgspec

from ledger.client.book import Ledger
from ledger.client.listing import Description, Heading
from ledger.server.pages import Overview
from ledger.study.life import lives_of

from .rendering import render
from .status import ledger_status
from .study_status import STAGES

_ROWS_SHOWN = 48


class Site:
    def __init__(self, book: Ledger) -> None:
        self._book = book

    def overview(self, now: int) -> Overview:
        with self._book.trusted_log() as trusted:
            status = ledger_status(trusted, now, in_use=self._book.access.usual_witnesses)
            found, log = list(lives_of(trusted.verified).values()), trusted.verified.log
        studies = list(zip(status.studies, found, strict=True))
        shared = {"status": status, "log": log, "STAGES": STAGES}
        return Overview(
            index=render("studies.html", studies=studies, **shared),
            studies={life.name: render("study.html", study=study, life=life, **shared) for study, life in studies},
            published={life.name for life in found if life.verdict},
            lives=msgspec.json.encode(found),
        )

    def report(self, study: str) -> str:
        from .document import report_page  # matplotlib is slow to import
        from .scored import score_study

        with self._book.trusted_log() as trusted:
            scored = score_study(trusted, study)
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
