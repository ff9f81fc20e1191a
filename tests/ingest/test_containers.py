import gzip
import json
import resource
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ledger.errors import RefusedError
from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from support.desk import START, random_walk
from support.exports import bars_of, tickers_of, write_price_files
from support.fuzz import spliced

CLOSES = random_walk(6)
BARS = bars_of(CLOSES)
FLAT = BARS.reset_index(names="time")
LOCAL = FLAT.assign(time=FLAT.time.dt.tz_convert("Asia/Kolkata"))
NAIVE = FLAT.assign(time=FLAT.time.dt.tz_localize(None))
TICKERS = tickers_of(BARS, "BTC-USD", "ETH-USD")
LISTS = [[(hour - 1) * 3_600_000, *bar] for hour, bar in zip(CLOSES, BARS.to_numpy().tolist(), strict=True)]


def saved(write, **options):
    write(file := BytesIO(), **options)
    return file.getvalue()


def zipped(members, method=ZIP_DEFLATED):
    with ZipFile(file := BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(table, **options):
    return saved(lambda file: pyarrow.parquet.write_table(table, file, store_schema=False, **options))


def feather(table, codec="zstd"):
    with pa.ipc.new_file(file := BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=codec)) as writer:
        writer.write(table)
    return file.getvalue()


def workbook_with(part, change):
    with ZipFile(BytesIO(saved(NAIVE.to_excel))) as book:
        return zipped({name: change(book.read(name)) if part in name else book.read(name) for name in book.namelist()})


@pytest.fixture
def read(desk):
    def read(source, **options):
        source = desk.file("table", source) if isinstance(source, str | bytes) else source
        return read_prices(source, PriceOptions(label="open", **options)).closes

    return read


SOURCES = {
    "pandas": lambda: LOCAL,
    "pandas, an index of times": lambda: BARS,
    "pandas, a named index": lambda: LOCAL.set_index("time"),
    "pandas, objects": lambda: LOCAL.astype(object),
    "pandas, categories": lambda: FLAT.astype(str).astype("category"),
    "pandas, nullable": lambda: FLAT.convert_dtypes(),
    "pandas, no names": lambda: pd.DataFrame(np.array(LISTS)),
    "polars": lambda: pl.from_pandas(LOCAL.assign(symbol="BTC")),
    "polars, categories": lambda: pl.from_pandas(FLAT.astype(str)).cast(pl.Categorical),
    "arrow": lambda: pa.table(BARS),
    "dicts": lambda: LOCAL.to_dict("records"),
    "lists": lambda: LISTS,
    "csv, an index of times": BARS.to_csv,
    "csv, a counting index": FLAT.to_csv,
    "csv, no names": lambda: pd.DataFrame(LISTS).to_csv(index=False),
    "csv, from numpy": lambda: saved(lambda file: np.savetxt(file, LISTS, delimiter=",")),
    "tsv": lambda: BARS.to_csv(sep="\t"),
    "parquet": lambda: saved(BARS.to_parquet),
    "parquet, polars": lambda: saved(pl.from_pandas(LOCAL.assign(symbol="BTC")).write_parquet),
    "parquet, delta": lambda: parquet(
        pa.table(FLAT.astype(str)), use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY"
    ),
    "feather, polars": lambda: saved(pl.from_pandas(FLAT.astype(str)).write_ipc, compression="zstd"),
    "json lines": lambda: (
        "\ufeff" + FLAT.to_json(orient="records", lines=True, date_format="iso").replace("\n", "\r\n\n")
    ),
    "json lines of lists": lambda: "\n".join(map(json.dumps, LISTS)),
    "json, columns": lambda: json.dumps(FLAT.astype(str).to_dict("list")),
    "json, an index of times": lambda: BARS.to_json(date_format="iso"),
    "json, split": lambda: BARS.to_json(orient="split", date_format="iso"),
    "json, table": lambda: FLAT.to_json(orient="table"),
    "json.gz": lambda: gzip.compress(json.dumps(LISTS).encode()),
    "zip": lambda: zipped({"bars.csv": BARS.to_csv(), "__MACOSX/._bars.csv": "x"}),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_container_gives_the_same_closes(read, name):
    assert read(SOURCES[name]()) == CLOSES


@pytest.mark.parametrize(
    "make",
    [
        lambda: NAIVE,
        lambda: NAIVE.to_dict("records"),
        lambda: pl.from_pandas(NAIVE),
        lambda: saved(NAIVE.to_parquet),
        lambda: saved(NAIVE.to_excel, startrow=3, startcol=2),
        lambda: workbook_with("sheet1", lambda xml: xml.replace(b'ref="A1:G7"', b'ref="A1:G3"')),
        lambda: saved(NAIVE.assign(date=NAIVE.time.dt.date, time=NAIVE.time.dt.time).to_excel),
        lambda: pl.from_pandas(NAIVE).with_columns(date=pl.col("time").dt.date(), time=pl.col("time").dt.time()),
        lambda: FLAT.assign(time=[FLAT.time[0], *NAIVE.time[1:]]),
    ],
)
def test_a_typed_time_without_a_zone_is_not_taken_for_utc(read, make):
    with pytest.raises(RefusedError, match="--timezone"):
        read(make())
    assert read(make(), timezone="UTC") == CLOSES


@pytest.mark.parametrize("frame", [TICKERS, TICKERS.swaplevel(axis=1).sort_index(axis=1)])
@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame,
        lambda frame: frame.reset_index(),
        lambda frame: frame.to_csv(),
        lambda frame: frame.to_csv().replace("\n", "\r\r\n").replace(",", ", "),
        lambda frame: frame.rename_axis(None).to_csv(),
        lambda frame: frame.reset_index().to_csv(),
        lambda frame: frame.reset_index().to_csv(index=False),
        lambda frame: saved(frame.to_parquet),
        lambda frame: saved(frame.tz_localize(None).to_excel),
    ],
)
def test_one_of_several_tickers_has_to_be_chosen(read, frame, save):
    with pytest.raises(RefusedError, match="BTC-USD, ETH-USD; choose one with --select"):
        read(save(frame), timezone="UTC")
    assert read(save(frame), timezone="UTC", select="BTC-USD") == CLOSES


@given(st.floats(1e-300, 1e300))
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_no_container_loses_a_digit(read, close):
    rows = [{"time": datetime(2024, 1, 1, tzinfo=UTC), "close": close}]
    table = pa.Table.from_pylist(rows)
    for source in (rows, table, table.to_pandas(), parquet(table), feather(table), json.dumps(rows, default=str)):
        assert read(source) == {START + 1: close}


def test_a_nanosecond_past_the_hour_is_not_lost(read):
    late = FLAT.assign(time=FLAT.time + pd.Timedelta(1, "ns"))
    for source in (late, saved(late.to_parquet), late.to_dict("records")):
        with pytest.raises(RefusedError, match=r"row 1, time.*not a whole hour"):
            read(source)


def far_cell():
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = 1
    return saved(book.save)


def shared_text(rows=1000):
    return pa.table({"time": pa.DictionaryArray.from_arrays([0] * rows, ["x" * 2**20]), "close": [1.0] * rows})


def understated():
    """Its footer gives 300 MiB of text as a few bytes."""

    def varint(number):
        return bytes(2 * number >> shift & 0x7F | 0x80 * (shift < 28) for shift in range(0, 35, 7))

    data = parquet(shared_text(300), use_dictionary=False, compression="zstd", write_statistics=False)
    group = pyarrow.parquet.read_metadata(BytesIO(data)).row_group(0)
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    footer = data[start:]
    for size in (group.total_byte_size, group.column(0).total_uncompressed_size):
        assert varint(size) in footer
        footer = footer.replace(varint(size), varint(500))
    return data[:start] + footer


def test_a_parquet_file_that_understates_its_size_is_not_unpacked(read, monkeypatch):
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "iter_batches")
    with pytest.raises(RefusedError, match="unpacks to more than the limit"):
        read(understated())


def zeros(rows):
    return pa.table(dict.fromkeys(["time", "close"], pa.chunked_array([np.zeros(10**6)] * (rows // 10**6))))


FAULTS = {
    "gzip bomb": (lambda: gzip.compress(bytes(2**20)) * 2000, "unpacks to more than the limit"),
    "zip bomb": (lambda: zipped({"a": bytes(2**28 + 1)}), "unpacks to more than the limit"),
    "workbook bomb": (lambda: workbook_with("styles", lambda xml: xml + b" " * 2**26), "limit of 64 MiB"),
    "sparse workbook": (far_cell, "past the limit"),
    "parquet, many rows": (lambda: parquet(zeros(21_000_000)), "past the limit"),
    "parquet, shared text": (lambda: parquet(shared_text()), "unpacks to more than the limit"),
    "feather bomb": (lambda: feather(zeros(17_000_000), "lz4"), "unpacks to more than the limit"),
    "feather, shared text": (lambda: feather(shared_text()), "unpacks to more than the limit"),
    "empty lines": (lambda: b"time,close" + b"\n" * 21_000_000, "past the limit"),
    "many values": (lambda: b"[" + b"[]," * 6_000_000 + b"[]]", "past the limit"),
    "sparse records": (lambda: json.dumps([{f"c{n}": 1} for n in range(4000)]), "past the limit"),
    "many columns": (lambda: "time,close" + ",x" * 5000, "4,096 columns"),
    "nesting": (lambda: "[" * 100_000, "nests too deeply"),
    "cut gzip": (lambda: gzip.compress(BARS.to_csv().encode())[:-9], "cannot be read as gzip"),
    "cut parquet": (lambda: saved(BARS.to_parquet)[:-9], "cannot be read as Parquet"),
    "cut workbook": (lambda: saved(NAIVE.to_excel)[:-99], "cannot be read as zip"),
    "bzip2 in a zip": (lambda: zipped({"a": "b"}, ZIP_BZIP2), "unpack it first"),
    "two files": (lambda: zipped({"a.csv": "", "b.csv": ""}), "archive of a.csv, b.csv"),
    "old workbook": (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1", "save it as .xlsx"),
    "utf-16": (lambda: json.dumps(LISTS).encode("utf-16"), "UTF-16"),
    "a field twice": (lambda: '{"time": 1}\n{"close": 1, "close": 2}', "line 2: the field 'close' appears twice"),
    "cut json lines": (lambda: '{"time": 1}\n\n{"close": 1', "line 3.*ends too early"),
    "two tables": (lambda: json.dumps({"a": LISTS, "b": LISTS}), "several tables: a, b; choose"),
    "lists in cells": (lambda: pa.table({"time": [[1]], "close": [1]}), "column time is of the type list"),
    "no rows": (lambda: FLAT[:0], "no rows"),
    "no rows in parquet": (lambda: saved(FLAT[:0].to_parquet), "no rows"),
    "a dict of columns": (lambda: FLAT.to_dict("list"), "a list of dicts"),
    "no table": (lambda: 7, "give a path"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_damaged_or_oversized_container_is_refused_with_the_cause(read, name):
    make, message = FAULTS[name]
    with pytest.raises(RefusedError, match=message):
        read(make())


@pytest.mark.parametrize(("name", "code"), [(None, 0), ("gzip bomb", 2), ("zip bomb", 2), ("nesting", 2)])
def test_under_a_memory_cap_a_small_file_is_read_and_a_bomb_is_refused(desk, name, code):
    desk.run("init")
    file = desk.file("table", FAULTS[name][0]() if name else "closed_at,close\n2024-01-01T01:00:00Z,1\n")
    capped = partial(resource.setrlimit, resource.RLIMIT_DATA, (900 << 20, 900 << 20))
    process = desk.spawn("outcomes", "add", file, "--series=s", preexec_fn=capped)
    said = process.communicate()[1]
    assert process.returncode == code, said


GOOD = [SOURCES[name]() for name in ("parquet", "feather, polars", "json lines", "json, split", "json.gz", "zip")]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([*GOOD, TICKERS.to_csv(), json.dumps(LISTS)]).flatmap(spliced))
def test_a_mangled_container_gives_sound_closes_or_a_refusal(read, content):
    with suppress(RefusedError):
        assert all(0 < close < np.inf for close in read(content, timezone="UTC").values())


def test_reading_a_file_imports_neither_pandas_nor_polars(desk):
    write_price_files(desk.folder, CLOSES)
    (desk.folder / "coingecko.json").unlink()  # it needs options of its own
    BARS.assign(symbol="BTC").to_parquet(desk.folder / "bars.parquet")
    desk.file("book.xlsx", saved(NAIVE.to_excel))
    desk.file("gaps.csv", 'Date;Time;Close\n31.03.2024;1:00 PM;"1 000,5"\n\n31.03.2024;2:00 PM;\n')
    script = """if True:
        import pathlib, sys
        from ledger.ingest.bars import PriceOptions, Selection, read_prices
        for path in pathlib.Path().iterdir():
            read_prices(path, PriceOptions(label="open", timezone="UTC"), shared=Selection("BTC-USD"))
        print(sorted({"pandas", "polars"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", script], cwd=desk.folder, text=True) == "[]\n"
