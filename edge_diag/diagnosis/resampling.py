"""Resampling of rows to a model's sample period, with detection of gaps."""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.kernel import kernel, kernel_inline

RESTART: Final = -1
MAX_INTERPOLATED_SAMPLES: Final = 5
"""Up to this many missing samples are interpolated linearly. More restart the filters."""
PERIOD_TOLERANCE: Final = 0.02
_TRACKING_GAIN = 0.08  # too low to lock on to a period that differs by over 4 %

# Fields of the resampler's state for each unit. All zeros is the initial state.
_STARTED, _DUE_S, _LAST_CLOCK_S, RESAMPLER_STATE_SIZE = range(4)


@kernel_inline
def advance_resampler(memory: Floats, clock_s: float, period_s: float) -> int:
    """Return the number of samples that a valid row at `clock_s` advances (0 or more), or RESTART.

    Each sample is the row nearest to its due time. Averaging the rows between would shrink the
    noise that the classes were learned with.
    """
    step_s, lateness_s = clock_s - memory[_LAST_CLOCK_S], clock_s - memory[_DUE_S]
    memory[_LAST_CLOCK_S] = clock_s
    periods = np.floor((lateness_s + 0.5 * min(step_s, period_s)) / period_s)
    if not (memory[_STARTED] and step_s >= 0 and periods <= MAX_INTERPOLATED_SAMPLES):
        memory[_STARTED], memory[_DUE_S] = 1.0, clock_s + period_s
        return RESTART
    if periods < 0:
        return 0
    memory[_DUE_S] += (periods + 1) * period_s
    # Track the logger's clock drift, which would otherwise drop or duplicate samples.
    memory[_DUE_S] += _TRACKING_GAIN * (clock_s + period_s - memory[_DUE_S])
    return int(periods) + 1


@kernel
def resample_rows(clock_s: Floats, period_s: float) -> Ints:
    """Return the sample count, or RESTART, for each valid row at the times `clock_s`."""
    memory, steps = np.zeros(RESAMPLER_STATE_SIZE), np.empty(len(clock_s), np.int64)
    for row in range(len(clock_s)):
        steps[row] = advance_resampler(memory, clock_s[row], period_s)
    return steps
