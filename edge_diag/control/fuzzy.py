"""A Mamdani rule base as a loop's controller."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_diag.arrays import Floats, Ints, State
from edge_diag.control.binding import (
    LOOP_INPUTS,
    find_driving_output,
    load_rule_base,
    resolve_input_sources,
)
from edge_diag.control.interface import (
    ACTIVE,
    APPLIED,
    DEMAND,
    DT,
    HIGH,
    LOW,
    MEASUREMENT,
    SETPOINT,
)
from edge_diag.control.pid import compute_rounding_tolerance, filter_first_order, get_error_sign
from edge_diag.control.rules.inference import InferenceEngine, infer_rows
from edge_diag.kernel import kernel
from edge_diag.settings.controllers import Fuzzy
from edge_diag.settings.units import Loop, Unit

# Indices into `tuning`.
SIGN, FILTER_S, BALANCE_S, INCREMENTAL, CONCLUSION, ROUNDING_TOLERANCE = range(6)
# Indices into a unit's `memory`.
HAS_MEASUREMENT, FILTERED, RATE, IS_CONTROLLING, OFFSET, CLAMPED_DEMAND, MEMORY_SIZE = range(7)


@kernel
def compute_fuzzy_rows(
    io: Floats, values: Floats, memory: Floats, tuning: Floats, columns: Ints,
    plan: Ints, terms: Ints, points: Floats, gates: Ints, rules: NDArray[np.int32],
    conclusions: Floats, outputs: Ints, cells: Floats, defaults: Floats,
) -> None:  # fmt: skip
    """Fill DEMAND in `io[time, unit, field]`. `columns` index the values, error and rate."""
    unit_count, value_count = values.shape[1], values.shape[2]
    inputs = np.empty((unit_count, value_count + 2))
    results = np.empty((unit_count, len(outputs)))
    for t in range(len(io)):
        for u in range(unit_count):
            dt, y, rate = io[t, u, DT], io[t, u, MEASUREMENT], 0.0
            if dt < 0.0:
                continue
            if memory[u, HAS_MEASUREMENT]:
                y = filter_first_order(memory[u, FILTERED], y, dt, tuning[FILTER_S])
                # Differentiate only the measurement, so that a set-point step causes no kick.
                rate = tuning[SIGN] * (memory[u, FILTERED] - y) / dt if dt > 0 else memory[u, RATE]
            memory[u, HAS_MEASUREMENT], memory[u, FILTERED], memory[u, RATE] = (
                math.isfinite(y),
                y,
                rate,
            )
            for v in range(value_count):
                inputs[u, v] = values[t, u, v]
            inputs[u, value_count], inputs[u, value_count + 1] = (
                tuning[SIGN] * (io[t, u, SETPOINT] - y),
                rate,
            )
        infer_rows(
            inputs, columns, results,
            plan, terms, points, gates, rules, conclusions, outputs, cells, defaults,
        )  # fmt: skip
        for u in range(unit_count):
            dt, applied = io[t, u, DT], io[t, u, APPLIED]
            result = results[u, int(tuning[CONCLUSION])] if memory[u, HAS_MEASUREMENT] else math.nan
            if not io[t, u, ACTIVE]:
                demand = applied
            elif not math.isfinite(result + applied):
                demand = math.nan
            elif not memory[u, IS_CONTROLLING]:
                demand, memory[u, OFFSET] = applied, applied - result
            elif tuning[INCREMENTAL]:
                # Increments below the PLC's resolution must accumulate.
                is_unchanged = (
                    abs(applied - memory[u, CLAMPED_DEMAND]) <= tuning[ROUNDING_TOLERANCE]
                )
                demand = (memory[u, CLAMPED_DEMAND] if is_unchanged else applied) + result * dt
            else:
                memory[u, OFFSET] = filter_first_order(
                    memory[u, OFFSET], 0.0, dt, tuning[BALANCE_S]
                )
                demand = result + memory[u, OFFSET]
            io[t, u, DEMAND] = demand
            memory[u, IS_CONTROLLING] = io[t, u, ACTIVE] != 0 and not math.isnan(demand)
            memory[u, CLAMPED_DEMAND] = min(max(demand, io[t, u, LOW]), io[t, u, HIGH])


class FuzzyController:
    def __init__(
        self, settings: Fuzzy, loop: Loop, unit: Unit, units: int, rules: Mapping[str, str]
    ) -> None:
        rule_base = load_rule_base(settings, rules)
        value_count = len(unit.list_value_names())
        available_names = [*unit.list_value_names(), *LOOP_INPUTS]
        columns = [
            available_names.index(source)
            for source in resolve_input_sources(settings, rule_base, available_names)
        ]
        self.inputs = tuple(column for column in columns if column < value_count)
        memory = np.zeros((units, MEMORY_SIZE))
        self.state: State = {"fuzzy": memory}

        conclusion = find_driving_output(settings, rule_base)
        assert conclusion is not None, "config validation rejects an undetermined driving output"
        tuning = np.zeros(ROUNDING_TOLERANCE + 1)
        tuning[SIGN], tuning[ROUNDING_TOLERANCE] = (
            get_error_sign(loop),
            compute_rounding_tolerance(loop, unit),
        )
        tuning[FILTER_S], tuning[BALANCE_S] = settings.filter_s, settings.balance_s
        tuning[INCREMENTAL], tuning[CONCLUSION] = settings.output == "incremental", conclusion
        self._arguments: tuple[Any, ...] = (
            memory,
            tuning,
            np.array(columns, np.int64),
            *InferenceEngine(rule_base).tables,
        )

    def run(self, io: Floats, values: Floats) -> None:
        compute_fuzzy_rows(io, values, *self._arguments)
