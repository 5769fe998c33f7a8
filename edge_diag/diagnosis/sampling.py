"""Conversion of rows of signals to a model's samples, one for each SIMD lane."""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.fields import LARGEST
from edge_diag.diagnosis.memory_layout import (
    AGE,
    BLANK_COUNT,
    FALLBACKS,
    MAX_MISSING,
    PERIOD_S,
    RECOVERY_SAMPLES,
)
from edge_diag.diagnosis.resampling import MAX_INTERPOLATED_SAMPLES, RESTART, advance_resampler
from edge_diag.kernel import kernel_inline

# Rows of `queue`. ROW_LANES has the lane of each queued row; the others are indexed by lane.
UNITS, AGES, IS_DEGRADED, ROW_LANES = range(4)
# Special values of ROW_LANES: the row lies between two samples, or allows no diagnosis.
BETWEEN_SAMPLES: Final = -1
INVALID_ROW: Final = -2
# The status of an input. While RECOVERING it has a value, but its filters still show its absence.
VALID, RECOVERING, MISSING = range(3)

_MAX_BLANK_ROWS = 2  # for which a formula may have no value while its signals are valid
_RECOVERY_PER_SAMPLE = 3  # samples of recovery that each missing sample adds


@kernel_inline
def queue_rows(
    clock_s: Floats,
    values: Floats,
    formula_values: Floats,
    row: int,
    unit: int,
    max_rows: int,
    settings: Floats,
    memories: Floats,
    slots: Floats,
    statuses: Floats,
    queue: Ints,
) -> tuple[int, int]:
    """Queue up to `max_rows` rows, starting at `row` and `unit`. Return the row and lane counts.

    A row after a hole takes a lane for each skipped sample too, interpolated linearly. A missing
    input keeps its last value in `slots`, and `statuses[lane, input]` marks it.
    """
    signal_count, input_count = values.shape[2], len(settings) - FALLBACKS
    row_count = lane_count = 0
    while (
        row_count < max_rows
        and row < len(clock_s)
        and lane_count + MAX_INTERPOLATED_SAMPLES < slots.shape[1]
    ):
        memory, missing_count, has_blank = memories[unit], 0, False
        for i in range(signal_count):
            missing_count += not abs(values[row, unit, i]) <= LARGEST
        for i in range(input_count - signal_count):
            has_blank |= not abs(formula_values[row, unit, i]) <= LARGEST
        is_valid = missing_count <= settings[MAX_MISSING]
        memory[BLANK_COUNT] = memory[BLANK_COUNT] + 1 if is_valid and has_blank else 0
        is_blank = memory[BLANK_COUNT] > _MAX_BLANK_ROWS
        is_valid &= not is_blank or settings[RECOVERY_SAMPLES] > 0
        steps = advance_resampler(memory, clock_s[row], settings[PERIOD_S]) if is_valid else 0
        if steps:
            previous = memory[len(memory) - 2 * input_count :]
            recovery, is_restart, steps = previous[input_count:], steps == RESTART, max(steps, 1)
            last_lane, is_degraded = lane_count + steps - 1, False
            for i in range(input_count):
                is_signal = i < signal_count
                x = (
                    values[row, unit, i]
                    if is_signal
                    else formula_values[row, unit, i - signal_count]
                )
                recovery[i] = 0.0 if is_restart else max(recovery[i] - 1, 0.0)
                status = RECOVERING if recovery[i] else VALID
                if not abs(x) <= LARGEST:
                    x = settings[FALLBACKS + i] if is_restart else previous[i]
                    if is_signal or is_blank:
                        status, limit = MISSING, settings[RECOVERY_SAMPLES]
                        longer = recovery[i] + 1 + _RECOVERY_PER_SAMPLE
                        recovery[i] = limit if is_restart else min(longer, limit)
                for step in range(1, steps):
                    slots[i, lane_count + step - 1] = previous[i] + (x - previous[i]) * (
                        step / steps
                    )
                slots[i, last_lane] = previous[i] = x
                statuses[last_lane, i], is_degraded = status, is_degraded or status != VALID
            if is_restart:
                memory[AGE] = -1
            for _ in range(steps):
                memory[AGE] += 1
                queue[UNITS, lane_count], queue[AGES, lane_count] = unit, np.int64(memory[AGE])
                queue[IS_DEGRADED, lane_count] = is_degraded and lane_count == last_lane
                lane_count += 1
            queue[ROW_LANES, row_count] = last_lane
        else:
            queue[ROW_LANES, row_count] = BETWEEN_SAMPLES if is_valid else INVALID_ROW
        row_count += 1
        row, unit = (row, unit + 1) if unit + 1 < len(memories) else (row + 1, 0)
    return row_count, lane_count
