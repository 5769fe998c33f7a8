"""Aluminium reduction cells that have anode effects and suppress them.

A qualitative model with plausible magnitudes, not fitted to any real cell. A blocked feeder
depletes the bath of alumina. A gas film then forms under the anodes, and the voltage rises. The
cell's controller runs phases of about ten seconds until the film is thin and the bath is
replenished.
"""

from datetime import UTC, datetime

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.kernel import kernel
from edge_diag.recordings.recording import Recording
from edge_diag_sim.plant import AnalogChannel, Wiring

WIRING = Wiring(
    sensors=(AnalogChannel("voltage", "V", 0, 100), AnalogChannel("alumina", "%", 0, 10)),
    actuators=(),
    valves={},
    faults=("feeder_blocked",),
    states=("normal", "BP", "SP", "RA"),
)
NORMAL, LOWER_BRIDGE, RAISE_BRIDGE, BREAK_AND_FEED = range(4)
NOISE = (0.05, 0.02)
EFFECTS_A_DAY = 12.0  # a real cell has about one in three days

_CONSUMPTION_PER_S = 0.0006  # alumina, in per cent of the bath
_EFFECT_ALUMINA, _RECOVERY_ALUMINA, _LEAN_ALUMINA, _RICH_ALUMINA = 1.6, 2.0, 2.2, 3.2
_THIN_FILM = 0.35
# For each state, the cumulative probabilities that the next phase is BP, and BP or SP.
_PHASE_PROBABILITIES = ((0.70, 0.75), (0.0, 0.35), (0.5, 0.5), (0.8, 1.0))

_STATE, _REMAINING_S, _FILM, _OVERFEEDING, _CLOGGED, _VOLTAGE, _ALUMINA = range(7)


class AluminiumCells:
    """A potline of `units` cells. The first one starts a minute before an anode effect."""

    wiring = WIRING

    def __init__(
        self, units: int = 1, *, seed: int = 0, effects_a_day: float = EFFECTS_A_DAY
    ) -> None:
        self.actuators = np.zeros((units, 0))
        self.valves = np.zeros((units, 0), np.bool_)
        self.faults = np.zeros((units, 1), np.bool_)
        self._process_rng, self._noise_rng = np.random.default_rng(seed).spawn(2)
        self._clog_probability = effects_a_day / 86_400
        self._cells = np.zeros((units, _ALUMINA + 1))
        self._cells[:, _ALUMINA] = self._process_rng.uniform(_LEAN_ALUMINA, _RICH_ALUMINA, units)
        if effects_a_day:
            self._cells[0, [_CLOGGED, _ALUMINA]] = 1, _EFFECT_ALUMINA + 60 * _CONSUMPTION_PER_S
        self._remainder_s = 0.0
        self._simulate(1, logged_row_count=0)

    def advance(self, seconds: float) -> None:
        step_count, self._remainder_s = divmod(self._remainder_s + seconds, 1.0)
        if step_count:
            self._simulate(int(step_count), logged_row_count=0)

    def measure(self) -> Floats:
        return self._measure_cells(self._cells)

    def state_codes(self) -> Ints:
        return self._cells[:, _STATE].astype(np.int64)

    def record(self, hours: float) -> Recording:
        """Run for `hours` and return the first cell's signals and states, one row per second."""
        row_count = max(1, round(hours * 3600))
        log = self._simulate(row_count, logged_row_count=row_count)
        return Recording(
            source="aluminium-cell",
            time_s=datetime(2026, 1, 1, tzinfo=UTC).timestamp() + np.arange(float(row_count)),
            names=tuple(sensor.name for sensor in WIRING.sensors),
            values=self._measure_cells(log).round(3),
            labels=log[:, _STATE].astype(np.int64),
            states=WIRING.states,
        )

    def _measure_cells(self, cells: Floats) -> Floats:
        return cells[:, _VOLTAGE:] + self._noise_rng.normal(0, NOISE, (len(cells), len(NOISE)))

    def _simulate(self, seconds: int, logged_row_count: int) -> Floats:
        log = np.empty((logged_row_count, self._cells.shape[1]))
        _advance_cells(
            self._cells, self.faults, self._clog_probability, self._process_rng, seconds, log
        )
        return log


@kernel
def _advance_cells(
    cells: Floats,
    blocked: Bools,
    clog_probability: float,
    rng: np.random.Generator,
    seconds: int,
    log: Floats,
) -> None:
    """Advance `cells` by `seconds`. If `log` has rows, store the first cell in one per second."""
    for second in range(seconds):
        for unit in range(len(cells)):
            cell = cells[unit]
            state = int(cell[_STATE])
            if state != NORMAL and cell[_REMAINING_S] <= 0 and cell[_FILM] < _THIN_FILM:
                if cell[_ALUMINA] > _RECOVERY_ALUMINA:
                    state = NORMAL
                    cell[_FILM] = cell[_CLOGGED] = 0.0
            elif state == NORMAL and cell[_ALUMINA] < _EFFECT_ALUMINA:
                cell[_FILM] = 1.0
            if cell[_FILM] and cell[_REMAINING_S] <= 0:
                draw, (bp_limit, sp_limit) = rng.random(), _PHASE_PROBABILITIES[state]
                state = LOWER_BRIDGE + (draw >= bp_limit) + (draw >= sp_limit)
                cell[_REMAINING_S] = 8 + int(5 * rng.random())

            cell[_ALUMINA] = max(cell[_ALUMINA] - _CONSUMPTION_PER_S, 0.0)
            if state == NORMAL:
                if not _LEAN_ALUMINA < cell[_ALUMINA] < _RICH_ALUMINA:
                    cell[_OVERFEEDING] = cell[_ALUMINA] <= _LEAN_ALUMINA
                if rng.random() < clog_probability:
                    cell[_CLOGGED] = 1.0
                if not (cell[_CLOGGED] or blocked[unit, 0]):
                    cell[_ALUMINA] += _CONSUMPTION_PER_S * (2.0 if cell[_OVERFEEDING] else 0.4)
            else:
                cell[_REMAINING_S] -= 1
                if state == LOWER_BRIDGE:  # stirs the bath, which strips the film
                    cell[_FILM] -= 0.06 * (cell[_FILM] - 0.15)
                elif state == RAISE_BRIDGE:
                    cell[_FILM] = min(cell[_FILM] + 0.01, 2.0)
                else:
                    cell[_ALUMINA] += 0.02
            cell[_STATE] = state
            # The bath's resistance has its minimum at an intermediate concentration.
            cell[_VOLTAGE] = 4.3 + 0.25 * (cell[_ALUMINA] - 2.8) ** 2 + 30 * cell[_FILM]
        for column in range(log.shape[1] if len(log) else 0):
            log[second, column] = cells[0, column]
