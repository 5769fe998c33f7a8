"""Batch diagnosis of recordings with the kernels of the live engine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, cast

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.formatting import normalize_name
from edge_diag.diagnosis.hmm.algorithms import find_most_probable_successors, find_viterbi_path
from edge_diag.diagnosis.interface import (
    CONFIDENCE,
    NEAREST,
    NEXT_STATE,
    NO_DIAGNOSIS,
    PROBABILITIES,
    REASON,
    STATE,
    SUSPECT,
    DiagnosisModel,
)
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.errors import UserError
from edge_diag.recordings.recording import Recording, find_name

if TYPE_CHECKING:
    from edge_diag.diagnosis.hmm.discrete_model import DiscreteModel


def compute_diagnoses(model: DiagnosisModel, recording: Recording) -> Floats:
    """Return `diagnoses[row, field]`, with the fields of `diagnosis.interface`."""
    ((_, diagnoses),) = diagnose_chunks(model, [recording])
    return diagnoses


def diagnose_chunks(
    model: DiagnosisModel, chunks: Iterable[Recording], sensitivity: float = 1.0
) -> Iterator[tuple[Recording, Floats]]:
    """Yield each chunk of one recording with its diagnoses."""
    diagnoser = model.create_diagnoser(1, sensitivity)
    for chunk, clock_s, values in iterate_model_inputs(model, chunks):
        yield chunk, diagnoser.run(clock_s, values[:, None, :])[:, 0]


def diagnose_with_hindsight(
    model: DiagnosisModel, recording: Recording, sensitivity: float = 1.0
) -> Floats:
    """Return diagnoses with the states of the Viterbi path, which also depends on later rows.

    Unknown rows stay unknown. The confidence is the causal filter's probability of the path's
    state.
    """
    ((_, clock_s, values),) = iterate_model_inputs(model, [recording])
    if not isinstance(model, LamdaModel):
        return cast("DiscreteModel", model).diagnose_offline(clock_s, values)
    trace = np.full((len(recording), 1, len(model.states) + 1), np.nan)
    diagnoses = model.create_diagnoser(1, sensitivity).run(clock_s, values[:, None, :], trace)[:, 0]
    is_sampled = ~np.isnan(trace[:, 0, -1])
    if not is_sampled.any():
        return diagnoses
    samples, hmm = trace[is_sampled, 0], model.spec.hmm
    with np.errstate(divide="ignore"):
        start, transition = np.log(hmm.start), np.log(hmm.transition)
    runs = np.split(samples[:, :-1], np.flatnonzero(samples[:, -1] == 0)[1:])
    path = np.concatenate([find_viterbi_path(start, transition, run)[0] for run in runs])

    rows = np.flatnonzero(diagnoses[:, NEAREST] >= 0)
    path = path[np.cumsum(is_sampled)[rows] - 1]
    diagnoses[rows, NEAREST] = path
    # The path ignores novelty, so it must not declare a warm-up row normal.
    is_fault = ~np.isin(path, [model.states.index(state) for state in model.normal])
    is_revised = (diagnoses[rows, STATE] >= 0) | (
        (diagnoses[rows, STATE] == NO_DIAGNOSIS) & is_fault
    )
    is_revised &= diagnoses[rows, STATE] != path
    rows, path = rows[is_revised], path[is_revised]
    diagnoses[rows, STATE], diagnoses[rows, CONFIDENCE] = (
        path,
        diagnoses[rows, PROBABILITIES + path],
    )
    diagnoses[rows, NEXT_STATE] = find_most_probable_successors(np.array(hmm.transition))[path]
    diagnoses[rows, REASON] = NO_DIAGNOSIS
    if model.modelled_signals:
        diagnoses[rows[~is_fault[is_revised]], PROBABILITIES + len(model.states) + SUSPECT] = np.nan
    return diagnoses


def iterate_model_inputs(
    model: DiagnosisModel, chunks: Iterable[Recording]
) -> Iterator[tuple[Recording, Floats, Floats]]:
    """Yield each chunk with its times and the model's signals. Reject an incompatible period."""
    period_s, modalities = None, {}
    if isinstance(model, LamdaModel):
        period_s, modalities = model.period_s, model.spec.modalities
    row_count, is_period_checked = 0, False
    for chunk in chunks:
        clock_s = chunk.time_s
        if clock_s is None or (isinstance(model, LamdaModel) and period_s is None):
            # The model or the recording has no timestamps, so each row is one sample.
            clock_s = np.arange(row_count, row_count + len(chunk), dtype=np.float64) * (
                period_s or 1.0
            )
        elif not is_period_checked and (step_s := chunk.period_s) is not None:
            try:
                model.check_period(step_s)
            except UserError as error:
                raise UserError(f"{chunk.source}: {error}") from None
            is_period_checked = True
        row_count += len(chunk)
        absent_signals = list_absent_signals(model, chunk)
        is_present = [name not in absent_signals for name in model.signals]
        values = encode_signals(chunk, list(compress(model.signals, is_present)), modalities)
        if absent_signals:
            present_values, values = values, np.full((len(chunk), len(is_present)), np.nan)
            values[:, is_present] = present_values
        yield chunk, clock_s, values


def list_absent_signals(model: DiagnosisModel, recording: Recording) -> list[str]:
    """Return the signals that `recording` lacks, if `model` can do without that many of them."""
    absent_signals = [name for name in model.signals if find_name(name, recording.names) is None]
    return (
        absent_signals
        if model.modelled_signals and 2 * len(absent_signals) <= len(model.signals)
        else []
    )


def encode_signals(
    recording: Recording, signals: Sequence[str], modalities: Mapping[str, Sequence[str]]
) -> Floats:
    """Return `values[row, signal]` with the codes of `modalities`. An unseen category is NaN."""
    values = recording.select(signals)
    for column, name in enumerate(signals):
        categories = recording.modalities.get(recording.names[recording.index(name)])
        is_present = ~np.isnan(values[:, column])
        if (categories is None) != (name not in modalities) and is_present.any():
            actual, expected = ("numbers", "words") if categories is None else ("words", "numbers")
            raise UserError(
                f"{recording.source}: {name!r} holds {actual}, but {expected} in training. "
                "Export it the same way in all files."
            )
        if categories is not None:
            codes = {
                normalize_name(category): code
                for code, category in enumerate(modalities.get(name, ()))
            }
            code_table = np.array(
                [codes.get(normalize_name(category), np.nan) for category in categories], np.float64
            )
            values[is_present, column] = code_table[values[is_present, column].astype(np.int64)]
    return values
