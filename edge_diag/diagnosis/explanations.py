"""Formatting of a descriptor's deviation from normal in terms of the plant's signals."""

import math
from collections.abc import Mapping

from edge_diag.common.formatting import join_names
from edge_diag.diagnosis.schema import (
    Activity,
    Balance,
    Change,
    Descriptor,
    Equals,
    ModelSpec,
)


class DeviationFormatter:
    def __init__(self, spec: ModelSpec) -> None:
        self._period_s = spec.period_s
        self._descriptors = {descriptor.name: descriptor for descriptor in spec.descriptors}
        self._regressor_cache: dict[str, list[str]] = {}

    def format_deviation(self, name: str, deviation: float, eng_units: Mapping[str, str]) -> str:
        """Return a sentence that describes the signed `deviation` of the descriptor `name`."""
        chain, signal = self._trace_source(name)
        unit = eng_units.get(signal, "")
        kinds = {type(descriptor) for descriptor in chain}
        if Activity in kinds:
            ratio = math.exp(min(abs(deviation), 20))
            direction = "more" if deviation > 0 else "less"
            return (
                f"{signal} fluctuates {_format_magnitude(ratio, 'times')} {direction} than normal"
            )
        for descriptor in chain:
            if isinstance(descriptor, Equals):
                direction = "more" if deviation > 0 else "less"
                return f"{signal} is {descriptor.modality} {direction} often than normal"

        regressors = [other for other in self.list_regressors(name) if other != signal]
        verb = "explains" if len(regressors) == 1 else "explain"
        comparison = f"than {join_names(regressors)} {verb}" if regressors else "than normal"
        if Change not in kinds:
            direction = "higher" if deviation > 0 else "lower"
            return f"{signal} is {_format_magnitude(deviation, unit)} {direction} {comparison}"
        rate_unit = f"{unit}/s" if unit else "a second"
        rate = (
            _format_magnitude(deviation / self._period_s, rate_unit)
            if self._period_s
            else _format_magnitude(deviation, f"{unit} a sample".strip())
        )
        return f"{signal} is {'rising' if deviation > 0 else 'falling'} {rate} faster {comparison}"

    def list_regressors(self, name: str) -> list[str]:
        """Return the signals in the balance terms behind `name`, in the order of selection."""
        if name not in self._regressor_cache:
            self._regressor_cache[name] = self._find_regressors(name)
        return self._regressor_cache[name]

    def _find_regressors(self, name: str) -> list[str]:
        balances = [
            balance for balance in self._trace_source(name)[0] if isinstance(balance, Balance)
        ]
        pending = [name for balance in balances for name in balance.sources[1:]][::-1]
        signals, visited = [], set()
        while pending:
            if (name := pending.pop()) not in visited:
                visited.add(name)
                if name in self._descriptors:
                    pending += self._descriptors[name].sources[::-1]
                else:
                    signals.append(name)
        return signals

    def _trace_source(self, name: str) -> tuple[list[Descriptor], str]:
        """Return the descriptors from `name` back to a signal or formula, and that source."""
        chain = []
        while name in self._descriptors:
            chain.append(self._descriptors[name])
            name = chain[-1].source
        return chain, name


def _format_magnitude(deviation: float, unit: str) -> str:
    rounded = float(f"{abs(deviation):.2g}")  # so that 1,234 reads 1200, not 1.2e+03
    return f"{rounded:g} {unit}".strip()
