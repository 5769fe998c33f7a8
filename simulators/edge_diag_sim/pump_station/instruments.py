"""The station's instruments: their ranges, noise and resolution."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats
from edge_diag_sim.plant import AnalogChannel
from edge_diag_sim.pump_station.state import PUMP_COUNT


class Instrument(NamedTuple):
    """A transmitter. Its noise has a constant part and a part proportional to the value."""

    channel: AnalogChannel
    decimals: int
    noise: float = 0.0
    relative_noise: float = 0.0


_STATION_INSTRUMENTS = (
    Instrument(AnalogChannel("ambient_temp", "°C", -40, 60), 1, noise=0.08),
    Instrument(AnalogChannel("suction_pressure", "bar", 0, 4), 3, noise=0.006),
    Instrument(AnalogChannel("header_pressure", "bar", 0, 10), 3, noise=0.008),
    Instrument(AnalogChannel("header_setpoint", "bar", 0, 10), 2),
    Instrument(AnalogChannel("speed_command", "%", 0, 100), 2),
    Instrument(AnalogChannel("total_flow", "m³/h", 0, 400), 1, noise=0.3, relative_noise=0.005),
    Instrument(AnalogChannel("branch_flow", "m³/h", 0, 80), 2, noise=0.15),
    Instrument(AnalogChannel("branch_setpoint", "m³/h", 0, 80), 1),
    Instrument(AnalogChannel("valve_command", "%", 0, 100), 2),
)
_PUMP_INSTRUMENTS = (
    Instrument(AnalogChannel("running", "", 0, 1), 0),
    Instrument(AnalogChannel("speed", "%", 0, 100), 1, relative_noise=0.0005),
    Instrument(AnalogChannel("flow", "m³/h", 0, 250), 1, relative_noise=0.008),
    Instrument(AnalogChannel("current", "A", 0, 60), 1, relative_noise=0.006),
    Instrument(AnalogChannel("bearing_temp", "°C", -40, 120), 1, noise=0.1),
    Instrument(AnalogChannel("vibration", "mm/s", 0, 20), 2, noise=0.01, relative_noise=0.04),
    Instrument(AnalogChannel("strainer_dp", "bar", 0, 2), 3, noise=0.002, relative_noise=0.01),
)
INSTRUMENTS = _STATION_INSTRUMENTS + tuple(
    instrument._replace(
        channel=replace(instrument.channel, name=f"p{number}_{instrument.channel.name}")
    )
    for number in range(1, PUMP_COUNT + 1)
    for instrument in _PUMP_INSTRUMENTS
)

_NOISE = np.array([instrument.noise for instrument in INSTRUMENTS])
_RELATIVE_NOISE = np.array([instrument.relative_noise for instrument in INSTRUMENTS])
_COUNTS_PER_UNIT = np.array([10.0**instrument.decimals for instrument in INSTRUMENTS])


def measure_signals(true_values: Floats, rng: np.random.Generator) -> Floats:
    """Return `true_values[row, signal]` with noise, rounded to each instrument's resolution."""
    noisy_values = rng.normal(true_values, np.hypot(_NOISE, _RELATIVE_NOISE * true_values))
    readings: Floats = np.rint(noisy_values * _COUNTS_PER_UNIT) / _COUNTS_PER_UNIT
    return readings + 0.0  # turns -0.0 into 0.0
