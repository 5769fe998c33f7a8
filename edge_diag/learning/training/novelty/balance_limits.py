"""Limits for the balances, each of which can raise the alarm by itself."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.monitor.schema import BalanceLimit
from edge_diag.learning.training import parameters
from edge_diag.learning.training.descriptor_cache import DescriptorCache
from edge_diag.learning.training.descriptor_candidates import DescriptorCandidates
from edge_diag.learning.training.novelty.features import measure_drift
from edge_diag.learning.training.novelty.limits import estimate_limits, find_threshold

_LIMIT_SIGMAS = 2.6  # a limit in standard deviations of normally distributed residuals


class BalanceCandidate(NamedTuple):
    descriptor: str  # the smoothed residual
    signal: str  # the suspect when it alarms
    min_limit: float


def list_balance_candidates(
    candidates: DescriptorCandidates, inputs: Collection[str]
) -> list[BalanceCandidate]:
    """Return the user's formulas and the learned balances, except those that explain an input."""
    cache, result = candidates.cache, []

    def smooth(name: str) -> str:
        return candidates.smooth_twice((name,), candidates.medium_time_scale)[0]

    for name in candidates.formulas:
        sources = cache.find_dependencies([name])
        signals = [signal for signal in cache.samples.columns.signals if signal in sources]
        monitored = [signal for signal in signals if signal not in inputs]
        result += [BalanceCandidate(smooth(name), signal, 0.0) for signal in monitored[:1]]
    has_enough_data = candidates.is_reference.sum() >= parameters.MIN_BALANCE_SAMPLES
    for balance in candidates.balances if has_enough_data else ():
        if balance.signal not in inputs:
            target = cache.get_column(smooth(cache.descriptors[balance.name].source))
            fraction = parameters.MIN_RATE_LIMIT if balance.is_rate else parameters.MIN_LEVEL_LIMIT
            min_limit = fraction * float(target[candidates.is_reference].std())
            result.append(BalanceCandidate(smooth(balance.name), balance.signal, min_limit))
    return result


def fit_balance_limits(
    cache: DescriptorCache,
    candidates: Sequence[BalanceCandidate],
    rows: Ints,
    max_fraction: float,
) -> tuple[list[BalanceLimit], Floats]:
    """Return the limits of the balances that do not drift, and their score at each of `rows`.

    The residuals in `cache` are out of sample. At most `max_fraction` of them may be in alarm.
    """
    limits, scores = [], np.zeros(len(rows))
    for descriptor, signal, min_limit in candidates:
        residuals = cache.get_columns([descriptor], rows)
        centre = float(np.median(residuals))
        variance = residuals.var()
        tolerated_variance = variance + (min_limit / _LIMIT_SIGMAS) ** 2
        if (
            measure_drift(residuals)[0] * variance
            > parameters.MAX_BALANCE_DRIFT * tolerated_variance
        ):
            continue
        limit = np.hypot(estimate_limits(residuals - centre)[0], min_limit)
        limit = max(parameters.BALANCE_MARGIN * limit, 1e-6 * abs(centre) + 1e-12)
        limits.append(
            BalanceLimit(descriptor=descriptor, signal=signal, centre=centre, limit=limit)
        )
        scores = np.maximum(scores, np.abs(residuals[:, 0] - centre) / limit)
    factor = find_threshold(scores, max_fraction, 1.0)
    return [
        item.model_copy(update={"limit": item.limit * factor}) for item in limits
    ], scores / factor
