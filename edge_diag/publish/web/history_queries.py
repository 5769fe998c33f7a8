"""Views of history for the console: trends, the review queue and deviating signals."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.history import column_layout
from edge_diag.history.column_layout import BAND_SUFFIX, CONTRIBUTION_SUFFIX, EXPECTED_SUFFIX
from edge_diag.history.reader import HistoryReader
from edge_diag.history.records import StateEpisode, Trend
from edge_diag.publish.web.serialization import JsonObject, TimeRange
from edge_diag.scan.layout import ScanLayout, TemplateLayout
from edge_diag.store.labels import Label

MAX_MERGE_GAP_SCANS = 60  # unknown episodes this close are merged, as a state may flicker
MIN_EPISODE_SCANS = 8  # a shorter episode is too short to train on
MAX_EPISODES = 20_000
MAX_QUEUE_LENGTH = 200
MAX_Z_SCORE = 99
_LABELLED_FRACTION = 0.5  # at which an episode leaves the review queue
_BASELINE_SCANS = 300
_BAND_KEYS = ("start_s", "end_s", "state", "normal", "ongoing")


def list_trend_columns(template: TemplateLayout) -> list[str]:
    suffixes = EXPECTED_SUFFIX, BAND_SUFFIX, CONTRIBUTION_SUFFIX
    return [
        *template.value_names,
        column_layout.CONTROL,
        column_layout.CONFIDENCE,
        column_layout.ANOMALY_SCORE,
        column_layout.EXTRAPOLATING,
        *(f"{loop}.{part}" for loop in template.loops for part in ("setpoint", "mode", "output")),
        # Of every signal, because an earlier model may have modelled other signals.
        *(name + suffix for name in template.value_names for suffix in suffixes),
    ]


def read_trend(
    history: HistoryReader, unit: str, time_range: TimeRange, bucket_count: int, columns: list[str]
) -> JsonObject:
    """Return the extremes of `columns` in each bucket, with the gaps, state bands and labels."""
    start_s, end_s = time_range.start_s, time_range.end_s
    trend = history.read_trend(unit, start_s, end_s, bucket_count, columns)
    episodes = history.list_episodes(start_s, end_s, unit)
    return {
        "time_s": trend.time_s.tolist(),
        "columns": {
            name: {
                "low": trend.low[name].tolist(),
                "high": trend.high[name].tolist(),
                "quality": trend.quality[name].tolist(),
            }
            for name in columns
        },
        "gaps": trend.gaps,
        "bands": downsample_episodes(episodes, (end_s - start_s) / bucket_count),
        "labels": [label._asdict() for label in history.labels.list(unit, start_s, end_s)],
    }


def downsample_episodes(episodes: Sequence[StateEpisode], bucket_s: float) -> list[JsonObject]:
    """Return about two state bands a bucket at most. A bucket with any fault keeps a fault."""
    bands = []
    last_short_band = None  # its bucket, and whether it is abnormal
    for episode in episodes:
        is_abnormal = bool(episode.state) and not episode.normal
        if episode.end_s - episode.start_s < bucket_s:
            bucket = episode.start_s // bucket_s
            if last_short_band in ((bucket, True), (bucket, is_abnormal)):
                continue
            last_short_band = bucket, is_abnormal
        bands.append({key: getattr(episode, key) for key in _BAND_KEYS})
    return bands


def build_review_queue(history: HistoryReader, layout: ScanLayout) -> JsonObject:
    """List the unknown episodes that are mostly unlabelled, newest first."""
    period_s = layout.config.service.real_scan_s
    groups_by_unit: dict[str, list[list[StateEpisode]]] = defaultdict(list)
    for episode in history.list_episodes(state="unknown", limit=MAX_EPISODES):
        groups = groups_by_unit[episode.unit]
        if groups and episode.start_s - groups[-1][-1].end_s <= MAX_MERGE_GAP_SCANS * period_s:
            groups[-1].append(episode)
        elif episode.unit in layout.units:
            groups.append([episode])
    labels_by_unit = defaultdict(list)
    for label in history.labels.list():
        labels_by_unit[label.unit].append(label)
    queue = []
    for unit, groups in groups_by_unit.items():
        for episode in map(_merge_episodes, groups):
            duration_s = episode.end_s - episode.start_s
            labelled_s = _sum_labelled_time(labels_by_unit[unit], episode.start_s, episode.end_s)
            is_long_enough = duration_s >= MIN_EPISODE_SCANS * period_s
            if is_long_enough and labelled_s < _LABELLED_FRACTION * duration_s:
                queue.append(episode)
    queue.sort(key=lambda episode: -episode.start_s)
    episodes = [episode._asdict() for episode in queue[:MAX_QUEUE_LENGTH]]
    return {"count": len(queue), "episodes": episodes}


def _merge_episodes(episodes: Sequence[StateEpisode]) -> StateEpisode:
    """Span `episodes`, with the explanation of the longest and the suspect of the highest peak."""
    first, last = episodes[0], episodes[-1]
    longest = max(episodes, key=lambda episode: episode.end_s - episode.start_s)
    scored = [episode for episode in episodes if not math.isnan(episode.peak_score)]
    peak = max(scored, key=lambda episode: episode.peak_score, default=longest)
    return longest._replace(
        start_s=first.start_s,
        end_s=last.end_s,
        ongoing=last.ongoing,
        suspect=peak.suspect,
        peak_score=peak.peak_score,
    )


def _sum_labelled_time(labels: Sequence[Label], start_s: float, end_s: float) -> float:
    """`labels` must be sorted and must not overlap."""
    first_index = bisect_right(labels, start_s, key=lambda label: label.end_s)
    end_index = bisect_left(labels, end_s, key=lambda label: label.start_s)
    return sum(
        min(label.end_s, end_s) - max(label.start_s, start_s)
        for label in labels[first_index:end_index]
    )


def compute_deviations(
    history: HistoryReader,
    template: TemplateLayout,
    unit: str,
    time_range: TimeRange,
    period_s: float,
) -> list[JsonObject]:
    """Compare each signal's mean in `time_range` with its earlier mean and its expected value.

    Signals are sorted by their contribution to the anomaly score, and then by the z-score of the
    change. A signal with neither an earlier nor an expected value is omitted.
    """
    start_s, end_s = time_range.start_s, time_range.end_s
    signals = template.settings.signals
    names = [name for name, signal in signals.items() if signal.output != "command"]
    columns = [n + suffix for n in names for suffix in ("", EXPECTED_SUFFIX, CONTRIBUTION_SUFFIX)]
    baseline_s = max(end_s - start_s, _BASELINE_SCANS * period_s)
    baseline_trend = history.read_trend(unit, start_s - baseline_s, start_s, _BASELINE_SCANS, names)
    trend = history.read_trend(unit, start_s, end_s, _BASELINE_SCANS, columns)
    deviations: list[JsonObject] = []
    for name in names:
        baseline_mean = _compute_mean(baseline_trend, name)
        mean, expected = _compute_mean(trend, name), _compute_mean(trend, name + EXPECTED_SUFFIX)
        if mean is None or (baseline_mean is None and expected is None):
            continue
        z_score = None
        if baseline_mean is not None:
            change = mean - baseline_mean
            baseline_std = float(_get_finite_values(baseline_trend, name).std())
            z_score = change / max(baseline_std, abs(change) / MAX_Z_SCORE, 1e-12)
        deviations.append(
            {
                "signal": name,
                "before": baseline_mean,
                "during": mean,
                "z": z_score,
                "expected": expected,
                "contribution": _compute_mean(trend, name + CONTRIBUTION_SUFFIX),
            }
        )
    return sorted(deviations, key=lambda row: (-(row["contribution"] or 0), -abs(row["z"] or 0)))


def _compute_mean(trend: Trend, column: str) -> float | None:
    values = _get_finite_values(trend, column)
    return float(values.mean()) if len(values) else None


def _get_finite_values(trend: Trend, column: str) -> Floats:
    values = np.concatenate([trend.low[column], trend.high[column]])
    finite_values: Floats = values[np.isfinite(values)]
    return finite_values
