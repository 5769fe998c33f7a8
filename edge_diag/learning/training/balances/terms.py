"""The candidate terms of a balance, and the regression data on which they are evaluated.

A term is a product of up to three factors. A factor is a signal, a difference of two signals (which
drives most flows), or a square root or hinge function of either.
"""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.learning.training import parameters


class Regressor(NamedTuple):
    signal: int
    is_lagged: bool  # by one sample


class Factor(NamedTuple):
    """`plus − minus` or its signed square root, clipped to [`low`, `high`], minus `origin`."""

    plus: Regressor
    minus: Regressor | None = None
    low: float = -np.inf
    high: float = np.inf
    origin: float = 0.0
    is_root: bool = False


Term = tuple[Factor, ...]


class BalanceFit(NamedTuple):
    terms: list[Term]
    error: float  # unexplained fraction of the variance, on held-out blocks
    flows: tuple[tuple[float, Term], ...] = ()  # if any, their weighted sum multiplies every term

    @property
    def signals(self) -> list[int]:
        """The indices of the signals that the fit reads, in order of first use."""
        terms = [*(term for _, term in self.flows), *self.terms]
        factors = [factor for term in terms for factor in term]
        regressors = [side for factor in factors for side in (factor.plus, factor.minus) if side]
        return list(dict.fromkeys(regressor.signal for regressor in regressors))


class RegressionData:
    """The samples of a term search. `current` and `lagged` are `[signal, tap, row]`.

    A regression row is the mean of a term over the taps, weighted by `taps`. Averaging the term
    instead of its signals keeps a nonlinear term exact during a fast transient.
    """

    def __init__(self, current: Floats, lagged: Floats, taps: Floats, folds: Ints) -> None:
        self.values, self.taps = (current, lagged), taps
        self._fold_masks = [folds == fold for fold in np.unique(folds)]

    def list_linear_factors(self, regressors: Sequence[Regressor]) -> list[Factor]:
        """Return `regressors`, and the differences of pairs that are correlated or overlap."""
        factors = [Factor(regressor) for regressor in regressors]
        for first, second in combinations(list(factors), 2):
            x, y = self.evaluate_factor(first), self.evaluate_factor(second)
            max_spread = parameters.MAX_DIFFERENCE_SPREAD * max(x.std(), y.std())
            if (x - y).std() < max_spread or abs(x.mean() - y.mean()) < x.std():
                factors.append(Factor(first.plus, second.plus))
        return factors

    def list_hinges(self, factor: Factor, rate_signal: int | None) -> list[Factor]:
        """Return hinge functions of `factor`, starting with one that is linear over the data.

        All saturate beyond the data, which bounds their products. `rate_signal` is the signal
        whose rate is the target, or None if the target is a level.
        """
        values = self.evaluate_factor(factor)
        minimum, span = float(values.min()), float(np.ptp(values))
        is_level = rate_signal is None
        margin = span * (
            parameters.LEVEL_HINGE_MARGIN if is_level else parameters.RATE_HINGE_MARGIN
        )
        low, high = minimum - margin, minimum + span + margin
        fractions = np.array(parameters.HINGE_KNOTS)
        knots = (0.5 * (np.quantile(values[0], fractions) + minimum + span * fractions)).tolist()
        ranges = [(low, high), *((low, knot) for knot in knots), *((knot, high) for knot in knots)]
        if factor.plus.signal == rate_signal and factor.minus is None:
            # A vessel's cross-section can be discontinuous in its level.
            edges = np.linspace(minimum, minimum + span, parameters.SECTION_STEP_COUNT + 1)
            ranges += pairwise(edges.tolist())
        median = float(np.median(values[0]))
        return [
            factor._replace(low=start, high=end, origin=min(max(median, start), end))
            for start, end in ranges
        ]

    def list_roots(self, factors: Sequence[Factor]) -> list[Factor]:
        """Return the square roots of the `factors` that could be a pressure head."""
        roots = (factor._replace(is_root=True) for factor in factors if self._is_head(factor))
        return [self.list_hinges(root, -1)[0] for root in roots]

    def _is_head(self, factor: Factor) -> bool:
        """Return whether `factor` is mostly of one sign, with a range where its root is curved."""
        values = self.evaluate_factor(factor)[0]
        near, far = sorted((float(values.min()), float(values.max())), key=abs)
        min_ratio, max_ratio = parameters.HEAD_RATIO_RANGE
        return far != 0 and min_ratio < near / far < max_ratio

    def centre_factor(self, factor: Factor) -> Factor:
        return factor._replace(origin=float(np.median(self.evaluate_factor(factor)[0])))

    def evaluate_factor(self, factor: Factor) -> Floats:
        """Return the values of `factor`, `[tap, row]`."""
        values: Floats = self.values[factor.plus.is_lagged][factor.plus.signal]
        if factor.minus:
            values = values - self.values[factor.minus.is_lagged][factor.minus.signal]
        if factor.is_root:
            values = np.copysign(np.sqrt(np.abs(values)), values)
        return np.clip(values, factor.low, factor.high) - factor.origin

    def evaluate_term(self, term: Term) -> Floats:
        """Return the product of the factors of `term`, `[tap, row]`."""
        product = np.ones(self.values[0].shape[1:])
        for factor in term:
            product *= self.evaluate_factor(factor)
        return product

    def compute_grams(self, design: Floats, y: Floats) -> Floats:
        """Return each fold's Gram matrix of `y`, an intercept and `design[term, row]`."""
        rows = np.vstack([y, np.ones(len(y)), design])
        return np.array([(part := rows[:, mask]) @ part.T for mask in self._fold_masks])

    def compute_error(self, design: Floats, y: Floats) -> float:
        return compute_held_out_error(self.compute_grams(design, y))


def compute_held_out_error(grams: Floats) -> float:
    """Return the held-out squared residuals over the target's squares, from per-fold `grams`."""
    total = grams.sum(axis=0)
    return sum_squared_residuals(grams, solve_ridge(total - grams, total)) / float(total[0, 0])


def sum_squared_residuals(grams: Floats, weights: Floats) -> float:
    """Return the squared residuals of `weights[fold]` on `grams[fold]`, summed over the folds."""
    coefficients = np.insert(-weights, 0, 1, axis=1)
    return float(np.einsum("fi,fij,fj", coefficients, grams, coefficients))


def solve_ridge(grams: Floats, total: Floats) -> Floats:
    """Return the ridge regression weights of the first column of `grams` on the other columns.

    The ridge is scaled by `total`, the Gram matrix of all rows, so that a term which is almost
    absent from a fold gets a small weight.
    """
    ridge = np.diag(parameters.BALANCE_RIDGE * np.diag(total)[1:] + 1e-300)
    return np.linalg.solve(grams[..., 1:, 1:] + ridge, grams[..., 1:, :1])[..., 0].astype(float)


def scale_to_unit_peak(values: Floats) -> Floats:
    return values / (float(np.abs(values).max()) or 1.0)


def standardize_rows(rows: Floats) -> Floats:
    """Return `rows`, each with zero mean and unit Euclidean norm."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return np.asarray(rows / np.where(norms > 0, norms, 1))
