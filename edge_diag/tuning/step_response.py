"""Closed-loop simulation of `PidController` on a process model."""

import math
from dataclasses import dataclass
from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.control import interface as field
from edge_diag.control.pid import PidController
from edge_diag.settings.controllers import Pid
from edge_diag.settings.units import Unit
from edge_diag.tuning.identification import ProcessModel

MAX_ROWS: Final = 2000


@dataclass(frozen=True)
class StepResponse:
    """The response to a set-point step at time 0. `measurement` is relative to its start."""

    step: float
    time_s: Floats
    measurement: Floats
    output: Floats

    @property
    def overshoot(self) -> float:
        return max(float(np.max(self.measurement / self.step)) - 1, 0.0)

    @property
    def settling_s(self) -> float:
        """The time after which the measurement stays within 5 % of the step, or NaN."""
        last = np.flatnonzero(np.abs(self.measurement / self.step - 1) > 0.05)[-1]
        return float(self.time_s[last + 1]) if last + 1 < len(self.time_s) else math.nan


def simulate_step_response(
    process: ProcessModel,
    pid: Pid,
    scan_s: float,
    step: float,
    initial_output: float,
    output_range: tuple[float, float],
) -> StepResponse:
    """Simulate a set-point `step` from steady state at `initial_output`, within `output_range`."""
    action = "reverse" if process.rate_gain > 0 else "direct"
    loop = {"measurement": "y", "output": "u", "setpoint": 0, "action": action, "controller": pid}
    signals = {name: {"address": name} for name in "yu"}
    unit = Unit.model_validate({"signals": signals, "loops": {"loop": loop}})
    controller = PidController(pid, unit.loops["loop"], unit, 1)

    # Step towards the larger headroom, and only as far as the output can sustain.
    headroom = (
        max(output_range[0] - initial_output, output_range[1] - initial_output, key=abs)
        * process.rate_gain
    )
    step = math.copysign(min(step, 0.6 * abs(headroom) / max(process.decay, 1e-300)), headroom)
    loop_s = 1 / (pid.gain * abs(process.rate_gain) + process.decay) + process.dead_time_s
    horizon_s = (
        5 * (loop_s + process.lag_s + min(pid.integral_s or 0, 4 * loop_s)) + 2 * step / headroom
    )
    dt = max(scan_s, horizon_s / MAX_ROWS)
    row_count = max(round(horizon_s / dt), 50)
    pole, lag_pole = math.exp(-process.decay * dt), math.exp(-dt / max(process.lag_s, 1e-300))
    input_gain = (1 - pole) / process.decay if process.decay else dt
    delay_rows = round(process.dead_time_s / dt)

    io, values = np.zeros((1, 1, field.FIELD_COUNT)), np.zeros((1, 1, 3))
    row = io[0, 0]
    row[[field.APPLIED, field.LOW, field.HIGH, field.ACTIVE]] = initial_output, *output_range, 1
    controller.run(io, values)
    row[field.DT], row[field.SETPOINT] = dt, step
    y, u, lagged = np.zeros(row_count + 1), np.zeros(row_count), 0.0
    for k in range(row_count):
        row[field.MEASUREMENT] = y[k]
        controller.run(io, values)
        u[k] = row[field.APPLIED] = min(max(row[field.DEMAND], output_range[0]), output_range[1])
        delayed = u[k - delay_rows] - initial_output if k >= delay_rows else 0.0
        mean = delayed + (lagged - delayed) * (1 - lag_pole) * process.lag_s / dt
        lagged = delayed + (lagged - delayed) * lag_pole
        y[k + 1] = pole * y[k] + input_gain * process.rate_gain * mean
    return StepResponse(step, np.arange(row_count, dtype=np.float64) * dt, y[:-1], u)
