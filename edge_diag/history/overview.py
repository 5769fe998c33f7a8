"""The figures that `history info` shows."""

import math
from typing import NamedTuple

from edge_diag.common.intervals import merge_intervals
from edge_diag.history.label_archive import get_budget_bytes
from edge_diag.history.label_budget import estimate_labelled_bytes
from edge_diag.history.reader import HistoryReader
from edge_diag.history.schema import FILE_NAME, Stage


class HistoryOverview(NamedTuple):
    start_s: float
    end_s: float
    first_scan_s: float | None  # None if only summaries remain
    scan_count: int
    gap_count: int
    lost_count: int
    # The remaining fields describe all of history, not only the requested range.
    units: list[str]
    size_bytes: int
    labelled_bytes: float
    label_budget_bytes: float


def summarize_history(
    reader: HistoryReader, start_s: float, end_s: float
) -> HistoryOverview | None:
    """Describe the segments that overlap the range, or return None if there are none."""
    with reader.open_scan_store() as store:
        segments = store.history.list_segments(start_s, end_s)
        if not segments or (latest := store.history.get_latest_segment()) is None:
            return None
        labelled_bytes = estimate_labelled_bytes(store, reader.labels.list())
        label_budget_bytes = get_budget_bytes(store.history.get_column_layout(latest))
    spans = merge_intervals(
        [(segment.start_s, segment.end_s) for segment in segments], -math.inf, math.inf
    )
    with_scans = [segment for segment in segments if segment.stage != Stage.SUMMARIES]
    return HistoryOverview(
        start_s=spans[0][0],
        end_s=spans[-1][1],
        first_scan_s=min((segment.start_s for segment in with_scans), default=None),
        scan_count=sum(segment.scans for segment in with_scans),
        gap_count=len(spans) - 1,
        lost_count=sum(segment.lost for segment in segments),
        units=reader.list_units(),
        size_bytes=sum(path.stat().st_size for path in reader.state_dir.glob(f"{FILE_NAME}*")),
        labelled_bytes=labelled_bytes,
        label_budget_bytes=label_budget_bytes,
    )
