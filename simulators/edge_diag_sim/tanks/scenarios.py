"""Schedules of the set point, manual output and faults of a recording, one row per second."""

from collections.abc import Callable, Iterator
from itertools import cycle
from typing import Final

import numpy as np
from numpy.random import Generator

from edge_diag.arrays import Floats
from edge_diag_sim.tanks import physics

# Columns of a schedule.
SETPOINT: Final = 0
MANUAL_VOLTS: Final = 1  # NaN in auto mode
FIRST_SIZE: Final = 2  # the fault sizes, in the order of `physics`

WORKING_RANGE_CM = (2.0, 26.0)
SIZE_RANGES = [(0.04, 0.20), (0.04, 0.20), (0.15, 0.50), (0.15, 0.50)]
STEPS_START_CM = 5.0
STEPS_CM = (6, 10, 11, 17, 18, 22, 21, 14, 13, 7, 6)
STEP_S = 1500
SETPOINT_INTERVAL_S = 900

CYCLE_S = 4800
"""The mean duration of one cycle through the four faults, or through the manual operations."""


def schedule_faults(row_count: int, start_cm: float, rng: Generator) -> Floats:
    """Schedule one fault at a time, in shuffled cycles of four, under a changing set point."""
    schedule = _schedule_random_setpoints(row_count, start_cm, rng)
    size_samplers = [_sample_stratified(rng, low, high) for low, high in SIZE_RANGES]
    cycle_count = max(round(row_count / CYCLE_S), 2 if row_count >= CYCLE_S / 2 else 1)
    faults = rng.permuted(np.tile(np.arange(physics.SIZE_COUNT), (cycle_count, 1)), axis=1).ravel()
    intervals = _split_rows(row_count, rng.uniform(1, 3, 2 * len(faults) + 1))
    for fault, interval in zip(faults, intervals[1::2], strict=True):
        schedule[interval, FIRST_SIZE + fault] = next(size_samplers[fault])
    return schedule


def schedule_steps(row_count: int, start_cm: float, rng: Generator) -> Floats:
    """Schedule the control benchmark, repeated or truncated to `row_count`."""
    schedule = _schedule_constant_setpoint(row_count, start_cm)
    schedule[:, SETPOINT] = np.resize(np.repeat(STEPS_CM, STEP_S), row_count)
    return schedule


def schedule_stops(row_count: int, start_cm: float, rng: Generator) -> Floats:
    """Schedule manual pump voltages and short and long pump stops, without any fault."""
    schedule = _schedule_random_setpoints(row_count, start_cm, rng)
    volts_sampler = _sample_stratified(rng, 0, physics.PUMP_MAX)
    # Auto, a long stop, auto, two random voltages, a short stop, and another random voltage.
    operations = [np.nan, 0.0, np.nan, None, None, 0.0, None]
    weights = np.tile([9, 9, 9, 4, 4, 1, 4], max(round(row_count / CYCLE_S), 1))
    intervals = _split_rows(row_count, weights * rng.uniform(0.7, 1.3, len(weights)))
    for interval, volts in zip(intervals, cycle(operations)):
        schedule[interval, MANUAL_VOLTS] = round(next(volts_sampler), 1) if volts is None else volts
    return schedule


SCENARIOS: dict[str, Callable[[int, float, Generator], Floats]] = {
    "faults": schedule_faults,
    "steps": schedule_steps,
    "stops": schedule_stops,
}


def _schedule_constant_setpoint(row_count: int, setpoint_cm: float) -> Floats:
    schedule = np.zeros((row_count, FIRST_SIZE + physics.SIZE_COUNT))
    schedule[:, SETPOINT], schedule[:, MANUAL_VOLTS] = setpoint_cm, np.nan
    return schedule


def _schedule_random_setpoints(row_count: int, start_cm: float, rng: Generator) -> Floats:
    """Schedule a new set point every `SETPOINT_INTERVAL_S` on average."""
    schedule = _schedule_constant_setpoint(row_count, start_cm)
    setpoint_sampler = _sample_stratified(rng, *WORKING_RANGE_CM)
    weights = rng.uniform(1, 4, max(row_count // SETPOINT_INTERVAL_S, 3))
    for interval in _split_rows(row_count, weights)[1:]:
        schedule[interval, SETPOINT] = round(next(setpoint_sampler), 1)
    return schedule


def _split_rows(row_count: int, weights: Floats) -> list[slice]:
    """Return consecutive slices of `row_count` rows, with lengths proportional to `weights`."""
    ends = np.rint(np.cumsum(weights) / weights.sum() * row_count).astype(int).tolist()
    return list(map(slice, [0, *ends], ends))


def _sample_stratified(
    rng: Generator, low: float, high: float, stratum_count: int = 6
) -> Iterator[float]:
    """Yield random values, of which each batch of `stratum_count` covers `low` to `high` evenly."""
    while True:
        fractions = (rng.permutation(stratum_count) + rng.random(stratum_count)) / stratum_count
        yield from (low + (high - low) * fractions).tolist()
