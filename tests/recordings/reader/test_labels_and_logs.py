import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_diag.errors import UserError
from edge_diag.recordings.recording import find_gap_rows
from tests.support.recordings import START_S, format_timestamp, has_note

NAN = np.nan
MICROSECOND_FORMAT = "%Y-%m-%d %H:%M:%S.%f"
WIDE = ["time,a", *(f"{format_timestamp(n)},{n}" for n in range(6))]


def get_row_states(recording):
    return [recording.states[code] if code >= 0 else None for code in recording.labels]


def format_log(records):
    return [
        "tag,time,value",
        *(f"{tag},{format_timestamp(t, MICROSECOND_FORMAT)},{value}" for tag, t, value in records),
    ]


def test_labels_ignore_case_and_spacing(read_text):
    recording = read_text(
        "a,State\n1,LEAK  one\n2, leak one \n3,leak one\n4,\n5,None\n6,1.0\n7,1\n"
    )
    assert get_row_states(recording) == ["leak one"] * 3 + [None, "None", "1", "1"]


def test_label_option_selects_existing_column(read_text):
    assert get_row_states(read_text("a,Fault\n1,x\n2,y\n", label="fault")) == ["x", "y"]
    assert read_text("a,Fault\n1,x\n2,y\n").labels is None
    with pytest.raises(UserError, match="no column 'kind' for --label"):
        read_text("a,Fault\n1,x\n2,y\n", label="kind")


@pytest.fixture
def write_labels(tmp_path):
    def write_lines(*lines):
        path = tmp_path / "labels.csv"
        path.write_text("\n".join(lines))
        return path

    return write_lines


def test_label_interval_is_half_open(read_text, write_labels):
    dotted_format = "%d.%m.%Y %H:%M:%S"
    path = write_labels(
        "State;From;To",
        f"Leak;{format_timestamp(2, dotted_format)};{format_timestamp(4, dotted_format)}",
        f"normal;{format_timestamp(-60, dotted_format)};{format_timestamp(2, dotted_format)}",
        f" leak;{format_timestamp(5, dotted_format)};{format_timestamp(9, dotted_format)}",
        f"blocked;{format_timestamp(100, dotted_format)};{format_timestamp(200, dotted_format)}",
    )
    recording = read_text(WIDE, labels_file=path)
    assert get_row_states(recording) == ["normal", "normal", "Leak", "Leak", None, "Leak"]
    assert "blocked" not in recording.states
    assert has_note(recording, "1 of 6 rows", "unlabelled")


def test_label_intervals_use_timezone(read_text, write_labels):
    path = write_labels("start,end,state", f"{format_timestamp(1)},{format_timestamp(3)},x")
    expected = [None, "x", "x", None, None, None]
    assert get_row_states(read_text(WIDE, labels_file=path, timezone="Asia/Kolkata")) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            [
                f"{format_timestamp(0)},{format_timestamp(4)},x",
                f"{format_timestamp(3)},{format_timestamp(5)},y",
            ],
            "line 3.*overlaps.*line 2",
        ),
        (
            [f"{format_timestamp(4)},{format_timestamp(1)},x"],
            "line 2: the end is not after the start",
        ),
        (
            [f"{format_timestamp(0)},{format_timestamp(1)},x", f"{format_timestamp(4)},,x"],
            "line 3: '' is not a time",
        ),
        ([f"{format_timestamp(0)}Z,{format_timestamp(4)}Z,x"], "no offset from UTC"),
        (["13:59:45,13:59:50,x"], "no date"),
        (["03/04/2026 10:00,03/04/2026 11:00,x"], "--date-order"),
    ],
)
def test_label_file_rejects_invalid_intervals(read_text, write_labels, lines, message):
    with pytest.raises(UserError, match=rf"labels.csv.*{message}"):
        read_text(WIDE, labels_file=write_labels("start,end,state", *lines))


def test_alignment_uses_only_past_values(read_text):
    """Each value is its own time, so the latest one at or before a row is known exactly."""
    rng = np.random.default_rng(0)
    times = {
        "fast": np.arange(200) + 0.3,
        "slow": np.arange(0, 200, 5) + 0.7,
        "on_change": np.cumsum(rng.uniform(1, 15, 20)).round(3),
    }
    recording = read_text(format_log((tag, t, t) for tag, logged in times.items() for t in logged))
    rows = recording.time_s - START_S
    assert rows.tolist() == list(range(1, 201))
    for name, logged in times.items():
        expected = [max(logged[logged <= row], default=NAN) for row in rows]
        assert_array_equal(recording.select([name]).ravel(), expected)


def test_alignment_merges_burst_into_one_row(read_text):
    recording = read_text(
        format_log((tag, n + 0.01 * k, n) for n in range(9) for k, tag in enumerate("abc"))
    )
    assert recording.values.tolist() == [[n] * 3 for n in range(9)]
    assert recording.time_s[0] == pytest.approx(START_S + 0.02, abs=1e-6)


def test_cyclic_signal_expires_without_records(read_text):
    lines = format_log([*(("a", n, n) for n in range(20)), *(("b", n, n) for n in range(10))])
    recording = read_text(lines)
    assert_array_equal(recording.values[9:14, 1], [9, 9, 9, NAN, NAN])
    assert has_note(recording, "'b'", "--hold")
    assert read_text(lines, hold_s=60).values[-1].tolist() == [19, 9]


def test_stop_tag_creates_gap_and_ends_hold(read_text):
    records = [("mode", 0, 1), *(("a", n, n) for n in range(10)), ("$RT_OFF$", 9.5, 0)]
    records += [*(("a", n, n) for n in range(30, 40)), ("mode", 32, 2)]
    for options in ({}, {"period_s": 1, "hold_s": 1000}):
        recording = read_text(format_log(records), **options)
        assert recording.names == ("mode", "a")
        assert find_gap_rows(recording.time_s).tolist() == [10]
        assert_array_equal(recording.values[9:13, 0], [1, NAN, NAN, 2])


def test_long_format_reads_categories_and_labels(read_text):
    records = [("a", n, n) for n in range(6)] + [("mode", 0, "auto"), ("mode", 4, "manual")]
    recording = read_text(format_log([*records, ("State", 1, "normal"), ("State", 3, "leak")]))
    assert recording.modalities == {"mode": ("auto", "manual")}
    assert get_row_states(recording) == [None, "normal", "normal", "leak", "leak", "leak"]
    rows = (f"{format_timestamp(n)},{tag},1,{'xy'[n]}" for tag in "ab" for n in range(2))
    assert get_row_states(read_text(["time,tag,value,state", *rows])) == ["x", "y"]


def test_trend_export_allows_separate_times_and_empty_pairs(read_text):
    rows = [
        f"{format_timestamp(n)};{n};" + (f"{format_timestamp(2 * n)};{n}" if n < 3 else ";")
        for n in range(6)
    ]
    recording = read_text(["a Time;a ValueY;b Time;b ValueY", *rows])
    assert recording.values.T.tolist() == [[0, 1, 2, 3, 4, 5], [0, 0, 1, 1, 2, 2]]


def test_empty_cells_are_missing_without_hold(read_text):
    lines = ["time,a,b", *(f"{format_timestamp(n)},{n},{'' if n else 7}" for n in range(5))]
    assert_array_equal(read_text(lines).values[:, 1], [7, NAN, NAN, NAN, NAN])
    assert_array_equal(read_text(lines, hold_s=2).values[:, 1], [7, 7, 7, NAN, NAN])


def test_alignment_rejects_grid_above_memory_limit(read_text):
    with pytest.raises(UserError, match="longer --period"):
        read_text(format_log([("a", 0, 1), ("a", 86400, 2), ("b", 5, 1)]), period_s=1e-5)
