"""The job that discovers the classes in an interval of history."""

from typing import Any

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.common.progress import ProgressCallback
from edge_diag.history.reader import HistoryReader
from edge_diag.jobs.history_ranges import UnitRange, check_scan_count
from edge_diag.learning import discovery
from edge_diag.settings.config import Config

_MAX_GAP_SCANS = 5


def discover_classes(
    config: Config,
    progress: ProgressCallback,
    *,
    template: str,
    unit: str,
    start_s: float,
    end_s: float,
    max_classes: int,
) -> dict[str, Any]:
    reader, settings = HistoryReader(config.service.state_dir), config.units[template]
    unit_range = UnitRange(unit, start_s, end_s)
    progress(0.0, "Reading history")
    check_scan_count(reader, [unit_range], "Select a shorter interval.")
    recording = reader.read_recording(*unit_range, eng_units=settings.get_eng_units())
    time_s = reader.read_scan_times(*unit_range)[: len(recording)]
    result = discovery.discover_classes(
        [recording], unit=settings, max_classes=max_classes, progress=progress
    )

    [class_indices] = result.row_classes
    period_s = config.service.real_scan_s
    intervals = _find_class_intervals(class_indices, len(result.classes), time_s, period_s)
    names = [discovered.name for discovered in result.classes]
    return {
        "unit": unit,
        "start_s": start_s,
        "end_s": end_s,
        "classes": [
            {
                "name": discovered.name,
                "state": discovered.state,
                "about": discovered.description,
                "share": discovered.fraction,
                "profile": discovered.profile,
                "stretches": class_intervals,
            }
            for discovered, class_intervals in zip(result.classes, intervals, strict=True)
        ],
        "eng_units": result.eng_units,
        "transitions": [
            {"from": names[edge.source], "to": names[edge.target], "count": edge.count}
            for edge in result.automaton.transitions
        ],
        "notes": result.notes,
    }


def _find_class_intervals(
    class_indices: Ints, class_count: int, time_s: Floats, period_s: float
) -> list[list[tuple[float, float]]]:
    """Return the (start_s, end_s) of each run of each class.

    A gap in `time_s` also ends a run, so that its label does not cover unrecorded time.
    """
    is_gap = np.abs(np.diff(time_s)) > _MAX_GAP_SCANS * period_s
    first_rows = np.flatnonzero(np.append(True, (np.diff(class_indices) != 0) | is_gap))
    last_rows = np.append(first_rows[1:], len(class_indices)) - 1
    intervals: list[list[tuple[float, float]]] = [[] for _ in range(class_count)]
    for first_row, last_row in zip(first_rows, last_rows, strict=True):
        class_index, start_s, last_s = class_indices[first_row], time_s[first_row], time_s[last_row]
        if class_index >= 0 and start_s <= last_s:
            intervals[class_index].append((start_s, last_s + period_s / 2))
    return intervals
