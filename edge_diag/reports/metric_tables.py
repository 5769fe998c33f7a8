"""Score tables shared by the terminal output and the HTML report."""

from collections.abc import Sequence
from typing import NamedTuple

from edge_diag.common.formatting import format_duration, format_number, format_percent
from edge_diag.evaluation.evaluator import Evaluation
from edge_diag.evaluation.metrics import Scores


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


def format_length(value: float | None, scores: Scores) -> str:
    """Format a delay or a duration in the time unit of `scores`."""
    if value is None or scores.time_unit == "s":
        return format_duration(value)
    return f"{value:g} row{'s' * (value != 1)}"


def build_summary_table(evaluations: Sequence[Evaluation]) -> TextTable:
    """Return one column per model, omitting scores that are undefined for all models."""
    columns = [_format_summary(evaluation.scores) for evaluation in evaluations]
    rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
    return TextTable(
        ("Score", *(evaluation.name for evaluation in evaluations)),
        [row for row in rows if set(row[1:]) != {format_number(None)}],
    )


def _format_summary(scores: Scores) -> dict[str, str]:
    per_day = scores.false_alarms_per_day
    return {
        "False alarms": f"{scores.false_alarms:,}",
        "False alarms a day of normal operation": format_number(per_day and round(per_day, 2)),
        "Fault episodes missed": f"{scores.missed:,} of {scores.episodes:,}",
        "Fault episodes noticed but never named": f"{scores.misnamed:,}",
        "Delay to the alarm, median": format_length(scores.median_delay, scores),
        "Delay to the alarm, worst": format_length(scores.worst_delay, scores),
        "Delay to the right state, median": format_length(scores.median_naming_delay, scores),
        "Switches of state": f"{scores.switches:,}",
        "Switches of the true state": f"{scores.true_switches:,}",
        "Normal rows in alarm": format_percent(scores.normal_in_alarm),
        "Fault rows in alarm": format_percent(scores.fault_in_alarm),
        "Rows right": format_percent(scores.accuracy),
        "Macro-F1 of state": f"{scores.macro_f1:.3f}",
        "Macro-F1 of nearest": f"{scores.macro_f1_nearest:.3f}",
        "Unknown, on trained states": format_percent(scores.unknown_on_trained),
        "Unknown, on untrained states": format_percent(scores.unknown_on_untrained),
        "Rows with no diagnosis": format_percent(scores.no_diagnosis),
        "Calibration error": format_percent(scores.calibration_error),
    }


def build_state_table(scores: Scores) -> TextTable:
    return TextTable(
        ("True state", "Rows", "Precision", "Recall", "F1", "Episodes", "Missed", "Median delay"),
        [
            (
                state_score.state if state_score.trained else f"{state_score.state} (untrained)",
                state_score.rows,
                format_percent(state_score.precision),
                format_percent(state_score.recall),
                f"{state_score.f1:.3f}",
                state_score.episodes or "",
                state_score.missed if state_score.episodes else "",
                format_length(state_score.median_delay, scores) if state_score.episodes else "",
            )
            for state_score in scores.states
        ],
    )


def build_confusion_table(scores: Scores, max_rows: int = 8) -> TextTable:
    """Return the `max_rows` most frequent misclassifications."""
    mistakes = [
        (count, state_score, answer)
        for state_score, counts in zip(scores.states, scores.confusion, strict=True)
        for answer, count in zip(scores.answers, counts, strict=True)
        if count and answer != (state_score.state if state_score.trained else "unknown")
    ]
    mistakes.sort(key=lambda mistake: -mistake[0])
    return TextTable(
        ("True state", "Mistaken for", "Rows", "Share of its rows"),
        [
            (state_score.state, answer, row_count, format_percent(row_count / state_score.rows))
            for row_count, state_score, answer in mistakes[:max_rows]
        ],
    )
