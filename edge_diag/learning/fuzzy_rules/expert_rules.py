"""The rule base that learning starts from: fuzzy sets, and optionally an expert's rules."""

from dataclasses import replace
from pathlib import Path

from edge_diag.control.rules.fcl_parser import is_function_block, parse_bare_rules, parse_fcl
from edge_diag.control.rules.files import read_rules
from edge_diag.control.rules.rule_base import Clause, Compound, Condition, Rule, RuleBase
from edge_diag.control.rules.tokenizer import index_by_name
from edge_diag.learning.fuzzy_rules.examples import Examples
from edge_diag.learning.fuzzy_rules.partition import Partitioning, partition_variables


def build_initial_rule_base(
    name: str, examples: Examples, partitioning: Partitioning, expert_file: Path | None = None
) -> RuleBase:
    """Partition the variables of `examples`, and add the rules of `expert_file`.

    `expert_file` holds either bare rules over the generated sets, or a function block whose sets
    and operators replace the generated ones.
    """
    text, origin = read_rules(expert_file) if expert_file else "", str(expert_file)
    expert = parse_fcl(text, origin) if is_function_block(text, origin) else None
    inputs, outputs = partition_variables(examples, partitioning, expert)
    rule_base = RuleBase(name, inputs, outputs, ())
    if expert:
        rules = _reindex_rules(expert, rule_base)
        return replace(rule_base, rules=rules, operators=expert.operators)
    if expert_file:
        return replace(rule_base, rules=parse_bare_rules(text, origin, inputs, outputs))
    return rule_base


def _reindex_rules(source: RuleBase, target: RuleBase) -> tuple[Rule, ...]:
    """Return the rules of `source` with the variable indices of `target`, matched by name."""
    indices = index_by_name(target.inputs) | index_by_name(target.outputs)
    input_map = [indices[variable.name.upper()] for variable in source.inputs]
    output_map = [indices[variable.name.upper()] for variable in source.outputs]

    def reindex_condition(condition: Condition) -> Condition:
        if isinstance(condition, Clause):
            return condition._replace(variable=input_map[condition.variable])
        return Compound(condition.operator, tuple(map(reindex_condition, condition.parts)))

    return tuple(
        Rule(
            reindex_condition(rule.condition),
            tuple(item._replace(variable=output_map[item.variable]) for item in rule.conclusions),
        )
        for rule in source.rules
    )
