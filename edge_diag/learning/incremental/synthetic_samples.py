"""New classes for a trained view that avoid the regions of its existing classes.

The training data is not available, but each class stores the centre and shape of its samples.
Samples drawn from the classes stand in for them.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.schema import LamdaClass, View
from edge_diag.learning.descriptor_values import (
    compute_class_axes,
    compute_log_adequacies,
    make_coordinate_view,
    project_to_coordinates,
)
from edge_diag.learning.training.class_fitting import compute_covariance, fit_classes

_SAMPLE_COUNT = 1_500  # of each state
_SEVERITY_RANGE = 2.2  # the next occurrence may be this many times larger or smaller...
_JITTER_RAD = 0.18  # ...and, at another operating point, point this many radians another way
_CEDED_FRACTION = (
    0.1  # the fraction of an old state's samples that a new state may take in one view
)
_NOVELTY_MARGIN = 1.3
_TYPICAL_QUANTILE = 0.3  # an episode is typical of a state if it fits better than this quantile
_OLD_STATE_BONUS = 0.2  # in log adequacy, where a view cannot separate two states


def add_classes(view: View, state: str, values: Floats, normal: Collection[str]) -> View:
    """Return `view` with classes for `values[sample, descriptor]` added. No old class changes."""
    rng = np.random.default_rng(0)
    old = {
        name: draw_samples(view, name, rng) for name in dict.fromkeys(c.state for c in view.classes)
    }
    baseline = next((y for name, y in old.items() if name in normal), next(iter(old.values())))
    observed = project_to_coordinates(view, values)
    coordinate_view, others = (
        make_coordinate_view(view),
        {name: y for name, y in old.items() if name != state},
    )
    if not view.nic and (equivalent := _find_equivalent_state(coordinate_view, observed, others)):
        new = [lamda_class for lamda_class in view.classes if lamda_class.state == equivalent]
        change = {"state": state, "samples": len(observed) // len(new)}
        copies = [lamda_class.model_copy(update=change) for lamda_class in new]
        return _append_classes(view, copies, -_OLD_STATE_BONUS / max(1.0, view.weight))

    is_fault = state not in normal
    y = _simulate_recurrence(observed, baseline, is_fault, rng)
    conditioning_count = view.coordinate_count - len(view.classes[0].spread)
    shrinkage = 1.0 if view.classes[0].axes is None else min(view.shrinkage, 0.99)
    new = fit_classes(state, y, 3 if is_fault else 1, shrinkage, conditioning_count, len(observed))
    new_view = coordinate_view.model_copy(update={"classes": new})
    if view.nic:
        return _append_classes(
            view, new, view.nic.log_adequacy + _compute_coverage_weight(new_view, y, observed)
        )
    return _append_classes(
        view, new, _compute_yield_weight(coordinate_view, new_view, others.values())
    )


def _append_classes(view: View, new: list[LamdaClass], log_weight: float) -> View:
    weighted = [
        c.model_copy(update={"log_weight": round(c.log_weight + log_weight, 4)}) for c in new
    ]
    return view.model_copy(update={"classes": [*view.classes, *weighted]})


def compute_best_adequacy(view: View, y: Floats) -> Floats:
    return np.asarray(compute_log_adequacies(view, y).max(axis=1))


def _find_equivalent_state(
    view: View, observed: Floats, others: Mapping[str, Floats]
) -> str | None:
    """Return the old state of which `observed` would be typical samples in this view, if any.

    A class fitted there would claim one operating point of the old state, for as long as the plant
    stayed at it. A copy of the old state's classes leaves the decision to the other views.
    """
    state_part = {
        name: view.model_copy(update={"classes": [c for c in view.classes if c.state == name]})
        for name in others
    }
    typical = {
        name: float(np.median(compute_best_adequacy(state_part[name], observed))) for name in others
    }
    if not typical:
        return None
    nearest = max(typical, key=typical.__getitem__)
    threshold = np.quantile(
        compute_best_adequacy(state_part[nearest], others[nearest]), _TYPICAL_QUANTILE
    )
    # A view without densities is an override view, whose flat classes have no shape to learn from.
    return nearest if typical[nearest] > threshold or not view.density else None


def draw_samples(view: View, state: str, rng: np.random.Generator, size: float = 1.0) -> Floats:
    state_part = [
        index for index, lamda_class in enumerate(view.classes) if lamda_class.state == state
    ]
    sizes = np.array([view.classes[index].samples for index in state_part]) + 1
    parts = []
    for index, fraction in zip(state_part, sizes / sizes.sum(), strict=True):
        shape = compute_class_axes(view, index)
        steps = rng.normal(0, size, (int(fraction * _SAMPLE_COUNT) + 1, len(shape)))
        parts.append(np.array(view.classes[index].centre) + steps @ shape)
    return np.vstack(parts)


def _simulate_recurrence(
    observed: Floats, baseline: Floats, is_fault: bool, rng: np.random.Generator
) -> Floats:
    """Return samples of a recurrence of the episode `observed`, given normal `baseline` samples.

    One episode shows one operating point and one severity. So it is widened wherever normal
    operation varies more than it does, and a fault is stretched along its line from normal.
    """
    size = observed.shape[1]
    root = np.linalg.cholesky(compute_covariance(baseline) + 1e-3 * np.eye(size))
    z = np.linalg.solve(root, (observed - baseline.mean(axis=0)).T).T
    variances, vectors = np.linalg.eigh(compute_covariance(z))
    shift = z.mean(axis=0)
    missing_spreads = np.sqrt(np.maximum(1 - variances, 0))
    z = z[np.arange(_SAMPLE_COUNT) * len(z) // _SAMPLE_COUNT]
    z += rng.normal(size=z.shape) * missing_spreads @ vectors.T
    if is_fault:
        z += sample_perturbations(shift, _SAMPLE_COUNT, _JITTER_RAD, rng)
    y: Floats = baseline.mean(axis=0) + z @ root.T
    return y


def sample_perturbations(
    shift: Floats, count: int, jitter_rad: float, rng: np.random.Generator
) -> Floats:
    """Return `count` differences of other occurrences of a fault from one that lay at `shift`."""
    severity = _SEVERITY_RANGE ** rng.uniform(-1, 1, (count, 1))
    lateral = jitter_rad * np.linalg.norm(shift) / np.sqrt(max(len(shift) - 1, 1))
    noise = rng.normal(size=(count, len(shift)))
    return np.asarray((severity - 1) * shift + severity * lateral * noise)


def _compute_coverage_weight(new: View, *groups: Floats) -> float:
    """Return the log weight with which `new` beats a NIC of 0 on nearly all of `groups`."""
    return _NOVELTY_MARGIN * max(
        -float(np.quantile(compute_best_adequacy(new, y), 0.01)) for y in groups
    )


def _compute_yield_weight(old: View, new: View, others: Iterable[Floats]) -> float:
    """Return the change of log weight for `new` that leaves the other states their samples."""
    leads = (
        np.quantile(
            compute_best_adequacy(new, y) - compute_best_adequacy(old, y), 1 - _CEDED_FRACTION
        )
        for y in others
    )
    return -max([0.0, *map(float, leads)])
