"""Partitioning of each variable's range into fuzzy sets."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Final

import numpy as np

from edge_diag.common.formatting import format_choice_hint
from edge_diag.control.rules.rule_base import (
    MAX_TERMS,
    DefuzzificationMethod,
    FuzzySet,
    FuzzyVariable,
    RuleBase,
)
from edge_diag.errors import UserError
from edge_diag.learning.fuzzy_rules.examples import Examples

DEFAULT_SET_COUNT: Final = 5
PLATEAU_FRACTION: Final = 0.25  # a trapezoid's half-width at the top, relative to the peak spacing
DEFAULT_KEY: Final = ""


@dataclass(frozen=True)
class Partitioning:
    """Partitioning options by variable name. The key `DEFAULT_KEY` applies to all others."""

    sets: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, str] = field(default_factory=dict)
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    method: DefuzzificationMethod | None = None


def build_uniform_partition(
    name: str, low: float, high: float, count: int, shape: str = "triangle"
) -> FuzzyVariable:
    """Return `count` evenly spaced sets whose memberships sum to 1, with a shoulder at each end."""
    if not 2 <= count <= MAX_TERMS:
        raise UserError(f"{name} can have from 2 to {MAX_TERMS} sets, not {count}.")
    step = (high - low) / (count - 1)
    digits = 6 - int(np.floor(np.log10(step)))  # short numbers are easier to edit by hand

    def get_x(position: float) -> float:
        inner = round(low + position * step, digits)
        return low if position <= 0 else high if position >= count - 1 else inner

    plateau = PLATEAU_FRACTION if shape == "trapezoid" else 0.0
    terms = []
    for index in range(count):
        rise = [(get_x(index - 1 + plateau), 0.0)] if index else []
        fall = [(get_x(index + 1 - plateau), 0.0)] if index < count - 1 else []
        top = dict.fromkeys([(get_x(index - plateau), 1.0), (get_x(index + plateau), 1.0)])
        terms.append(FuzzySet(f"{name[:60]}_{index}", (*rise, *top, *fall)))
    return FuzzyVariable(name, tuple(terms), (low, high))


def partition_variables(
    examples: Examples, options: Partitioning, expert: RuleBase | None = None
) -> tuple[tuple[FuzzyVariable, ...], tuple[FuzzyVariable, ...]]:
    """Return the input and output variables. Those that `expert` defines keep its sets."""
    names_by_key = {name.upper(): name for name in examples.names} | {DEFAULT_KEY: DEFAULT_KEY}
    for name in (*options.sets, *options.shapes, *options.ranges):
        if name.upper() not in names_by_key:
            raise UserError(f"{name} is not a variable{format_choice_hint(name, examples.names)}")
    sets = {names_by_key[name.upper()]: value for name, value in options.sets.items()}
    shapes = {names_by_key[name.upper()]: value for name, value in options.shapes.items()}
    ranges = {names_by_key[name.upper()]: value for name, value in options.ranges.items()}

    variables_by_name = {}
    expert_roles = (
        [(expert.inputs, examples.input_names), (expert.outputs, examples.output_names)]
        if expert
        else []
    )
    for expert_variables, names in expert_roles:
        for variable in expert_variables:
            name = names_by_key.get(variable.name.upper(), variable.name)
            if name not in names:
                raise UserError(
                    f"The expert's {name} has no examples in that "
                    f"role{format_choice_hint(name, names)}"
                )
            if name in (*sets, *shapes, *ranges):
                raise UserError(f"The expert's file defines the sets of {name}. Change them there.")
            variables_by_name[name] = replace(variable, name=name)

    variables = []
    for name, column in zip(examples.names, examples.values.T, strict=True):
        if name not in variables_by_name:
            low, high = ranges.get(
                name, ranges.get(DEFAULT_KEY, (float(column.min()), float(column.max())))
            )
            if high - low <= 1e-9 * abs(high):
                raise UserError(
                    f"{name} has the constant value {low:g}. Omit it, or give --range "
                    f"{name}=LOW,HIGH."
                )
            count = sets.get(name, sets.get(DEFAULT_KEY, DEFAULT_SET_COUNT))
            shape = shapes.get(name, shapes.get(DEFAULT_KEY, "triangle"))
            variables_by_name[name] = build_uniform_partition(name, low, high, count, shape)
        variables.append(variables_by_name[name])
    input_count = len(examples.input_names)
    outputs = [
        output
        if options.method is None or output.method is DefuzzificationMethod.COGS
        else replace(output, method=options.method)
        for output in variables[input_count:]
    ]
    return tuple(variables[:input_count]), tuple(outputs)
