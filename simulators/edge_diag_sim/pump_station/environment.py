"""The station's disturbances: weather, consumer demand and supply pressure."""

import math
from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel
from edge_diag_sim.pump_station import state as column
from edge_diag_sim.pump_station.state import DAY_S, HOUR_S

YEAR_DAYS: Final = 365.2425
ANNUAL_MEAN_C: Final = 11.0
SEASONAL_AMPLITUDE_K: Final = 9.0
COLDEST_DAY_OF_YEAR: Final = 20.0
DAILY_AMPLITUDE_K: Final = 4.0
WARMEST_HOUR: Final = 15.0
ROOM_HEATING_K: Final = 5.0
ROOM_TIME_CONSTANT_S: Final = 3 * HOUR_S

MEAN_DEMAND: Final = 105.0  # m³/h
IRRIGATION_THRESHOLD_C: Final = 18.0
IRRIGATION_GAIN: Final = 0.012  # relative demand per K above the threshold
SUPPLY_PRESSURE: Final = 1.6  # bar, with no flow


@kernel
def advance_lag(value: float, target: float, time_constant_s: float, step_s: float) -> float:
    """Return a first-order lag's value after `step_s`."""
    return target + (value - target) * math.exp(-step_s / time_constant_s)


@kernel
def _advance_disturbance(
    value: float, deviation: float, time_constant_s: float, step_s: float, rng: np.random.Generator
) -> float:
    """Return the next value of an Ornstein-Uhlenbeck process of standard deviation `deviation`."""
    decay = math.exp(-step_s / time_constant_s)
    return decay * value + deviation * math.sqrt(1 - decay**2) * rng.standard_normal()


@kernel
def _compute_peak(hour: float, peak_hour: float, width_h: float) -> float:
    """Return a bell curve of height 1 that is periodic over 24 h."""
    distance_h = (hour - peak_hour + 12) % 24 - 12
    return math.exp(-0.5 * (distance_h / width_h) ** 2)


@kernel
def compute_demand_profile(time_s: float) -> float:
    """Return the relative demand at the Unix time `time_s`. Weekends start later and are lower."""
    hour = time_s % DAY_S / HOUR_S
    is_weekend = (time_s // DAY_S + 3) % 7 >= 5  # 1970-01-01 was a Thursday
    morning = _compute_peak(hour, 9.5 if is_weekend else 7.3, 1.6)
    working_hours = _compute_peak(hour, 13.0, 3.2)
    evening = _compute_peak(hour, 19.3, 2.0)
    return 0.45 + 0.8 * morning + (0.35 if is_weekend else 0.65) * working_hours + 0.75 * evening


@kernel
def advance_environment(
    state: Floats, time_s: float, step_s: float, ambient_offset_k: float, rng: np.random.Generator
) -> None:
    """Update one station's ambient and room temperature, demand and supply deviation."""
    for index, deviation, time_constant_s in (
        (column.WEATHER, 2.5, 3 * DAY_S),
        (column.CLEARNESS, 1.0, DAY_S),
        (column.DEMAND_TREND, 0.05, 6 * HOUR_S),
        (column.DEMAND_RIPPLE, 0.025, 300.0),
        (column.SUPPLY_DEVIATION, 0.08, 8 * HOUR_S),
    ):
        state[index] = _advance_disturbance(state[index], deviation, time_constant_s, step_s, rng)

    season_angle = 2 * math.pi * (time_s / DAY_S - COLDEST_DAY_OF_YEAR) / YEAR_DAYS
    day_angle = 2 * math.pi * (time_s / HOUR_S - WARMEST_HOUR) / 24
    daily_amplitude_k = DAILY_AMPLITUDE_K * (1 + 0.5 * math.tanh(state[column.CLEARNESS]))
    ambient_c = (
        ANNUAL_MEAN_C
        - SEASONAL_AMPLITUDE_K * math.cos(season_angle)
        + daily_amplitude_k * math.cos(day_angle)
        + state[column.WEATHER]
        + ambient_offset_k
    )
    state[column.AMBIENT_TEMP] = ambient_c
    state[column.ROOM_TEMP] = advance_lag(
        state[column.ROOM_TEMP], ambient_c + ROOM_HEATING_K, ROOM_TIME_CONSTANT_S, step_s
    )
    irrigation = IRRIGATION_GAIN * max(ambient_c - IRRIGATION_THRESHOLD_C, 0.0)
    disturbance = state[column.DEMAND_TREND] + state[column.DEMAND_RIPPLE]
    state[column.DEMAND] = (
        MEAN_DEMAND * compute_demand_profile(time_s) * (1 + irrigation + disturbance)
    )
