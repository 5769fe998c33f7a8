"""Selection of the recordings' columns that a model may use."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.common.formatting import format_name_list, normalize_name
from edge_diag.diagnosis.fields import LARGEST
from edge_diag.errors import UserError
from edge_diag.evaluation.batch_diagnosis import encode_signals
from edge_diag.formulas.parser import Formula, parse_formula
from edge_diag.learning.training import parameters
from edge_diag.recordings.recording import Recording, find_name, strip_unit_suffix

MAX_TRAINING_SIGNALS = 300
_CONSTANT = "constant"


@dataclass(frozen=True)
class TrainingColumns:
    signals: tuple[str, ...]
    modalities: dict[str, list[str]]  # of the qualitative signals
    formulas: dict[str, Formula]
    eng_units: dict[str, str]
    constants: tuple[str, ...] = ()  # of `signals`; only the monitor reads them

    @property
    def inputs(self) -> tuple[str, ...]:
        return (*self.signals, *self.formulas)

    @property
    def categories(self) -> dict[str, list[str]]:
        """The modalities of signals and the bands of formulas."""
        bands = {
            name: list(formula.bands) for name, formula in self.formulas.items() if formula.bands
        }
        return self.modalities | bands


def select_columns(
    recordings: Sequence[Recording],
    descriptors: Mapping[str, str],
    ignore: Sequence[str],
    notes: list[str],
    keep_constants: bool = False,
) -> TrainingColumns:
    """Select the usable columns and parse `descriptors`. Exclusions are appended to `notes`."""
    headers = list(recordings[0].names)
    ignored = {find_name(name, headers) for name in ignore}
    headers = [header for index, header in enumerate(headers) if index not in ignored]
    # "level1 [cm]" is the signal level1, so that the model fits a config's names.
    base_names = [strip_unit_suffix(header) for header in headers]
    are_unique = len(set(map(normalize_name, base_names))) == len(base_names)
    names = [
        base_name if are_unique and "[" in header else header
        for header, base_name in zip(headers, base_names, strict=True)
    ]
    eng_units = {
        name: header[len(name) :].strip(" []")
        for name, header in zip(names, headers, strict=True)
        if name != header
    }

    formulas = {}
    for name, text in descriptors.items():
        if name in names:
            raise UserError(f"The descriptor {name!r} has the name of a column. Rename it.")
        try:
            formulas[name] = parse_formula(text, names)
        except UserError as error:
            raise UserError(f"Descriptor {name!r}: {error}") from None
    formula_signals = {signal for formula in formulas.values() for signal in formula.signals}

    excluded: dict[str, list[str]] = {}
    modalities, signals, constants, digests = {}, [], [], set[bytes]()
    for name in names:
        reason, categories = _inspect_column(recordings, name, digests)
        if reason == _CONSTANT and keep_constants:
            constants.append(name)
        elif reason and name not in formula_signals:
            excluded.setdefault(reason, []).append(name)
            continue
        signals.append(name)
        if categories:
            modalities[name] = categories
    while incomplete_signal := _find_most_disruptive(
        recordings, [name for name in signals if name not in formula_signals]
    ):
        excluded.setdefault("missing in rows where the other signals have values", []).append(
            incomplete_signal
        )
        signals.remove(incomplete_signal)
        modalities.pop(incomplete_signal, None)
    constants = [name for name in constants if name in signals]
    messages = [
        f"Left out, {reason}: {format_name_list(excluded_names)}."
        for reason, excluded_names in excluded.items()
    ]
    notes += messages
    if len(signals) == len(constants):
        messages += [f"Constant: {format_name_list(constants)}."] * bool(constants)
        raise UserError(" ".join(["No signal is left to learn from.", *messages]))
    if len(signals) - len(constants) > MAX_TRAINING_SIGNALS:
        raise UserError(
            f"There are {len(signals):,} signals, and the limit is {MAX_TRAINING_SIGNALS}. "
            "Train a model for each unit of the plant, or leave some out with --ignore."
        )
    return TrainingColumns(tuple(signals), modalities, formulas, eng_units, tuple(constants))


def _find_most_disruptive(recordings: Sequence[Recording], signals: list[str]) -> str | None:
    """Return the signal with the most missing values, if under half of the rows are complete."""
    is_missing = np.vstack([np.isnan(recording.select(signals)) for recording in recordings])
    is_missing = is_missing[~is_missing.all(axis=1)]
    if 2 * np.count_nonzero(is_missing.any(axis=1)) <= len(is_missing):
        return None
    return signals[int(is_missing.sum(axis=0).argmax())]


def _inspect_column(
    recordings: Sequence[Recording], name: str, digests: set[bytes]
) -> tuple[str, list[str]]:
    """Return the reason to exclude column `name` ("" if none), and its categories if it is text."""
    spellings: dict[str, str] = {}
    for recording in recordings:
        index = find_name(name, recording.names)
        if index is None:
            return "not in every file", []
        for category in recording.modalities.get(recording.names[index], ()):
            spellings.setdefault(normalize_name(category), category)
    categories = [spellings[key] for key in sorted(spellings)]
    if len(categories) > parameters.MAX_MODALITIES:
        return f"text with over {parameters.MAX_MODALITIES} different values", categories

    parts = [
        encode_signals(recording, [name], {name: categories} if categories else {})
        for recording in recordings
    ]
    values = np.concatenate(parts).ravel()
    valid_values = values[np.abs(values) <= LARGEST]
    if len(valid_values) < (1 - parameters.MAX_MISSING_FRACTION) * len(values):
        return f"missing in over {parameters.MAX_MISSING_FRACTION:.0%} of the rows", categories
    if valid_values.min() == valid_values.max():
        return _CONSTANT, categories
    steps = np.concatenate([np.diff(part.ravel()) for part in parts])
    steps = steps[np.isfinite(steps)]
    if (
        len(steps) > parameters.MIN_COUNTER_STEPS
        and steps[0] > 0
        and np.mean(np.isclose(steps, steps[0], atol=0)) > parameters.MIN_COUNTER_REGULARITY
    ):
        return "a row counter or a clock", categories
    digest = hashlib.sha256(values.tobytes()).digest()
    if digest in digests:
        return "a copy of another column", categories
    digests.add(digest)
    return "", categories
