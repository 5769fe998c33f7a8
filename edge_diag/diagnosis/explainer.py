"""The explanation of a whole diagnosis."""

from collections.abc import Mapping

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.formatting import join_names
from edge_diag.diagnosis import interface as field
from edge_diag.diagnosis.explanations import DeviationFormatter
from edge_diag.diagnosis.monitor.explanations import count_decimals, explain_variable
from edge_diag.diagnosis.monitor.schema import Variable
from edge_diag.diagnosis.monitor.step import BALANCE
from edge_diag.diagnosis.schema import ModelSpec


class Explainer:
    """Decodes the REASON field.

    It indexes the model's `reasons`, then each statistic's variables, then the monitor's balances.
    """

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._wording = spec, DeviationFormatter(spec)
        self._variables = spec.monitor.variables if spec.monitor else []
        balances = spec.monitor.balances if spec.monitor else []
        self._targets: list[str | Variable] = [
            *(reason.descriptor for reason in spec.reasons),
            *self._variables * BALANCE,
            *(balance.descriptor for balance in balances),
        ]
        self._signal_indices = {name: index for index, name in enumerate(spec.signals)}
        first, count = (
            field.PROBABILITIES + len(spec.states) + field.SIGNAL_FIELDS,
            len(spec.signals),
        )
        self._first_expected = first + field.EXPECTED * count
        self._contributions = slice(first + field.CONTRIBUTION * count, None)

    def explain(self, diagnosis: Floats, eng_units: Mapping[str, str]) -> str:
        state, states = int(diagnosis[field.STATE]), self._spec.states
        if state == field.NO_DIAGNOSIS:
            return ""
        text = self._explain_reason(diagnosis, {**self._spec.eng_units, **eng_units})
        if state != field.UNKNOWN:
            text = text or f"the signals behave as they did in {states[state]}"
        elif len(states) == 1:
            text = text or f"the signals no longer behave as they did in {states[0]}"
        else:
            nearest = states[int(diagnosis[field.NEAREST])]
            text = f"no trained state fits, {nearest} comes closest" + (text and f"; {text}")
        missing = (
            np.flatnonzero(np.isnan(diagnosis[self._contributions])) if self._variables else ()
        )
        names = [self._spec.signals[index] for index in missing]
        return f"{text} (diagnosed without {join_names(names)})" if names else text

    def _explain_reason(self, diagnosis: Floats, eng_units: Mapping[str, str]) -> str:
        reason, size = int(diagnosis[field.REASON]), float(diagnosis[field.REASON_SIZE])
        if reason < 0:
            return ""
        if isinstance(target := self._targets[reason], str):
            return self._wording.format_deviation(target, size, eng_units)
        kind = (reason - len(self._spec.reasons)) // len(self._variables)
        expected = float(diagnosis[self._first_expected + self._signal_indices[target.signal]])
        return explain_variable(target, kind, size, expected, eng_units)

    def compute_keys(self, diagnoses: Floats) -> Floats:
        """Return `[row, key]`, such that rows with equal keys have the same explanation."""
        reasons = np.nan_to_num(diagnoses[:, field.REASON], nan=-1).astype(np.int64)
        sizes = np.nan_to_num(diagnoses[:, field.REASON_SIZE])
        # A descriptor's size is quoted with two significant digits.
        decimals = 1 - np.floor(np.log10(np.maximum(np.abs(sizes), 1e-40)))
        expected, missing = np.zeros(len(sizes)), np.zeros(len(sizes))
        if self._variables:
            for reason in np.unique(reasons[reasons >= 0]):
                if isinstance(variable := self._targets[reason], Variable):
                    rows = reasons == reason
                    column = self._first_expected + self._signal_indices[variable.signal]
                    decimals[rows], expected[rows] = (
                        count_decimals(variable),
                        diagnoses[rows, column],
                    )
            is_missing = np.isnan(diagnoses[:, self._contributions])
            rows = is_missing.any(axis=1) & (diagnoses[:, field.STATE] != field.NO_DIAGNOSIS)
            patterns = np.unique(np.packbits(is_missing[rows], axis=1), axis=0, return_inverse=True)
            missing[rows] = patterns[1] + 1
        digits = np.rint(np.nan_to_num([sizes, expected]) * 10**decimals)
        states = diagnoses[:, [field.STATE, field.NEAREST]]
        return np.column_stack([states, reasons, decimals, *digits, missing])
