"""Rule bases whose conclusions are published and never written."""

from collections.abc import Mapping

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.control.binding import load_rule_base, resolve_input_sources
from edge_diag.settings.units import Unit


def list_advice_names(unit: Unit, rules: Mapping[str, str]) -> list[str]:
    """Return `<advice>.<variable>` for each conclusion, in the order of the result columns."""
    return [
        f"{name}.{output.name}"
        for name, advice in unit.advice.items()
        for output in load_rule_base(advice, rules).outputs
    ]


class AdviceEvaluator:
    """Evaluates all advice rule bases of a unit template. It is stateless."""

    def __init__(self, unit: Unit, units: int, rules: Mapping[str, str]) -> None:
        # Imported here, so that the publisher can list the names without loading the kernels.
        from edge_diag.control.rules.inference import InferenceEngine

        self._unit_count = units
        self._engines = []
        names = unit.list_value_names()
        for advice in unit.advice.values():
            rule_base = load_rule_base(advice, rules)
            columns = [
                names.index(source) for source in resolve_input_sources(advice, rule_base, names)
            ]
            self._engines.append((InferenceEngine(rule_base), np.array(columns, dtype=np.int64)))

    def run(self, values: Floats) -> Floats:
        """From `[time, unit, value]` to `[time, unit, conclusion]`.

        A conclusion is NaN when no rule fires, or when an input of its rule base is NaN.
        """
        rows = values.reshape(-1, values.shape[2])
        results = [engine.infer_rows(rows, columns) for engine, columns in self._engines]
        conclusions = results[0] if len(results) == 1 else np.hstack([rows[:, :0], *results])
        return conclusions.reshape(len(values), self._unit_count, conclusions.shape[1])
