"""Row-level and event-level scores of diagnoses against the true states."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Bools, Floats, Ints
from edge_diag.diagnosis.interface import NO_DIAGNOSIS, UNKNOWN
from edge_diag.evaluation.events import DiagnosedRun, EventFinder, FalseAlarm, FaultEpisode
from edge_diag.recordings.recording import UNLABELLED

_DAY_S = 86400
_CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class StateScore:
    state: str
    trained: bool  # if false, the correct diagnosis is `unknown`
    rows: int
    precision: float | None
    recall: float
    f1: float
    episodes: int
    missed: int
    median_delay: float | None


@dataclass(frozen=True)
class ConfidenceBin:
    low: float
    high: float
    rows: int
    confidence: float
    right: float


@dataclass(frozen=True)
class Scores:
    """The field names are the keys of `evaluate --json`.

    Fractions are relative to the labelled rows. None means that the denominator is zero.
    """

    time_unit: str  # of delays and lengths: "s", or "rows"
    rows: int
    labelled_rows: int
    accuracy: float
    macro_f1: float
    macro_f1_nearest: float
    false_alarms: int
    false_alarms_per_day: float | None  # of normal operation
    normal_in_alarm: float | None
    fault_in_alarm: float | None
    episodes: int
    missed: int
    misnamed: int
    median_delay: float | None
    worst_delay: float | None
    median_naming_delay: float | None
    switches: int
    true_switches: int
    unknown_on_trained: float | None
    unknown_on_untrained: float | None
    no_diagnosis: float
    calibration_error: float | None
    states: tuple[StateScore, ...]
    answers: tuple[str, ...]
    confusion: tuple[tuple[int, ...], ...]  # row counts, indexed by [state][answer]
    calibration: tuple[ConfidenceBin, ...]
    episode_list: tuple[FaultEpisode, ...]
    false_alarm_list: tuple[FalseAlarm, ...]


def compute_macro_f1(truth: Ints, predicted: Ints) -> float:
    """Return the mean F1 over the states that occur in `truth`.

    Rows with a negative `truth` are excluded, and a negative prediction is incorrect.
    """
    truth, predicted = truth[truth >= 0], predicted[truth >= 0]
    true_counts = np.bincount(truth)
    correct_counts = np.bincount(truth[truth == predicted], minlength=len(true_counts))
    predicted_counts = np.bincount(predicted[predicted >= 0], minlength=len(true_counts))[
        : len(true_counts)
    ]
    return float(
        np.mean(
            2 * correct_counts[true_counts > 0] / (true_counts + predicted_counts)[true_counts > 0]
        )
    )


def compute_scores(
    runs: Sequence[DiagnosedRun],
    states: Sequence[str],
    normal: Collection[str],
    trained_count: int | None = None,
) -> Scores:
    """Return the pooled scores of `runs`, which must contain at least one labelled row.

    The model was trained on the first `trained_count` of `states`, by default on all.
    """
    trained_count = len(states) if trained_count is None else trained_count
    has_times = all(run.time_s is not None for run in runs)
    # Two more entries, so that UNKNOWN (−1) and NO_DIAGNOSIS (−2) index it too.
    is_abnormal = np.array([*(name not in normal for name in states), False, True])
    episodes: list[FaultEpisode] = []
    false_alarms: list[FalseAlarm] = []
    normal_time = 0.0
    for index, run in enumerate(runs):
        events = EventFinder(index, run, has_times, states, is_abnormal)
        episodes += events.find_episodes(trained_count)
        false_alarms += events.find_false_alarms()
        normal_time += events.period * np.count_nonzero(events.is_truly_normal)

    is_labelled = np.concatenate([run.truth for run in runs]) != UNLABELLED
    truth, state, nearest, confidence = (
        np.concatenate([getattr(run, name) for run in runs])[is_labelled]
        for name in ("truth", "state", "nearest", "confidence")
    )
    is_correct = state == np.where(truth < trained_count, truth, UNKNOWN)
    column = np.where(state >= 0, state, trained_count + UNKNOWN - state)
    width = trained_count + 2
    confusion = np.bincount(truth * width + column, minlength=len(states) * width)
    confusion = confusion.reshape(-1, width)
    present_states = np.flatnonzero(confusion.any(axis=1)).tolist()
    state_scores = [
        _compute_state_score(code, states[code], confusion, episodes) for code in present_states
    ]
    has_confidence = (state != NO_DIAGNOSIS) & np.isfinite(confidence)
    bins = compute_calibration_bins(confidence[has_confidence], is_correct[has_confidence])
    delays = [episode.alarm_after for episode in episodes if episode.alarm_after is not None]
    naming_delays = [episode.named_after for episode in episodes if episode.named_after is not None]
    return Scores(
        time_unit="s" if has_times else "rows",
        rows=len(is_labelled),
        labelled_rows=len(truth),
        accuracy=float(is_correct.mean()),
        macro_f1=float(np.mean([state_score.f1 for state_score in state_scores])),
        macro_f1_nearest=compute_macro_f1(truth, nearest),
        false_alarms=len(false_alarms),
        false_alarms_per_day=(
            float(len(false_alarms) * _DAY_S / normal_time) if has_times and normal_time else None
        ),
        normal_in_alarm=_compute_fraction(is_abnormal[state[~is_abnormal[truth]]]),
        fault_in_alarm=_compute_fraction(is_abnormal[state[is_abnormal[truth]]]),
        episodes=len(episodes),
        missed=len(episodes) - len(delays),
        misnamed=len(delays) - len(naming_delays),
        median_delay=_compute_median(delays),
        worst_delay=max(delays, default=None),
        median_naming_delay=_compute_median(naming_delays),
        switches=sum(_count_switches(run.state[run.state != NO_DIAGNOSIS]) for run in runs),
        true_switches=sum(_count_switches(run.truth[run.truth != UNLABELLED]) for run in runs),
        unknown_on_trained=_compute_fraction(state[truth < trained_count] == UNKNOWN),
        unknown_on_untrained=_compute_fraction(state[truth >= trained_count] == UNKNOWN),
        no_diagnosis=float(np.mean(state == NO_DIAGNOSIS)),
        calibration_error=compute_calibration_error(bins),
        states=tuple(state_scores),
        answers=(*states[:trained_count], "unknown", "no diagnosis"),
        confusion=tuple(map(tuple, confusion[present_states].tolist())),
        calibration=bins,
        episode_list=tuple(episodes),
        false_alarm_list=tuple(false_alarms),
    )


def compute_calibration_bins(confidence: Floats, is_correct: Bools) -> tuple[ConfidenceBin, ...]:
    """Return the mean confidence and the accuracy in each non-empty confidence bin."""
    bin_count = _CONFIDENCE_BINS
    bin_indices = np.clip((confidence * bin_count).astype(np.int64), 0, bin_count - 1)
    row_counts, confidence_sums, correct_counts = (
        np.bincount(bin_indices, weights).tolist() for weights in (None, confidence, is_correct)
    )
    return tuple(
        ConfidenceBin(
            index / bin_count,
            (index + 1) / bin_count,
            row_count,
            confidence_sums[index] / row_count,
            correct_counts[index] / row_count,
        )
        for index, row_count in enumerate(row_counts)
        if row_count
    )


def compute_calibration_error(bins: Sequence[ConfidenceBin]) -> float | None:
    """Return the mean absolute difference of confidence and accuracy, weighted by row count."""
    row_count = sum(confidence_bin.rows for confidence_bin in bins)
    return (
        sum(
            confidence_bin.rows * abs(confidence_bin.confidence - confidence_bin.right)
            for confidence_bin in bins
        )
        / row_count
        if row_count
        else None
    )


def _compute_state_score(
    code: int, name: str, confusion: Ints, episodes: Sequence[FaultEpisode]
) -> StateScore:
    trained_count = confusion.shape[1] - 2
    column = min(code, trained_count)
    row_count, correct_count = int(confusion[code].sum()), int(confusion[code, column])
    predicted_count = int(confusion[:, column].sum())
    if code >= trained_count:  # `unknown` is also correct for the other untrained states
        predicted_count = correct_count + int(confusion[:trained_count, column].sum())
    delays = [episode.alarm_after for episode in episodes if episode.state == name]
    return StateScore(
        state=name,
        trained=code < trained_count,
        rows=row_count,
        precision=correct_count / predicted_count if predicted_count else None,
        recall=correct_count / row_count,
        f1=2 * correct_count / (row_count + predicted_count),
        episodes=len(delays),
        missed=delays.count(None),
        median_delay=_compute_median([delay for delay in delays if delay is not None]),
    )


def _compute_fraction(flags: Bools) -> float | None:
    return float(flags.mean()) if len(flags) else None


def _compute_median(values: Sequence[float]) -> float | None:
    return float(np.median(values)) if values else None


def _count_switches(codes: Ints) -> int:
    return int(np.count_nonzero(np.diff(codes)))
