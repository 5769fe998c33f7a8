"""Detection of fault episodes and false alarms in a diagnosed run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.diagnosis.interface import NO_DIAGNOSIS, UNKNOWN
from edge_diag.recordings.recording import GAP_STEPS, UNLABELLED, compute_median_period


@dataclass(frozen=True)
class DiagnosedRun:
    """One continuous run, row by row. States are indices into one list for all runs."""

    time_s: Floats | None
    truth: Ints  # or UNLABELLED
    state: Ints  # or UNKNOWN or NO_DIAGNOSIS
    nearest: Ints  # or NO_DIAGNOSIS
    confidence: Floats


@dataclass(frozen=True)
class FaultEpisode:
    """An interval of one true fault. Times are in seconds, or in rows without timestamps."""

    run: int
    state: str
    start: float
    length: float
    alarm_after: float | None  # delay to the first abnormal diagnosis; None if missed
    named_after: float | None  # delay to the first correct diagnosis


@dataclass(frozen=True)
class FalseAlarm:
    """An interval of abnormal diagnoses that starts while the true state is normal."""

    run: int
    state: str
    start: float
    length: float


class EventFinder:
    """Finds the fault episodes and false alarms of one run. A gap in time ends both."""

    def __init__(
        self,
        index: int,
        run: DiagnosedRun,
        has_times: bool,
        states: Sequence[str],
        is_abnormal: Bools,
    ) -> None:
        self._index, self._run, self._states, self._is_abnormal = index, run, states, is_abnormal
        self._time = np.arange(float(len(run.truth)))
        if has_times and run.time_s is not None:
            self._time = run.time_s
        self._is_alarm = is_abnormal[run.state]
        self.period = compute_median_period(self._time) or 0.0
        self.is_truly_normal = (run.truth != UNLABELLED) & ~is_abnormal[run.truth]

    def find_episodes(self, trained_count: int) -> list[FaultEpisode]:
        episodes = []
        for first_row, last_row in self._find_intervals(
            self._run.truth, self._run.truth != UNLABELLED
        ):
            code = self._run.truth[first_row]
            if self._is_abnormal[code]:
                rows = slice(first_row, last_row + 1)
                is_correct = self._run.state[rows] == (code if code < trained_count else UNKNOWN)
                delays = (
                    self._compute_delay(first_row, self._is_alarm[rows]),
                    self._compute_delay(first_row, is_correct),
                )
                episodes.append(
                    FaultEpisode(
                        self._index,
                        self._states[code],
                        *self._get_start_and_duration(first_row, last_row),
                        *delays,
                    )
                )
        return episodes

    def find_false_alarms(self) -> list[FalseAlarm]:
        state = self._run.state
        names = (*self._states, "unknown")
        return [
            FalseAlarm(
                self._index,
                names[state[first_row]],
                *self._get_start_and_duration(first_row, last_row),
            )
            for first_row, last_row in self._find_intervals(self._is_alarm, state != NO_DIAGNOSIS)
            if self._is_alarm[first_row] and self.is_truly_normal[first_row]
        ]

    def _find_intervals(self, values: Ints | Bools, is_known: Bools) -> list[tuple[int, int]]:
        """Return the first and last row of each interval in which `values` is constant.

        Rows where `is_known` is false split an interval only if they span more than `GAP_STEPS`
        periods.
        """
        rows = np.flatnonzero(is_known)
        if not len(rows):
            return []
        is_gap = np.diff(self._time[rows]) > GAP_STEPS * self.period
        is_boundary = (np.diff(values[rows]) != 0) | is_gap
        first_rows, last_rows = (
            rows[np.append(True, is_boundary)],
            rows[np.append(is_boundary, True)],
        )
        return list(zip(first_rows.tolist(), last_rows.tolist(), strict=True))

    def _get_start_and_duration(self, first_row: int, last_row: int) -> tuple[float, float]:
        start = float(self._time[first_row])
        return start, round(float(self._time[last_row]) - start + self.period, 6)

    def _compute_delay(self, first_row: int, flags: Bools) -> float | None:
        delay = self._time[first_row + flags.argmax()] - self._time[first_row]
        return round(float(delay), 6) if flags.any() else None
