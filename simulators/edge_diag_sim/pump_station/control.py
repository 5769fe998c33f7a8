"""The station's own PLC logic: duty rotation, staging, and the pressure and flow loops."""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel
from edge_diag_sim.pump_station import state as column
from edge_diag_sim.pump_station.state import DAY_S, HOUR_S

ROTATION_HOUR: Final = 3.0
ROTATION_OVERLAP_S: Final = 30.0
LAG_START_FLOW: Final = 125.0  # m³/h
LAG_STOP_FLOW: Final = 105.0
STAGING_DELAY_S: Final = 180.0

DAY_PRESSURE: Final = 5.2  # bar
NIGHT_PRESSURE: Final = 4.7
PRESSURE_RAMP: Final = 0.5 / 600  # bar/s
PRESSURE_GAIN: Final = 2.0  # % per bar
PRESSURE_INTEGRAL_S: Final = 6.0
PRESSURE_NOISE: Final = 0.008  # bar
MIN_SPEED: Final = 40.0  # %

DAY_BRANCH_FLOW: Final = 18.0  # m³/h; the branch fills a water tower, mostly at night
NIGHT_BRANCH_FLOW: Final = 32.0
FLOW_GAIN: Final = 0.3  # % per m³/h
FLOW_INTEGRAL_S: Final = 45.0
FLOW_NOISE: Final = 0.15  # m³/h


@kernel
def get_lead_pump_index(time_s: float) -> int:
    """Return the lead pump at the Unix time `time_s`. The next is lag, and the third standby."""
    return int((time_s - ROTATION_HOUR * HOUR_S) // DAY_S) % column.PUMP_COUNT


@kernel
def _select_pumps(state: Floats, time_s: float, step_s: float) -> None:
    """Start or stop the lag pump after `STAGING_DELAY_S`, and set each pump's run command."""
    flow = state[column.TOTAL_FLOW]
    needs_change = flow < LAG_STOP_FLOW if state[column.LAG_REQUIRED] else flow > LAG_START_FLOW
    state[column.STAGING_TIMER] = state[column.STAGING_TIMER] + step_s if needs_change else 0.0
    if state[column.STAGING_TIMER] >= STAGING_DELAY_S:
        state[column.LAG_REQUIRED] = 1 - state[column.LAG_REQUIRED]
        state[column.STAGING_TIMER] = 0.0

    lead_index = get_lead_pump_index(time_s)
    previous_lead_index = get_lead_pump_index(time_s - ROTATION_OVERLAP_S)
    for pump_index in range(column.PUMP_COUNT):
        is_lag = pump_index == (lead_index + 1) % column.PUMP_COUNT
        is_lead = pump_index in (lead_index, previous_lead_index)
        is_running = is_lead or (is_lag and state[column.LAG_REQUIRED] > 0)
        state[column.FIRST_PUMP + pump_index * column.PUMP_STRIDE + column.RUNNING] = is_running


@kernel
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def advance_control(state: Floats, time_s: float, step_s: float, rng: np.random.Generator) -> None:
    """Update one station's run commands, set points and both PI controllers."""
    _select_pumps(state, time_s, step_s)
    is_night = not 5.5 <= time_s % DAY_S / HOUR_S < 23.0
    setpoint, max_change = state[column.HEADER_SETPOINT], PRESSURE_RAMP * step_s
    state[column.HEADER_SETPOINT] = _clip(
        NIGHT_PRESSURE if is_night else DAY_PRESSURE, setpoint - max_change, setpoint + max_change
    )
    state[column.BRANCH_SETPOINT] = NIGHT_BRANCH_FLOW if is_night else DAY_BRANCH_FLOW

    pressure = state[column.HEADER_PRESSURE] + PRESSURE_NOISE * rng.standard_normal()
    action = PRESSURE_GAIN * (state[column.HEADER_SETPOINT] - pressure)
    integral = state[column.PRESSURE_INTEGRAL] + action * step_s / PRESSURE_INTEGRAL_S
    state[column.PRESSURE_INTEGRAL] = _clip(integral, MIN_SPEED, 100.0)
    state[column.SPEED_COMMAND] = _clip(integral + action, MIN_SPEED, 100.0)

    flow = state[column.BRANCH_FLOW] + FLOW_NOISE * rng.standard_normal()
    action = FLOW_GAIN * (state[column.BRANCH_SETPOINT] - flow)
    integral = state[column.FLOW_INTEGRAL] + action * step_s / FLOW_INTEGRAL_S
    state[column.FLOW_INTEGRAL] = _clip(integral, 0.0, 100.0)
    state[column.VALVE_COMMAND] = _clip(integral + action, 0.0, 100.0)
