"""`[history]`: retention limits and report periods."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from edge_diag.common.timestamps import get_time_zone
from edge_diag.errors import UserError
from edge_diag.settings.base import ConfigTable, Number, Positive


def find_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is no time zone; name one like Europe/Madrid or UTC") from None


def _validate_time_zone(name: str) -> str:
    try:
        return get_time_zone(name).key
    except UserError as error:
        raise ValueError(str(error)) from None


def normalize_shift_starts(starts: list[str]) -> list[str]:
    """Return the start times as sorted, distinct HH:MM strings, or raise ValueError."""
    time_pattern = r"([01]?[0-9]|2[0-3]):[0-5][0-9]"
    if not starts or not all(re.fullmatch(time_pattern, start) for start in starts):
        raise ValueError("give the start of each shift as hours and minutes, such as 06:00")
    return sorted({start.zfill(5) for start in starts})


class HistorySettings(ConfigTable):
    """The history database. Labels, labelled scans and models are never purged."""

    max_age_days: Positive = 90.0
    """Records older than this are purged."""
    max_size_mb: Number = Field(default=4096.0, ge=1, le=1e9)
    """The most that the database and its write-ahead log may take, in MiB. The oldest scans go
    first; their trends, states and alarms stay until these fill half of it, and the audit trail
    until it fills an eighth."""
    timezone: Annotated[str, AfterValidator(_validate_time_zone)] | None = None
    """The zone of reports, and of times typed without one, such as `Europe/Madrid`. By default,
    the PC's."""
    shifts: Annotated[list[str], AfterValidator(normalize_shift_starts)] = [
        "06:00",
        "14:00",
        "22:00",
    ]
    """When each shift of a report begins."""
