"""The monitor's variables, and their scaled values and rates over the normal samples."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.diagnosis.monitor.schema import MAX_VARIABLES, Variable
from edge_diag.errors import UserError
from edge_diag.learning.training import parameters
from edge_diag.learning.training.descriptor_cache import DescriptorCache

_MIN_CHANGE_FRACTION = 0.05  # of the samples; a signal that changes less often is stepwise


@dataclass(frozen=True)
class FeatureSet:
    variables: list[Variable]
    values: Floats  # [sample, feature]: each variable's scaled value, then each scaled rate
    rows: Ints  # the index of each sample in the training data

    @property
    def ages(self) -> Ints:
        """Samples since the start of each contiguous run of `rows`."""
        indices = np.arange(len(self.rows))
        is_start = np.diff(self.rows, prepend=-2) != 1
        return indices - np.maximum.accumulate(np.where(is_start, indices, 0))

    def find_continuous_inputs(self) -> Ints:
        """Return the features of the inputs that vary continuously, unlike a set point."""
        is_input = np.array([variable.input_range is not None for variable in self.variables])
        is_change = np.diff(self.values[:, : len(is_input)], axis=0) != 0
        is_continuous = is_input & (is_change.mean(axis=0) > _MIN_CHANGE_FRACTION)
        return np.flatnonzero(np.tile(is_continuous, 2))

    def select(self, is_selected: Bools) -> "FeatureSet":
        return replace(self, values=self.values[is_selected], rows=self.rows[is_selected])


def measure_drift(values: Floats) -> Floats:
    """Return the fraction of each column's variance between batch means; 1 if constant."""
    batches = np.array_split(values, min(parameters.DRIFT_BATCHES, len(values)))
    between, total = np.var([batch.mean(axis=0) for batch in batches], axis=0), values.var(axis=0)
    is_constant = np.ptp(values, axis=0) == 0
    return np.where(is_constant, 1.0, np.minimum(between / np.maximum(total, 1e-300), 1.0))


def build_features(
    cache: DescriptorCache, is_normal: Bools, input_signals: Collection[str]
) -> FeatureSet:
    """Describe every signal over the samples where `is_normal`, and add its rate to `cache`."""
    columns = cache.samples.columns
    signals = {
        descriptor: signal
        for signal in columns.signals
        for descriptor in [cache.add_equals(signal, m) for m in columns.modalities.get(signal, ())]
        or [signal]
    }
    if len(signals) > MAX_VARIABLES:
        raise UserError(
            f"The signals and their text values make {len(signals):,} variables, and the limit is "
            f"{MAX_VARIABLES:,}. Leave out some text columns with --ignore."
        )
    rows = _select_windows(np.flatnonzero(is_normal), len(signals))
    values, variables = np.empty((len(rows), 2 * len(signals))), []
    for index, (descriptor, signal) in enumerate(signals.items()):
        rate_descriptor = cache.add_difference(
            descriptor, cache.add_smooth(descriptor, parameters.RATE_SAMPLES)
        )
        normal_values = cache.get_column(descriptor)[is_normal]
        level, rate = cache.get_column(descriptor)[rows], cache.get_column(rate_descriptor)[rows]
        low, high = float(normal_values.min()), float(normal_values.max())
        origin, deviation = (float(level.mean()), float(level.std())) if low < high else (low, 0.0)
        drift_scale = parameters.DRIFT_SCALE * measure_drift(level[:, None])[0] ** 2
        magnitude = abs(origin) if deviation or origin else 1.0
        scale = max(float(np.hypot(deviation, drift_scale * magnitude)), 1e-20)
        rate_scale = float(np.hypot(rate.std(), parameters.MIN_RATE_SCALE * scale))
        values[:, index], values[:, len(signals) + index] = (
            (level - origin) / scale,
            rate / rate_scale,
        )
        variables.append(
            Variable(
                signal=signal,
                descriptor=descriptor,
                rate_descriptor=rate_descriptor,
                origin=origin,
                scale=scale,
                rate_scale=rate_scale,
                spread=deviation / scale,
                input_range=(low, high) if signal in input_signals else None,
            )
        )
    return FeatureSet(variables, values, rows)


def _select_windows(rows: Ints, variable_count: int) -> Ints:
    """Thin `rows` to evenly spread windows, which keep the order in time that smoothing needs."""
    stride = len(rows) * variable_count // parameters.MAX_MONITOR_CELLS + 1
    return np.asarray(rows[np.arange(len(rows)) // parameters.WINDOW_SAMPLES % stride == 0])


def select_predictors(features: FeatureSet) -> list[Variable]:
    """Return the variables, each with the two signals that explain most of its variance."""
    variables, count = features.variables, len(features.variables)
    covariance = np.cov(features.values[:, :count].T).reshape(count, count)
    covariance += parameters.VARIANCE_FLOOR * np.eye(count)
    result = []
    for target, variable in enumerate(variables):
        remainder, predictors = covariance, list[str]()
        for _ in range(2):
            gains = remainder[target] ** 2 / np.maximum(np.diag(remainder), 1e-12)
            gains[[other.signal in (variable.signal, *predictors) for other in variables]] = 0
            best = int(gains.argmax())
            if gains[best] < 0.1 * remainder[target, target]:
                break
            predictors.append(variables[best].signal)
            remainder = (
                remainder - np.outer(remainder[best], remainder[best]) / remainder[best, best]
            )
        result.append(variable.model_copy(update={"predictors": predictors}))
    return result
