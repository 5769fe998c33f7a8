"""Limits of the monitor's channels, and thresholds that meet a false-alarm budget."""

import numpy as np
from scipy.special import ndtri, stdtrit

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.learning.training import parameters
from edge_diag.learning.training.novelty.features import measure_drift
from edge_diag.learning.training.novelty.statistics import flag_anomalies


def estimate_limits(deviations: Floats) -> Floats:
    """Return a limit for the absolute value of each column of held-out `deviations`.

    The empirical quantile is widened by Student's t for the column's effective sample count. A
    column that drifts has few effective samples, and so gets a wide limit.
    """
    drift = np.clip(measure_drift(deviations), 1e-6, 1.0)
    effective_count = parameters.DRIFT_BATCHES * (1 - drift) / drift + 1
    freedom = effective_count / parameters.SAMPLES_PER_DEGREE
    tail = (1 + parameters.LIMIT_COVERAGE) / 2
    widening = stdtrit(np.maximum(freedom, parameters.MIN_DEGREES_OF_FREEDOM), tail) / ndtri(tail)
    return np.asarray(np.quantile(np.abs(deviations), parameters.LIMIT_COVERAGE, axis=0) * widening)


def find_threshold(scores: Floats, max_fraction: float, minimum: float) -> float:
    """Return the least threshold from `minimum` up that has at most `max_fraction` in alarm."""
    low, high = minimum, max(minimum, float(scores.max()) * 1.001)
    for _ in range(20):
        middle = (low * high) ** 0.5
        is_met = flag_anomalies(scores / middle).mean() <= max_fraction
        low, high = (low, middle) if is_met else (middle, high)
    return high


def _find_runs(flags: Bools) -> Ints:
    """Return `[run, (start, stop)]` of the consecutive true `flags`."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def count_alarms(is_alarm: Bools) -> int:
    return len(_find_runs(is_alarm))


def find_delay(scores: Floats, max_count: int, max_delay: int) -> int:
    """Return the shortest on-delay up to `max_delay` that leaves at most `max_count` alarms.

    Frequent false alarms are brief transients. A delay removes them at no cost in sensitivity.
    """
    lengths = np.sort(np.diff(_find_runs(flag_anomalies(scores)))[:, 0])[::-1]
    return min(int(lengths[max_count]), max_delay) if len(lengths) > max_count else 0


def flag_alarms(scores: Floats, balance_scores: Floats, delay: int) -> Bools:
    """Return where `scores` are in alarm: after `delay` samples, or once a balance exceeds 1."""
    is_alarm = flag_anomalies(scores)
    for start, stop in _find_runs(is_alarm):
        end = min(start + delay, stop)
        is_alarm[start:end] = np.maximum.accumulate(balance_scores[start:end] >= 1)
    return is_alarm
