"""Construction of a loop's controller from its settings."""

from collections.abc import Mapping

from edge_diag.control.interface import Controller
from edge_diag.control.pid import PidController
from edge_diag.settings.controllers import Fuzzy
from edge_diag.settings.units import Loop, Unit


def make_controller(loop: Loop, unit: Unit, units: int, rules: Mapping[str, str]) -> Controller:
    """Build the controller of `loop`. `rules` maps `str(path)` to a validated rule file's text."""
    if isinstance(loop.controller, Fuzzy):
        from edge_diag.control.fuzzy import FuzzyController

        return FuzzyController(loop.controller, loop, unit, units, rules)
    return PidController(loop.controller, loop, unit, units)
