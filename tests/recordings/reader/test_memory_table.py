import subprocess
import sys
from datetime import date, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from edge_diag.errors import UserError
from edge_diag.recordings import arrow_conversion
from edge_diag.recordings.reader import memory_table, read_recording, read_table
from edge_diag.recordings.recording import ReadOptions

ROW_COUNT = 12
ROWS = np.arange(ROW_COUNT)
TIMES = pd.date_range("2026-10-25 00:10", periods=ROW_COUNT, freq="1200250ms")
LEVELS = np.random.default_rng(0).normal(50, 10, ROW_COUNT)


def make_frame(**columns):
    return pd.DataFrame({"time": TIMES, "level": LEVELS} | columns)


def assert_same_data(actual, expected):
    for field in ("names", "modalities", "states", "clock"):
        assert getattr(actual, field) == getattr(expected, field), field
    for field in ("time_s", "values", "labels"):
        assert_array_equal(getattr(actual, field), getattr(expected, field), field, strict=True)


CASES = {
    "naive timestamps": (make_frame(), {}),
    "naive timestamps with timezone": (make_frame(), {"timezone": "America/Bogota"}),
    "zoned timestamps": (make_frame(time=TIMES.tz_localize("UTC").tz_convert("Europe/Madrid")), {}),
    "text timestamps": (make_frame(time=TIMES.strftime("%d.%m.%Y %H:%M:%S")), {}),
    "missing timestamp": (make_frame(time=TIMES.floor("s").where(ROWS != 3)), {}),
    "unix time": (make_frame(time=1_790_000_000_000 + 500 * ROWS), {}),
    "compact integer time": (make_frame(time=20260316135900 + ROWS), {}),
    "elapsed time": (make_frame(time=ROWS / 4), {}),
    "date and time columns": (
        make_frame(time=[time(8, row) for row in ROWS], date=date(2026, 3, 16)),
        {},
    ),
    "time fields": (
        pd.DataFrame({"Year": 2026, "Month": 3, "Day": 1, "Hour": 8, "Min": ROWS, "x": LEVELS}),
        {},
    ),
    "newest first": (make_frame()[::-1], {}),
    "no time column": (make_frame().drop(columns="time"), {}),
    "period": (make_frame().drop(columns="time"), {"period_s": 2.0}),
    "booleans": (make_frame(run=ROWS > 4, trip=pd.array([True, None, False] * 4)), {}),
    "categoricals": (
        make_frame(
            mode=pd.Categorical(["auto", None, " Manual"] * 4, ["unused", " Manual", "auto"]),
            state=pd.Categorical(["normal"] * 6 + ["leak"] * 5 + [None]),
        ),
        {},
    ),
    "nulls": (
        make_frame(flow=[np.nan, np.inf, 2.5] * 4, count=pd.array([1, None, 3] * 4), spare=None),
        {},
    ),
    "empty row": (pd.DataFrame({"a": [1, np.nan, 3], "b": [4, np.nan, np.nan]}), {}),
    "float32": (make_frame(level=LEVELS.astype(np.float32)), {}),
    "decimals": (make_frame(flow=[Decimal("0.35"), Decimal("12.10"), None] * 4), {}),
    "counter that resembles a date": (make_frame(total=20260316.0 + ROWS), {}),
    "numbers as text": (make_frame(flow=["1\xa0200,5", "Bad", "3,25"] * 4), {}),
    "numeric labels": (make_frame(fault=[0, 2, np.nan] * 4), {"label": "fault"}),
    "numeric categories": (make_frame(step=ROWS % 3), {"categorical_columns": ("step",)}),
    "quality": (make_frame(level_quality=[192, 192, 0] * 4, id=ROWS), {}),
    "ignored column": (make_frame(flow=LEVELS), {"ignore": ("Level",)}),
    "long format": (
        pd.DataFrame({"time": TIMES[:6].repeat(2), "tag": ["a", "b"] * 6, "value": LEVELS}),
        {},
    ),
    "paired format": (
        pd.DataFrame({"a Time": TIMES, "a ValueY": LEVELS, "b Time": TIMES, "b ValueY": ROWS}),
        {},
    ),
}


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
@pytest.mark.parametrize("case", CASES)
def test_read_table_equals_csv(tmp_path, case, convert):
    frame, options = CASES[case]
    frame.to_csv(tmp_path / "table.csv", index=False)
    expected = read_recording(tmp_path / "table.csv", ReadOptions(**options))
    assert_same_data(read_table(convert(frame), ReadOptions(**options)), expected)


@pytest.mark.parametrize(
    "index", [TIMES, TIMES.tz_localize("Asia/Tokyo"), pd.RangeIndex(0, 24, 2, name="time_s")]
)
def test_read_table_takes_time_from_pandas_index(tmp_path, index):
    frame = pd.DataFrame({"level": LEVELS}, index=index)
    frame.to_csv(tmp_path / "table.csv")
    recording = read_table(frame)
    assert recording.time_s is not None
    assert_same_data(recording, read_recording(tmp_path / "table.csv"))


def test_read_table_drops_row_numbers_of_filtered_frame():
    assert read_table(make_frame().iloc[[0, 3, 7, 9]]).names == ("level",)


def test_read_table_reads_durations_as_elapsed_seconds():
    durations = pd.to_timedelta(ROWS * 500, unit="ms")
    for frame in (
        pd.DataFrame({"x": LEVELS}, durations),
        pl.DataFrame({"time_ms": durations.values, "x": LEVELS}),
    ):
        recording = read_table(frame)
        assert recording.clock == "elapsed"
        assert_array_equal(recording.time_s, ROWS / 2)


def test_read_table_joins_blocks_across_arrow_chunks(monkeypatch):
    frame = make_frame(mode=pd.Categorical(["a", "b", None] * 4), flow=[1.5, np.nan] * 6)
    expected = read_table(frame)
    monkeypatch.setattr(memory_table, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(memory_table, "_MIN_BLOCK_ROWS", 5)
    table = pa.table(frame)
    assert_same_data(read_table(pa.concat_tables([table[:3], table[3:]])), expected)


def test_read_table_notes_name_row_positions():
    frame = pd.DataFrame({"a": [1, np.nan, np.inf], "b": [4, np.nan, 6]})
    empty_row_note, infinity_note = read_table(frame).notes
    assert empty_row_note.startswith("row 1: ") and "empty" in empty_row_note
    assert infinity_note.startswith("row 2: ") and "'inf'" in infinity_note


def test_read_table_ignores_unsupported_column_on_request():
    recording = read_table(make_frame(spectrum=[[1, 2]] * 12), ReadOptions(ignore=("spectrum",)))
    assert recording.names == ("level",)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (np.zeros((3, 2)), "got ndarray"),
        (pl.LazyFrame({"a": [1]}), r"call collect\(\)"),
        (pd.Series([1.0]), "cannot convert the Series"),
        (pd.DataFrame(), "no rows"),
        (make_frame()[:0], "no rows"),
        (make_frame(flow=[1.5, "Bad"] * 6), r"column flow.*astype\(str\)"),
        (make_frame(spectrum=[[1, 2]] * 12), "'spectrum' has the unsupported type list"),
        (pd.DataFrame({"x": LEVELS}, TIMES.to_period("min")), "index has the unsupported type"),
        (pl.DataFrame({"x": [1], "item": [object()]}), "'item' has the unsupported type"),
        (make_frame(Level=LEVELS), "two columns"),
        (make_frame(time=TIMES - pd.DateOffset(years=60)), "row 0: '1966-10-25 00:10:00' is not"),
    ],
)
def test_read_table_rejects_invalid_table(table, message):
    with pytest.raises(UserError, match=f"^run 7.*{message}"):
        read_table(table, source="run 7")


def test_float32_conversion_equals_shortest_decimal_text():
    rng = np.random.default_rng(0)
    any_bits = rng.integers(0, 0x7F80_0000, 20_000, dtype=np.uint32).view(np.float32)
    values = np.concatenate([any_bits, rng.normal(0, 100, 5000).round(2)], dtype=np.float32)
    assert_array_equal(
        arrow_conversion.to_floats(pa.array(values)), values.astype(str).astype(np.float64)
    )


@pytest.mark.slow
def test_read_table_imports_no_dataframe_library():
    script = r"""
import sys, pyarrow as pa, pyarrow.csv
from edge_diag.recordings.reader import read_table
text = b"time,x,on,state\n2026-03-16T08:00:00.5Z,1.5,true,a\n2026-03-16T08:00:01.5Z,,false,\n"
assert read_table(pyarrow.csv.read_csv(pa.py_buffer(text))).names == ("x", "on")
assert not {"pandas", "polars"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
