import time

import pytest

from edge_diag.common.timestamps import format_local_time, get_time_zone, parse_time
from edge_diag.errors import UserError

MADRID = get_time_zone("Europe/Madrid")


@pytest.mark.parametrize("name", ["Mars", "", "Europe", "../UTC"])
def test_get_time_zone_rejects_unknown_name(name):
    with pytest.raises(UserError, match="no time zone"):
        get_time_zone(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-03-01", "2027-03-01T00:00:00+01:00"),
        ("2027-07-01 14:30", "2027-07-01T14:30:00+02:00"),
        ("2026-10-25t01:30z", "2026-10-25T02:30:00+01:00"),
    ],
)
def test_parse_time_applies_zone_unless_text_has_offset(text, expected):
    assert format_local_time(parse_time(text, MADRID), MADRID) == expected


def test_parse_time_subtracts_age_from_current_time(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 10_000.0)
    assert [parse_time(text, None) for text in ("now", "90min", "2 h")] == [10_000, 4600, 2800]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-10-25T02:30", "repeated or skipped"),
        ("2026-03-29T02:30", "repeated or skipped"),
        ("yesterday", "is not a time"),
        ("1969-12-31", "is not a time"),
    ],
)
def test_parse_time_rejects_invalid_or_ambiguous_text(text, message):
    with pytest.raises(UserError, match=message):
        parse_time(text, MADRID)
