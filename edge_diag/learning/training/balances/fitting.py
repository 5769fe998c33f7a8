"""Learned balances: regressions of a signal or its rate on other signals in normal operation.

A balance's residual is near zero at every operating point, and deviates when the plant changes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.common.progress import FractionCallback
from edge_diag.diagnosis.schema import Balance
from edge_diag.learning.training import parameters
from edge_diag.learning.training.balances.term_search import TermSearch
from edge_diag.learning.training.balances.terms import (
    BalanceFit,
    Factor,
    RegressionData,
    Regressor,
    solve_ridge,
    sum_squared_residuals,
)
from edge_diag.learning.training.descriptor_cache import DescriptorCache, smooth_columns


@dataclass(frozen=True)
class LearnedBalance:
    name: str  # of its descriptor
    signal: str
    is_rate: bool
    explained: float  # fraction of the variance, on held-out blocks
    inputs: tuple[str, ...]


def learn_balances(
    cache: DescriptorCache,
    targets: Sequence[str],
    inputs: Sequence[str],
    is_normal: Bools,
    time_scale: int,
    progress: FractionCallback,
) -> list[LearnedBalance]:
    """Add to `cache` the balances that hold for each of `targets` and for its rate.

    Both sides are smoothed over about `time_scale` samples for the fit. Otherwise the regression
    would model the measurement noise that a controller passes on to its output.
    """
    is_steady = _find_steady_samples(cache, is_normal, time_scale)
    rows = np.flatnonzero(is_steady)
    cell_count = len(rows) * max(len(inputs), parameters.MIN_SEARCH_CELLS_PER_ROW)
    rows = rows[:: max(time_scale // 2, cell_count // parameters.MAX_SEARCH_CELLS + 1)]
    if not _has_enough_samples(cache.folds[rows], is_steady, time_scale):
        return []
    search = TermSearch(
        _build_regression_data(cache, inputs, rows, time_scale),
        is_steady.sum() / (parameters.CORRELATION_TIME_SCALES * time_scale),
    )
    stepwise_signals = {index for index, name in enumerate(inputs) if not cache.is_continuous(name)}
    is_full_search = len(inputs) <= parameters.MAX_FULL_SEARCH_SIGNALS
    max_elimination_size = parameters.MAX_ELIMINATION_SIZE if is_full_search else 0

    balances = []
    for completed_count, target in enumerate(targets):
        progress(completed_count / len(targets))
        for is_rate in (True, False):
            fit = search.run(inputs.index(target), is_rate, stepwise_signals, max_elimination_size)
            if 1 - fit.error >= parameters.MIN_EXPLAINED_VARIANCE:
                source = cache.add_change(target) if is_rate else target
                terms = _add_terms(cache, inputs, fit, target)
                max_error = parameters.MAX_INCREMENT_ERROR
                if name := _add_balance(cache, source, terms, is_steady, time_scale, max_error):
                    signals = tuple(inputs[signal] for signal in fit.signals)
                    balances.append(LearnedBalance(name, target, is_rate, 1 - fit.error, signals))
    return balances


def align_formula(cache: DescriptorCache, name: str, is_normal: Bools, time_scale: int) -> str:
    """Regress the first differences of its signals out of the formula `name`, if they matter.

    A scan logs an output one sample before it acts, so a physically correct balance has a spike at
    every step of that output. Return the corrected descriptor's name, or `name`.
    """
    formula = cache.samples.columns.formulas.get(name)
    is_steady = _find_steady_samples(cache, is_normal, time_scale)
    if not formula or not _has_enough_samples(cache.folds[is_steady], is_steady, time_scale):
        return name
    categories = cache.samples.columns.categories
    terms = [[cache.add_change(signal)] for signal in formula.signals if signal not in categories]
    max_error = parameters.MAX_ALIGNMENT_ERROR
    return _add_balance(cache, name, terms, is_steady, time_scale, max_error) or name


def _find_steady_samples(cache: DescriptorCache, is_normal: Bools, time_scale: int) -> Bools:
    """Return a mask of the normal samples outside the transients after starts and faults."""
    is_warm = cache.samples_since_start >= parameters.START_TRANSIENT_TIME_SCALES * time_scale
    is_recovered = (
        cache.samples_since_change >= parameters.CHANGE_TRANSIENT_TIME_SCALES * time_scale
    )
    return is_normal & is_warm & is_recovered


def _has_enough_samples(folds: Ints, is_steady: Bools, time_scale: int) -> bool:
    min_count = parameters.MIN_STEADY_TIME_SCALES * time_scale
    return bool(len(np.unique(folds)) >= 2 and is_steady.sum() >= min_count)


def _build_regression_data(
    cache: DescriptorCache, inputs: Sequence[str], rows: Ints, time_scale: int
) -> RegressionData:
    taps = np.array(parameters.SEARCH_TAPS) / sum(parameters.SEARCH_TAPS)
    tap_rows = rows - time_scale * np.arange(len(taps))[:, None]
    current = np.empty((len(inputs), *tap_rows.shape))
    lagged = np.empty_like(current)
    time_constant = max(1.0, time_scale * parameters.SEARCH_SMOOTHING_TIME_SCALES)
    for index, name in enumerate(inputs):
        values = smooth_columns(
            cache.get_columns([name]), cache.samples_since_start, time_constant
        )[:, 0]
        current[index], lagged[index] = values[tap_rows], values[tap_rows - 1]
    folds = np.arange(len(rows)) * parameters.SEARCH_FOLD_COUNT // len(rows)
    return RegressionData(current, lagged, taps, folds)


def _add_terms(
    cache: DescriptorCache, inputs: Sequence[str], fit: BalanceFit, target: str
) -> list[list[str]]:
    """Add the factors of `fit` to `cache`, and return their names for each term."""
    terms = [[_add_factor(cache, inputs, factor) for factor in term] for term in fit.terms]
    if not fit.flows:
        return terms
    (first_weight, (first_flow,)), *other_flows = fit.flows
    flows = [
        (-weight / first_weight, [_add_factor(cache, inputs, factor) for factor in term])
        for weight, term in other_flows
    ]
    source = _add_factor(cache, inputs, first_flow)
    net_flow = cache.add(Balance(name=f"net flow({target})", source=source, terms=flows))
    return [[net_flow, *term] for term in terms]


def _add_factor(cache: DescriptorCache, inputs: Sequence[str], factor: Factor) -> str:
    def add_regressor(regressor: Regressor) -> str:
        signal = inputs[regressor.signal]
        return cache.add_previous(signal) if regressor.is_lagged else signal

    name = add_regressor(factor.plus)
    if factor.minus:
        name = cache.add_difference(name, add_regressor(factor.minus))
    if factor.is_root:
        name = cache.add_root(name)
    return cache.add_clip(name, factor.low, factor.high, factor.origin)


def _add_balance(
    cache: DescriptorCache,
    source: str,
    terms: list[list[str]],
    is_steady: Bools,
    time_scale: int,
    max_error: float,
) -> str | None:
    """Regress `source` on `terms`, and add the balance to `cache` with out-of-fold residuals.

    Return its name, or None if it leaves the fraction `max_error` or more of the short-term
    increments of `source` unexplained.
    """
    time_constant = parameters.FIT_SMOOTHING_TIME_SCALES * time_scale
    lag = round(parameters.INCREMENT_TIME_CONSTANTS * time_constant)
    rows = np.flatnonzero(is_steady)
    rows = rows[:: len(rows) // parameters.MAX_BALANCE_FIT_SAMPLES + 1]
    terms = [term for term in ([], *terms) if _is_identifiable(cache, term, rows)]
    end_rows = rows[rows >= lag]
    end_rows = end_rows[is_steady[end_rows - lag]]
    design = np.empty((len(rows), len(terms) + 1))
    increments = np.empty((len(end_rows), len(terms) + 1))
    # One term at a time: all terms over a month of samples would take gigabytes.
    for index, term in enumerate([[source], *terms]):
        values = smooth_columns(
            cache.compute_product(term)[:, None], cache.samples_since_start, time_constant
        )[:, 0]
        design[:, index] = values[rows]
        increments[:, index] = values[end_rows] - values[end_rows - lag]
    folds, total = cache.folds[rows], design.T @ design
    bounds = np.array([0.0, *(_compute_term_bound(cache, term, rows) for term in terms)])
    grams = np.array([design[folds == fold].T @ design[folds == fold] for fold in np.unique(folds)])
    penalty = _select_penalty(grams, len(rows) * np.diag(bounds**2))
    weights = solve_ridge(total + penalty, total)
    # Reject spurious regressions: drifting signals correlate in level, but not in increments.
    squared_error = np.sum((increments[:, 0] - increments[:, 1:] @ weights) ** 2)
    if squared_error >= max_error * np.sum(increments[:, 0] ** 2):
        return None
    fold_weights = np.tile(weights, (parameters.FOLD_COUNT, 1))
    for fold in np.unique(folds):
        train_design = design[folds != fold]
        fold_weights[fold] = solve_ridge(train_design.T @ train_design + penalty, total)
    residual = cache.get_column(source).copy()
    for term, term_weights in zip(terms, fold_weights.T, strict=True):
        residual -= term_weights[cache.folds] * cache.compute_product(term)
    weighted_terms = list(zip(weights.tolist(), terms, strict=True))
    balance = Balance(name=f"balance({source})", source=source, terms=weighted_terms)
    return cache.add(balance, residual)


def _is_identifiable(cache: DescriptorCache, term: list[str], rows: Ints) -> bool:
    """Return whether the factors of `term` are ever large together within `rows`.

    If not, their product is only noise. It would get an arbitrarily large coefficient, and the
    residual would diverge on the first sample in which they do coincide.
    """
    bound = _compute_term_bound(cache, term, rows)
    return bool(np.abs(cache.compute_product(term)[rows]).max() > parameters.MIN_TERM_REACH * bound)


def _compute_term_bound(cache: DescriptorCache, term: list[str], rows: Ints) -> float:
    """Return the magnitude of `term` if all its factors reached their peaks together."""
    return float(np.prod([np.abs(cache.get_column(name)[rows]).max() for name in term]))


def _select_penalty(grams: Floats, unit_penalty: Floats) -> Floats:
    """Return the largest multiple of `unit_penalty` that costs little held-out accuracy."""
    total = grams.sum(axis=0)
    errors = [
        sum_squared_residuals(grams, solve_ridge(total - grams + ridge * unit_penalty, total))
        for ridge in parameters.PEAK_RIDGES
    ]
    is_accurate = np.array(errors) <= parameters.RIDGE_TOLERANCE * min(errors)
    return parameters.PEAK_RIDGES[int(is_accurate.argmax())] * unit_penalty
