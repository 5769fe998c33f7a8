"""Labelled recordings of the rig in closed loop with the product's own controllers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.control import interface as io_field
from edge_diag.control.factory import make_controller
from edge_diag.control.interface import Controller
from edge_diag.kernel import kernel
from edge_diag.recordings.recording import Recording
from edge_diag.settings.base import ConfigTable
from edge_diag.settings.controllers import AnyController
from edge_diag_sim.plant import FULL_SCALE
from edge_diag_sim.tanks import physics, scenarios
from edge_diag_sim.tanks.loop import build_rig_unit
from edge_diag_sim.tanks.rig import NOISE_CM, START_CM, WIRING

SCAN_S: Final = 1.0
DEFAULT_HOURS = 12
STEPS_NOISE_CM = 0.02
FIRST_TIME_S = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
PUMP: Final = 2  # columns of the values, after the two levels
SETPOINT: Final = 3


@dataclass(frozen=True)
class ScenarioResult:
    recording: Recording
    """`pump` in a row is the output that was computed from that row's levels."""
    true_levels: Floats
    """`[row, tank]`, without noise."""


def record_scenario(
    scenario: str = "faults",
    hours: float | None = None,
    seed: int = 0,
    controller: AnyController | Controller | None = None,
    *,
    rules: Mapping[str, str] | None = None,
    noise_cm: float | None = None,
    leak_size: float | None = None,
    blockage_size: float | None = None,
) -> ScenarioResult:
    """Run `scenario` under `controller`: settings, a controller of one unit, or the shipped tuning.

    `rules` holds the rule texts of a fuzzy controller, as in `make_controller`. `leak_size` and
    `blockage_size` replace the scenario's random sizes.
    """
    if scenario == "steps":
        row_count = len(scenarios.STEPS_CM) * scenarios.STEP_S
        start_cm, default_noise_cm = scenarios.STEPS_START_CM, STEPS_NOISE_CM
    else:
        row_count, start_cm, default_noise_cm = DEFAULT_HOURS * 3600, START_CM, NOISE_CM
    if hours is not None:
        row_count = max(round(hours * 3600), 1)
    rng = np.random.default_rng(seed)
    schedule = scenarios.SCENARIOS[scenario](row_count, start_cm, rng)
    sizes = schedule[:, scenarios.FIRST_SIZE :]
    for fault_index, size in enumerate([leak_size, leak_size, blockage_size, blockage_size]):
        if size is not None:
            sizes[sizes[:, fault_index] > 0, fault_index] = size
    noise = rng.normal(0, default_noise_cm if noise_cm is None else noise_cm, (row_count, 2))

    unit = build_rig_unit()
    loop = unit.loops["level"]
    if controller is None or isinstance(controller, ConfigTable):
        loop = loop.model_copy(update={"controller": controller or loop.controller})
        controller = make_controller(loop, unit, 1, rules or {})
    values, true_levels = _simulate_closed_loop(controller, start_cm, schedule, noise)

    recording = Recording(
        source=f"coupled-tanks {scenario}",
        time_s=FIRST_TIME_S + np.arange(row_count) * SCAN_S,
        names=tuple(unit.list_value_names()),
        values=values.round(4) + 0.0,  # finer than one count; adding 0.0 turns -0.0 into 0.0
        labels=(sizes.argmax(axis=1) + 1) * sizes.any(axis=1),
        states=WIRING.states[: 1 + physics.SIZE_COUNT if scenario == "faults" else 1],
    )
    return ScenarioResult(recording, true_levels)


def _simulate_closed_loop(
    controller: Controller, start_cm: float, schedule: Floats, noise: Floats
) -> tuple[Floats, Floats]:
    level1, volts = physics.compute_steady_state(start_cm)
    log = np.empty((len(schedule), 6))  # the four values, then the true levels
    log[0, 4:] = level1, start_cm
    values = np.array([[[level1, start_cm, volts, start_cm]]])
    io = np.zeros((1, 1, io_field.FIELD_COUNT))
    io[..., [io_field.MEASUREMENT, io_field.SETPOINT]] = start_cm
    io[..., [io_field.APPLIED, io_field.HIGH, io_field.ACTIVE]] = volts, physics.PUMP_MAX, 1
    # One steady-state step, so that the controller sees the first set point as a change.
    controller.run(io, values)
    io[..., io_field.DT] = SCAN_S
    _sample_inputs(0, schedule, noise, log, io, values)
    for row in range(len(schedule)):
        controller.run(io, values)
        _apply_output(row, schedule, noise, log, io, values)
    return log[:, :4], log[:, 4:].copy()


@kernel
def _quantise_value(value: float, span: float) -> float:
    return round(value / span * FULL_SCALE) * span / FULL_SCALE


@kernel
def _sample_inputs(
    row: int, schedule: Floats, noise: Floats, log: Floats, io: Floats, values: Floats
) -> None:
    """Sample the levels of row `row` into the controller's inputs."""
    values[0, 0, 0] = _quantise_value(log[row, 4] + noise[row, 0], physics.HEIGHT1)
    values[0, 0, 1] = _quantise_value(log[row, 5] + noise[row, 1], physics.HEIGHT2)
    values[0, 0, SETPOINT] = io[0, 0, io_field.SETPOINT] = schedule[row, scenarios.SETPOINT]
    io[0, 0, io_field.MEASUREMENT] = values[0, 0, 1]
    io[0, 0, io_field.APPLIED] = values[0, 0, PUMP]
    io[0, 0, io_field.ACTIVE] = math.isnan(schedule[row, scenarios.MANUAL_VOLTS])


@kernel
def _apply_output(
    row: int, schedule: Floats, noise: Floats, log: Floats, io: Floats, values: Floats
) -> None:
    """Log `row` with the controller's output, advance by one scan, and sample the next row."""
    is_auto = io[0, 0, io_field.ACTIVE]
    demand = io[0, 0, io_field.DEMAND] if is_auto else schedule[row, scenarios.MANUAL_VOLTS]
    if not math.isnan(demand):  # the output holds if no fuzzy rule fires
        volts = min(max(demand, 0.0), physics.PUMP_MAX)
        values[0, 0, PUMP] = _quantise_value(volts, physics.PUMP_MAX)
    for column in range(4):
        log[row, column] = values[0, 0, column]
    if row + 1 < len(log):
        log[row + 1, 4], log[row + 1, 5] = log[row, 4], log[row, 5]
        sizes = schedule[row : row + 1, scenarios.FIRST_SIZE :]
        physics.advance_levels(log[row + 1 : row + 2, 4:], log[row : row + 1, PUMP:], sizes, SCAN_S)
        _sample_inputs(row + 1, schedule, noise, log, io, values)
