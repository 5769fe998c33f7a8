"""The interface between the soft PLC and a simulated plant."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints

FULL_SCALE = 27648
"""An S7 analog word at the top of its nominal range."""
MIN_RAW, MAX_RAW = -4864, 32511
"""The limits of the underrange and overrange. Beyond them a module reports -32768 or 32767."""


@dataclass(frozen=True)
class AnalogChannel:
    """A sensor or actuator whose range `low` to `high` maps to a word of 0 to `FULL_SCALE`."""

    name: str
    unit: str
    low: float
    high: float
    safe: float = 0.0
    """The value that the watchdog applies to an actuator."""

    @property
    def step(self) -> float:
        """One count of the word, in engineering units."""
        return (self.high - self.low) / FULL_SCALE


@dataclass(frozen=True)
class Wiring:
    """One unit's connections to the PLC."""

    sensors: tuple[AnalogChannel, ...]
    actuators: tuple[AnalogChannel, ...]
    valves: dict[str, int]
    """The bit number of each digital output in the output byte."""
    faults: tuple[str, ...]
    """Up to eight switches on the simulation panel."""
    states: tuple[str, ...]
    """The true states, in the order of their codes."""


class SimulatedPlant(Protocol):
    """One or more identical units. The PLC writes the three arrays in place."""

    wiring: Wiring
    actuators: Floats
    """`[unit, actuator]` in engineering units. Initially the steady-state values."""
    valves: Bools
    """`[unit, valve]`"""
    faults: Bools
    """`[unit, fault]`"""

    def advance(self, seconds: float) -> None:
        """Advance the simulation by `seconds` of plant time, which may be any duration."""

    def measure(self) -> Floats:
        """Return `[unit, sensor]` in engineering units, with new noise at each call."""

    def state_codes(self) -> Ints:
        """Return each unit's true state, as an index into `wiring.states`."""


def encode_fault_states(switches: Bools) -> Ints:
    """Return 1 + the index of each unit's first active `switches[unit, fault]`, or 0 if none is."""
    codes: Ints = (switches.argmax(axis=1) + 1) * switches.any(axis=1)
    return codes


class AnalogConverter:
    """Converts between engineering units and words. `channels` lie along the last axis."""

    def __init__(self, channels: tuple[AnalogChannel, ...]) -> None:
        self._low: Floats = np.array([channel.low for channel in channels])
        self._step: Floats = np.array([channel.step for channel in channels])

    def to_raw(self, values: Floats) -> Floats:
        raw: Floats = np.rint((values - self._low) / self._step)
        raw[raw > MAX_RAW] = 32767
        raw[raw < MIN_RAW] = -32768
        return raw

    def to_values(self, raw: Floats) -> Floats:
        """Convert words to values. As in an output module, a word out of range gives no signal."""
        signal: Floats = np.where((raw < 0) | (raw > MAX_RAW), 0, raw)
        return self._low + self._step * signal
