"""The pump station as a plant for the soft PLC, and as a source of recordings."""

from datetime import UTC, datetime

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.errors import UserError
from edge_diag.recordings.recording import Recording
from edge_diag_sim.plant import Wiring, encode_fault_states
from edge_diag_sim.pump_station import state as column
from edge_diag_sim.pump_station.control import NIGHT_PRESSURE
from edge_diag_sim.pump_station.instruments import INSTRUMENTS, measure_signals
from edge_diag_sim.pump_station.physics import STEP_S, advance_stations
from edge_diag_sim.pump_station.state import DAY_S, FAULT_NAMES

WIRING = Wiring(
    sensors=tuple(instrument.channel for instrument in INSTRUMENTS),
    actuators=(),
    valves={},
    faults=FAULT_NAMES,
    states=("normal", *FAULT_NAMES),
)
DEFAULT_START = datetime(2026, 4, 6, tzinfo=UTC)
DEFAULT_GROWTH_DAYS = 10.0
ROW_PERIOD_S = 60.0
WARMUP_S = 2 * DAY_S
"""Simulated before `start`, so that temperatures and weather do not begin at zero."""


class PumpStations:
    """Independent stations of three pumps each, whose clocks begin at `start`.

    `ambient_offset_k` is added to the outdoor temperature. A fault that is switched on takes
    `growth_days` to develop fully.
    """

    wiring = WIRING

    def __init__(
        self,
        units: int = 1,
        *,
        seed: int = 0,
        start: datetime = DEFAULT_START,
        ambient_offset_k: float = 0.0,
        growth_days: float = DEFAULT_GROWTH_DAYS,
    ) -> None:
        self.actuators = np.zeros((units, 0))
        self.valves = np.zeros((units, 0), np.bool_)
        self.faults = np.zeros((units, len(FAULT_NAMES)), np.bool_)
        self.states = np.zeros((units, column.COLUMN_COUNT))
        """The true values, `[unit, column]`."""
        self.states[:, column.HEADER_SETPOINT] = NIGHT_PRESSURE
        self.time_s = start.replace(tzinfo=UTC).timestamp() - WARMUP_S
        self._ambient_offset_k = float(ambient_offset_k)
        self._growth_s = growth_days * DAY_S
        self._process_rng, self._noise_rng = np.random.default_rng(seed).spawn(2)
        self._remainder_s = 0.0
        self.advance(WARMUP_S)

    def advance(self, seconds: float) -> None:
        step_count, self._remainder_s = divmod(self._remainder_s + seconds, STEP_S)
        advance_stations(
            self.states,
            self.faults,
            self.time_s,
            int(step_count),
            self._ambient_offset_k,
            self._growth_s,
            self._process_rng,
        )
        self.time_s += step_count * STEP_S

    def measure(self) -> Floats:
        return measure_signals(self.states[:, : column.SIGNAL_COUNT], self._noise_rng)

    def state_codes(self) -> Ints:
        return encode_fault_states(self.faults)

    def record(self, days: float, fault: str | None = None, fault_day: float = 0.0) -> Recording:
        """Run for `days` and return the first station's signals and states, one row a minute.

        `fault` starts `fault_day` days after the first row, and labels every row from there on.
        """
        if fault and not 0 <= fault_day < days:
            raise UserError(
                f"The fault would start on day {fault_day:g} of a recording of {days:g} days. "
                f"Set --fault-day to less than {days:g}."
            )
        row_count = max(round(days * DAY_S / ROW_PERIOD_S), 1)
        fault_row = round(fault_day * DAY_S / ROW_PERIOD_S) if fault else row_count
        time_s = self.time_s + ROW_PERIOD_S * np.arange(row_count)
        true_values = np.empty((row_count, column.SIGNAL_COUNT))
        for row in range(row_count):
            true_values[row] = self.states[0, : column.SIGNAL_COUNT]
            if fault and row == fault_row:
                self.faults[0, FAULT_NAMES.index(fault)] = True
            self.advance(ROW_PERIOD_S)
        return Recording(
            source="pump-station",
            time_s=time_s,
            names=tuple(sensor.name for sensor in WIRING.sensors),
            values=measure_signals(true_values, self._noise_rng),
            labels=(np.arange(row_count) >= fault_row).astype(np.int64),
            states=("normal", fault) if fault else ("normal",),
        )
