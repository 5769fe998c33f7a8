"""Sentences that explain an anomaly by its suspect's actual and expected value."""

import math
from collections.abc import Mapping

from edge_diag.common.formatting import join_names
from edge_diag.diagnosis.monitor import tables
from edge_diag.diagnosis.monitor.schema import Variable

_RESOLUTION = 0.05  # of a variable's scale, which is about its narrowest band


def count_decimals(variable: Variable) -> int:
    """Return the number of decimals that resolves the smallest deviation of `variable`."""
    return min(max(-math.floor(math.log10(_RESOLUTION * variable.scale)), 0), 15)


def explain_variable(
    variable: Variable, kind: int, value: float, expected: float, eng_units: Mapping[str, str]
) -> str:
    """Describe the anomaly that the statistic `kind` found in `variable`."""
    name, decimals = variable.signal, count_decimals(variable)
    if kind == tables.FLUCTUATION:
        return f"{name} fluctuates more than in normal operation"
    if variable.descriptor != name:
        return f"{name} does not match the other signals"
    actual = f"{name} is {value:z.{decimals}f} {eng_units.get(name, '')}".rstrip()
    if not variable.spread:
        return f"{actual}; it was always {variable.origin:g} in training"
    if kind == tables.LEVEL:
        direction = "higher" if value > variable.origin else "lower"
        return f"{actual}, and has stayed {direction} than in normal operation"
    if math.isnan(expected):
        return f"{actual}, which does not match the signals that it drives"
    condition = f" at this {join_names(variable.predictors)}" if variable.predictors else ""
    return f"{actual}; {expected:z.{decimals}f} is expected{condition}"
