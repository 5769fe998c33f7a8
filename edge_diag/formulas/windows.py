"""The stateful functions `rate` and `mean`.

Both divide an area by a duration. Each sample adds the time since the last good sample to the
duration. It adds its value times that time (mean), or its change (rate), to the area. A rate is
therefore exactly the mean of the one-step rates, and a balance such as `rate(level, 30) -
mean(inflow, 30)` has no lag.

A window is a ring buffer of slices, each at least 1/`SLICE_COUNT` of its length, so its memory does
not depend on the sample period. Only the oldest slice is prorated. Nothing is subtracted from a
running area, so rounding errors and outliers expire with their slice.
"""

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel

SLICE_COUNT = 60
GAP_PERIODS = 5.5
"""A gap exceeds both this many median sample periods and `GAP_FRACTION` of the window."""
GAP_FRACTION = 0.25

_RING_SIZE = 64  # capacity for SLICE_COUNT slices, the prorated slice and the open slice

# Layout of one window's memory for one unit. All zeros is the initial state.
_GOOD_COUNT, _LAST_S, _LAST_X, _RESULT = range(4)  # _GOOD_COUNT saturates at 2
_PERIODS = 4  # the last three times between good samples
_OLDEST, _SUMMED, _OPEN, _NEWER_AREA = range(7, 11)
# Offset of the ring. Each slice holds its start time, its area, and the sum of the later areas up
# to slice _SUMMED.
_SLICES = 11


def get_window_memory_size(window_s: float) -> int:
    return _SLICES + 3 * _RING_SIZE if window_s else _OLDEST


@kernel
def _get_slice_offset(slice_index: int) -> int:
    return _SLICES + 3 * (slice_index & (_RING_SIZE - 1))


@kernel
def advance_window(
    is_rate: bool,
    window_s: float,
    memory: Floats,
    memory_offset: int,
    clock_s: Floats,
    start: int,
    size: int,
    inputs: Floats,
    out: Floats,
) -> None:
    """Advance a window over `size` samples, from the flat `[time, unit]` index `start`."""
    unit_count = len(memory)
    row, unit = start // unit_count, start % unit_count - 1
    for i in range(size):
        unit += 1
        if unit == unit_count:
            row, unit = row + 1, 0
        x, now_s = inputs[i], clock_s[row]
        if x != x or now_s != now_s:
            out[i] = np.nan
            continue
        state = memory[unit, memory_offset:]
        good_count, last_s = state[_GOOD_COUNT], state[_LAST_S]
        last_x, elapsed_s = state[_LAST_X], now_s - last_s
        if good_count and elapsed_s == 0:
            out[i] = state[_RESULT]
            continue

        if good_count and elapsed_s > 0:
            offset = _PERIODS
            p, q, r = state[offset], state[offset + 1], state[offset + 2]
            if p == 0:
                p = q = r = elapsed_s
            median_period_s = max(min(p, q), min(max(p, q), r))
            state[offset], state[offset + 1], state[offset + 2] = elapsed_s, p, q
            if elapsed_s > max(GAP_PERIODS * median_period_s, GAP_FRACTION * window_s):
                good_count = 0
        else:
            good_count = 0

        if not good_count:
            result = 0.0 if is_rate else x
        elif not window_s:
            result = (x - last_x) / elapsed_s
        else:
            oldest, summed = int(state[_OLDEST]), int(state[_SUMMED])
            newest, newer_area = int(state[_OPEN]), state[_NEWER_AREA]
            if good_count == 1:
                # The first sample of a mean has the same weight as the second.
                oldest = summed = newest = 0
                newer_area = 0.0
                state[_SLICES] = last_s if is_rate else last_s - elapsed_s
                state[_SLICES + 1] = 0.0
                if not is_rate:
                    newest, newer_area = 1, last_x * elapsed_s
                    state[_SLICES + 1] = newer_area
                    state[_SLICES + 3] = last_s
                    state[_SLICES + 4] = 0.0

            offset = _get_slice_offset(newest)
            open_area = state[offset + 1] + (x - last_x if is_rate else x * elapsed_s)
            state[offset + 1] = open_area
            # The margin keeps a clock's rounding from joining two slices of just the right length.
            if now_s - state[offset] >= window_s / (SLICE_COUNT + 0.5):
                newest, newer_area, open_area = newest + 1, newer_area + open_area, 0.0
                offset = _get_slice_offset(newest)
                state[offset], state[offset + 1] = now_s, 0.0
            while oldest < newest and now_s - state[_get_slice_offset(oldest + 1)] >= window_s:
                oldest += 1
            if oldest >= summed:
                summed, newer_area, total = newest, 0.0, 0.0
                for slice_index in range(newest - 1, oldest - 1, -1):
                    offset = _get_slice_offset(slice_index)
                    state[offset + 2] = total
                    total += state[offset + 1]

            offset = _get_slice_offset(oldest)
            edge_area, span_s = state[offset + 1], now_s - state[offset]
            if oldest < newest:
                if span_s > window_s:
                    end_s = state[_get_slice_offset(oldest + 1)]
                    edge_area *= (window_s - (now_s - end_s)) / (end_s - state[offset])
                edge_area += state[offset + 2] + newer_area + open_area
            result = edge_area / min(span_s, window_s)
            state[_OLDEST], state[_SUMMED] = oldest, summed
            state[_OPEN], state[_NEWER_AREA] = newest, newer_area

        out[i] = state[_RESULT] = result if abs(result) < np.inf else np.nan
        state[_GOOD_COUNT] = min(good_count + 1, 2)
        state[_LAST_S], state[_LAST_X] = now_s, x
