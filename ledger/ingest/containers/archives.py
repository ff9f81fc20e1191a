"""gzip and zip, unpacked within a limit."""

import gzip
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from ledger.errors import RefusedError
from ledger.ingest.containers.grids import MAX_UNPACKED_BYTES, check_unpacked, read_as
from ledger.ingest.sources import read_past
from ledger.ingest.tables import some_of


def gunzip(data: bytes) -> bytes:
    with read_as("gzip"), gzip.open(BytesIO(data)) as file:
        unpacked = read_past(file, MAX_UNPACKED_BYTES)
    check_unpacked(len(unpacked))
    return unpacked


def unzip(data: bytes) -> bytes:
    """Return the one file in an archive. A workbook is returned as it is."""
    with read_as("zip"), ZipFile(BytesIO(data)) as archive:
        if "[Content_Types].xml" in archive.namelist():
            return data
        files = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(files) != 1:
            raise RefusedError(f"it is an archive of {some_of(files)}; unpack it, and give one table")
        check_members(archive, MAX_UNPACKED_BYTES)
        with archive.open(files[0]) as file:
            return file.read(MAX_UNPACKED_BYTES)


def check_members(archive: ZipFile, limit: int) -> None:
    check_unpacked(sum(member.file_size for member in archive.infolist()), limit)
    # The other methods are unpacked in one step, whatever size the archive declares.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
        raise RefusedError("it is a zip that does not use deflate; unpack it first")
