"""A small model with expected values, so that tests control every monitoring field."""

import numpy as np

from edge_diag.diagnosis import interface as diagnosis

EXPECTED_LEVELS = np.array([11.0123456789, 20.0123456789])
BAND = 1.2345678


class MonitoringModel:
    """Expects constant levels, and reports `unknown` while one is more than `BAND` away."""

    signals = modelled_signals = ("level2", "level1")
    states = normal = ("normal",)

    def __init__(self):
        self.state = {}

    def check_period(self, period_s):
        pass

    def create_diagnoser(self, *args, **kwargs):
        return self

    def explain(self, fields, eng_units):
        return f"score {fields[diagnosis.PROBABILITIES + 1 + diagnosis.ANOMALY_SCORE]:.0f}"

    def run(self, clock_s, values):
        deviations = np.abs(values - EXPECTED_LEVELS) / BAND
        scores = np.fmax.reduce(deviations, axis=2)
        first = diagnosis.PROBABILITIES + 1
        fields = np.zeros((*scores.shape, first + diagnosis.count_monitoring_fields(self)))
        fields[..., diagnosis.STATE] = np.where(scores >= 1, diagnosis.UNKNOWN, 0)
        fields[np.isnan(scores), diagnosis.STATE] = diagnosis.NO_DIAGNOSIS
        fields[..., first + diagnosis.ANOMALY_SCORE] = scores
        suspects = np.nan_to_num(deviations).argmax(axis=2)
        fields[..., first + diagnosis.SUSPECT] = np.where(scores >= 1, suspects, np.nan)
        fields[..., first + diagnosis.EXTRAPOLATING] = scores > 10
        contributions = deviations / np.nansum(deviations, axis=2, keepdims=True)
        for block, block_values in (
            (diagnosis.EXPECTED, EXPECTED_LEVELS),
            (diagnosis.BAND, BAND),
            (diagnosis.CONTRIBUTION, contributions),
        ):
            fields[..., list(diagnosis.get_signal_fields(self, block).values())] = block_values
        return fields
