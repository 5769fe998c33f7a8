"""Hydraulics, motors and bearings of three parallel pumps, in bar, m³/h, kW and seconds.

With n the relative speed, each pump follows the affinity laws behind a check valve:

    header - suction = SHUTOFF_HEAD·n² - (PUMP_RESISTANCE + strainer resistance)·flow²
    shaft power      = SHUTOFF_POWER·n³ + POWER_SLOPE·n²·flow + bearing friction

Consumers and the branch valve are orifices. Water is incompressible, so the header pressure is
the one at which the pumps deliver what the orifices pass.
"""

import math
from typing import Final

import numpy as np

from edge_diag.arrays import Bools, Floats
from edge_diag.kernel import kernel
from edge_diag_sim.pump_station import state as column
from edge_diag_sim.pump_station.control import advance_control
from edge_diag_sim.pump_station.environment import SUPPLY_PRESSURE, advance_environment, advance_lag

STEP_S: Final = 5.0

# One entry per pump: no two machines are identical.
SHUTOFF_HEAD: Final = (6.30, 6.22, 6.36)
BASE_VIBRATION: Final = (1.5, 1.9, 1.3)  # mm/s at full speed and best efficiency
BEARING_RISE_K: Final = (27.0, 30.0, 25.0)  # above the room, at full speed and rated power

PUMP_RESISTANCE: Final = 1.05e-4
STRAINER_RESISTANCE: Final = 0.9e-5
SUPPLY_RESISTANCE: Final = 6e-6
BEST_EFFICIENCY_FLOW: Final = 125.0
SHUTOFF_POWER: Final = 9.5
POWER_SLOPE: Final = 0.092
RATED_POWER: Final = 22.0
MAGNETISING_CURRENT: Final = 13.0  # A
RATED_TORQUE_CURRENT: Final = 38.0
DRIVE_RAMP: Final = 4.0  # % per second

NOMINAL_PRESSURE: Final = 5.2
CONSUMER_STATIC_PRESSURE: Final = 2.0
TOWER_PRESSURE: Final = 3.0
VALVE_KVS: Final = 63.0  # m³/h at 1 bar, fully open
VALVE_RANGEABILITY: Final = 25.0  # of the equal-percentage characteristic
VALVE_TIME_CONSTANT_S: Final = 8.0
BISECTION_STEPS: Final = 20

# The effect of each fault at severity 1.
WEAR_VIBRATION: Final = 7.0  # mm/s, added in quadrature
WEAR_RISE_K: Final = 16.0
WEAR_FRICTION_POWER: Final = 0.3
CLOG_BLOCKED_FRACTION: Final = 0.65  # of the strainer's open area
STICTION_BAND: Final = 6.0  # % of valve travel
PRESSURE_DRIFT: Final = 0.6  # bar, reading high


@kernel
def _get_pump(state: Floats, pump_index: int) -> Floats:
    start = column.FIRST_PUMP + pump_index * column.PUMP_STRIDE
    return state[start : start + column.PUMP_STRIDE]


@kernel
def _compute_strainer_resistance(state: Floats, pump_index: int) -> float:
    severity = state[column.STRAINER_CLOG] if pump_index == column.CLOGGED_PUMP_INDEX else 0.0
    return float(STRAINER_RESISTANCE / (1 - CLOG_BLOCKED_FRACTION * severity) ** 2)


@kernel
def _move_actuators(state: Floats) -> None:
    """Ramp the drives, and move the valve unless static friction holds it."""
    for pump_index in range(column.PUMP_COUNT):
        pump = _get_pump(state, pump_index)
        change = state[column.SPEED_COMMAND] * pump[column.RUNNING] - pump[column.SPEED]
        pump[column.SPEED] += min(max(change, -DRIVE_RAMP * STEP_S), DRIVE_RAMP * STEP_S)
    command, position = state[column.VALVE_COMMAND], state[column.VALVE_POSITION]
    if abs(command - position) > STICTION_BAND * state[column.VALVE_STICTION]:
        state[column.VALVE_POSITION] = advance_lag(position, command, VALVE_TIME_CONSTANT_S, STEP_S)


@kernel
def _solve_hydraulics(state: Floats) -> None:
    """Find the header pressure by bisection, and store the resulting flows and pressures."""
    supply = SUPPLY_PRESSURE + state[column.SUPPLY_DEVIATION]
    consumer_kv = state[column.DEMAND] / math.sqrt(NOMINAL_PRESSURE - CONSUMER_STATIC_PRESSURE)
    valve_kv = VALVE_KVS * VALVE_RANGEABILITY ** (state[column.VALVE_POSITION] / 100 - 1)
    low, high = CONSUMER_STATIC_PRESSURE, 10.0
    for _ in range(BISECTION_STEPS):
        header = (low + high) / 2
        branch_flow = valve_kv * math.sqrt(max(header - TOWER_PRESSURE, 0.0))
        outflow = branch_flow + consumer_kv * math.sqrt(header - CONSUMER_STATIC_PRESSURE)
        suction = supply - SUPPLY_RESISTANCE * outflow**2
        inflow = 0.0
        for pump_index in range(column.PUMP_COUNT):
            start = column.FIRST_PUMP + pump_index * column.PUMP_STRIDE
            head = SHUTOFF_HEAD[pump_index] * (state[start + column.SPEED] / 100) ** 2
            strainer = _compute_strainer_resistance(state, pump_index)
            flow = math.sqrt(max(suction + head - header, 0.0) / (PUMP_RESISTANCE + strainer))
            state[start + column.FLOW] = flow
            state[start + column.STRAINER_DP] = strainer * flow**2
            inflow += flow
        low, high = (header, high) if inflow > outflow else (low, header)
    state[column.SUCTION_PRESSURE] = suction
    state[column.HEADER_PRESSURE] = header + PRESSURE_DRIFT * state[column.SENSOR_DRIFT]
    state[column.TOTAL_FLOW] = outflow
    state[column.BRANCH_FLOW] = branch_flow


@kernel
def _update_machine(state: Floats, pump_index: int) -> None:
    """Update one pump's motor current, vibration and bearing temperature."""
    pump = _get_pump(state, pump_index)
    speed, flow = pump[column.SPEED] / 100, pump[column.FLOW]
    wear = state[column.BEARING_WEAR] if pump_index == column.WORN_PUMP_INDEX else 0.0
    torque = SHUTOFF_POWER * speed**2 + POWER_SLOPE * speed * flow + WEAR_FRICTION_POWER * wear
    load = torque / RATED_POWER
    current = math.hypot(MAGNETISING_CURRENT, RATED_TORQUE_CURRENT * load)
    pump[column.CURRENT] = current * pump[column.RUNNING]

    # Recirculation and turbulence grow with the distance from the best efficiency point.
    flow_deviation = flow / (BEST_EFFICIENCY_FLOW * speed) - 1 if speed > 0 else 0.0
    healthy_vibration = BASE_VIBRATION[pump_index] * speed**1.5 * (1 + 1.2 * flow_deviation**2)
    transmitted_vibration = 0.05 + 0.0006 * state[column.TOTAL_FLOW]  # through the pipework
    pump[column.VIBRATION] = math.sqrt(
        healthy_vibration**2 + transmitted_vibration**2 + (WEAR_VIBRATION * wear * speed) ** 2
    )

    rise_k = speed * (BEARING_RISE_K[pump_index] * (0.6 + 0.4 * load) + WEAR_RISE_K * wear**2)
    time_constant_s = 1200.0 if speed > 0 else 3000.0  # the motor's fan stops with it
    pump[column.BEARING_TEMP] = advance_lag(
        pump[column.BEARING_TEMP], state[column.ROOM_TEMP] + rise_k, time_constant_s, STEP_S
    )


@kernel
def advance_stations(
    states: Floats,
    faults: Bools,
    start_s: float,
    step_count: int,
    ambient_offset_k: float,
    growth_s: float,
    rng: np.random.Generator,
) -> None:
    """Advance `states[unit, column]` by `step_count` steps from the Unix time `start_s`.

    The severity of a fault that is set in `faults[unit, fault]` rises linearly to 1 over
    `growth_s`. Clearing the fault is a repair, which resets the severity to 0.
    """
    for step in range(1, step_count + 1):
        time_s = start_s + step * STEP_S
        for unit in range(len(states)):
            state = states[unit]
            for fault_index in range(faults.shape[1]):
                severity = min(state[column.FIRST_SEVERITY + fault_index] + STEP_S / growth_s, 1.0)
                state[column.FIRST_SEVERITY + fault_index] = severity * faults[unit, fault_index]
            advance_environment(state, time_s, STEP_S, ambient_offset_k, rng)
            advance_control(state, time_s, STEP_S, rng)
            _move_actuators(state)
            _solve_hydraulics(state)
            for pump_index in range(column.PUMP_COUNT):
                _update_machine(state, pump_index)
