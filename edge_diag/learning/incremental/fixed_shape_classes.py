"""New classes for a novelty view whose classes share one shape, over clipped descriptors."""

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.schema import Clip, ModelSpec, View
from edge_diag.learning.descriptor_values import (
    compute_log_adequacies,
    make_coordinate_view,
    project_to_coordinates,
)
from edge_diag.learning.incremental.synthetic_samples import sample_perturbations
from edge_diag.learning.training.class_fitting import split_into_clusters

_SAMPLE_COUNT, _MAX_CLASSES = 1_500, 5
_INNER_FRACTION = 0.7
_JITTERS_RAD = (0.0, 0.1, 0.3)  # the likeliest regions are covered first
_MIN_OUTSIDE_FRACTION = 0.03  # of the samples, for new classes to be added


def has_fixed_shape(view: View) -> bool:
    return view.nic is not None and view.classes[0].axes is None


def get_clips(spec: ModelSpec, view: View) -> list[Clip]:
    """Return the `Clip` behind each descriptor of `view`; an unbounded one where it has none."""
    by_name = {clip.name: clip for clip in spec.descriptors if isinstance(clip, Clip)}
    return [by_name.get(name) or Clip(name=name, source=name) for name in view.descriptors]


def add_fixed_shape_classes(
    view: View, state: str, sources: Floats, clips: list[Clip], is_fault: bool
) -> View:
    """Return `view` with copies of its first class where `state` may lie and no class reaches.

    `sources[sample, descriptor]` are not clipped yet, and so still show the fault's direction.
    """
    limit = view.nic.log_adequacy if view.nic else 0.0
    origin, prototype = np.array([clip.origin for clip in clips]), view.classes[0]
    edges = np.array([(clip.low, clip.high) for clip in clips]).T
    observed = project_to_coordinates(
        view, sources[np.arange(_SAMPLE_COUNT) * len(sources) // _SAMPLE_COUNT] - origin
    )
    shift, rng = is_fault * (observed.mean(axis=0) - prototype.centre), np.random.default_rng(0)
    for jitter_rad in _JITTERS_RAD:
        y = (observed + sample_perturbations(shift, _SAMPLE_COUNT, jitter_rad, rng)).clip(
            *project_to_coordinates(view, edges - origin)
        )
        gads = compute_log_adequacies(make_coordinate_view(view), y)
        # The state's own classes must hold a sample well inside, to leave room for the next.
        limits = [
            limit * _INNER_FRACTION if lamda_class.state == state else limit
            for lamda_class in view.classes
        ]
        outside = y[(gads < limits).all(axis=1)]
        if len(outside) < _MIN_OUTSIDE_FRACTION * _SAMPLE_COUNT:
            continue
        new_classes = [
            prototype.model_copy(
                update={
                    "state": state,
                    "samples": round(len(sources) * len(cluster) / _SAMPLE_COUNT),
                    "centre": cluster.mean(axis=0).round(4).tolist(),
                }
            )
            for cluster in split_into_clusters(outside, _MAX_CLASSES)
        ]
        view = view.model_copy(update={"classes": [*view.classes, *new_classes]})
    return view
