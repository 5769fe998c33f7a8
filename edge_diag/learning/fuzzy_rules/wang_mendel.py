"""Rule learning by the method of Wang and Mendel (1992).

Each example yields the rule of its best-matching sets, with the product of those memberships as its
degree. Among rules with the same antecedent, the highest degree is retained. Only observed
antecedents are stored, so memory does not depend on the size of the rule grid.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Final, NamedTuple

import numpy as np

from edge_diag.arrays import Bools, Bytes, Floats, Ints
from edge_diag.control.rules.inference import InferenceEngine
from edge_diag.control.rules.rule_base import (
    MAX_RULES,
    Clause,
    Compound,
    Conclusion,
    Condition,
    DefuzzificationMethod,
    FuzzyVariable,
    Rule,
    RuleBase,
)
from edge_diag.control.rules.tables import RuleGrid
from edge_diag.errors import UserError

VALIDATION_BLOCKS: Final = 50  # every fifth block is held out; adjacent rows are correlated
MAX_VALIDATION_ROWS: Final = 20_000


@dataclass(frozen=True)
class ValidationScore:
    """The error of one output on examples that were held out from learning."""

    name: str
    example_count: int
    conclusion_fraction: float
    mean_error: float
    rms_error: float
    baseline_error: float
    """The mean absolute error of predicting the median."""


@dataclass(frozen=True)
class LearningResult:
    rule_base: RuleBase
    example_count: int
    antecedent_count: int
    """The number of antecedents with examples, out of `grid_size`."""
    grid_size: int
    conflict_count: int
    """The number of antecedents whose examples have different conclusions."""
    discarded_count: int
    """The number of examples whose conclusion was discarded."""
    overridden_count: int
    """The number of learned conclusions that an expert rule replaced."""
    scores: list[ValidationScore]
    """Empty if there are too few examples."""


class _RuleSelection(NamedTuple):
    """The retained rule of each antecedent."""

    grid: RuleGrid
    degree: Floats
    support: Ints  # example counts
    disagreement_counts: Ints


def _match_sets(variable: FuzzyVariable, values: Floats) -> tuple[Bytes, Floats]:
    """Return each value's best-matching set and its membership. The first set wins a tie."""
    best, degree = np.zeros(len(values), np.uint8), np.zeros(len(values))
    values = np.clip(values, *variable.span) if variable.range else np.ascontiguousarray(values)
    for term_index, term in enumerate(variable.terms):
        xs, ys = np.array(term.points).T
        if variable.method is DefuzzificationMethod.COGS:  # singletons: select the nearest
            membership = 1 / (1 + np.abs(values - xs[0]) / (np.ptp(variable.span) or 1))
        else:
            membership = np.interp(values, xs, ys)
            # a vertical edge belongs to the set
            for x, y in term.points if len(set(xs)) < len(xs) else ():
                membership[(values == x) & (membership < y)] = y
        np.maximum(best, (membership > degree) * np.uint8(term_index), out=best)
        np.maximum(degree, membership, out=degree)
    return best, degree


def _index_antecedents(sets: Bytes, inputs: tuple[FuzzyVariable, ...]) -> Ints:
    """Return the index of each example's antecedent in `sets[input, example]`, in sorted order."""
    keys, bound = np.zeros(sets.shape[1], np.int64), 1
    for variable, input_sets in zip(inputs, sets, strict=True):
        if bound * len(variable.terms) >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, bound = keys * len(variable.terms) + input_sets, bound * len(variable.terms)
    return np.unique(keys, return_inverse=True)[1]


def _evaluate_condition(condition: Condition, cells: Bytes) -> Bools:
    """Return which antecedents of `cells[input, cell]` satisfy `condition`."""
    if isinstance(condition, Clause):
        return np.asarray(cells[condition.variable] == condition.term)
    parts = np.array([_evaluate_condition(part, cells) for part in condition.parts])
    if condition.operator == "NOT":
        return np.asarray(~parts[0])
    return np.asarray(parts.all(axis=0) if condition.operator == "AND" else parts.any(axis=0))


def _select_rules(sets: Bytes, log_degree: Floats, initial_base: RuleBase) -> _RuleSelection:
    """Select one rule per antecedent from the candidates `sets[variable, example]`."""
    input_count = len(initial_base.inputs)
    matched = np.isfinite(log_degree)
    sets, log_degree = sets.compress(matched, axis=1), log_degree[matched]
    cell = _index_antecedents(sets[:input_count], initial_base.inputs)
    support = np.bincount(cell)
    if len(support) + len(initial_base.rules) > MAX_RULES:
        raise UserError(
            f"The examples yield more than {MAX_RULES:,} rules. Use fewer sets or fewer inputs."
        )
    highest = np.full(len(support), -np.inf)
    np.maximum.at(highest, cell, log_degree)
    best_examples = np.flatnonzero(log_degree == highest[cell])
    winners = sets.take(best_examples[np.unique(cell[best_examples], return_index=True)[1]], axis=1)
    is_discarded = (sets[input_count:] != winners[input_count:, cell]).any(axis=0)
    disagreement_counts = np.bincount(cell[is_discarded], minlength=len(support))

    consequents = winners[input_count:].astype(np.int64)
    for rule in initial_base.rules:
        covered = _evaluate_condition(rule.condition, winners)
        for conclusion in rule.conclusions:
            consequents[conclusion.variable, covered] = -1
    return _RuleSelection(
        RuleGrid(winners[:input_count], consequents), np.exp(highest), support, disagreement_counts
    )


def _build_rules(selection: _RuleSelection, inputs: tuple[FuzzyVariable, ...]) -> Iterator[Rule]:
    """Yield the selected rules. They share clauses and conclusions to save memory."""

    @cache
    def build_conclusions(*terms: int) -> tuple[Conclusion, ...]:
        return tuple(
            Conclusion(variable_index, term_index)
            for variable_index, term_index in enumerate(terms)
            if term_index >= 0
        )

    @cache
    def format_note(degree: float, count: int, disagreement_count: int) -> str:
        return f"degree {degree:.2f}, {count - disagreement_count} of {count} examples"

    clauses = (
        np.fromiter(
            (Clause(variable_index, term_index) for term_index in range(len(variable.terms))),
            object,
        )[terms]
        for variable_index, (variable, terms) in enumerate(
            zip(inputs, selection.grid.antecedents, strict=True)
        )
    )
    all_conclusions = map(build_conclusions, *selection.grid.consequents.tolist())
    notes = map(
        format_note,
        selection.degree.round(2).tolist(),
        selection.support.tolist(),
        selection.disagreement_counts.tolist(),
    )
    for parts, conclusions, text in zip(
        zip(*clauses, strict=True), all_conclusions, notes, strict=True
    ):
        if conclusions:
            yield Rule(Compound("AND", parts) if len(parts) > 1 else parts[0], conclusions, text)


def learn_rules(values: Floats, initial_base: RuleBase) -> LearningResult:
    """Learn rules from `values[example, variable]`, and add them to `initial_base`.

    `initial_base` defines the fuzzy sets and any expert rules, which take precedence.
    """
    sets = np.empty(values.shape[::-1], np.uint8)
    log_degree = np.zeros(len(values))  # a product of hundreds would underflow
    for column, variable in enumerate((*initial_base.inputs, *initial_base.outputs)):
        sets[column], membership = _match_sets(variable, values[:, column])
        with np.errstate(divide="ignore"):
            log_degree += np.log(membership)
    selection = _select_rules(sets, log_degree, initial_base)
    if not (initial_base.rules or len(selection.support)):
        raise UserError("No example falls within the fuzzy sets. Widen their ranges.")
    scores = _score_on_holdout(values, sets, log_degree, initial_base)
    expert_rules = (rule._replace(note="expert") for rule in initial_base.rules)
    return LearningResult(
        rule_base=replace(
            initial_base, rules=(*expert_rules, *_build_rules(selection, initial_base.inputs))
        ),
        example_count=int(selection.support.sum()),
        antecedent_count=len(selection.support),
        grid_size=math.prod(len(variable.terms) for variable in initial_base.inputs),
        conflict_count=int(np.count_nonzero(selection.disagreement_counts)),
        discarded_count=int(selection.disagreement_counts.sum()),
        overridden_count=int(np.sum(selection.grid.consequents < 0)),
        scores=scores,
    )


def _score_on_holdout(
    values: Floats, sets: Bytes, log_degree: Floats, initial_base: RuleBase
) -> list[ValidationScore]:
    """Learn from four fifths of the examples, and score each output on the remainder."""
    block_indices = np.arange(len(values)) * min(VALIDATION_BLOCKS, len(values)) // len(values)
    is_validation = block_indices % 5 == 2
    selection = _select_rules(sets, np.where(is_validation, -np.inf, log_degree), initial_base)
    if len(values) < 10 or not (initial_base.rules or len(selection.support)):
        return []
    stride = math.ceil(int(is_validation.sum()) / MAX_VALIDATION_ROWS)
    validation_rows = values[np.flatnonzero(is_validation)[::stride]]
    input_count = len(initial_base.inputs)
    engine = InferenceEngine(initial_base, selection.grid)
    predictions = engine.infer_rows(validation_rows[:, :input_count])
    scores = []
    for output_index, output in enumerate(initial_base.outputs):
        has_conclusion = ~np.isnan(predictions[:, output_index])
        expected = validation_rows[has_conclusion, input_count + output_index]
        errors = np.abs(
            [
                predictions[has_conclusion, output_index] - expected,
                np.median(values[~is_validation, input_count + output_index]) - expected,
            ]
        )
        if not has_conclusion.any():
            errors = np.full((2, 1), np.nan)
        mean, baseline = errors.mean(axis=1).tolist()
        rms = math.sqrt(np.mean(errors[0] ** 2))
        scores.append(
            ValidationScore(
                output.name, len(validation_rows), float(has_conclusion.mean()), mean, rms, baseline
            )
        )
    return scores
