"""Set operations on time intervals."""

from collections.abc import Iterable

TimeInterval = tuple[float, float]


def merge_intervals(
    spans: Iterable[TimeInterval], start_s: float, end_s: float
) -> list[TimeInterval]:
    """Return the sorted union of `spans`, clipped to `start_s`..`end_s`.

    Recorded spans can overlap after the wall clock steps back.
    """
    merged: list[TimeInterval] = []
    for span_start_s, span_end_s in sorted(spans):
        span_start_s, span_end_s = max(span_start_s, start_s), min(span_end_s, end_s)
        if span_start_s >= span_end_s:
            continue
        if merged and span_start_s <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], span_end_s))
        else:
            merged.append((span_start_s, span_end_s))
    return merged


def find_uncovered_intervals(
    spans: Iterable[TimeInterval], start_s: float, end_s: float
) -> list[TimeInterval]:
    """Return the parts of `start_s`..`end_s` that `spans` do not cover."""
    edges = [
        start_s,
        *(edge for span in merge_intervals(spans, start_s, end_s) for edge in span),
        end_s,
    ]
    return [
        (gap_start_s, gap_end_s)
        for gap_start_s, gap_end_s in zip(edges[::2], edges[1::2], strict=True)
        if gap_start_s < gap_end_s
    ]
