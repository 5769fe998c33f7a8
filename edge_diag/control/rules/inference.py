"""Mamdani inference."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_diag.arrays import Floats, Ints
from edge_diag.control.rules.defuzzify import LEVEL, TERM, aggregate_sets, defuzzify_segments
from edge_diag.control.rules.rule_base import (
    Accumulation,
    Activation,
    Conjunction,
    DefuzzificationMethod,
    Disjunction,
    RuleBase,
)
from edge_diag.control.rules.tables import (
    ACCUMULATION,
    ACTIVATION,
    AND,
    CONJUNCTION,
    DISJUNCTION,
    END_CELL,
    END_TERM,
    FIRST_CELL,
    FIRST_TERM,
    MAX_SEGMENTS,
    METHOD,
    OR,
    RuleGrid,
    build_tables,
)
from edge_diag.kernel import kernel


@kernel
def compute_membership(points: Floats, first: int, end: int, x: float) -> float:
    """Return the membership of `x` in the set `points[first:end]`, including vertical edges."""
    p = first
    while p < end and points[p, 0] < x:
        p += 1
    if p == end:
        return float(points[p - 1, 1])
    degree = float(points[p, 1])
    if p > first and points[p, 0] > x:
        fraction = (points[p, 0] - x) / (points[p, 0] - points[p - 1, 0])
        degree += fraction * (points[p - 1, 1] - degree)
    while p < end and points[p, 0] == x:
        degree = max(degree, points[p, 1])
        p += 1
    return degree


@kernel
def _apply_conjunction(kind: int, a: float, b: float) -> float:
    if kind == Conjunction.MIN:
        return min(a, b)
    return a * b if kind == Conjunction.PROD else max(a + b - 1.0, 0.0)


@kernel
def _apply_disjunction(kind: int, a: float, b: float) -> float:
    if kind == Disjunction.MAX:
        return max(a, b)
    return a + b - a * b if kind == Disjunction.ASUM else min(a + b, 1.0)


@kernel
def _fire_rules(
    plan: Ints, gates: Ints, rules: NDArray[np.int32], conclusions: Floats, degrees: Floats,
    fired: Floats,
) -> int:  # fmt: skip
    """Fill `fired` with the term and level of each active conclusion, and return their count."""
    first_gate = len(degrees) - len(gates)
    for g in range(len(gates)):
        a, b = degrees[gates[g, 1]], degrees[gates[g, 2]]
        if gates[g, 0] == AND:
            degrees[first_gate + g] = _apply_conjunction(plan[CONJUNCTION], a, b)
        else:
            degrees[first_gate + g] = (
                _apply_disjunction(plan[DISJUNCTION], a, b) if gates[g, 0] == OR else 1 - a
            )
    count = r = 0
    while r < len(rules):
        level, next_rule = 1.0, r + 1
        for position in range(rules.shape[1]):
            level = _apply_conjunction(plan[CONJUNCTION], level, degrees[rules[r, position, 0]])
            if level <= 0.0:
                next_rule = rules[r, position, 1]
                break
        if level * conclusions[r, 1] > 0.0:
            fired[count, TERM], fired[count, LEVEL] = conclusions[r, 0], level * conclusions[r, 1]
            count += 1
        r = next_rule
    return count


@kernel
def infer_rows(
    values: Floats, columns: Ints, results: Floats,
    plan: Ints, terms: Ints, points: Floats, gates: Ints, rules: NDArray[np.int32],
    conclusions: Floats, outputs: Ints, cells: Floats, defaults: Floats,
) -> None:  # fmt: skip
    """Fill `results[row, output]`, taking input i from `values[row, columns[i]]`.

    The arguments after `results` are the fields of `InferenceTables`. A NaN input gives NaN
    results.
    """
    degrees = np.ones(1 + len(terms) + len(gates))
    fired = np.empty((len(rules), 2))
    sets = np.empty((len(rules), 5))
    segments = np.empty((plan[MAX_SEGMENTS], 4))
    for row in range(len(values)):
        is_valid = True
        for t in range(len(terms)):
            x = values[row, columns[terms[t, 0]]]
            is_valid &= not math.isnan(x)
            degrees[1 + t] = compute_membership(points, terms[t, 1], terms[t, 2], x)
        count = _fire_rules(plan, gates, rules, conclusions, degrees, fired) if is_valid else 0
        for o in range(len(outputs)):
            method, accumulation = outputs[o, METHOD], outputs[o, ACCUMULATION]
            # Rules with the same term are merged, unless each is clipped before summation.
            merge = accumulation == Accumulation.MAX or method >= DefuzzificationMethod.COGS
            set_count = 0
            for f in range(count):
                if not outputs[o, FIRST_TERM] <= fired[f, TERM] < outputs[o, END_TERM]:
                    continue
                term, level = fired[f, TERM] - outputs[o, FIRST_TERM], fired[f, LEVEL]
                k = 0 if merge else set_count
                while k < set_count and sets[k, TERM] != term:
                    k += 1
                if k == set_count:
                    sets[k, TERM], sets[k, LEVEL] = term, level
                    set_count += 1
                # normalisation does not change the result
                elif accumulation == Accumulation.NSUM:
                    sets[k, LEVEL] += level
                elif accumulation == Accumulation.BSUM:
                    sets[k, LEVEL] = min(sets[k, LEVEL] + level, 1.0)
                else:
                    sets[k, LEVEL] = max(sets[k, LEVEL], level)
            output_cells = cells[outputs[o, FIRST_CELL] : outputs[o, END_CELL]]
            if set_count == 0:
                results[row, o] = defaults[o] if is_valid else math.nan
            elif method >= DefuzzificationMethod.COGS:
                weight = moment = 0.0
                for k in range(set_count):
                    weight += sets[k, LEVEL]
                    moment += sets[k, LEVEL] * output_cells[int(sets[k, TERM]), 0]
                results[row, o] = moment / weight
            else:
                scaled = plan[ACTIVATION] == Activation.PROD
                segment_count = aggregate_sets(
                    output_cells, sets[:set_count], scaled, accumulation, segments
                )
                results[row, o] = defuzzify_segments(segments[:segment_count], method)


class InferenceEngine:
    """A compiled rule base. Inputs and outputs are in declaration order; NaN is no conclusion."""

    def __init__(self, rule_base: RuleBase, grid: RuleGrid | None = None) -> None:
        self.tables: tuple[Any, ...] = tuple(build_tables(rule_base, grid))
        self._columns = np.arange(len(rule_base.inputs), dtype=np.int64)
        self._output_count = len(rule_base.outputs)

    def infer_rows(self, values: Floats, columns: Ints | None = None) -> Floats:
        """Return `[row, output]` for `values[row, input]`, or for the inputs in `columns`."""
        if columns is None:
            columns = self._columns
            if values.shape[1] != len(columns):
                raise ValueError(f"expected {len(columns)} inputs, got {values.shape[1]}")
        results = np.empty((len(values), self._output_count))
        infer_rows(np.ascontiguousarray(values, dtype=float), columns, results, *self.tables)
        return results

    def __call__(self, inputs: Sequence[float]) -> list[float]:
        results: list[float] = self.infer_rows(np.array([inputs], dtype=float))[0].tolist()
        return results
