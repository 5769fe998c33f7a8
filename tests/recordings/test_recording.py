import math

import pytest

from edge_diag.errors import UserError
from edge_diag.recordings.recording import ReadOptions


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("period_s", 0),
        ("period_s", "1s"),
        ("hold_s", math.nan),
        ("date_order", "DD/MM"),
        ("decimal", ";"),
    ],
)
def test_read_options_reject_invalid_value(name, value):
    with pytest.raises(UserError, match=f"Invalid {name}="):
        ReadOptions(**{name: value})


def test_read_options_convert_single_values_and_lists_to_tuples():
    options = ReadOptions(ignore="flow", good_quality=[192, "Good"])
    assert (options.ignore, options.good_quality) == (("flow",), ("192", "Good"))
