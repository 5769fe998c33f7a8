"""The membership matrix: the adequacy of each sample to each class of a view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.hmm.algorithms import find_viterbi_path
from edge_diag.diagnosis.interface import STATE
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import View
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.classes.automaton import Automaton, build_automaton
from edge_diag.learning.classes.profiles import build_profile_axes, list_class_names
from edge_diag.learning.descriptor_values import (
    DescriptorValues,
    compute_descriptors,
    compute_log_adequacies,
    list_view_inputs,
)
from edge_diag.learning.lamda.class_builder import CHUNK_SAMPLES, classify_samples, is_published
from edge_diag.learning.training.cross_validation import remove_class_weights
from edge_diag.recordings.recording import Recording

_SWITCH_PENALTY = 40.0
"""In log adequacy. Classes of one state overlap, so noise would otherwise cause switches."""


@dataclass(frozen=True)
class Membership:
    recording: Recording
    view: View
    descriptor_values: DescriptorValues
    states: Ints  # the diagnosed state of each sample
    class_indices: Ints  # negative for an unclassified sample

    def iterate_adequacies(self) -> Iterator[tuple[slice, Floats]]:
        """Yield each chunk of samples with its GADs `[sample, class]`, from 0 to 1."""
        unweighted_view, values = (
            remove_class_weights(self.view),
            self.descriptor_values.select(list_view_inputs(self.view)),
        )
        for start in range(0, len(values), CHUNK_SAMPLES):
            chunk = slice(start, start + CHUNK_SAMPLES)
            yield chunk, np.exp(compute_log_adequacies(unweighted_view, values[chunk]))


def compute_membership(model: LamdaModel, view: View, recording: Recording) -> Membership:
    """Assign each sample to the best class of `view` among those of its diagnosed state."""
    states = compute_diagnoses(model, recording)[:, STATE].astype(np.int64)
    descriptor_values = compute_descriptors(
        model,
        recording,
        [n for model_view in model.spec.views for n in list_view_inputs(model_view)],
    )
    states, values = (
        states[descriptor_values.rows],
        descriptor_values.select(list_view_inputs(view)),
    )
    if is_published(view):
        return Membership(
            recording, view, descriptor_values, states, classify_samples(view, values)
        )
    class_indices = np.minimum(states, -1)
    for code, state in enumerate(model.states):
        if state_classes := [
            n for n, lamda_class in enumerate(view.classes) if lamda_class.state == state
        ]:
            state_view = view.model_copy(
                update={"classes": [view.classes[n] for n in state_classes]}
            )
            gads = compute_log_adequacies(state_view, values[states == code])
            path, _ = find_viterbi_path(
                np.zeros(len(state_classes)),
                _SWITCH_PENALTY * (np.eye(len(state_classes)) - 1),
                gads,
            )
            class_indices[states == code] = np.array(state_classes)[path]
    return Membership(recording, view, descriptor_values, states, class_indices)


def build_model_automaton(model: LamdaModel, runs: Sequence[Membership]) -> Automaton:
    """Build the automaton with the descriptors of all views as candidate causes.

    Raw signals alone would attribute a fault to the operating point.
    """
    view, names, columns = runs[0].view, [], []
    axis_by_name = {
        axis.name: axis
        for model_view in model.spec.views
        for axis in build_profile_axes(model, model_view)
    }
    for axis in axis_by_name.values():
        values = np.concatenate([run.descriptor_values.select([axis.name])[:, 0] for run in runs])
        names += [f"{axis.name} = {category}" for category in axis.categories] or [
            axis.label.text.removeprefix("previous ")
        ]
        columns += [values == code for code in range(len(axis.categories))] or [values]
    return build_automaton(
        list_class_names(view),
        [
            lamda_class.state if lamda_class.state != lamda_class.name else ""
            for lamda_class in view.classes
        ],
        model.normal,
        np.concatenate([run.class_indices for run in runs]),
        np.concatenate([run.descriptor_values.samples_since_start for run in runs]),
        names,
        np.array(columns, np.float64).T,
    )
