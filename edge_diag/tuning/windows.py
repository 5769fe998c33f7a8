"""Resampling of a loop's recordings, and their division into windows with one step each."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final

import numpy as np
from scipy.ndimage import median_filter

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.common.formatting import normalize_name
from edge_diag.errors import UserError
from edge_diag.recordings.recording import UNLABELLED, Recording, find_gap_rows

MIN_ROWS: Final = 20
MIN_STEP_SPACING: Final = 200  # steps closer together than this share a window
MAX_WINDOWS: Final = 40
FIRST, END, RUN_START = range(3)  # columns of a window


@dataclass(frozen=True)
class LoopColumns:
    measurement: str
    output: str
    setpoint: str | None = None
    schedule: str | None = None


@dataclass(frozen=True)
class LoopData:
    """Concatenated runs with one row per `step_s`. A row's `output` acts after its measurement."""

    step_s: float
    run_starts: Ints
    measurement: Floats
    output: Floats
    schedule: Floats
    setpoint: Floats | None

    @property
    def noise(self) -> float:
        """The standard deviation of the measurement noise, excluding steps and spikes."""
        second_differences = np.abs(np.diff(self.measurement, 2))
        trimmed = second_differences[second_differences <= np.quantile(second_differences, 0.99)]
        # 0.925 corrects for the trimming
        return float(np.sqrt(np.mean(trimmed**2) / 6 / 0.925))

    @property
    def is_manual(self) -> bool:
        """Whether the output changes in few rows, as it does in manual mode."""
        return bool(np.mean(np.diff(self.output) != 0) < 0.2)

    def find_step_rows(self) -> Ints:
        """Return the rows in which a change of the set point, or else of the output, begins."""
        has_setpoint_steps = self.setpoint is not None and np.ptp(self.setpoint) > 0
        signal = self.setpoint if has_setpoint_steps and self.setpoint is not None else self.output
        moves = np.abs(np.diff(signal, prepend=signal[0]))
        moving = moves > (0 if has_setpoint_steps else 0.25 * moves.max())
        return np.flatnonzero(moving & ~np.roll(moving, 1))


def prepare_loop_data(
    recordings: Sequence[Recording], columns: LoopColumns, normal: Sequence[str] = ("normal",)
) -> LoopData:
    """Extract and resample `columns`. Skip rows labelled with a state outside `normal`, if set."""
    names = [columns.measurement, columns.output, columns.schedule or columns.measurement]
    names += [columns.setpoint] if columns.setpoint else []
    for recording in recordings:
        if recording.period_s is None:
            raise UserError(f"{recording.source} has no times. Give --period in seconds.")
        if recording.index(columns.measurement) == recording.index(columns.output):
            raise UserError(
                "The measurement and the output are the same column. Specify two columns."
            )
    step_s = max(recording.period_s or 0.0 for recording in recordings)
    runs, has_output_change = [], False
    for recording in recordings:
        assert recording.time_s is not None
        values = recording.select(names)
        good = np.isfinite(values).all(axis=1)
        if recording.labels is not None and normal:
            normal_keys = set(map(normalize_name, normal))
            codes = [
                code
                for code, state in enumerate(recording.states)
                if normalize_name(state) in normal_keys
            ]
            good &= np.isin(recording.labels, (*codes, UNLABELLED))
        time_s, values = recording.time_s[good], values[good]
        good = ~_find_spikes(values[:, 0])
        time_s, values = time_s[good], values[good]
        has_output_change |= bool(np.diff(values[:, 1]).any())
        breaks = [  # a short gap with constant output does not end a run
            row
            for row in find_gap_rows(time_s)
            if time_s[row] - time_s[row - 1] > MIN_ROWS * step_s
            or values[row, 1] != values[row - 1, 1]
        ]
        for first, end in pairwise([0, *breaks, len(time_s)]):
            if end - first >= MIN_ROWS:
                runs.append(
                    _resample_run(time_s[first:end] - time_s[first], values[first:end], step_s)
                )
    if runs and has_output_change and not any(np.ptp(run[:, 1]) for run in runs):
        raise UserError(
            "The data cannot support a model: the output moves only during gaps in the recording. "
            "If the export has a row only on change, give --hold and --period."
        )
    if sum(map(len, runs)) < MIN_ROWS:
        raise UserError(
            f"The data cannot support a model: it has no {MIN_ROWS} consecutive good rows. "
            "Record a step and the whole response to it."
        )
    y, u, schedule, *setpoint = np.ascontiguousarray(np.concatenate(runs).T)
    starts = np.cumsum([0, *map(len, runs)])[:-1]
    return LoopData(step_s, starts, y, u, schedule, setpoint[0] if setpoint else None)


def _find_spikes(measurement: Floats) -> Bools:
    """Mark outliers of up to three rows that exceed half of the measurement's range."""
    if len(measurement) < MIN_ROWS:
        return np.zeros(len(measurement), np.bool_)
    smooth = median_filter(measurement, 7, mode="mirror")
    return np.asarray(np.abs(measurement - smooth) > np.ptp(smooth) / 2)


def _resample_run(time_s: Floats, values: Floats, step_s: float) -> Floats:
    grid = np.arange(round(time_s[-1] / step_s) + 1) * step_s
    resampled = values[np.searchsorted(time_s, grid + step_s / 2) - 1]
    resampled[:, 0] = np.interp(grid, time_s, values[:, 0])
    return resampled


def select_windows(data: LoopData, in_zone: Bools) -> Ints:
    """Return `[window, FIRST | END | RUN_START]` over the rows where `in_zone` is true.

    A window starts shortly before a step, because those rows determine its load in the fit.
    """
    step_rows = data.find_step_rows()
    cuts = [0]
    for cut in step_rows - np.diff(step_rows, prepend=0) // 4:
        if cut - cuts[-1] >= MIN_STEP_SPACING:
            cuts.append(int(cut))
    boundaries = np.flatnonzero(np.diff(in_zone)) + 1
    edges = np.unique(np.concatenate([cuts, boundaries, data.run_starts, [len(in_zone)]]))
    first, end = edges[:-1], edges[1:]
    output_spans = np.maximum.reduceat(data.output, first) - np.minimum.reduceat(data.output, first)
    usable = in_zone[first] & (end - first >= MIN_ROWS)
    selected = np.flatnonzero(usable & (output_spans > 0.1 * output_spans[usable].max(initial=0)))
    selected = np.sort(selected[np.argsort(-output_spans[selected], kind="stable")[:MAX_WINDOWS]])
    run = data.run_starts[np.searchsorted(data.run_starts, first[selected], side="right") - 1]
    return np.column_stack([first[selected], end[selected], run]).astype(np.int64)
