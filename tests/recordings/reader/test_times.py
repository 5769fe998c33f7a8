import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.errors import UserError
from edge_diag.recordings.reader import read_chunks, read_recording
from edge_diag.recordings.recording import ReadOptions
from tests.support.recordings import SAMPLES, START_S, format_timestamp, has_note, parse_utc


def make_timed_lines(cells, name="time"):
    return [f"{name};a", *(f"{cell};{n}" for n, cell in enumerate(cells))]


@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%S",
        "%Y/%m/%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S,000",
        "%Y%m%d%H%M%S",
        "%Y%m%dT%H%M%S",
        "%Y-%m-%d_%H-%M-%S",
        "DT#%Y-%m-%d-%H:%M:%S",
        "%d.%m.%y %H:%M:%S",
        "%d/%m/%Y %I:%M:%S p.\xa0m.",
        "%m/%d/%Y, %I:%M:%S\u202fPM",
        "%d-Mar-%y %H:%M:%S",
        "%d März %Y %H:%M:%S",
        "Monday, March %d, %Y %H:%M:%S",
    ],
)
def test_timestamp_formats_are_parsed(read_text, time_format):
    recording = read_text(make_timed_lines(format_timestamp(n, time_format) for n in range(20)))
    assert_array_equal(recording.time_s, START_S + np.arange(20))
    assert recording.clock == "local"


@pytest.mark.parametrize(
    ("name", "cells", "expected", "clock"),
    [
        ("time", ["2026-03-16T14:59:45+01:00", "2026-03-16T13:59:46Z"], None, "utc"),
        ("time", ["16/03/2026 08:29:45 -0530", "16/03/2026 13:59:46 UTC"], None, "utc"),
        ("time", [START_S, START_S + 1], None, "utc"),
        ("time", [int(START_S) * 1000, int(START_S + 1) * 1000], None, "utc"),
        ("time", ["46097.5831597222", "46097.5831712963"], None, "local"),
        ("Time [min]", [0, 0.5], [0, 30], "elapsed"),
        ("time_ms", [100, 200], [0.1, 0.2], "elapsed"),
        ("time", [46000, 46001], [46000, 46001], "elapsed"),
        ("time", ["23:59:59", "00:00:00"], [86399, 86400], "elapsed"),
        ("time", ["12:00:00 AM", "12:00:00 PM"], [0, 43200], "elapsed"),
    ],
)
def test_clock_is_detected_from_time_format(read_text, name, cells, expected, clock):
    recording = read_text(make_timed_lines(cells, name))
    assert_allclose(recording.time_s, expected or [START_S, START_S + 1], rtol=0, atol=1e-6)
    assert recording.clock == clock


def test_millisecond_column_is_added(read_text):
    recording = read_text(
        "Date,Time,Millitm,a\n3/16/2026,13:59:45,250,1\n3/16/2026,13:59:45,750,2\n"
    )
    assert (recording.time_s - START_S).tolist() == [0.25, 0.75]


@pytest.mark.parametrize("date", ["2026-03-16", "46097"])
def test_time_of_day_may_be_day_fraction(read_text, date):
    recording = read_text(["Date,Time,a", *(f"{date},{(50385 + n) / 86400},1" for n in range(3))])
    assert_array_equal(recording.time_s, START_S + np.arange(3))


def test_ambiguous_date_order_is_rejected():
    path = SAMPLES / "ambiguous_dates.csv"
    with pytest.raises(
        UserError, match=r"line 2.*03/04/2026.*--date-order dmy or --date-order mdy"
    ):
        read_recording(path)
    for order, day in (("dmy", "2026-04-03"), ("mdy", "2026-03-04")):
        assert read_recording(path, ReadOptions(date_order=order)).time_s[0] == parse_utc(
            f"{day} 13:59:45"
        )


@pytest.mark.parametrize("time_format", ["%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M"])
def test_late_date_resolves_date_order(read_text, small_blocks, time_format):
    start_s = parse_utc("2026-03-04 00:00")
    recording = read_text(
        make_timed_lines(format_timestamp(3600 * n, time_format, start_s) for n in range(240))
    )
    assert_array_equal(recording.time_s, start_s + 3600 * np.arange(240))


def test_symmetric_date_needs_no_date_order(read_text):
    assert read_text(make_timed_lines(["04/04/2026 10:00"])).time_s[0] == parse_utc(
        "2026-04-04 10:00"
    )


def test_wincc_time_ms_resolves_date_order_and_seconds(read_text):
    text = (SAMPLES / "wincc_log.csv").read_text()
    text = text.replace("16/03/2026", "03/04/2026").replace(";46097", ";46085")
    assert read_text(text).time_s[0] == parse_utc("2026-03-04 13:59:45")
    text = re.sub(r':\d\d"', '"', text)
    assert_array_equal(read_text(text).time_s, parse_utc("2026-03-04 13:59:45") + np.arange(30))


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["16/03/2026 10:00", "03/17/2026 10:00"], {}, "opposite day and month order"),
        (["16/03/2026 10:00"], {"date_order": "mdy"}, "does not fit --date-order mdy"),
        (["26-03-16 10:00"], {}, "--date-order dmy or --date-order ymd"),
        (["2026-03-16 10:00", "2026-03-16 10:01Z"], {}, "line 3: some times have an offset"),
        (["soon", "later"], {}, "line 2: 'soon' is not a date and time"),
        (["2026-03-16 10:00"], {"timezone": "Madrid"}, "no time zone 'Madrid'"),
        (["2026-03-29 02:30"], {"timezone": "Europe/Madrid"}, "does not exist in Europe/Madrid"),
        ([*range(40), *range(40)], {}, "line 42: the time goes back"),
    ],
)
def test_invalid_times_are_rejected(read_text, cells, options, message):
    with pytest.raises(UserError, match=message):
        read_text(make_timed_lines(cells), **options)


def test_invalid_date_skips_row_with_note(read_text):
    recording = read_text(
        make_timed_lines([format_timestamp(0), "2026-02-30 10:00:00", format_timestamp(1)])
    )
    assert recording.values.ravel().tolist() == [0, 2]
    assert has_note(recording, "line 3", "2026-02-30")


def test_repeated_time_is_kept_and_duplicate_row_dropped(read_text):
    lines = make_timed_lines(format_timestamp(n) for n in [0, 1, 1, *range(2, 20)])
    lines.append(lines[-1])
    recording = read_text(lines)
    assert recording.values.ravel().tolist() == list(range(21))
    assert has_note(recording, "line 4", "repeated time")
    assert has_note(recording, "line 23", "dropped")
    assert len(read_text(lines, keep_duplicates=True)) == 22


def test_period_restores_truncated_seconds(read_text):
    lines = make_timed_lines(format_timestamp(n, "%d/%m/%Y %H:%M") for n in range(200))
    with pytest.raises(UserError, match=r"line 3.*repeated with other values.*--period"):
        read_text(lines)
    assert_array_equal(read_text(lines, period_s=1).time_s, START_S + np.arange(200))
    with pytest.raises(UserError, match="shorter --period"):
        read_text(lines, period_s=2)


def make_autumn_transition(step_s):
    """Madrid's wall clock, which goes back from 03:00 to 02:00 at 01:00 UTC."""
    utc_s = parse_utc("2026-10-24 23:00") + np.arange(0, 4 * 3600, step_s)
    wall_s = utc_s + np.where(utc_s < parse_utc("2026-10-25 01:00"), 7200, 3600)
    return utc_s, make_timed_lines(format_timestamp(second, start_s=0) for second in wall_s)


@pytest.mark.parametrize("step_s", [60, 900])
def test_repeated_hour_requires_timezone(read_text, step_s):
    with pytest.raises(UserError, match=r"daylight saving.*--timezone"):
        read_text(make_autumn_transition(step_s)[1])


@pytest.mark.parametrize("step_s", [60, 900, 3600])
@pytest.mark.parametrize("newest_first", [False, True])
def test_timezone_keeps_both_repeated_hours(read_text, small_blocks, step_s, newest_first):
    utc_s, (header, *lines) = make_autumn_transition(step_s)
    recording = read_text([header, *lines[:: -1 if newest_first else 1]], timezone="Europe/Madrid")
    assert_array_equal(recording.time_s, utc_s)
    assert recording.values.ravel().tolist() == list(range(len(utc_s)))
    assert recording.clock == "utc"


def test_repeated_hour_is_read_in_chunks(read_text, tmp_path, small_blocks, monkeypatch):
    utc_s, lines = make_autumn_transition(60)
    read_text(lines, timezone="Europe/Madrid")
    monkeypatch.setattr("edge_diag.recordings.reader.context.MAX_VALUES_IN_MEMORY", 0)
    chunks = read_chunks(tmp_path / "export.csv", ReadOptions(timezone="Europe/Madrid"))
    assert_array_equal(np.concatenate([chunk.time_s for chunk in chunks]), utc_s)


def test_period_does_not_override_timestamps(read_text):
    recording = read_text(make_timed_lines(format_timestamp(n) for n in range(5)), period_s=5)
    assert recording.period_s == 1
    assert has_note(recording, "--period is not used")


def test_skipped_hour_is_noted_and_closed_by_timezone(read_text):
    minutes = [*range(50, 60), *range(120, 130)]
    lines = make_timed_lines(
        format_timestamp(60 * n, start_s=parse_utc("2026-03-29 01:00")) for n in minutes
    )
    assert has_note(read_text(lines), "daylight saving", "--timezone")
    assert set(np.diff(read_text(lines, timezone="Europe/Madrid").time_s)) == {60}


def test_utc_column_ignores_timezone():
    options = ReadOptions(timezone="America/Bogota")
    assert read_recording(SAMPLES / "s7_datalog.csv", options).time_s[0] == START_S
    assert read_recording(SAMPLES / "clean.csv", options).time_s[0] == START_S + 5 * 3600


def test_time_fields_in_separate_columns_are_joined(read_text):
    rows = [f"2026;3;16;9;5;{n};250;{n}" for n in range(8, 12)]
    recording = read_text(["YEAR;MONTH;DAY;HOUR;MINUTE;SECOND;ms;a", *rows])
    assert recording.names == ("a",)
    assert_array_equal(recording.time_s, parse_utc("2026-03-16 09:05:08") + np.arange(4) + 0.25)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (
            [
                format_timestamp(n * 600, "%Y-%m-%d %I:%M", parse_utc("2026-03-16 11:00"))
                for n in range(20)
            ],
            "AM or PM",
        ),
        (["59:58.0", "59:59.0", "00:00.0"], "spreadsheet"),
    ],
)
def test_truncated_times_are_rejected(read_text, cells, message):
    with pytest.raises(UserError, match=message):
        read_text(make_timed_lines(cells))
