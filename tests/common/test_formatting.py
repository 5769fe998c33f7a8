import math

import pytest

from edge_diag.common import formatting


@pytest.mark.parametrize(
    ("format_value", "value", "expected"),
    [
        (formatting.format_number, 0.123456, "0.1235"),
        (formatting.format_number, 1234567.8, "1,234,568"),
        (formatting.format_number, -0.0, "0"),
        (formatting.format_number, math.nan, "–"),
        (formatting.format_percent, 1e-6, "<0.1 %"),
        (formatting.format_percent, 0.99999, ">99.9 %"),
        (formatting.format_percent, 1.0, "100.0 %"),
        (formatting.format_duration, 90, "90 s"),
        (formatting.format_duration, 9000, "2.5 h"),
        (formatting.format_duration, None, "–"),
        (formatting.normalize_name, " Tank  LEAK ", "tank leak"),
        (formatting.quote_text, "a\x1b[2J", r"'a\x1b[2J'"),
        (formatting.quote_text, "x" * 61, f"'{'x' * 59}…'"),
        (formatting.join_names, [], ""),
        (formatting.join_names, ["a"], "a"),
        (formatting.join_names, list("abcd"), "a, b, c and d"),
        (formatting.join_names, list("abcde"), "a, b, c and 2 more"),
    ],
)
def test_formatter_returns_expected_text(format_value, value, expected):
    assert format_value(value) == expected


def test_format_name_list_counts_names_beyond_max_count():
    assert formatting.format_name_list(list("abcd"), 2) == "'a', 'b' and 2 more"


def test_format_choice_hint_lists_choices_only_without_close_match():
    choices = ["Level", "flow", "pump"]
    assert formatting.format_choice_hint("levle", choices) == "; did you mean `Level`?"
    assert formatting.format_choice_hint("x", choices, 2) == "; choose from: Level, flow and 1 more"
