"""The HTML report of an evaluation."""

from collections.abc import Iterator, Sequence

import numpy as np

from edge_diag.arrays import Ints
from edge_diag.common.formatting import (
    format_name_list,
    format_percent,
    normalize_name,
)
from edge_diag.common.timestamps import format_clock_time
from edge_diag.diagnosis.interface import NO_DIAGNOSIS, UNKNOWN
from edge_diag.evaluation.evaluator import Evaluation
from edge_diag.evaluation.metrics import Scores
from edge_diag.recordings.recording import UNLABELLED, Recording
from edge_diag.reports.html import (
    Html,
    render_bullets,
    render_heading,
    render_key_figures,
    render_page,
    render_paragraph,
    render_table,
)
from edge_diag.reports.metric_tables import (
    build_confusion_table,
    build_state_table,
    build_summary_table,
    format_length,
)
from edge_diag.reports.svg.charts import render_heat_map, render_line_chart, render_state_bands

_MAX_TRENDS = 60
_MAX_TRENDS_PER_FILE = 8
_MAX_EVENTS = 200
_MAX_MATRIX_STATES = 50


def render_evaluation_report(
    evaluations: Sequence[Evaluation], recordings: Sequence[Recording]
) -> str:
    """Render the report of one model, or of two that were evaluated on the same recordings."""
    first_scores = evaluations[0].scores
    blocks = [] if len(evaluations) > 1 else [_render_headline(first_scores)]
    blocks += [
        render_bullets(
            warning for evaluation in evaluations for warning in evaluation.list_warnings()
        ),
        render_heading("Scores"),
        render_table(*build_summary_table(evaluations)),
        render_paragraph(
            "An alarm is any answer but a normal state. It is false if it begins while the plant "
            "is normal, and a fault episode is missed if it has none. Macro-F1 weighs all true "
            "states alike; 1 is perfect.",
            muted=True,
        ),
        render_heading("Trends"),
        render_paragraph(
            "Where one pixel holds several states the rarest is drawn, so short mistakes look "
            "longer than they were. Blank is no label or no diagnosis.",
            muted=True,
        ),
        *_render_trends(evaluations, recordings),
    ]
    for title, render_section in (("States", _render_states), ("Confidence", _render_calibration)):
        for evaluation in evaluations:
            blocks += [
                render_heading(_format_title(title, evaluation, evaluations)),
                *render_section(evaluation.scores),
            ]
    for evaluation in evaluations:
        blocks += [
            render_heading(_format_title("Events", evaluation, evaluations)),
            *_render_events(evaluation.scores, recordings),
        ]
    files = format_name_list([recording.source for recording in recordings], max_count=4)
    return render_page(
        f"Evaluation of {' and '.join(evaluation.name for evaluation in evaluations)}",
        blocks,
        f"{first_scores.labelled_rows:,} labelled rows in {files}",
    )


def _format_title(title: str, evaluation: Evaluation, evaluations: Sequence[Evaluation]) -> str:
    return f"{title}: {evaluation.name}" if len(evaluations) > 1 else title


def _render_headline(scores: Scores) -> Html:
    return render_key_figures(
        {
            "false alarms": scores.false_alarms,
            "fault episodes missed": f"{scores.missed} of {scores.episodes}",
            "median delay": format_length(scores.median_delay, scores),
            "of rows right": format_percent(scores.accuracy),
            "macro-F1 of state": f"{scores.macro_f1:.3f}",
        }
    )


def _render_trends(
    evaluations: Sequence[Evaluation], recordings: Sequence[Recording]
) -> Iterator[Html]:
    # One list of states for all bands, so that a state has one colour whatever the model.
    names = {
        normalize_name(state): state
        for evaluation in evaluations[::-1]
        for state in evaluation.states
    }
    names = {key: names[key] for key in sorted(names)}
    index_by_state = {key: column for column, key in enumerate(names)}
    normal = [
        names[normalize_name(state)] for evaluation in evaluations for state in evaluation.normal
    ]
    code_tables = [
        np.array(
            [
                *(index_by_state[normalize_name(state)] for state in evaluation.states),
                NO_DIAGNOSIS,
                UNKNOWN,
            ]
        )
        for evaluation in evaluations
    ]
    max_trends = min(_MAX_TRENDS_PER_FILE, _MAX_TRENDS // len(recordings))
    for index, recording in enumerate(recordings):
        if not len(recording):
            continue
        truth = evaluations[0].runs[index].truth
        bands = {"true": np.where(truth == UNLABELLED, NO_DIAGNOSIS, code_tables[0][truth])}
        for evaluation, codes in zip(evaluations, code_tables, strict=True):
            bands[evaluation.name if len(evaluations) > 1 else "diagnosed"] = codes[
                evaluation.runs[index].state
            ]
        time_s, clock = recording.time_s, recording.clock
        x = np.arange(1.0, len(recording) + 1) if time_s is None else time_s
        axis = None if time_s is None else clock
        yield render_heading(recording.source, 3)
        notes = [note[:1].upper() + note[1:] for note in recording.notes]
        shown_columns = _select_trend_signals(recording, evaluations[0].signals, truth, max_trends)
        if 0 < len(shown_columns) < len(evaluations[0].signals):
            notes.append("The signals shown are those that differ most between true states.")
        if axis in (None, "utc"):
            notes.append("Times are UTC." if axis else "The axis counts rows.")
        yield render_paragraph(" ".join(notes), muted=True)
        yield render_state_bands(x, bands, list(names.values()), normal=normal, clock=axis)
        for column in shown_columns:
            yield render_line_chart(
                x, {recording.names[column]: recording.values[:, column]}, clock=axis, height=120
            )


def _select_trend_signals(
    recording: Recording, signals: Sequence[str], truth: Ints, max_trends: int
) -> list[int]:
    """Return the columns of `signals` whose variance the true state explains best."""

    def compute_explained_variance(column: int) -> float:
        is_finite = np.isfinite(recording.values[:, column])
        values, groups = recording.values[is_finite, column], truth[is_finite] - UNLABELLED
        if not len(values) or values.min() == values.max():
            return 0.0
        values = values - values.mean()
        sums, sizes = np.bincount(groups, values), np.bincount(groups)
        return float((sums**2 / sizes.clip(1)).sum() / (values**2).sum())

    columns = [recording.index(name) for name in signals]
    columns = [column for column in columns if recording.names[column] not in recording.modalities]
    if len(columns) > max_trends:
        columns = sorted(columns, key=compute_explained_variance, reverse=True)[:max_trends]
    return sorted(columns)


def _render_states(scores: Scores) -> Iterator[Html]:
    yield render_table(*build_state_table(scores))
    yield render_paragraph(
        "Precision is how often the answer was right when it named this state. Recall is how much "
        "of this state it named.",
        muted=True,
    )
    if max(len(scores.answers), len(scores.states)) > _MAX_MATRIX_STATES:
        yield render_table(*build_confusion_table(scores, max_rows=_MAX_MATRIX_STATES))
        return
    counts = np.array(scores.confusion)
    fractions = counts / counts.sum(axis=1, keepdims=True)
    texts = [[_format_percent_cell(fraction) for fraction in row] for row in fractions]
    title = "Confusion matrix: the answers (columns) to each true state (rows), in % of its rows"
    rows = [state_score.state for state_score in scores.states]
    yield render_heat_map(
        counts, rows, scores.answers, title=title, texts=texts, shades=np.sqrt(fractions)
    )


def _format_percent_cell(fraction: float) -> str:
    return format_percent(fraction).removesuffix(" %").replace("100.0", "100") if fraction else ""


def _render_calibration(scores: Scores) -> Iterator[Html]:
    bins = scores.calibration
    if not bins:
        yield render_paragraph("No row was diagnosed.")
        return
    yield render_paragraph(
        "A calibrated confidence of 80 % is right 80 % of the time. Below the dashed line the "
        f"model is too sure. Its mean error is {format_percent(scores.calibration_error)}."
    )
    confidences = 100 * np.array([0, *(confidence_bin.confidence for confidence_bin in bins), 1])
    accuracies = 100 * np.array(
        [np.nan, *(confidence_bin.right for confidence_bin in bins), np.nan]
    )
    yield render_line_chart(
        confidences,
        {"measured": accuracies, "perfectly calibrated": confidences},
        title="Answers that were right (%)",
        x_label="confidence (%)",
        dashed=["perfectly calibrated"],
        dots=True,
        y_range=(0, 100),
        width=480,
        height=300,
    )
    yield render_table(
        ("Confidence", "Rows", "Mean confidence", "Right"),
        (
            (
                f"{100 * confidence_bin.low:.0f}–{100 * confidence_bin.high:.0f} %",
                confidence_bin.rows,
                format_percent(confidence_bin.confidence),
                format_percent(confidence_bin.right),
            )
            for confidence_bin in bins
        ),
    )


def _render_events(scores: Scores, recordings: Sequence[Recording]) -> Iterator[Html]:
    has_several_files = len(recordings) > 1
    location_header = ("File", "Start")[not has_several_files :]

    def format_location(run: int, start: float) -> tuple[str, ...]:
        recording = recordings[run]
        start_text = (
            format_clock_time(start, recording.clock)
            if scores.time_unit == "s"
            else f"row {start + 1:.0f}"
        )
        return (recording.source, start_text)[not has_several_files :]

    def format_delay(value: float | None) -> str:
        return "never" if value is None else format_length(value, scores)

    yield render_heading("False alarms, longest first", 3)
    alarms = sorted(scores.false_alarm_list, key=lambda alarm: -alarm.length)
    yield from _render_listing(
        (*location_header, "First answer", "Length"),
        [
            (
                *format_location(alarm.run, alarm.start),
                alarm.state,
                format_length(alarm.length, scores),
            )
            for alarm in alarms
        ],
    )
    yield render_heading("Fault episodes, missed and slowest first", 3)
    episodes = sorted(
        scores.episode_list,
        key=lambda episode: [
            -np.inf if delay_value is None else -delay_value
            for delay_value in (episode.alarm_after, episode.named_after)
        ],
    )
    yield from _render_listing(
        (*location_header, "True state", "Length", "Alarm after", "Named after"),
        [
            (
                *format_location(episode.run, episode.start),
                episode.state,
                format_length(episode.length, scores),
                format_delay(episode.alarm_after),
                format_delay(episode.named_after),
            )
            for episode in episodes
        ],
    )


def _render_listing(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Html]:
    yield render_table(header, rows[:_MAX_EVENTS]) if rows else render_paragraph("None.")
    if len(rows) > _MAX_EVENTS:
        yield render_paragraph(
            f"And {len(rows) - _MAX_EVENTS:,} more; --json lists all.", muted=True
        )
