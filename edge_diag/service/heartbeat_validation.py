"""Validation that control depends only on PLCs whose heartbeat shows that they are running."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from edge_diag.control.binding import LOOP_INPUTS, load_rule_base, resolve_input_sources
from edge_diag.errors import UserError
from edge_diag.formulas.parser import FormulaError, parse_formula
from edge_diag.settings.base import Problem
from edge_diag.settings.config import Config
from edge_diag.settings.controllers import Fuzzy
from edge_diag.settings.units import Unit


def find_heartbeat_problems(
    config: Config, unit_name: str, rules: Mapping[str, str]
) -> Iterator[Problem]:
    """Yield a problem for each PLC without a heartbeat that a loop or interlock of the unit reads.

    `rules` maps each rule file's path to its text. The config may be partially valid.
    """
    unit = config.units[unit_name]
    # The unit's own PLC needs a heartbeat in both directions, which `find_problems` checks.
    unmonitored_plcs = {name for name, plc in config.plcs.items() if plc and not plc.heartbeat}
    unmonitored_plcs.discard(config.get_plc_name(unit))
    if not (config.service.control and unmonitored_plcs):
        return
    for key, signal_name in _list_control_inputs(unit, rules):
        signal = unit.signals.get(signal_name or "")
        if signal and signal.plc in unmonitored_plcs:
            unmonitored_plcs.remove(signal.plc)
            yield Problem(
                f"plcs.{signal.plc}.heartbeat",
                f"is missing, and units.{unit_name}.{key} reads {signal_name} from this PLC. If "
                "its CPU stopped, control would act on a stale value. Set heartbeat.from_plc to a "
                "counter that the PLC increments; see docs/how-to/commissioning.md",
            )


def _list_control_inputs(unit: Unit, rules: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Yield the key of each loop and interlock with the name of each value that it reads."""
    value_names = unit.list_value_names()
    for name, loop in unit.loops.items():
        controller, input_names = loop.controller, [loop.measurement, loop.remote_setpoint]
        if controller:
            input_names += [signal_name for _, signal_name in controller.list_signal_references()]
        if isinstance(controller, Fuzzy) and str(controller.rules) in rules:
            with suppress(UserError):  # reported by the validation of rule files
                available_names = [*value_names, *LOOP_INPUTS]
                input_names += resolve_input_sources(
                    controller, load_rule_base(controller, rules), available_names
                )
        yield from ((f"loops.{name}", input_name) for input_name in input_names)
    for name, interlock in unit.interlocks.items():
        with suppress(FormulaError):  # reported by the validation of formulas
            formula = parse_formula(interlock.when or "", value_names)
            yield from ((f"interlocks.{name}", input_name) for input_name in formula.signals)
