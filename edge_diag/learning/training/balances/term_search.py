"""Selection of one balance's terms by orthogonal least squares, validated on held-out blocks."""

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.learning.training import parameters
from edge_diag.learning.training.balances.terms import (
    BalanceFit,
    Factor,
    RegressionData,
    Regressor,
    Term,
    compute_held_out_error,
    scale_to_unit_peak,
    standardize_rows,
)
from edge_diag.learning.training.balances.variable_section import fit_vessel

_MAX_FACTORS = 3  # the limit of `schema.Balance`


class TermSearch:
    def __init__(self, data: RegressionData, effective_sample_count: float) -> None:
        self._data = data
        self._max_term_count = int(
            min(parameters.MAX_TERMS, effective_sample_count / parameters.SAMPLES_PER_TERM)
        )

    def run(
        self, target: int, is_rate: bool, stepwise_signals: set[int], max_elimination_size: int
    ) -> BalanceFit:
        """Fit the signal `target`, or its rate if `is_rate`. A failure has no terms and error 1.

        A fit with at most `max_elimination_size` signals undergoes backward elimination, which
        prefers to remove `stepwise_signals`.
        """
        current, lagged = (self._data.taps @ values[target] for values in self._data.values)
        y = current - lagged if is_rate else current
        if y.std() <= 1e-9 * np.abs(current).max():
            return BalanceFit([], 1.0)
        uncentred, y = y / y.std(), (y - y.mean()) / y.std()
        candidates = [
            Regressor(signal, is_lagged)
            for signal in range(len(self._data.values[0]))
            for is_lagged in (True, False)
            if signal != target or (is_rate and is_lagged)
        ]
        min_count = parameters.MAX_NONLINEAR_SIGNALS if max_elimination_size > 1 else 1
        regressors = self._select_regressors(y, candidates, min_count)
        rate_signal = target if is_rate else None
        fit = self._fit_hinge_terms(y, regressors, rate_signal)
        # A linear fit cannot resolve a delay of one sample, which causes a spike at every step.
        all_lagged = [regressor._replace(is_lagged=True) for regressor in regressors]
        if is_rate and all_lagged != regressors and fit.error < parameters.MAX_REFINED_ERROR:
            lagged_fit = self._fit_hinge_terms(y, all_lagged, rate_signal)
            if lagged_fit.error < parameters.LAGGED_ERROR_RATIO * fit.error:
                regressors, fit = all_lagged, lagged_fit
        # Some signals are only proxies for a nonlinearity. They would make the balance depend on
        # their drift or, in the case of a set point, on the loop's tuning.
        while (
            fit.error < parameters.MAX_REFINED_ERROR and 1 < len(regressors) <= max_elimination_size
        ):
            options = []
            for removed in regressors[-parameters.MAX_NONLINEAR_SIGNALS :]:
                remaining = [regressor for regressor in regressors if regressor != removed]
                reduced_fit = self._fit_hinge_terms(y, remaining, rate_signal)
                is_stepwise = removed.signal in stepwise_signals
                discount = parameters.STEPWISE_ERROR_DISCOUNT if is_stepwise else 1
                options.append((reduced_fit.error / discount, reduced_fit, remaining))
            error, reduced_fit, remaining = min(options, key=lambda option: option[0])
            if error > parameters.SIGNAL_PRUNING_RATIO * fit.error:
                break
            regressors, fit = remaining, reduced_fit
        if is_rate and fit.error < parameters.MAX_LINEAR_ERROR:
            flows = regressors[: parameters.MAX_NONLINEAR_SIGNALS]
            vessel_fit = fit_vessel(self._data, uncentred, flows, target, self._max_term_count)
            if vessel_fit and vessel_fit.error < fit.error:
                fit = vessel_fit
        return fit if set(fit.signals) - {target} else BalanceFit([], 1.0)

    def _select_regressors(
        self, y: Floats, candidates: list[Regressor], min_count: int
    ) -> list[Regressor]:
        """Return the regressors of a linear fit to `y`, by descending importance.

        Forward selection overshoots and backward elimination follows, down to `min_count`, because
        two levels can be informative only through their difference.
        """
        if not candidates:
            return []
        data = self._data
        rows = [data.taps @ data.evaluate_factor(Factor(regressor)) for regressor in candidates]
        design = standardize_rows(np.array(rows))
        gram, moments, selected = design @ design.T, design @ y, list[int]()
        signals = np.array([regressor.signal for regressor in candidates])
        for _ in range(min(parameters.MAX_BALANCE_SIGNALS, self._max_term_count)):
            # A signal together with its lagged value gives its rate. That would admit the control
            # law, which fits perfectly and also holds during every fault.
            is_eligible = (np.diag(gram) > 1e-7) & ~np.isin(signals, signals[selected])
            if not is_eligible.any():
                break
            gains = np.where(is_eligible, moments**2 / np.maximum(np.diag(gram), 1e-7), -1)
            best = int(np.argmax(gains))
            slopes = gram[best] / gram[best, best]
            gram, moments = gram - np.outer(slopes, gram[best]), moments - slopes * moments[best]
            selected.append(best)
        while len(selected) > 1:
            errors = [
                data.compute_error(design[[index for index in selected if index != removed]], y)
                for removed in selected
            ]
            selected = [selected[rank] for rank in np.argsort(errors)[::-1]]
            if len(selected) <= min_count:
                break
            full_error = data.compute_error(design[selected], y)
            if min(errors) > parameters.LINEAR_PRUNING_RATIO * full_error:
                break
            selected.pop()
        return [candidates[index] for index in selected]

    def _fit_hinge_terms(
        self, y: Floats, regressors: list[Regressor], rate_signal: int | None
    ) -> BalanceFit:
        """Extend a linear fit on `regressors` by products of hinge functions and square roots.

        `rate_signal` is the signal whose rate `y` is, or None if `y` is a level.
        """
        if not regressors:
            return BalanceFit([], 1.0)
        data, max_signal_count = self._data, parameters.MAX_NONLINEAR_SIGNALS
        terms: list[Term] = [(data.centre_factor(Factor(regressor)),) for regressor in regressors]
        design = self._build_design(terms)
        best = BalanceFit(list(terms), data.compute_error(design, y))
        if best.error > parameters.MAX_LINEAR_ERROR:
            return best
        is_level = rate_signal is None
        gain = parameters.LEVEL_TERM_ERROR_RATIO if is_level else parameters.RATE_TERM_ERROR_RATIO
        linear = data.list_linear_factors(regressors[:max_signal_count])
        # Square roots model flows, which determine rates. In a balance of levels they overfit.
        roots = [] if is_level else data.list_roots(linear)
        factors = [hinge for factor in linear for hinge in data.list_hinges(factor, rate_signal)]
        factors += roots
        bonus = np.where([factor.is_root for factor in factors], parameters.ROOT_BONUS, 1)
        weighted = np.array(
            [data.evaluate_factor(factor) * data.taps[:, None] for factor in factors], np.float32
        )
        basis = np.linalg.qr(design.T)[0].T
        # A parent term, its products with `factors`, and their squared norms outside `basis`.
        pool: list[tuple[Term, Floats, Floats]] = []
        parents: list[Term] = [(), *terms[:max_signal_count], *((root,) for root in roots)]
        while len(terms) < min(
            self._max_term_count, len(best.terms) + parameters.MAX_STALLED_TERMS
        ):
            for parent in parents:
                product = scale_to_unit_peak(data.evaluate_term(parent)).astype(np.float32)
                columns = standardize_rows(np.einsum("ftr,tr->fr", weighted, product))
                norms = 1 - np.square(columns @ basis.T.astype(np.float32)).sum(axis=1)
                pool.append((parent, columns, norms))
            residual = (y - basis.T @ (basis @ y)).astype(np.float32)
            discount = parameters.FACTOR_DISCOUNT
            gains = np.array(
                [
                    (columns @ residual) ** 2 / np.maximum(norms, 1e-4) * discount ** len(parent)
                    for parent, columns, norms in pool
                ]
            )
            parent_index, factor_index = np.unravel_index(np.argmax(gains * bonus), gains.shape)
            terms.append((*pool[parent_index][0], factors[factor_index]))
            parents = [terms[-1]] if len(terms[-1]) < _MAX_FACTORS else []
            design = np.vstack([design, self._build_design(terms[-1:])])
            orthogonal = design[-1] - basis.T @ (basis @ design[-1])
            if np.linalg.norm(orthogonal) < 1e-4:
                break
            basis = np.vstack([basis, orthogonal / np.linalg.norm(orthogonal)])
            for _, columns, norms in pool:
                norms -= (columns @ basis[-1].astype(np.float32)) ** 2
            error, added_count = data.compute_error(design, y), len(terms) - len(best.terms)
            if error < gain ** (added_count**0.5) * best.error:
                best = BalanceFit(list(terms), error)
        return self._prune_terms(best, design, y, len(regressors))

    def _build_design(self, terms: list[Term]) -> Floats:
        """Return the standardised design matrix, `[term, row]`."""
        rows = [self._data.taps @ self._data.evaluate_term(term) for term in terms]
        return standardize_rows(np.array(rows))

    def _prune_terms(
        self, fit: BalanceFit, design: Floats, y: Floats, linear_count: int
    ) -> BalanceFit:
        """Remove the terms that later terms made redundant, trying the linear ones last."""
        grams = self._data.compute_grams(design, y)
        retained, current_error = list(range(len(fit.terms))), fit.error
        for removed in retained[linear_count:] + retained[:linear_count]:
            rows = np.array([0, 1, *(index + 2 for index in retained if index != removed)])
            error = compute_held_out_error(grams[:, rows[:, None], rows])
            if error < parameters.TERM_PRUNING_RATIO * current_error:
                retained.remove(removed)
                current_error = error
        return BalanceFit([fit.terms[index] for index in retained], current_error)
