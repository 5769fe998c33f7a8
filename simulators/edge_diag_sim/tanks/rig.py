"""The coupled tanks as a plant for the soft PLC."""

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag_sim.plant import AnalogChannel, Wiring, encode_fault_states
from edge_diag_sim.tanks import physics

NOISE_CM = 0.05
START_CM = 12.0
DRIFT_FRACTION = 0.5
"""The fraction by which level1 reads low in `sensor_drift`.

Water then appears to flow from the lower tank to the higher, which no leak or blockage can cause.
"""
DRIFT_RAMP_S = 30.0
"""The rise time and the fall time of the drift."""

WIRING = Wiring(
    sensors=(
        AnalogChannel("level1", "cm", 0, physics.HEIGHT1),
        AnalogChannel("level2", "cm", 0, physics.HEIGHT2),
    ),
    actuators=(AnalogChannel("pump", "V", 0, physics.PUMP_MAX, safe=0),),
    valves={"leak1": 0, "leak2": 3},
    faults=("pipe_blocked", "outlet_blocked", "sensor_drift"),
    states=("normal", "leak_tank1", "leak_tank2", "pipe_blocked", "outlet_blocked", "sensor_drift"),
)


class CoupledTanks:
    """`units` rigs, initially in steady state with tank 2 at `start_cm`."""

    wiring = WIRING

    def __init__(
        self,
        units: int = 1,
        *,
        seed: int = 0,
        noise_cm: float = NOISE_CM,
        leak_size: float = 0.15,
        blockage_size: float = 0.35,
        start_cm: float = START_CM,
    ) -> None:
        level1, volts = physics.compute_steady_state(start_cm)
        self.levels = np.tile([level1, start_cm], (units, 1))
        """The true levels, `[unit, tank]`."""
        self.sizes = np.tile([leak_size, leak_size, blockage_size, blockage_size], (units, 1))
        """The size of each leak and blockage while it is switched on, `[unit, fault]`."""
        self.actuators = np.full((units, 1), volts)
        self._switches = np.zeros((units, len(WIRING.states) - 1), dtype=np.bool_)
        self.valves = self._switches[:, : len(WIRING.valves)]
        self.faults = self._switches[:, len(WIRING.valves) :]
        self.noise_cm = noise_cm
        self._drift = np.zeros(units)
        self._rng = np.random.default_rng(seed)

    def advance(self, seconds: float) -> None:
        sizes = np.multiply(self.sizes, self._switches[:, : physics.SIZE_COUNT], dtype=np.float64)
        physics.advance_levels(self.levels, self.actuators, sizes, float(seconds))
        is_drifting = self._switches[:, physics.SIZE_COUNT]
        if is_drifting.any() or self._drift.any():
            drift_change = (
                np.where(is_drifting, DRIFT_FRACTION, -DRIFT_FRACTION) * seconds / DRIFT_RAMP_S
            )
            self._drift = np.clip(self._drift + drift_change, 0, DRIFT_FRACTION)

    def measure(self) -> Floats:
        readings: Floats = self._rng.normal(0, self.noise_cm, self.levels.shape) + self.levels
        readings[:, 0] -= self._drift * self.levels[:, 0]
        return readings

    def state_codes(self) -> Ints:
        return encode_fault_states(self._switches)
