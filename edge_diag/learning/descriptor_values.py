"""The values of a model's descriptors over a recording, and their coordinates in a view."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.lamda import PackedClasses
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import View
from edge_diag.learning.training.column_selection import TrainingColumns
from edge_diag.learning.training.dataset import resample_recording
from edge_diag.recordings.recording import Recording


@dataclass(frozen=True)
class DescriptorValues:
    names: tuple[str, ...]
    values: Floats  # [sample, name]
    samples_since_start: Ints  # samples since the start of the file, or since a gap
    rows: Ints  # of the recording

    def select(self, names: Sequence[str]) -> Floats:
        return self.values[:, [self.names.index(name) for name in names]]


def resample_inputs(
    recording: Recording, columns: TrainingColumns, period_s: float | None
) -> DescriptorValues:
    """Resample signals and formulas to `period_s`. Interpolated samples map to the next row."""
    return DescriptorValues(
        columns.inputs, *resample_recording(recording, np.arange(len(recording)), columns, period_s)
    )


def find_recorded_samples(rows: Ints) -> Ints:
    """Return the indices of the samples that are recorded rows, not interpolated."""
    return np.flatnonzero(np.diff(rows, append=-1))


def compute_descriptors(
    model: LamdaModel, recording: Recording, requested: Sequence[str]
) -> DescriptorValues:
    """Compute the `requested` descriptors of `model` at each recorded sample."""
    spec, program = model.spec, model.packed.program
    formulas = dict(zip((formula.name for formula in spec.formulas), model.formulas, strict=True))
    inputs = resample_inputs(
        recording, TrainingColumns(model.signals, spec.modalities, formulas, {}), spec.period_s
    )
    names = tuple(dict.fromkeys(requested))
    recorded_samples = find_recorded_samples(inputs.rows)
    values = program.run(
        inputs.values, inputs.samples_since_start, [program.slots[name] for name in names]
    )
    return DescriptorValues(
        names,
        values[recorded_samples],
        inputs.samples_since_start[recorded_samples],
        inputs.rows[recorded_samples],
    )


def list_view_inputs(view: View) -> list[str]:
    return [*view.descriptors, *view.qualitative]


def compute_log_adequacies(view: View, values: Floats) -> Floats:
    """Return the log GADs, `[sample, class]`, of `values` in the view's input order."""
    slots = {name: slot for slot, name in enumerate(list_view_inputs(view))}
    return PackedClasses([view], slots).run(values)


def project_to_coordinates(view: View, values: Floats) -> Floats:
    """Project the quantitative descriptor `values` to the coordinates of `view`."""
    scaled: Floats = (values - np.array(view.origin)) / np.array(view.scale)
    return scaled if view.axes is None else scaled @ np.array(view.axes).T


def make_coordinate_view(view: View) -> View:
    """Return a view with the same classes whose inputs are the coordinates of `view`."""
    count = view.coordinate_count
    identity = {"origin": [0.0] * count, "scale": [1.0] * count, "axes": None}
    return view.model_copy(
        update={"descriptors": [f"y{index}" for index in range(count)], **identity}
    )


def compute_class_axes(view: View, index: int) -> Floats:
    """Return the axes of class `index`, each scaled by its spread, as `[axis, coordinate]`."""
    lamda_class = view.classes[index]
    axes = (
        np.eye(view.coordinate_count)
        if lamda_class.axes is None
        else np.linalg.pinv(np.array(lamda_class.axes)).T
    )
    shape: Floats = np.array(lamda_class.spread)[:, None] * axes
    return shape
