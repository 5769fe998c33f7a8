"""The result types of history queries. All times are Unix times in seconds."""

import math
from typing import Final, NamedTuple

from edge_diag.arrays import Bytes, Floats
from edge_diag.common.intervals import TimeInterval
from edge_diag.scan.messages import AlarmFlag

_CHANGE_NAMES: Final = {  # (when set, when cleared), in order of precedence
    AlarmFlag.SHELVED: ("shelved", "unshelved"),
    AlarmFlag.SUPPRESSED: ("suppressed", "unsuppressed"),
    AlarmFlag.ACTIVE: ("came", "went"),
    AlarmFlag.UNACKNOWLEDGED: ("came", "acknowledged"),
}


class HistoryPage(NamedTuple):
    """Recorded values of one column."""

    time_s: Floats
    values: Floats  # NaN unless the quality is usable; for a state, its code
    quality: Bytes  # `Quality` codes
    texts: list[str] | None  # for a state or a suspect, its name
    next_range: TimeInterval | None  # the range of the next page, or None after the last page


class Trend(NamedTuple):
    """One entry for each bucket that contains scans. A bucket without a valid value is NaN."""

    time_s: Floats  # of the bucket's first scan
    low: dict[str, Floats]
    high: dict[str, Floats]
    quality: dict[str, Bytes]  # the most severe in the bucket
    gaps: list[TimeInterval]  # the intervals without scans
    texts: dict[str, list[str]]  # for `diagnosis.suspect`, a suspect in the bucket, or ""


class StateEpisode(NamedTuple):
    """An interval in one diagnosed state. A gap in history or a model change also ends it."""

    unit: str
    start_s: float
    end_s: float
    state: str  # "" for no diagnosis
    nearest: str
    confidence: float
    explanation: str
    normal: bool
    ongoing: bool  # true if it includes the latest recorded scan
    suspect: str = ""  # the suspect at the peak score
    peak_score: float = math.nan  # NaN if the model has no anomaly score


class AlarmRecord(NamedTuple):
    """One change of an alarm's flags."""

    time_s: float
    unit: str
    alarm: str
    priority: str
    message: str
    before: AlarmFlag
    after: AlarmFlag

    @property
    def change(self) -> str:
        """The name of the most significant flag change, such as "came" or "shelved"."""
        for flag, (set_name, cleared_name) in _CHANGE_NAMES.items():
            if flag in self.before ^ self.after:
                return set_name if flag in self.after else cleared_name
        return ""
