import time
from zoneinfo import ZoneInfo

import pytest

from edge_diag.common.timestamps import parse_time
from edge_diag.errors import UserError
from edge_diag.kpi.periods import list_periods

MADRID = ZoneInfo("Europe/Madrid")


def list_period_hours(start, end, per, shifts=("06:00", "14:00", "22:00"), zone=MADRID):
    periods = list_periods(parse_time(start, zone), parse_time(end, zone), per, shifts, zone)
    return [(name, (end_s - start_s) / 3600) for name, start_s, end_s in periods]


def test_periods_follow_local_time_across_daylight_saving_transitions():
    assert list_period_hours("2027-03-28", "2027-03-29", "day") == [("2027-03-28", 23)]
    assert list_period_hours("2027-10-31T01:00", "2027-10-31T07:00", "shift") == [
        ("2027-10-30 22:00", 9),
        ("2027-10-31 06:00", 8),
    ]
    weeks = list_period_hours("2027-01-03", "2027-01-05", "week")
    assert weeks == [("2026-W53", 168), ("2027-W01", 168)]
    shifts = list_period_hours("2027-03-28", "2027-03-29", "shift", ["00:00", "02:30", "03:00"])
    durations_h = [hours for _, hours in shifts]
    assert sum(durations_h) == 23 and min(durations_h) > 0


def test_periods_use_system_time_zone_by_default(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        days = list_period_hours("2027-10-31", "2027-11-01", "day", zone=None)
    time.tzset()
    assert days == [("2027-10-31", 25)]


def test_list_periods_rejects_too_many_periods():
    with pytest.raises(UserError, match="at most"):
        list_period_hours("1990-01-01", "2027-01-01", "day")
