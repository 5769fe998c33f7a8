"""SIMD helpers: a kernel's innermost loop runs over several samples in vector instructions.

A lane is one sample of one unit. Every lane goes through the same sums in the same order, so its
result does not depend on how many others there are. Indices are unsigned wherever a loop should
vectorise: a signed one is first tested for being negative.
"""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel_inline

MAX_LANES: Final = 120  # a power of two would map a lane's values to one cache set
_MIN_LANES = 8
_MAX_LANE_FLOATS = 512  # more would not fit in the CPU cache

_ONE, _ROOT_HALF = (int(np.float64(x).view(np.int64)) for x in (1.0, 0.5**0.5))
_LOG_2 = float(np.log(2))


def select_lane_count(sample_count: int, floats_per_lane: int) -> int:
    """Return the lane count for `sample_count` samples that each need `floats_per_lane` floats.

    With one lane the innermost loop runs over classes and axes, which suits a large model.
    """
    return (
        min(sample_count, MAX_LANES)
        if sample_count >= _MIN_LANES and floats_per_lane <= _MAX_LANE_FLOATS
        else 1
    )


@kernel_inline
def compute_log(x: float) -> float:
    """Return the logarithm of a positive, normal `x`. A call to libm would prevent vectorisation.

    With x = 2^k·m and m within √2 of 1, log x = k·log 2 + 2·artanh((m − 1)/(m + 1)).
    """
    bits = np.float64(x).view(np.int64)
    k = np.int32(np.uint64(bits + (_ONE - _ROOT_HALF)) >> np.uint64(52)) - 1023
    m = np.int64(bits - (np.int64(k) << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    t = s * s
    series = 2 / 13 + t * (2 / 15 + t * (2 / 17 + t * (2 / 19)))
    series = 2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9 + t * (2 / 11 + t * series)))))
    return float(np.int32(k) * _LOG_2 + s * series + (x - x))  # NaN stays NaN


@kernel_inline
def add_projection(matrix: Floats, x: Floats, n: int, y: Floats, m: int, lanes: int) -> None:
    """Add to `y[m, lane]` the product of `x[n, lane]` and `matrix[n, m]`."""
    if lanes == 1:
        _accumulate_rows(y, m, x, 1, matrix, n)
        return
    for j in range(m):
        _accumulate_rows(y[j * lanes :], lanes, matrix[j:], m, x, n)


@kernel_inline
def _accumulate_rows(
    sums: Floats, size: int, weights: Floats, step: int, rows: Floats, n: int
) -> None:
    """Add `weights[i·step]·rows[i, :size]` for each i in turn, four in one pass where it can."""
    for i in range(0, n - 3, 4):
        p, q = weights[i * step], weights[(i + 1) * step]
        r, s = weights[(i + 2) * step], weights[(i + 3) * step]
        a, b = rows[i * size :], rows[(i + 1) * size :]
        c, d = rows[(i + 2) * size :], rows[(i + 3) * size :]
        for k in range(np.uint64(size)):
            sums[k] = sums[k] + p * a[k] + q * b[k] + r * c[k] + s * d[k]
    for i in range(n - n % 4, n):
        p, a = weights[i * step], rows[i * size :]
        for k in range(np.uint64(size)):
            sums[k] += p * a[k]


@kernel_inline
def broadcast_to_lanes(values: Floats, count: int, out: Floats, lanes: int) -> None:
    """Broadcast `values[i]` to `out[i, lane]` for each i below `count`."""
    if lanes == 1:
        for i in range(np.uint64(count)):
            out[i] = values[i]
        return
    for j in range(count):
        value, row = values[j], out[j * lanes :]
        for lane in range(np.uint64(lanes)):
            row[lane] = value
