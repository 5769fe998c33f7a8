"""Fitting the model of normal behaviour: its modes, limits and threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.diagnosis.monitor import tables
from edge_diag.diagnosis.monitor.schema import MonitorSpec, Statistic
from edge_diag.diagnosis.schema import HmmSpec
from edge_diag.learning.training import parameters
from edge_diag.learning.training.descriptor_cache import DescriptorCache
from edge_diag.learning.training.novelty.balance_limits import BalanceCandidate, fit_balance_limits
from edge_diag.learning.training.novelty.features import FeatureSet, select_predictors
from edge_diag.learning.training.novelty.limits import (
    count_alarms,
    estimate_limits,
    find_delay,
    find_threshold,
    flag_alarms,
)
from edge_diag.learning.training.novelty.modes import assign_folds, cluster_samples
from edge_diag.learning.training.novelty.statistics import (
    compute_held_out_statistics,
    smooth_and_score,
)

_DAY_S = 86_400


@dataclass(frozen=True)
class MonitorFit:
    spec: MonitorSpec
    rows: Ints  # the sample index of each held-out score
    scores: Floats
    balance_scores: Floats

    @cached_property
    def _is_alarm(self) -> Bools:
        return flag_alarms(self.scores, self.balance_scores, self.spec.joint_delay_samples)

    @property
    def false_alarm_fraction(self) -> float:
        """The fraction of the held-out normal samples that is in alarm."""
        return float(self._is_alarm.mean())

    @property
    def false_alarm_count(self) -> int:
        return count_alarms(self._is_alarm)


def fit_monitor(
    cache: DescriptorCache,
    features: FeatureSet,
    balances: Sequence[BalanceCandidate],
    budget: float,
) -> MonitorFit:
    """Fit a monitor that holds at most the fraction `budget` of held-out samples in alarm."""
    folds, ages = assign_folds(len(features.rows)), features.ages
    is_warm = (
        np.minimum(ages, cache.samples_since_start[features.rows]) >= parameters.WARMUP_SAMPLES
    )
    if is_warm.mean() < 0.25:  # only very short runs: warming up is most of what there is
        is_warm[:] = True
    clustering = cluster_samples(features, folds)
    mixture = clustering.fit_mixture()
    values = compute_held_out_statistics(features, clustering, folds)
    spec = MonitorSpec(
        variables=select_predictors(features),
        modes=mixture.to_modes(),
        transition=mixture.estimate_transition(features.values).round(9).tolist(),
        statistics=_fit_spreads(values[is_warm], len(features.variables)),
        threshold=1.0,
        warmup_samples=parameters.WARMUP_SAMPLES,
    )
    spec = _fit_limits(spec, values.copy(), ages, is_warm)
    scores = smooth_and_score(tables.pack_statistics(spec), values, ages)[is_warm]

    rows = features.rows[is_warm]
    balance_budget = budget * parameters.BALANCE_BUDGET_FRACTION
    limits, balance_scores = fit_balance_limits(cache, balances, rows, balance_budget)
    joint_budget = budget * parameters.JOINT_BUDGET_FRACTION
    threshold = round(find_threshold(scores, joint_budget, parameters.MIN_THRESHOLD), 4)
    period_s = cache.samples.period_s
    max_count = int(
        len(rows) * (period_s or 0) / _DAY_S * budget * parameters.ALARMS_PER_DAY_PER_BUDGET
    )
    max_delay = np.clip(
        parameters.MAX_DELAY_S / (period_s or np.inf), *parameters.MAX_DELAY_SAMPLES
    )
    delay = find_delay(scores / threshold, max(max_count, 1), int(max_delay))
    update = {"threshold": threshold, "balances": limits, "joint_delay_samples": delay}
    scores = np.maximum(scores / threshold, balance_scores)
    return MonitorFit(spec.model_copy(update=update), rows, scores, balance_scores)


def allow_for_faults(spec: MonitorSpec, hmm: HmmSpec) -> MonitorSpec:
    """Return `spec` for a model that knows faults, unless it already is for one.

    The vote gets the time to name a known fault before the monitor calls it unknown, and the joint
    threshold rises, because the plant's recovery from a known fault is no new anomaly.
    """
    if spec.confirm_samples > 1:
        return spec
    update = {
        "confirm_samples": 2 * (hmm.warmup_samples + hmm.confirm_samples),
        "threshold": spec.threshold * parameters.KNOWN_FAULTS_MARGIN,
    }
    return spec.model_copy(update=update)


def _fit_spreads(values: Floats, variable_count: int) -> list[Statistic]:
    """Return each statistic with its centres and spreads, from unsmoothed held-out `values`."""
    statistics = []
    for kind, (weight, samples) in parameters.STATISTICS.items():
        channels = np.nan_to_num(values[:, tables.get_channel_slice(kind, variable_count)])
        is_magnitude = tables.STATISTIC_KINDS.index(kind) >= tables.FLUCTUATION
        centres = channels.mean(axis=0) * is_magnitude
        sigmas = np.quantile(np.abs(channels - centres), 0.68, axis=0)
        spreads = np.maximum(parameters.SPREAD_SIGMAS * sigmas, parameters.MIN_SPREAD)
        statistics.append(
            Statistic(
                kind=kind,
                weight=weight,
                samples=samples,
                centres=centres.round(4).tolist(),
                spreads=spreads.round(4).tolist(),
                limits=[1.0] * len(spreads),
            )
        )
    return statistics


def _fit_limits(spec: MonitorSpec, values: Floats, ages: Ints, is_warm: Bools) -> MonitorSpec:
    """Return `spec` with the limits of `values`, which this function smooths in place."""
    smooth_and_score(tables.pack_statistics(spec), values, ages)
    statistics = []
    for statistic in spec.statistics:
        channels = values[is_warm, tables.get_channel_slice(statistic.kind, len(spec.variables))]
        floors = parameters.MIN_LIMIT / np.array(statistic.spreads)
        limits = np.hypot(estimate_limits(channels), floors)
        statistics.append(statistic.model_copy(update={"limits": limits.round(6).tolist()}))
    return spec.model_copy(update={"statistics": statistics})
