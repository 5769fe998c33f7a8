"""Compilation of a rule base to the arrays that the inference kernel reads."""

from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_diag.arrays import Bytes, Floats, Ints
from edge_diag.control.rules.rule_base import (
    Accumulation,
    Clause,
    Condition,
    DefuzzificationMethod,
    FuzzyVariable,
    RuleBase,
    list_conjuncts,
)

AND, OR, NOT = range(3)
# Columns of `outputs`.
METHOD, ACCUMULATION, FIRST_TERM, END_TERM, FIRST_CELL, END_CELL = range(6)
# Entries of `plan`. MAX_SEGMENTS bounds the segment count of an aggregated set.
CONJUNCTION, DISJUNCTION, ACTIVATION, MAX_SEGMENTS = range(4)
# longer conjunctions continue in gates, which bounds the width of `rules`
MAX_WIDTH: Final = 32


class InferenceTables(NamedTuple):
    """The kernel's arrays. Degree 0 is constant 1; the input terms and the gates follow."""

    plan: Ints
    terms: Ints  # [input term] -> input, first point, end point
    points: Floats  # [point] -> x, membership
    gates: Ints  # [gate] -> AND, OR or NOT, degree, degree
    rules: NDArray[np.int32]  # [conclusion, position] -> degree, next row if it is 0
    conclusions: Floats  # [conclusion] -> output term, weight
    outputs: Ints
    cells: Floats  # [cell] -> left, right, each term's membership at both; in mode B, a value
    defaults: Floats


class RuleGrid(NamedTuple):
    """Rules with one term for every input, as arrays, because there may be a million."""

    antecedents: Bytes  # [input, rule] -> term
    consequents: Ints  # [output, rule] -> term, or −1 for none


class _DegreeIndex:
    """Assigns a degree index to each condition, and collects the gates that compute it."""

    def __init__(self, inputs: tuple[FuzzyVariable, ...]) -> None:
        clauses = [
            Clause(variable_index, term_index)
            for variable_index, variable in enumerate(inputs)
            for term_index in range(len(variable.terms))
        ]
        self._indices: dict[Condition, int] = {
            clause: 1 + offset for offset, clause in enumerate(clauses)
        }
        self._clause_count = len(clauses)
        self.gates: list[tuple[int, int, int]] = []

    def _add_gate(self, operator: int, first: int, second: int) -> int:
        self.gates.append((operator, first, second))
        return self._clause_count + len(self.gates)

    def _chain_gates(self, operator: int, degrees: list[int]) -> int:
        result = degrees[0]
        for degree in degrees[1:]:
            result = self._add_gate(operator, result, degree)
        return result

    def _compile_condition(self, condition: Condition) -> int:
        if condition not in self._indices and not isinstance(condition, Clause):
            parts = [self._compile_condition(part) for part in condition.parts]
            if condition.operator == "NOT":
                self._indices[condition] = self._add_gate(NOT, parts[0], 0)
            else:
                self._indices[condition] = self._chain_gates(
                    OR if condition.operator == "OR" else AND, parts
                )
        return self._indices[condition]

    def compile_row(self, condition: Condition) -> list[int]:
        """Return the indices of the degrees whose conjunction is `condition`."""
        get_index = self._indices.get
        row = sorted(
            [get_index(part) or self._compile_condition(part) for part in list_conjuncts(condition)]
        )
        if len(row) > MAX_WIDTH:
            row[MAX_WIDTH - 1 :] = [self._chain_gates(AND, row[MAX_WIDTH - 1 :])]
        return row


def _add_skip_targets(degrees: NDArray[np.int32]) -> NDArray[np.int32]:
    """Pair each degree with the next row that has a different prefix.

    Sorted rows with a common prefix fail together, so inference visits few rules of a large base.
    """
    count = len(degrees)
    ends_prefix = np.ones(degrees.shape, dtype=bool)
    ends_prefix[:-1] = np.logical_or.accumulate(degrees[1:] != degrees[:-1], axis=1)
    next_rows = np.arange(1, count + 1, dtype=np.int32)[:, None]
    skips = np.minimum.accumulate(np.where(ends_prefix, next_rows, count)[::-1])[::-1]
    return np.stack([degrees, skips], axis=2)


def _build_cells(output: FuzzyVariable) -> list[list[float]]:
    """Return the intervals in which every term of `output` is linear."""
    if output.method >= DefuzzificationMethod.COGS:
        return [[value] for value in output.compute_characteristic_values()]
    low, high = output.span
    corners = sorted({x for term in output.terms for x, _ in term.clip_points(low, high)})
    return [
        [left, right, *(y for term in output.terms for y in term.evaluate_interval(left, right))]
        for left, right in pairwise(corners)
    ]


def _build_rule_rows(
    rule_base: RuleBase, grid: RuleGrid | None, degrees: _DegreeIndex, first_terms: list[int]
) -> tuple[NDArray[np.int32], Floats]:
    """Return each conclusion's degree indices, and its output term and weight."""
    rows = [degrees.compile_row(rule.condition) for rule in rule_base.rules]
    lengths = np.array([len(row) for row in rows], dtype=np.int64)
    width = lengths.max(initial=len(rule_base.inputs) if grid else 1)
    padded = np.zeros((len(rows), width), dtype=np.int32)
    padded[np.arange(width) < lengths[:, None]] = [degree for row in rows for degree in row]
    padded = np.repeat(padded, [len(rule.conclusions) for rule in rule_base.rules], axis=0)
    conclusions = np.array(
        [
            (first_terms[variable_index] + term_index, weight)
            for rule in rule_base.rules
            for variable_index, term_index, weight in rule.conclusions
        ],
        dtype=float,
    ).reshape(-1, 2)
    if grid is None:
        return padded, conclusions
    rule, output = np.nonzero(grid.consequents.T >= 0)
    grid_rows = np.zeros((len(rule), width), dtype=np.int32)
    for variable_index, terms in enumerate(grid.antecedents):
        grid_rows[:, variable_index] = terms[rule] + np.int32(
            degrees.compile_row(Clause(variable_index, 0))[0]
        )
    terms = np.array(first_terms)[output] + grid.consequents[output, rule]
    return np.vstack([padded, grid_rows]), np.vstack(
        [conclusions, np.c_[terms, np.ones(len(terms))]]
    )


def build_tables(rule_base: RuleBase, grid: RuleGrid | None = None) -> InferenceTables:
    """Compile the rules of `rule_base`, and those of `grid` if it is given."""
    terms: list[tuple[int, int, int]] = []
    points: list[tuple[float, float]] = []
    for variable_index, variable in enumerate(rule_base.inputs):
        for term in variable.terms:
            outline = term.clip_points(*variable.range) if variable.range else term.points
            if variable.range:  # the end memberships extend beyond the range
                low, high = (max(y for x, y in outline if x == end) for end in variable.range)
                outline = ((variable.range[0], low), *outline, (variable.range[1], high))
            terms.append((variable_index, len(points), len(points) + len(outline)))
            points += outline

    first_terms = np.cumsum([0, *(len(output.terms) for output in rule_base.outputs)]).tolist()
    degrees = _DegreeIndex(rule_base.inputs)
    padded, conclusions = _build_rule_rows(rule_base, grid, degrees, first_terms)
    order = np.lexsort(padded.T[::-1])

    use_counts = np.bincount(conclusions[:, 0].astype(int), minlength=first_terms[-1])
    outputs: list[tuple[int, ...]] = []
    cells: list[list[float]] = []
    max_segments = 0
    for output, (first, end) in zip(rule_base.outputs, pairwise(first_terms), strict=True):
        output_cells = _build_cells(output)
        accumulation = rule_base.operators.accumulation
        if output.method >= DefuzzificationMethod.MODE_B:
            accumulation = Accumulation.NSUM
        elif output.method < DefuzzificationMethod.COGS:
            # Each set in a cell cuts it once where it is clipped. Between cuts, the maximum
            # passes through each set at most once, and a bounded sum bends at most once.
            present = np.array(output_cells)[:, 2:].reshape(len(output_cells), -1, 2).any(axis=2)
            by_maximum = accumulation is Accumulation.MAX
            set_counts = present.sum(axis=1) if by_maximum else present @ use_counts[first:end]
            max_segments = max(
                max_segments, int(np.sum((set_counts + 1) * (set_counts if by_maximum else 2)))
            )
        outputs.append(
            (output.method, accumulation, first, end, len(cells), len(cells) + len(output_cells))
        )
        cells += output_cells
    width = max(map(len, cells))

    return InferenceTables(
        plan=np.array([*rule_base.operators[:3], max_segments], dtype=np.int64),
        terms=np.array(terms, dtype=np.int64),
        points=np.array(points, dtype=float),
        gates=np.array(degrees.gates, dtype=np.int64).reshape(-1, 3),
        rules=_add_skip_targets(padded[order]),
        conclusions=conclusions[order],
        outputs=np.array(outputs, dtype=np.int64),
        cells=np.array([cell + [0.0] * (width - len(cell)) for cell in cells]),
        defaults=np.array([output.default for output in rule_base.outputs], dtype=float),
    )
