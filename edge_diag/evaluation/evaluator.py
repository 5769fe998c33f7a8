"""Running a model over labelled recordings and scoring it."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from edge_diag.arrays import Ints
from edge_diag.common.formatting import format_name_list, normalize_name
from edge_diag.diagnosis.interface import CONFIDENCE, NEAREST, STATE, DiagnosisModel
from edge_diag.errors import UserError
from edge_diag.evaluation.batch_diagnosis import diagnose_chunks
from edge_diag.evaluation.events import DiagnosedRun
from edge_diag.evaluation.metrics import Scores, compute_scores
from edge_diag.recordings.recording import UNLABELLED, Recording

JSON_VERSION = 1
_CHUNK_ROWS = 50_000


@dataclass(frozen=True)
class Evaluation:
    name: str
    signals: tuple[str, ...]
    states: tuple[str, ...]  # the model's, then the true states that it was not trained on
    normal: tuple[str, ...]
    runs: tuple[DiagnosedRun, ...]  # one for each recording
    scores: Scores

    def list_warnings(self) -> list[str]:
        """Return the conditions that could make the scores misleading."""
        warnings = []
        if untrained_states := [
            state_score.state for state_score in self.scores.states if not state_score.trained
        ]:
            warnings.append(
                f"{self.name} was not trained on {format_name_list(untrained_states)}; "
                "the right answer there is 'unknown'."
            )
            if self.scores.normal_in_alarm is None:
                warnings.append(
                    "No row is labelled normal. If one of those is, name it with --normal."
                )
        if unlabelled_count := self.scores.rows - self.scores.labelled_rows:
            warnings.append(
                f"{unlabelled_count:,} of {self.scores.rows:,} rows have no label and no score."
            )
        if self.scores.no_diagnosis > 0.01:
            warnings.append(
                f"{self.name} gave no diagnosis for {self.scores.no_diagnosis:.0%} of the rows, "
                "because of missing values or filter warm-up. They count as wrong."
            )
        return warnings


def evaluate_recordings(
    model: DiagnosisModel,
    recordings: Sequence[Recording],
    *,
    name: str = "the model",
    normal: Collection[str] = (),
) -> Evaluation:
    """Score `model`, restarting it at each recording. `normal` lists further normal labels."""
    if not any(
        recording.labels is not None and (recording.labels != UNLABELLED).any()
        for recording in recordings
    ):
        sources = format_name_list([recording.source for recording in recordings])
        raise UserError(
            f"There are no true states in {sources} to score against. "
            "Name their column with --label, or give a file of intervals with --labels."
        )
    states = list(model.states)
    codes = {normalize_name(state): code for code, state in enumerate(states)}
    for normal_label in normal:
        if normalize_name(normal_label) not in codes and model.normal:
            codes[normalize_name(normal_label)] = states.index(model.normal[0])
    runs = []
    for recording in recordings:
        for state in recording.states:
            if codes.setdefault(normalize_name(state), len(states)) == len(states):
                states.append(state)
        truth = np.full(len(recording), UNLABELLED)
        if recording.labels is not None:
            code_table = np.array(
                [*(codes[normalize_name(state)] for state in recording.states), UNLABELLED]
            )
            truth = code_table[recording.labels]
        runs.append(_diagnose_run(model, recording, truth))
    scores = compute_scores(runs, states, model.normal, trained_count=len(model.states))
    return Evaluation(name, model.signals, tuple(states), model.normal, tuple(runs), scores)


def _diagnose_run(model: DiagnosisModel, recording: Recording, truth: Ints) -> DiagnosedRun:
    starts = range(0, len(recording), _CHUNK_ROWS)
    chunks = (recording.select_rows(slice(start, start + _CHUNK_ROWS)) for start in starts)
    parts = [
        diagnoses[:, [STATE, NEAREST, CONFIDENCE]]
        for _, diagnoses in diagnose_chunks(model, chunks)
    ]
    state, nearest, confidence = np.concatenate([np.empty((0, 3)), *parts]).T
    return DiagnosedRun(
        recording.time_s, truth, state.astype(np.int64), nearest.astype(np.int64), confidence.copy()
    )


def build_json_document(
    evaluations: Sequence[Evaluation], recordings: Sequence[Recording]
) -> dict[str, Any]:
    """Return the first model's scores, with those of a second model under `compared`."""
    first, *others = (
        {"model": evaluation.name, **asdict(evaluation.scores)} for evaluation in evaluations
    )
    files = [recording.source for recording in recordings]
    return {"version": JSON_VERSION, "files": files, **first, "compared": next(iter(others), None)}
