"""Training with the published LAMDA rule: unsupervised, supervised and pseudo-supervised."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.common.progress import ProgressCallback
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import MAX_STATES, FormulaDescriptor, HmmSpec, ModelSpec, View
from edge_diag.errors import UserError
from edge_diag.learning.descriptor_values import find_recorded_samples, resample_inputs
from edge_diag.learning.lamda.class_builder import (
    SUPERVISED_MIN_SPREAD,
    ClassBuilder,
    Connective,
    DescriptorSpace,
    Mad,
    classify_samples,
)
from edge_diag.learning.training import TrainingOptions, apply_unit
from edge_diag.learning.training.column_selection import TrainingColumns, select_columns
from edge_diag.learning.training.dataset import (
    find_common_period,
    merge_labels,
    resolve_normal_states,
)
from edge_diag.recordings.recording import Recording
from edge_diag.settings.units import Unit

_UNSUPERVISED_MIN_SPREAD = 0.05


@dataclass(frozen=True)
class LamdaOptions:
    mode: Literal["unsupervised", "supervised", "pseudo-supervised"] = "unsupervised"
    mad: Mad = "binomial"
    connective: Connective = "minmax"
    exigency: float = 1.0
    scale: Literal["range", "maximum"] = "range"
    """"range" maps the minimum and maximum to 0 and 1; "maximum" divides by the maximum."""
    spread: float | None = None
    """The minimum spread of a Gaussian or Student class, in scaled units."""
    max_classes: int = MAX_STATES
    max_error: float = 0.05
    """Pseudo-supervised training stops when the misclassified fraction is at most this."""
    max_passes: int = 20


class LamdaResult(NamedTuple):
    model: LamdaModel
    lines: list[str]
    """The summary, including the warnings, as it is printed and stored in the model."""
    warnings: list[str]


def train_lamda(
    recordings: Sequence[Recording],
    options: LamdaOptions,
    *,
    unit: Unit | None = None,
    descriptors: Mapping[str, str] | None = None,
    normal: Sequence[str] = (),
    progress: ProgressCallback | None = None,
) -> LamdaResult:
    """Train a model that classifies each row independently of the others.

    In unsupervised mode each class is a separate state until a class map renames it.
    """
    recordings, training_options = apply_unit(
        [recording for recording in recordings if len(recording)],
        unit,
        TrainingOptions(descriptors=descriptors or {}),
        allow_absent=True,
    )
    notes: list[str] = []
    columns = select_columns(recordings, training_options.descriptors, (), notes)
    period_s = find_common_period(recordings, notes)
    is_supervised = options.mode != "unsupervised"
    states, labels = _collect_labels(recordings, options.mode, notes) if is_supervised else ([], [])
    runs = [resample_inputs(recording, columns, period_s) for recording in recordings]
    quantitative = [name for name in columns.inputs if name not in columns.categories]
    names = [*quantitative, *columns.categories]
    values = np.vstack([run.select(names)[find_recorded_samples(run.rows)] for run in runs])
    if not len(values):
        raise UserError("No row has a value for every signal. --ignore those that are missing.")
    space = _build_descriptor_space(columns, quantitative, values, options.scale)

    if is_supervised:
        truth = np.concatenate(
            [
                row_labels[run.rows[find_recorded_samples(run.rows)]]
                for row_labels, run in zip(labels, runs, strict=True)
            ]
        )
        view, lines, warnings = _fit_supervised(
            options, space, values[truth >= 0], truth[truth >= 0], states, progress
        )
    else:
        view, lines, warnings = _fit_unsupervised(options, space, values)
    states = list(dict.fromkeys(lamda_class.state for lamda_class in view.classes))
    medians = dict(
        zip(names, np.quantile(values, 0.5, axis=0, method="lower").tolist(), strict=True)
    )
    normal_states = (
        list(resolve_normal_states(states, normal, notes)) if is_supervised or normal else []
    )
    description = (
        f"{options.mad} MAD, {options.connective} connective, exigency {options.exigency:g}"
    )
    lines = [f"LAMDA as published, {options.mode}: {description}.", *lines]
    lines += [f"Warning: {warning}" for warning in warnings]
    lines += [f"Note: {note}" for note in notes]
    units = columns.eng_units | dict(training_options.eng_units)
    spec = ModelSpec(
        summary=lines,
        period_s=period_s,
        signals=list(columns.signals),
        eng_units={name: units[name] for name in columns.signals if units.get(name)},
        modalities=columns.modalities,
        states=states,
        normal=normal_states,
        formulas=[
            FormulaDescriptor(name=name, formula=formula.text, start=medians[name])
            for name, formula in columns.formulas.items()
        ],
        hmm=make_memoryless_hmm(len(states)),
        views=[view],
    )
    return LamdaResult(LamdaModel(spec), lines, warnings)


def make_memoryless_hmm(state_count: int) -> HmmSpec:
    """Return an HMM with uniform transitions, so that the largest GAD determines the state."""
    return HmmSpec(
        start=[1 / state_count] * state_count,
        transition=[[1 / state_count] * state_count] * state_count,
    )


def _collect_labels(
    recordings: Sequence[Recording], mode: str, notes: list[str]
) -> tuple[list[str], list[Ints]]:
    if all(recording.labels is None for recording in recordings):
        raise UserError(f"{mode.capitalize()} learning needs labels. Give --label or --labels.")
    return merge_labels(recordings, (), notes)


def _build_descriptor_space(
    columns: TrainingColumns, quantitative: list[str], values: Floats, scale: str
) -> DescriptorSpace:
    quantitative_values = values[:, : len(quantitative)]
    low, high = quantitative_values.min(axis=0), quantitative_values.max(axis=0)
    if scale == "maximum":
        if (low < 0).any():
            raise UserError(
                f"{quantitative[low.argmin()]} goes below zero, so dividing by its maximum does "
                "not bring it to [0, 1]. Use --scale range."
            )
        low = np.zeros_like(low)
    # A constant descriptor is scaled to 1/2, where it favours no class.
    is_constant = high - low < 1e-20
    origin, span = np.where(is_constant, low - 0.5, low), np.where(is_constant, 1.0, high - low)
    sizes = [len(categories) for categories in columns.categories.values()]
    return DescriptorSpace(
        quantitative, origin.tolist(), span.tolist(), list(columns.categories), sizes
    )


def _make_class_builder(
    options: LamdaOptions, space: DescriptorSpace, default_spread: float, max_classes: int
) -> ClassBuilder:
    rule_settings = (options.mad, options.connective, options.exigency)
    return ClassBuilder(space, *rule_settings, options.spread or default_spread, max_classes)


def _fit_unsupervised(
    options: LamdaOptions, space: DescriptorSpace, values: Floats
) -> tuple[View, list[str], list[str]]:
    """Return the view after one pass, with its summary lines and warnings."""
    builder = _make_class_builder(options, space, _UNSUPERVISED_MIN_SPREAD, options.max_classes)
    unassigned_count = np.count_nonzero(builder.run_pass(values) < 0)
    class_count = len(builder.class_labels)
    lines = [f"{class_count} class{'es' * (class_count > 1)} from {len(values):,} samples."]
    warnings = []
    if unassigned_count:
        warnings.append(
            f"{unassigned_count:,} samples fitted none of them, and the limit of "
            f"{options.max_classes} classes was reached. Lower --exigency, or widen --spread."
        )
    return builder.build_view([f"C{index + 1}" for index in range(class_count)]), lines, warnings


def _fit_supervised(
    options: LamdaOptions,
    space: DescriptorSpace,
    values: Floats,
    truth: Ints,
    states: list[str],
    progress: ProgressCallback | None,
) -> tuple[View, list[str], list[str]]:
    """Return the view with the lowest training error, with its summary lines and warnings.

    The first pass creates one class per state. In each further pass a state may create one more
    class at a misclassified sample.
    """
    state_count = len(np.unique(truth))
    if not state_count:
        raise UserError("No labelled row has a value for every signal. Check --label.")
    if state_count > options.max_classes:
        raise UserError(
            f"The labels name {state_count} states, so --classes must be at least that."
        )
    max_passes = options.max_passes if options.mode == "pseudo-supervised" else 1
    builder = _make_class_builder(options, space, SUPERVISED_MIN_SPREAD, options.max_classes)
    pass_results: list[tuple[float, float, View]] = []
    while len(pass_results) < max_passes and not (
        pass_results and pass_results[-1][0] <= options.max_error
    ):
        if progress:
            progress(len(pass_results) / max_passes, "Learning")
        builder.run_pass(values, truth, extra_class_count=1 if pass_results else 0)
        view = builder.build_view([states[owner] for owner in builder.class_labels])
        predicted = classify_samples(view, values)
        is_wrong = (predicted < 0) | (builder.class_labels[predicted] != truth)
        pass_results.append((float(is_wrong.mean()), float(np.mean(predicted < 0)), view))
    error, unrecognised_fraction, view = best = min(pass_results, key=lambda result: result[0])
    lines = [
        f"{len(view.classes)} classes for {state_count} states, from {len(values):,} samples.",
        f"On those same samples it is wrong on {error:.1%}, "
        f"{unrecognised_fraction:.1%} being unrecognised.",
    ]
    warnings = []
    if options.mode == "pseudo-supervised":
        lines.append(f"That is after pass {pass_results.index(best) + 1} of {len(pass_results)}.")
        if error > options.max_error:
            warnings.append(
                f"the error stayed above {options.max_error:.1%}. Allow more --passes, try "
                "another --mad, or use `edge-diag train`."
            )
    return view, lines, warnings
