"""Exact mode A defuzzification: the aggregated set is built as line segments, not sampled."""

import math
from typing import Final

from edge_diag.arrays import Floats
from edge_diag.control.rules.rule_base import Accumulation, DefuzzificationMethod
from edge_diag.kernel import kernel

# Columns of `sets`, the activated sets of one output. The last three are scratch space for the sets
# that are non-zero in the current cell.
TERM, LEVEL, START, SLOPE, CEILING = range(5)
TIE_TOLERANCE: Final = 1e-9  # relative tolerance for equal memberships and areas


@kernel
def _evaluate_set(sets: Floats, k: int, s: float) -> float:
    return min(sets[k, START] + sets[k, SLOPE] * s, sets[k, CEILING])  # type: ignore[no-any-return]


@kernel
def _append_segment(
    segments: Floats, count: int, x0: float, x1: float, y0: float, y1: float
) -> int:
    segments[count, 0], segments[count, 1], segments[count, 2], segments[count, 3] = x0, x1, y0, y1
    return count + 1


@kernel
def aggregate_sets(
    cells: Floats, sets: Floats, scaled: bool, accumulation: int, segments: Floats
) -> int:
    """Fill `segments` with (left, right, left height, right height), and return their count."""
    count = 0
    for c in range(len(cells)):
        set_count = 0
        for k in range(len(sets)):
            column = 2 + 2 * int(sets[k, TERM])
            scale = sets[k, LEVEL] if scaled else 1.0
            start, end = scale * cells[c, column], scale * cells[c, column + 1]
            if start > 0.0 or end > 0.0:
                sets[set_count, START], sets[set_count, SLOPE] = start, end - start
                sets[set_count, CEILING] = 1.0 if scaled else sets[k, LEVEL]
                set_count += 1
        s0 = 0.0 if set_count else 1.0
        while s0 < 1.0:  # every set is linear between two clipping points
            s1 = 1.0
            for k in range(set_count):
                clipped_at = (sets[k, CEILING] - sets[k, START]) / sets[k, SLOPE]
                if s0 < clipped_at < s1:
                    s1 = clipped_at
            x0 = cells[c, 0] + s0 * (cells[c, 1] - cells[c, 0])
            x1 = cells[c, 0] + s1 * (cells[c, 1] - cells[c, 0])
            y0 = y1 = 0.0
            for k in range(set_count):
                if accumulation != Accumulation.MAX:
                    y0, y1 = y0 + _evaluate_set(sets, k, s0), y1 + _evaluate_set(sets, k, s1)
                elif k == 0 or _evaluate_set(sets, k, s0) > y0:
                    y0, y1 = _evaluate_set(sets, k, s0), _evaluate_set(sets, k, s1)
            left, height = x0, y0
            if accumulation == Accumulation.BSUM:
                if (y0 - 1.0) * (y1 - 1.0) < 0.0:
                    left, height = x0 + (x1 - x0) * (1.0 - y0) / (y1 - y0), 1.0
                    count = _append_segment(segments, count, x0, left, min(y0, 1.0), height)
                height, y1 = min(height, 1.0), min(y1, 1.0)
            while accumulation == Accumulation.MAX:  # follow the upper envelope of the sets
                crossing, next0, next1 = 2.0, y0, y1
                for k in range(set_count):
                    z0, z1 = _evaluate_set(sets, k, s0), _evaluate_set(sets, k, s1)
                    if z1 > y1:
                        lead = max(y0 - z0, 0.0)
                        if lead / (lead + z1 - y1) < crossing:
                            crossing, next0, next1 = lead / (lead + z1 - y1), z0, z1
                if crossing > 1.0:
                    break
                x, y = max(x0 + crossing * (x1 - x0), left), y0 + crossing * (y1 - y0)
                count = _append_segment(segments, count, left, x, height, y)
                left, height, y0, y1 = x, y, next0, next1
            count = _append_segment(segments, count, left, x1, height, y1)
            s0 = s1
    return count


@kernel
def _defuzzify_by_area(segments: Floats, method: int) -> float:
    area = moment = 0.0
    for p in range(len(segments)):
        x0, x1, y0, y1 = segments[p, 0], segments[p, 1], segments[p, 2], segments[p, 3]
        area += (x1 - x0) * (y0 + y1) / 2.0
        moment += (x1 - x0) * (x0 * (2.0 * y0 + y1) + x1 * (y0 + 2.0 * y1)) / 6.0
    if method == DefuzzificationMethod.COG:
        return moment / area
    remaining_area = area / 2.0
    for p in range(len(segments)):
        x0, x1, y0, y1 = segments[p, 0], segments[p, 1], segments[p, 2], segments[p, 3]
        segment_area = (x1 - x0) * (y0 + y1) / 2.0
        if segment_area >= remaining_area * (1.0 - TIE_TOLERANCE):
            root = math.sqrt(max(y0 * y0 + 2.0 * remaining_area * (y1 - y0) / (x1 - x0), 0.0))
            return float(x0 + 2.0 * remaining_area / (y0 + root))
        remaining_area -= segment_area
    return math.nan


@kernel
def _defuzzify_by_maxima(segments: Floats, method: int) -> float:
    """Defuzzify by MM, LM or RM. MM weights plateaus by width, and prefers them to peaks."""
    threshold = 0.0
    for p in range(len(segments)):
        threshold = max(threshold, segments[p, 2], segments[p, 3])
    threshold *= 1.0 - TIE_TOLERANCE
    min_width = TIE_TOLERANCE * (segments[-1, 1] - segments[0, 0])
    first, last = math.inf, -math.inf
    width = moment = peak_count = total = 0.0
    for p in range(len(segments)):
        x0, x1 = segments[p, 0], segments[p, 1]
        if min(segments[p, 2], segments[p, 3]) >= threshold:
            width, moment = width + (x1 - x0), moment + (x1 - x0) * (x0 + x1) / 2.0
        for side in range(2):
            x = segments[p, side]
            if segments[p, 2 + side] >= threshold and x > last + min_width:
                first, last, peak_count, total = min(first, x), x, peak_count + 1.0, total + x
    if method == DefuzzificationMethod.MM:
        return moment / width if width > min_width else total / peak_count
    return first if method == DefuzzificationMethod.LM else last


@kernel
def defuzzify_segments(segments: Floats, method: int) -> float:
    if len(segments) == 0:
        return math.nan
    return (
        _defuzzify_by_area(segments, method)
        if method <= DefuzzificationMethod.COA
        else _defuzzify_by_maxima(segments, method)
    )
