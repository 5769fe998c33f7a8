"""Validation of a unit's settings against the content of its rule files."""

from collections.abc import Iterator, Mapping

from edge_diag.common.formatting import format_choice_hint
from edge_diag.control.binding import (
    LOOP_INPUTS,
    find_driving_output,
    load_rule_base,
    resolve_input_sources,
)
from edge_diag.control.rules.rule_base import RuleBase
from edge_diag.control.rules.tokenizer import index_by_name
from edge_diag.errors import UserError
from edge_diag.settings.base import Problem
from edge_diag.settings.controllers import Fuzzy, RuleSettings
from edge_diag.settings.units import Unit


def list_rule_problems(unit_key: str, unit: Unit, rules: Mapping[str, str]) -> list[Problem]:
    """Return the problems under `unit_key`, such as `units.tanks`. Skip files not in `rules`."""
    settings_by_key: dict[str, object] = {
        **{f"loops.{name}.controller": loop.controller for name, loop in unit.loops.items()},
        **{f"advice.{name}": advice for name, advice in unit.advice.items()},
    }
    problems = []
    for key, settings in settings_by_key.items():
        if not isinstance(settings, RuleSettings) or str(settings.rules) not in rules:
            continue
        try:
            file_problems = list(_check_bindings(settings, load_rule_base(settings, rules), unit))
        except UserError as error:
            file_problems = [Problem("rules", str(error))]
        problems += [
            Problem(f"{unit_key}.{key}.{relative_key}", message)
            for relative_key, message in file_problems
        ]
    return problems


def _check_bindings(settings: RuleSettings, rule_base: RuleBase, unit: Unit) -> Iterator[Problem]:
    file = settings.rules.name
    loop_inputs = LOOP_INPUTS if isinstance(settings, Fuzzy) else ()
    available_names = [*unit.list_value_names(), *loop_inputs]
    for name in settings.inputs:
        if name.upper() not in index_by_name(rule_base.inputs):
            hint = format_choice_hint(name, [variable.name for variable in rule_base.inputs])
            yield Problem(f"inputs.{name}", f"{file} has no input {name}{hint}")
    for variable, source in zip(
        rule_base.inputs, resolve_input_sources(settings, rule_base, available_names), strict=True
    ):
        if source not in available_names:
            yield Problem(
                f"inputs.{variable.name}",
                f"{source} is not a signal or set point of this unit. Specify the source of the "
                f"input {variable.name} of {file}{format_choice_hint(source, available_names)}",
            )
        elif available_names.count(source) > 1 and source in loop_inputs:
            message = f"{source} is both the loop's {source} and a signal. Rename the signal."
            yield Problem(f"inputs.{variable.name}", message)
    for output in rule_base.outputs:
        if output.default is not None:
            yield Problem(
                "rules",
                f"{file}, line {output.line}: {output.name} would be {output.default:g} when no"
                " rule fires. Write DEFAULT := NC, and a rule for each case that needs a value.",
            )
    if isinstance(settings, Fuzzy) and find_driving_output(settings, rule_base) is None:
        names = ", ".join(output.name for output in rule_base.outputs)
        yield Problem("conclusion", f"specify which output of {file} drives the loop: {names}")
