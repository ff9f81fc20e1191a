"""A ledger and the pages of its server, as plain files for any static host."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from html import unescape
from pathlib import Path
from posixpath import dirname, relpath
from urllib.parse import parse_qs, urljoin, urlsplit

from ledger import times
from ledger.client.book import Ledger
from ledger.client.listing import heading_at
from ledger.client.static_files import HEAD, write_log
from ledger.entries.anchors import anchored_size
from ledger.errors import RefusedError
from ledger.files import check_parent
from ledger.ingest.trust_files import File
from ledger.progress import Progress, unwatched
from ledger.server.pages import ENTRIES_A_PAGE, MOST_BODY_BYTES, Search, entry_and_receipt
from ledger.store.snapshot import Snapshot
from ledger.witness.peers import Peers

from .api import warned
from .report.site import Site

REDRAWN = 250  # the newest entries' pages, which may since have gained a cosignature or been revealed
_A_FOLDER = 1000  # entries, so that a commit changes only small folders


@dataclass(frozen=True)
class WrittenSite:
    """The site's `folder`, the `size` of its log, and the files that `changed`."""

    folder: Path
    size: int
    changed: list[Path]
    attention: tuple[str, ...]


def write_site(
    book: Ledger, folder: File, *, pages: bool = True, full: bool = False, progress: Progress = unwatched
) -> WrittenSite:
    """Verify a ledger, and bring a folder of plain files up to date with it. Anyone who can read them has the log.

    Without `pages`, only the log is written. With `full`, the pages of old entries are drawn again too. Raises
    RefusedError if the folder holds another site, and ForkError if it holds entries that this ledger lacks.
    """
    files, site = _Files(Path(folder).expanduser()), Site(book)
    witnesses = book.access.usual_witnesses
    # These come first, so that they link to no entry that the site lacks.
    summaries = dict(_summaries(site)) if pages else {}
    with book.trusted_log(progress=progress) as trusted:
        snapshot, attention = trusted.verified.snapshot, warned(book, trusted)
        files.changed += write_log(snapshot, files.folder, witnesses)
        if pages:
            # A study that has just got its verdict may have been sealed until now.
            full = full or any(path.endswith("/report") and not files.has(path) for path in summaries)
            _draw_entries(files, site, snapshot, Peers(dict.fromkeys(witnesses, "")), full, progress)
        size = snapshot.size()
    for path, page in summaries.items():
        files.write_page(path, page)
    files.write(".nojekyll", b"")  # or GitHub Pages would treat the files as sources
    return WrittenSite(files.folder, size, files.changed, attention)


def _summaries(site: Site) -> Iterator[tuple[str, str]]:
    overview = site.overview(now := times.now())
    for name in overview.studies:
        yield f"/studies/{name}", site.study(name, now)
    for name in overview.published:
        yield f"/studies/{name}/report", site.report(name)
    yield "/", overview.index


def _draw_entries(
    files: "_Files", site: Site, snapshot: Snapshot, peers: Peers, full: bool, progress: Progress
) -> None:
    """Draw the new entries in order, so that an interrupted run goes on where it stopped."""

    def draw_list(path: str, start: int, stop: int) -> None:
        headings = [heading_at(snapshot, each, MOST_BODY_BYTES) for each in reversed(range(start, stop))]
        is_newest, older = path == "/entries", f"entries?before={start}" if start else None
        search = Search(None, (), (), None if is_newest else "entries", older)
        files.write_page(path, site.entries(headings, size if is_newest else 0, search), shares_style=True)

    size = snapshot.size()
    drawn = 0 if full else bisect_left(range(size), True, key=lambda index: not files.has(f"/entries/{index}"))
    for index in range(max(drawn - REDRAWN, 0), size):
        shown, receipt = entry_and_receipt(snapshot, index, peers)
        kept = files.folder / (name := _file_of(f"/entries/{index}/receipt"))
        if anchored_size(snapshot.state) <= index < drawn - 1 and kept.is_file():
            receipt = kept.read_bytes()  # a new one would only have a newer checkpoint
        files.write(name, receipt)
        files.write_page(f"/entries/{index}", site.entry(shown, receipt, size), shares_style=True)
        if (index + 1) % ENTRIES_A_PAGE == 0:
            draw_list(f"/entries?before={index + 1}", index + 1 - ENTRIES_A_PAGE, index + 1)
        progress("Drawing", index + 1, size)
    draw_list("/entries", max(size // ENTRIES_A_PAGE - 1, 0) * ENTRIES_A_PAGE, size)


class _Files:
    def __init__(self, folder: Path) -> None:
        check_parent(folder)
        taken = any((folder / name).exists() for name in ("index.html", "entries", "studies"))
        if folder.is_file() or (taken and not (folder / HEAD).exists()):
            raise RefusedError(f"{folder} holds something that `ledger site` did not write; choose another folder")
        self.folder, self.changed = folder, list[Path]()

    def has(self, path: str) -> bool:
        return (self.folder / _file_of(path)).exists()

    def write(self, name: str, content: bytes) -> None:
        path = self.folder / name
        if not (path.is_file() and path.read_bytes() == content):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            self.changed.append(path)

    def write_page(self, path: str, page: str, *, shares_style: bool = False) -> None:
        """Write the page that a server has at `path`, with links to files. Users' text is escaped, so has no tags."""
        name = _file_of(path)

        def relative(target: str) -> str:
            return relpath(f"/{target}", f"/{dirname(name)}")

        def link(found: re.Match[str]) -> str:
            target, mark, fragment = unescape(found[1]).partition("#")
            return f'<a href="{relative(_file_of(urljoin(path, target)))}{mark}{fragment}"'

        page = re.sub('<a href="([^"#:][^":]*)"', link, page)
        if shares_style and (style := re.search("<style>(.*?)</style>", page, re.DOTALL)):
            self.write(sheet := f"style-{sha256(style[1].encode()).hexdigest()[:8]}.css", style[1].encode())
            page = page.replace(style[0], f'<link rel="stylesheet" href="{relative(sheet)}">', 1)
            page = page.replace("style-src ", "style-src 'self' ", 1)
        self.write(name, page.encode())


def _file_of(path: str) -> str:
    """Return the file for a server's path. A static host has no filters, so those lead to the list of all entries."""
    parts = urlsplit(path)
    match parts.path.strip("/").split("/"), parse_qs(parts.query).get("before"):
        case ["entries"], [before]:
            return f"entries/{(int(before) - 1) // _A_FOLDER}/before-{before}.html"
        case ["entries", index, *receipt], _:
            return f"entries/{int(index) // _A_FOLDER}/{index}.{'tlog-proof' if receipt else 'html'}"
        case ["studies", study, "report"], _:
            return f"studies/{study}/report.html"
    return f"{parts.path}/index.html".lstrip("/")
