import gzip
import re

import numpy as np
import pytest

from edge_diag.errors import UserError
from edge_diag.recordings.reader import read_recording
from tests.support.recordings import (
    CLEAN,
    HEADER,
    ROWS,
    VALID_SAMPLES,
    assert_equals_clean_sample,
    format_timestamp,
    has_note,
)

LINES = CLEAN.splitlines()


@pytest.mark.parametrize("path", VALID_SAMPLES, ids=lambda path: path.name)
def test_sample_equals_clean_sample(path):
    recording = read_recording(path)
    assert_equals_clean_sample(recording)
    assert recording.clock == "local"


VARIANTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " ; "),
    "tabs and decimal comma": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal comma": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "spaces before quotes": re.sub(r",([\w.]+)", r', "\1"', CLEAN),
    "spaces": CLEAN.replace(" ", "T").replace(",", "   "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "details": "Rig 4, night shift\nExported,2026-03-17 08:00\nRows,30\n\n" + CLEAN,
    "list of pens": "".join(f"Pen {n},Tag{n},0,100\n" for n in range(100)) + CLEAN,
    "empty rows first": ",,,\n" * 9000 + CLEAN,
    "units": "\n".join([LINES[0], "s,cm,cm,V", *LINES[1:]]),
    "groups": ",Tank 1,Tank 2,Drive\n" + CLEAN,
    "time among the units": "\n".join(
        ["Tag,level1,level2,pump", "Text,Tank 1,Tank 2,Feed pump", "Time,cm,mm,%", *LINES[1:]]
    ),
    "descriptions above tags": "\n".join(
        [",Tank 1,Tank 2,Feed pump", ",level1,level2,pump", "Time,[cm],[mm],", *LINES[1:]]
    ),
    "comment header": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "joined files": "\n".join([*LINES[:12], *LINES[:1], *LINES[8:]]),
    "totals": CLEAN + "Total,490,360,250\n",
    "end mark": CLEAN + "//END\n",
    "padding after a power cut": CLEAN + "\0" * 500,
    "index": "\n".join(f"{n - 1 if n else ''},{line}" for n, line in enumerate(LINES)),
    "remarks": "\n".join([f"{LINES[0]},Remarks", *(f"{line},checked" for line in LINES[1:])]),
    "units in cells": re.sub(r"(\d)\n", r"\1 V\n", CLEAN),
    "shuffled": "\n".join([LINES[0], *np.random.default_rng(1).permutation(LINES[1:])]),
    "ring buffer": "\n".join([LINES[0], *LINES[20:], *LINES[1:20]]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_csv_variant_equals_clean_sample(read_text, variant):
    assert_equals_clean_sample(read_text(VARIANTS[variant]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_detection_preserves_accents(read_text, encoding):
    recording = read_text("presión;T °C;state\n1,5;2;válvula\n2,5;3;válvula\n".encode(encoding))
    assert (recording.names, recording.states) == (("presión", "T °C"), ("válvula",))


def test_encoding_option_selects_code_page(read_text):
    assert read_text("a,уровень\n1,2\n".encode("cp1251"), encoding="cp1251").names == (
        "a",
        "уровень",
    )


def test_header_times_and_numbers_are_optional(read_text):
    assert read_text("1.5 2\n2.5 3\n").names == ("column1", "column2")
    assert read_text("a,b\n1,2\n1,2\n").time_s is None
    assert read_text("a,b\n1,2\n1,2\n", period_s=0.5).time_s.tolist() == [0, 0.5]
    assert read_text("symbol\nup\nup\ndown\n").values.ravel().tolist() == [0, 0, 1]
    assert read_text("level\n1,5\n2,5\n").values.ravel().tolist() == [1.5, 2.5]


def test_header_with_units_is_not_unit_row(read_text):
    assert read_text(f"Logger,Room 4,Night\ntime,T °C,RH %\n{format_timestamp(0)},1,2\n").names == (
        "T °C",
        "RH %",
    )


def test_signal_names_may_be_numbers(read_text):
    assert read_text(
        f"time,101,102\n{format_timestamp(0)},1,2\n{format_timestamp(1)},3,4\n"
    ).names == ("101", "102")


def test_wide_file_is_not_detected_as_long_format(read_text):
    recording = read_text(
        ["time,MS,sensor,value", *(f"{format_timestamp(n)},1,{n}.5,3" for n in range(5))]
    )
    assert recording.names == ("MS", "sensor", "value")


def test_ignore_option_notes_absent_column(read_text):
    recording = read_text("a,b,c\n1,2,3\n", ignore=("B", "cc"))
    assert recording.names == ("a", "c")
    assert has_note(recording, "no 'cc' to ignore")


def test_column_t_is_time_only_if_increasing(read_text):
    assert read_text("t,p\n20.5,1\n20.4,2\n20.6,3\n").names == ("t", "p")
    assert read_text("t,p\n0,1\n0.5,2\n1,3\n").time_s.tolist() == [0, 0.5, 1]


def test_select_ignores_case_and_unit(read_text):
    recording = read_text("Level [cm],PUMP\n1,2\n")
    assert recording.select(["pump", "level"]).tolist() == [[2, 1]]
    with pytest.raises(UserError, match=r"no signal 'flow'.*'PUMP'"):
        recording.select(["flow"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (",,,\n,,,\n", "is empty"),
        ("time,a\n", "no rows of values"),
        ("a,A\n1,2\n", "two columns are called 'A'"),
        (CLEAN + f"{format_timestamp(30)},1,5,2,3\n", "line 32: there are more cells than the 4"),
        (CLEAN.replace("15.85,", '"15.85,'), "line 5: a quote is opened"),
        (CLEAN + "time,level2,level1,pump\n" + LINES[1], "line 32: a second header"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "truncated"),
        (b"\xd0\xcf\x11\xe0 old", "Save it as xlsx"),
        (b"PK\x03\x04 broken", "not an xlsx workbook"),
        (CLEAN.encode("utf-16-le"), "--encoding utf-16-le"),
        ("a" * 3_000_000, "longer than 1,000,000"),
        (",".join(f"s{n}" for n in range(5001)) + "\n" + "1," * 5000 + "1", "5,000 columns"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_file_error_names_cause(read_text, content, message):
    with pytest.raises(UserError, match=message):
        read_text(content)


def test_short_row_is_noted(read_text):
    recording = read_text(CLEAN + f"{format_timestamp(30)},17.6")
    assert has_note(recording, "line 32", "fewer cells")
    assert np.isnan(recording.values[-1]).tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([f'"{",".join(row)}"' for row in [HEADER, *ROWS]], "Text to Columns"),
        (["<html><table>", *(f"<tr><td>{row[0]}</td></tr>" for row in ROWS)], "HTML"),
        (["[", *(f'{{"time": "{row[0]}", "a": {row[1]}}},' for row in ROWS), "]"], "JSON"),
    ],
)
def test_non_tabular_text_is_rejected(read_text, lines, message):
    with pytest.raises(UserError, match=message):
        read_text(lines)
