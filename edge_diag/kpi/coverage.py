"""Measures how much of a time range a set of intervals covers."""

from collections.abc import Iterable

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.intervals import TimeInterval, merge_intervals


class Coverage:
    """The union of `spans`. Time that was recorded twice, after a clock step, counts once."""

    def __init__(self, spans: Iterable[TimeInterval]) -> None:
        self.spans = merge_intervals(spans, -np.inf, np.inf)
        self._edges_s = np.array(self.spans or [(0.0, 0.0)]).ravel()
        is_span_end = np.arange(len(self._edges_s)) % 2
        self._cumulative_s = np.cumsum(np.diff(self._edges_s, prepend=0) * is_span_end)

    def measure_ranges(self, start_s: Floats, end_s: Floats) -> list[float]:
        """Return the covered seconds between each `start_s` and the corresponding `end_s`."""
        before_s, after_s = np.interp(np.array([start_s, end_s]), self._edges_s, self._cumulative_s)
        durations_s: list[float] = (after_s - before_s).tolist()
        return durations_s

    def intersect(self, other: "Coverage") -> "Coverage":
        spans, index = [], 0
        for start_s, end_s in self.spans:
            while index < len(other.spans) and other.spans[index][0] < end_s:
                other_start_s, other_end_s = other.spans[index]
                spans.append((max(start_s, other_start_s), min(end_s, other_end_s)))
                if other_end_s > end_s:
                    break
                index += 1
        return Coverage(spans)
