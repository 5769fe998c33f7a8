"""Finds the time in which a unit had no diagnosis because a PLC was unreachable or stopped."""

from collections.abc import Sequence

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.interface import NO_DIAGNOSIS
from edge_diag.history.column_layout import CONFIDENCE, STATE, TIME, TemplateColumns, UnitBatch
from edge_diag.history.read_session import HistorySession
from edge_diag.history.schema import Segment
from edge_diag.history.summaries import Summary, find_slice_starts
from edge_diag.scan.quality import Quality

OFFLINE_QUALITIES = (Quality.NO_LINK.value, Quality.CPU_STOPPED.value)


def measure_offline_time(
    session: HistorySession,
    segments: Sequence[Segment],
    band: UnitBatch,
    lanes: range,
    spans: Floats,
    summary: Summary,
) -> Floats:
    """Return the offline seconds `[lane, slice]` of the slices `spans`, which `summary` describes.

    A summary shows only whether a slice was offline throughout or in part. For the latter the
    scans are read. If they have been purged, that slice counts as online.
    """
    group = band.group
    assert group is not None
    column_count = len(group.trended_columns)
    signal_indices = [group.trended_columns.index(name) for name in _list_signals(group)]
    has_no_value = np.isnan(summary[..., :column_count])
    was_offline = np.isin(summary[..., 2 * column_count :][..., signal_indices], OFFLINE_QUALITIES)
    is_complete = (was_offline & has_no_value[..., signal_indices]).any(axis=-1)
    is_complete &= has_no_value[..., group.trended_columns.index(CONFIDENCE)]
    offline_s: Floats = is_complete * (spans[:, 1] - spans[:, 0])

    is_partial = (was_offline.any(axis=-1) & ~is_complete).any(axis=0)
    partial_indices = {spans[index, 0]: index for index in np.flatnonzero(is_partial)}
    for segment in segments:
        if any(segment.start_s <= start_s < segment.end_s for start_s in partial_indices):
            for start_s, durations_s in _measure_scans(session, segment, band, lanes):
                if start_s in partial_indices:
                    offline_s[:, partial_indices[start_s]] = durations_s
    return offline_s


def _list_signals(group: TemplateColumns) -> list[str]:
    return group.values[: len(group.scales)]


def _measure_scans(
    session: HistorySession, segment: Segment, band: UnitBatch, lanes: range
) -> list[tuple[float, Floats]]:
    """Return the start time and the offline seconds `[lane]` of each slice of `segment`."""
    service, scans = session.read_service_series(segment), session.read_series(segment, band, lanes)
    if band.group is None or service is None or scans is None:
        return []
    qualities = [band.group.read_column(scans, name)[1] for name in _list_signals(band.group)]
    is_offline = np.isin(qualities, OFFLINE_QUALITIES).any(axis=0)
    is_offline &= band.group.read_column(scans, STATE)[0] == NO_DIAGNOSIS
    time_s = service[TIME]
    starts = find_slice_starts(time_s)
    offline_s = np.add.reduceat(is_offline * np.diff(time_s, append=segment.end_s), starts, axis=-1)
    return list(zip(time_s[starts].tolist(), offline_s.T, strict=True))
