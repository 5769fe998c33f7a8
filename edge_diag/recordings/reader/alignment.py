"""Causal alignment of signals that have separate timestamps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.formatting import format_name_list
from edge_diag.recordings.reader.context import ReadContext
from edge_diag.recordings.recording import compute_median_period

_HOLD_CYCLES = 2.5
_MAX_IDLE_STEPS = 100
_TOLERANCE_S = 2e-6  # the resolution of Unix time in float64


@dataclass(frozen=True)
class SignalSeries:
    name: str
    time_s: Floats  # ascending
    values: Floats

    @cached_property
    def step_s(self) -> float | None:
        return compute_median_period(self.time_s)

    @cached_property
    def is_cyclic(self) -> bool:
        """Whether the signal is logged at a fixed rate, so that a missing record is a failure."""
        steps = np.diff(self.time_s)
        if self.step_s is None or len(steps) < 4:
            return False
        return bool(np.mean(np.abs(steps - self.step_s) <= self.step_s / 4) >= 0.8)


def align_signals(
    signals: Sequence[SignalSeries], labels: SignalSeries, stops_s: Floats, context: ReadContext
) -> tuple[Floats, Floats, str]:
    """Return the row times, `values[field, row]` with the labels first, and a description.

    Each row holds every signal's latest value. No value is held past a time in `stops_s` or for
    longer than its hold time.
    """
    options = context.options
    records_s = np.unique(np.concatenate([signal.time_s for signal in signals]))
    if not len(records_s):
        raise context.make_error("no value can be parsed. Check the export.")
    cycles_s = [signal.step_s for signal in signals if signal.is_cyclic and signal.step_s]
    steps_s = cycles_s or [signal.step_s for signal in signals if signal.step_s]
    step_s = min(steps_s, default=compute_median_period(records_s) or 1.0)

    def get_hold_s(series: SignalSeries) -> float:
        if options.hold_s is None and series.is_cyclic and series.step_s:
            return _HOLD_CYCLES * series.step_s
        return options.hold_s or np.inf

    time_s = (
        None if options.period_s or options.hold_s else _find_scan_times(signals, records_s, step_s)
    )
    description = "a row for each scan"
    if time_s is None:
        period_s = options.period_s or float(f"{step_s:.2g}" if step_s < 10 else round(step_s))
        max_idle_s = _HOLD_CYCLES * step_s if cycles_s else _MAX_IDLE_STEPS * step_s
        max_idle_s = max(options.hold_s or max_idle_s, period_s)
        time_s = _build_time_grid(records_s, stops_s, period_s, max_idle_s, len(signals), context)
        description = f"a row every {period_s:g} s with the latest values"
        context.add_note(
            f"the signals have separate timestamps; resampled to {description} (see --period)"
        )

    stops_before = np.searchsorted(stops_s, time_s - _TOLERANCE_S)
    values = np.full((1 + len(signals), len(time_s)), np.nan)
    expired = []
    for out, series in zip(values, (labels, *signals), strict=True):
        if not len(series.time_s):
            continue
        latest = np.searchsorted(series.time_s, time_s + _TOLERANCE_S) - 1
        logged_s = series.time_s[latest]
        is_fresh = time_s - logged_s <= get_hold_s(series) + _TOLERANCE_S
        is_same_run = np.searchsorted(stops_s, logged_s - _TOLERANCE_S) == stops_before
        np.copyto(out, series.values[latest], where=(latest >= 0) & is_fresh & is_same_run)
        if not is_fresh.all():
            expired.append(series.name)
    if expired:
        context.add_note(
            f"{format_name_list(expired)} have logging interruptions, where values are missing. If "
            "they are logged on change, set the hold time with --hold"
        )
    return time_s, values, description


def _find_scan_times(
    signals: Sequence[SignalSeries], records_s: Floats, step_s: float
) -> Floats | None:
    """Return the end time of each burst of records, or None if not logged in bursts."""
    longest = max(signals, key=lambda signal: len(signal.time_s))
    if all(len(signal.time_s) in (0, len(records_s)) for signal in signals):
        return records_s
    breaks = np.diff(records_s) > step_s / 4
    starts_s, ends_s = records_s[np.append(True, breaks)], records_s[np.append(breaks, True)]
    are_synchronous = (ends_s - starts_s).max() <= step_s / 4 and len(ends_s) <= 1.1 * len(
        longest.time_s
    )
    return ends_s if are_synchronous and longest.is_cyclic else None


def _build_time_grid(
    records_s: Floats,
    stops_s: Floats,
    period_s: float,
    max_idle_s: float,
    signal_count: int,
    context: ReadContext,
) -> Floats:
    """Return the multiples of `period_s` within the intervals in which the logger was running."""
    stops_before = np.searchsorted(stops_s, records_s - _TOLERANCE_S)
    breaks = (np.diff(records_s) > max_idle_s + _TOLERANCE_S) | (np.diff(stops_before) > 0)
    ends = np.append(breaks, True)
    first_ticks = np.ceil((records_s[np.append(True, breaks)] - _TOLERANCE_S) / period_s)
    last_ticks = np.ceil((records_s[ends] - _TOLERANCE_S) / period_s)
    stop_s = np.append(stops_s, np.inf)[stops_before[ends]]
    counts = np.minimum(last_ticks, np.floor((stop_s + _TOLERANCE_S) / period_s)) - first_ticks + 1
    context.check_size(
        counts.sum() * (signal_count + 3), "Give a longer --period, or split the file."
    )
    sizes = counts.astype(np.int64).clip(0)
    ticks = np.repeat(first_ticks - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
    if not len(ticks):
        raise context.make_error(
            f"the data covers less than one period of {period_s:g} s. Give a shorter --period."
        )
    return np.asarray(np.unique(ticks) * period_s, np.float64).round(6)
