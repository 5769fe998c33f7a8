"""Writer for FuzzyCLIPS."""

from collections.abc import Iterator
from itertools import chain, groupby, product
from math import prod
from typing import Final

from edge_diag.control.rules.fcl_writer import format_float
from edge_diag.control.rules.rule_base import (
    Clause,
    Condition,
    DefuzzificationMethod,
    FuzzyVariable,
    Operators,
    RuleBase,
)
from edge_diag.errors import UserError

MAX_ALTERNATIVES: Final = 1024
# Hedges, which cannot name a term, and pattern keywords, which cannot name a template.
_RESERVED_SYMBOLS: Final = {
    *("not", "very", "somewhat", "plus", "intensify", "extremely", "above", "below", "slightly"),
    *("norm", "and", "or", "test", "exists", "forall", "logical", "declare", "object"),
}
_DEFUZZIFIERS: Final = {
    DefuzzificationMethod.COG: "moment-defuzzify",
    DefuzzificationMethod.MM: "maximum-defuzzify",
}


def _format_symbol(name: str) -> str:
    return f"{name}-" if name.lower() in _RESERVED_SYMBOLS else name  # no FCL name has a hyphen


def _render_template(variable: FuzzyVariable) -> str:
    low, high = variable.span
    if low == high:
        raise UserError(f"FuzzyCLIPS needs a universe for {variable.name}. Give it a RANGE.")
    terms = []
    for term in variable.terms:
        outline = term.clip_points(low, high) if variable.range else term.points
        # FuzzyCLIPS extends the end memberships, so constant end segments are redundant.
        points = [point for point, _ in groupby(outline)]
        while len(points) > 2 and points[0][1] == points[1][1]:
            del points[0]
        while len(points) > 2 and points[-1][1] == points[-2][1]:
            del points[-1]
        pairs = " ".join(f"({format_float(x)} {format_float(y)})" for x, y in points)
        terms.append(f"({_format_symbol(term.name)} {pairs})")
    head = f"(deftemplate {_format_symbol(variable.name)} {format_float(low)} {format_float(high)}"
    return head + "\n  (" + "\n   ".join(terms) + "))"


def _expand_disjunctions(
    condition: Condition, rule_base: RuleBase, negated: bool = False
) -> list[list[str]]:
    """Return `condition` in disjunctive normal form. Each conjunction becomes one rule."""
    if isinstance(condition, Clause):
        variable = rule_base.inputs[condition.variable]
        term = _format_symbol(variable.terms[condition.term].name)
        return [[f"({_format_symbol(variable.name)} {'not ' * negated}{term})"]]
    if condition.operator == "NOT":
        return _expand_disjunctions(condition.parts[0], rule_base, not negated)
    parts = [_expand_disjunctions(part, rule_base, negated) for part in condition.parts]
    is_disjunction = (condition.operator == "OR") != negated
    if (sum if is_disjunction else prod)(map(len, parts)) > MAX_ALTERNATIVES:
        raise UserError(f"A rule's ORs make over {MAX_ALTERNATIVES} FuzzyCLIPS rules. Split it.")
    return (
        list(chain(*parts))
        if is_disjunction
        else [list(chain(*combination)) for combination in product(*parts)]
    )


def list_clips_differences(rule_base: RuleBase) -> list[str]:
    """Return a note for each output for which FuzzyCLIPS gives different results."""
    notes = []
    for output in rule_base.outputs:
        if output.method not in _DEFUZZIFIERS:
            notes.append(f"FuzzyCLIPS has no {output.method.name}, so {output.name} will differ.")
        if output.default is not None:
            notes.append(
                f"FuzzyCLIPS has no DEFAULT: {output.name} is not asserted without a rule."
            )
    return notes


def render_clips_lines(rule_base: RuleBase) -> Iterator[str]:
    if rule_base.operators != Operators():
        raise UserError(
            "FuzzyCLIPS would change what these rules mean. "
            "It needs AND : MIN, OR : MAX, ACT : MIN and ACCU : MAX."
        )
    yield (
        f"; {rule_base.name}. Assert each input within its universe, (run), and defuzzify each "
        "output."
    )
    yield from (f"; {note}" for note in list_clips_differences(rule_base))
    for variable in (*rule_base.inputs, *rule_base.outputs):
        yield from ("", _render_template(variable))
    yield ""
    for rule_number, rule in enumerate(rule_base.rules, 1):
        if any(weight != 1 for _, _, weight in rule.conclusions):
            raise UserError(
                f"Rule {rule_number} has a weight, and a FuzzyCLIPS certainty factor does not "
                "weight a rule. Remove its WITH clause."
            )
        actions = " ".join(
            f"(assert ({_format_symbol(rule_base.outputs[variable_index].name)} "
            f"{_format_symbol(rule_base.outputs[variable_index].terms[term_index].name)}))"
            for variable_index, term_index, _ in rule.conclusions
        )
        alternatives = _expand_disjunctions(rule.condition, rule_base)
        for alternative_number, patterns in enumerate(alternatives, 1):
            name = (
                f"r{rule_number}"
                if len(alternatives) == 1
                else f"r{rule_number}_{alternative_number}"
            )
            yield f"(defrule {name} {' '.join(patterns)} => {actions})"
