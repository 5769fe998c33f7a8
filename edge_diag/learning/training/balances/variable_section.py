"""The balance of a vessel whose cross-section varies with its level, such as a cone.

The level's rate is the net flow times a function of the level. A greedy term search misses this
form: in steady operation the flows cancel, so a hinge reduces the error only if it multiplies all
flows at once.
"""

from collections.abc import Sequence

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.learning.training import parameters
from edge_diag.learning.training.balances.terms import (
    BalanceFit,
    Factor,
    RegressionData,
    Regressor,
    Term,
    solve_ridge,
    standardize_rows,
)


def fit_vessel(
    data: RegressionData,
    y: Floats,
    regressors: Sequence[Regressor],
    level_signal: int,
    max_term_count: int,
) -> BalanceFit | None:
    """Fit `y`, the rate of `level_signal`. Return None if a constant cross-section fits as well."""
    flows = [data.centre_factor(Factor(regressor)) for regressor in regressors]
    flows += data.list_roots(data.list_linear_factors(regressors))
    hinges = data.list_hinges(Factor(Regressor(level_signal, is_lagged=True)), level_signal)
    candidate = best = _VesselModel(data, y, [(flow,) for flow in flows], [])
    max_error = parameters.SECTION_ERROR_RATIO * best.error
    for _ in range(min(parameters.MAX_SECTION_HINGES, max_term_count - len(flows))):
        candidate = candidate.add_best_hinge(hinges)
        stalled_count = len(candidate.hinges) - len(best.hinges)
        if candidate.error < parameters.SECTION_HINGE_ERROR_RATIO * best.error:
            best = candidate
        elif stalled_count > parameters.MAX_STALLED_HINGES or best.error > max_error:
            break
    if best.error > max_error:
        return None
    while len(best.flows) > 1:
        reduced = min(map(best.remove_flow, best.flows), key=lambda model: model.error)
        if reduced.error > parameters.FLOW_PRUNING_RATIO * best.error:
            break
        best = reduced
    if best.changes_sign:  # a cross-section cannot be negative
        return None
    terms: list[Term] = [(), *((hinge,) for hinge in best.hinges)]
    return BalanceFit(terms, best.error, tuple(zip(best.weights, [*best.flows, ()], strict=True)))


class _VesselModel:
    """The flow weights and the level curve, fitted by alternating least squares."""

    def __init__(
        self, data: RegressionData, y: Floats, flows: list[Term], hinges: list[Factor]
    ) -> None:
        self._data, self._y, self.flows, self.hinges = data, y, flows, hinges
        flow_values = np.array([data.evaluate_term(term) for term in (*flows, ())])
        curve_basis = np.array([data.evaluate_term(()), *map(data.evaluate_factor, hinges)])
        curve = curve_basis[0]
        for _ in range(parameters.SECTION_ITERATIONS if hinges else 1):
            weights = _fit_weights(data.taps @ (flow_values * curve), y)
            self._net_flow = np.tensordot(weights, flow_values, 1)
            curve_weights = _fit_weights(data.taps @ (curve_basis * self._net_flow), y)
            curve = np.tensordot(curve_weights, curve_basis, 1)
        median = np.median(curve)
        tolerance = parameters.SECTION_SIGN_TOLERANCE
        self.changes_sign = bool(np.min(curve * median) < -tolerance * median**2)
        self.weights: list[float] = weights.tolist()
        # Linearise the product around the fit, so that validation accounts for every coefficient.
        jacobian = np.vstack([flow_values * curve, curve_basis[1:] * self._net_flow])
        self._design = standardize_rows(data.taps @ jacobian)
        self.error = data.compute_error(self._design, y - y.mean())

    def remove_flow(self, removed: Term) -> "_VesselModel":
        """Return a model refitted without the flow `removed`."""
        remaining = [flow for flow in self.flows if flow != removed]
        return _VesselModel(self._data, self._y, remaining, self.hinges)

    def add_best_hinge(self, hinges: Sequence[Factor]) -> "_VesselModel":
        """Return a model refitted with the one of `hinges` that reduces the residual most."""
        data, basis = self._data, np.linalg.qr(self._design.T)[0]
        rows = [data.taps @ (data.evaluate_factor(hinge) * self._net_flow) for hinge in hinges]
        columns = standardize_rows(np.array(rows))
        norms = 1 - np.square(columns @ basis).sum(axis=1)
        residual = self._y - basis @ (self._y @ basis)
        best = hinges[int(np.argmax((columns @ residual) ** 2 / np.maximum(norms, 1e-4)))]
        return _VesselModel(data, self._y, self.flows, [*self.hinges, best])


def _fit_weights(design: Floats, y: Floats) -> Floats:
    stacked = np.vstack([y, design])
    gram = stacked @ stacked.T
    return solve_ridge(gram, gram)
