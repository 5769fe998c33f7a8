"""The two coupled tanks of Fandiño (2004), in centimetres, seconds and volts.

With v(h) the outflow velocity under the head h:

110.25·dh1/dt = 4·volts − pipe·v(h1−h2) − leak1·0.307·v(h1)
 A(h2)·dh2/dt = pipe·v(h1−h2) − outlet·v(h2) − leak2·0.307·v(h2)
"""

import math
from typing import Final

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel

GRAVITY: Final = 981.0
AREA1: Final = 110.25
HEIGHT1: Final = 60.0
HEIGHT2: Final = 40.0
PUMP_GAIN: Final = 4.0  # cm³/s per volt
PUMP_MAX: Final = 10.0
PIPE_AREA: Final = 0.307  # effective, in cm²; also that of a fully open leak valve
OUTLET_AREA: Final = 0.173
MAX_STEP_S: Final = 0.25

# Columns of `sizes`: the open fraction of a leak valve, or the blocked fraction of a pipe.
LEAK1: Final = 0
LEAK2: Final = 1
PIPE_BLOCKED: Final = 2
OUTLET_BLOCKED: Final = 3
SIZE_COUNT: Final = 4


def compute_steady_state(level2: float) -> tuple[float, float]:
    """Return the level of tank 1 and the pump voltage that hold `level2` without a fault."""
    flow = OUTLET_AREA * math.sqrt(2 * GRAVITY * level2)
    return level2 * (1 + (OUTLET_AREA / PIPE_AREA) ** 2), flow / PUMP_GAIN


@kernel
def _compute_velocity(head: float) -> float:
    """Return the outflow velocity by Torricelli's law, with the sign of `head`."""
    return math.copysign(math.sqrt(2 * GRAVITY * abs(head)), head)


@kernel
def _compute_area2(level: float) -> float:
    """Return the cross-section of tank 2 at `level`. The discontinuity at 8 cm is Fandiño's."""
    if level < 8.0:
        return AREA1
    if level < 17.5:
        return 10.5 * (21.5 + 20 / 9.5 * (level - 8.0))
    if level < 27.0:
        return 10.5 * (41.5 - 20 / 9.5 * (level - 17.5))
    return 225.75


@kernel
def advance_levels(levels: Floats, volts: Floats, sizes: Floats, seconds: float) -> None:
    """Integrate `levels[unit, tank]` over `seconds` by the midpoint rule. A full tank overflows."""
    step_count = math.ceil(seconds / MAX_STEP_S)
    for unit in range(len(levels)):
        inflow = PUMP_GAIN * min(max(volts[unit, 0], 0.0), PUMP_MAX)
        pipe = PIPE_AREA * (1 - sizes[unit, PIPE_BLOCKED])
        drain1 = PIPE_AREA * sizes[unit, LEAK1]
        drain2 = PIPE_AREA * sizes[unit, LEAK2] + OUTLET_AREA * (1 - sizes[unit, OUTLET_BLOCKED])
        h1, h2 = levels[unit, 0], levels[unit, 1]
        for _ in range(step_count):
            start1, start2 = h1, h2
            for fraction in (0.5, 1.0):
                pipe_flow = pipe * _compute_velocity(h1 - h2)
                rate1 = (inflow - pipe_flow - drain1 * _compute_velocity(h1)) / AREA1
                rate2 = (pipe_flow - drain2 * _compute_velocity(h2)) / _compute_area2(h2)
                h1 = min(max(start1 + fraction * seconds / step_count * rate1, 0.0), HEIGHT1)
                h2 = min(max(start2 + fraction * seconds / step_count * rate2, 0.0), HEIGHT2)
        levels[unit, 0], levels[unit, 1] = h1, h2
