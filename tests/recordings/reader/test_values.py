import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_diag.errors import UserError
from tests.support.recordings import format_timestamp, has_note

NAN = np.nan


def make_column_lines(cells, name="a", separator=";"):
    rows = (f"{format_timestamp(n)}{separator}{cell}" for n, cell in enumerate(cells))
    return [f"time{separator}{name}", *rows]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234,5", "987,25", "2.000"], [1234.5, 987.25, 2000]),
        (["1,234.5", "987.25", "2,000"], [1234.5, 987.25, 2000]),
        (["1 234,5", "1\xa0234", "1'234,5"], [1234.5, 1234, 1234.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1,234", "2,345"], [1.234, 2.345]),
        (["1.234", "0.345"], [1.234, 0.345]),
        (["+1,5E+01", "−2", ",5"], [15, -2, 0.5]),
        (["1", "NaN", "", "n/a", "#N/A", "-"], [1, NAN, NAN, NAN, NAN, NAN]),
        (["TRUE", "false", "On", "1"], [1, 0, 1, 1]),
        (["16#00FF", "0x10"], [255, 16]),
        (["45 %", "46,5 %"], [45, 46.5]),
    ],
)
def test_number_formats_are_parsed(read_text, cells, expected):
    recording = read_text(make_column_lines(cells))
    assert_array_equal(recording.values.ravel(), expected)
    assert not recording.modalities


def test_ambiguous_decimal_mark_is_rejected(read_text):
    lines = make_column_lines(["1.234", "987"])
    with pytest.raises(UserError, match=r"line 2: '1.234' may be.*--decimal"):
        read_text(lines)
    assert read_text(lines, decimal=",").values.ravel().tolist() == [1234, 987]
    assert read_text(lines, decimal=".").values.ravel().tolist() == [1.234, 987]


def test_late_number_resolves_decimal_mark(read_text, small_blocks):
    assert read_text(make_column_lines(["1.234"] * 100 + ["999,5"])).values[0, 0] == 1234


@pytest.mark.parametrize(
    "invalid_text", ["I/O Timeout", "off", "1O.5", "inf", "15,899", "15,9", "1.2.3"]
)
@pytest.mark.parametrize("row", [0, 150])
def test_invalid_text_in_numeric_column_is_noted_by_line(
    read_text, small_blocks, invalid_text, row
):
    cells = [f"{15 + n / 100:.2f}" for n in range(200)]
    cells[row] = invalid_text
    recording = read_text(["Title", "", *make_column_lines(cells)])
    assert not recording.modalities
    assert np.flatnonzero(np.isnan(recording.values)).tolist() == [row]
    assert has_note(recording, f"line {row + 4}:", "'a'", invalid_text)


@pytest.mark.parametrize("placeholder", ["-999", "-9999", "-9999,9", "-32768"])
def test_placeholder_is_missing(read_text, placeholder):
    recording = read_text(make_column_lines(["12,5", placeholder, "-40"]))
    assert_array_equal(recording.values.ravel(), [12.5, NAN, -40])
    assert has_note(recording, "line 3", "placeholder")


@pytest.mark.parametrize("row", [0, 199])
def test_placeholder_value_is_kept_in_signal_of_similar_magnitude(read_text, small_blocks, row):
    values = [0] * 100 + [-999] + [0] * 99
    values[row] = -950
    recording = read_text(make_column_lines(values))
    assert recording.values.ravel().tolist() == values
    assert not recording.notes


def test_line_numbers_count_multiline_cells(read_text):
    recording = read_text('a,state\n1,"two\nlines"\n\n2,x\noops,x\n3,x\n')
    assert has_note(recording, "line 6:", "oops")
    assert recording.states == ("two lines", "x")


def test_leading_text_does_not_make_signal_categorical(read_text, small_blocks):
    recording = read_text(make_column_lines(["Shutdown"] * 100 + ["1,5"] * 20))
    assert not recording.modalities
    assert_array_equal(recording.values.ravel(), [NAN] * 100 + [1.5] * 20)


def test_text_column_is_qualitative(read_text):
    recording = read_text(make_column_lines(["Auto", "manual", " auto ", "Auto", "2", "", "off"]))
    assert recording.modalities == {"a": ("Auto", "manual", "2", "off")}
    assert_array_equal(recording.values.ravel(), [0, 1, 0, 0, 2, NAN, 3])


def test_categorical_columns_option_overrides_detection(read_text):
    recording = read_text("A,b\non,1\noff,2\non,x\n", categorical_columns=("a", "b"))
    assert recording.modalities == {"A": ("on", "off"), "b": ("1", "2", "x")}


def test_failed_sensor_is_not_qualitative(read_text):
    recording = read_text("a,b\n1,Bad\n2,Bad\n")
    assert not recording.modalities
    assert has_note(recording, "no values for 'b'")


def test_free_text_is_excluded(read_text):
    recording = read_text(["a,batch", *(f"{n},lot x{n}" for n in range(300))])
    assert recording.names == ("a",)
    assert has_note(recording, "free text", "'batch'")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("Quality", "192", "0"),
        ("Quality", "0xD8", "64"),
        ("Quality", "Good", "Uncertain_LastUsableValue"),
        ("Validity", "1", "0"),
        ("StatusCode", "0", "2147483648"),
        ("Status", "0x00000000", "0x40000000"),
    ],
)
def test_bad_quality_is_missing(read_text, name, good, bad):
    codes = [good, bad, good]
    recording = read_text(
        [f"time,tag,value,{name}", *(f"{format_timestamp(n)},a,7,{codes[n]}" for n in range(3))]
    )
    assert_array_equal(recording.values.ravel(), [7, NAN, 7])
    assert has_note(recording, "line 3", "bad quality")


@pytest.mark.parametrize("name", ["Quality", "Status"])
def test_unknown_quality_codes_require_option(read_text, name):
    lines = [f"time,tag,value,{name}", *(f"{format_timestamp(n)},a,7,{n % 2}" for n in range(3))]
    with pytest.raises(UserError, match="--good-quality"):
        read_text(lines)
    assert_array_equal(read_text(lines, good_quality=("1",)).values.ravel(), [NAN, 7, NAN])


def test_wide_format_supports_quality_per_signal(read_text):
    recording = read_text(
        "a,a_quality,b,b_status,quality\n1,192,4,1,97\n2,0,5,0,96\n3,192,6,1,98\n"
    )
    assert recording.names == ("a", "b", "b_status", "quality")
    assert_array_equal(recording.select(["a", "b"]), [[1, 4], [NAN, 5], [3, 6]])


@pytest.mark.parametrize("evidence_row", [0, 150, 299])
def test_signal_keeps_separate_decimal_mark(read_text, small_blocks, evidence_row):
    cells = ["0.998" if n == evidence_row else "1.002" for n in range(300)]
    recording = read_text(make_column_lines([f"2,5;{cell}" for cell in cells], "a;b"))
    assert recording.values.tolist() == [[2.5, float(cell)] for cell in cells]
    assert not recording.notes


def test_thousands_inferred_from_other_signals_are_noted(read_text):
    recording = read_text(make_column_lines(["2,5;1.450", "2,6;998"], "a;rpm"))
    assert recording.values[:, 1].tolist() == [1450, 998]
    assert has_note(recording, "line 2", "'1.450' in 'rpm' is read as 1450")


@pytest.mark.parametrize("leading_cells", [[], ["0"], ["15,9"] * 150])
def test_thousands_with_inconsistent_magnitude_are_rejected(read_text, small_blocks, leading_cells):
    lines = make_column_lines([f"2,5;{cell}" for cell in leading_cells + ["15.899"] * 150], "a;b")
    with pytest.raises(UserError, match=r"'15.899' in 'b' may have decimals.*--decimal ,"):
        read_text(lines)
    assert read_text(lines, decimal=",").values[-1].tolist() == [2.5, 15899]


def test_decimals_with_inconsistent_magnitude_are_rejected(read_text):
    lines = make_column_lines(["998", "1.002", "1.450"], separator="\t")
    with pytest.raises(UserError, match=r"line 3: '1.002' may be.*--decimal"):
        read_text(lines)
    assert read_text(lines, decimal=",").values.ravel().tolist() == [998, 1002, 1450]
    assert (
        read_text(make_column_lines(["998", "1.002", "1.45"], separator="\t")).values[1, 0] == 1.002
    )
