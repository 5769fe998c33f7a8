"""Binding of a rule file's variables to a unit's values."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Final

from edge_diag.control.rules.fcl_parser import parse_fcl
from edge_diag.control.rules.rule_base import RuleBase
from edge_diag.control.rules.tokenizer import index_by_name
from edge_diag.settings.controllers import Fuzzy, RuleSettings

LOOP_INPUTS: Final = ("error", "error_rate")

# Validation, the layout and the controllers all parse the same few files.
_parse_fcl_cached = lru_cache(maxsize=16)(parse_fcl)


def load_rule_base(settings: RuleSettings, rules: Mapping[str, str]) -> RuleBase:
    return _parse_fcl_cached(rules[str(settings.rules)], settings.rules.name)


def resolve_input_sources(
    settings: RuleSettings, rule_base: RuleBase, available_names: list[str]
) -> list[str]:
    """Return the value name for each input of `rule_base`.

    A mapping in `settings.inputs` takes precedence, then an exact match in `available_names`, then
    a case-insensitive one.
    """
    sources = {name.upper(): name for name in available_names}
    sources |= {
        variable.name.upper(): variable.name
        for variable in rule_base.inputs
        if variable.name in available_names
    }
    sources |= {variable.upper(): source for variable, source in settings.inputs.items()}
    return [sources.get(variable.name.upper(), variable.name) for variable in rule_base.inputs]


def find_driving_output(settings: Fuzzy, rule_base: RuleBase) -> int | None:
    """Return the index of the output that drives the loop, or None if it is undetermined."""
    if settings.conclusion is None:
        return 0 if len(rule_base.outputs) == 1 else None
    return index_by_name(rule_base.outputs).get(settings.conclusion.upper())
