"""Shifts, days and weeks in local time. A `zone` of None is the operating system's time zone."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from edge_diag.common.timestamps import to_local_datetime
from edge_diag.errors import UserError

PeriodKind = Literal["shift", "day", "week"]
MAX_PERIOD_COUNT = 1200


class Period(NamedTuple):
    name: str
    start_s: float
    end_s: float


def list_periods(
    start_s: float, end_s: float, per: PeriodKind, shifts: Sequence[str], zone: ZoneInfo | None
) -> list[Period]:
    """Return the complete periods that overlap `start_s` to `end_s`.

    A day starts at midnight, a week on Monday, and a shift at one of the times in `shifts`.
    """
    day = to_local_datetime(start_s, zone).date() - timedelta(days=1)
    if per == "week":
        day -= timedelta(days=day.weekday())
    start_times = [time.fromisoformat(shift) for shift in shifts] if per == "shift" else [time()]
    periods: list[Period] = []
    name, period_start_s = "", None
    while True:
        for start_time in start_times:
            boundary_s = datetime.combine(day, start_time, zone).timestamp()
            if period_start_s is not None and boundary_s <= period_start_s:
                continue  # a daylight saving transition has skipped the previous start time
            if period_start_s is not None and boundary_s > start_s:
                periods.append(Period(name, period_start_s, boundary_s))
            if boundary_s >= end_s:
                return periods
            name, period_start_s = _format_period_name(day, start_time, per), boundary_s
        if len(periods) > MAX_PERIOD_COUNT:
            raise UserError(
                f"A report has at most {MAX_PERIOD_COUNT} periods. "
                "Request a shorter time range, or longer periods."
            )
        day += timedelta(days=7 if per == "week" else 1)


def _format_period_name(day: date, start_time: time, per: PeriodKind) -> str:
    if per == "week":
        return f"{day:%G-W%V}"
    return f"{day} {start_time:%H:%M}" if per == "shift" else str(day)
