"""The forward and Viterbi recursions.

They also run as plain Python, so that a command can decode a short sequence without numba.
`evidence[rows[t], state]` is the likelihood of sample t. The first return value is the number of
samples that the model can produce, which is `len(rows)` unless the sequence is impossible.
"""

import math

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.kernel import kernel

MIN_SCALED_PROBABILITY = 1e-60
"""`run_scaled_forward` requires every non-zero probability to be at least this."""
OUT_OF_RANGE = -1

_RESCALE_BELOW = 1e-20
_MIN_ALPHA = 1e-130  # cannot underflow when multiplied by two model probabilities
_MAX_MANTISSA = 1e80
_INITIAL_MANTISSA = 1e65  # mantissas mostly decrease, so they start high
_LOG_INITIAL_MANTISSA = math.log(_INITIAL_MANTISSA)
# A scaled transition is clipped to exp(±this), which avoids underflow and overflow. Its product
# with a mantissa is still negligible or out of range, as it is without clipping.
_MAX_LOG_RATIO = 450.0
_MIN_RATIO = math.exp(-_MAX_LOG_RATIO)


@kernel
def run_scaled_forward(
    start: Floats, transition: Floats, evidence: Floats, rows: Ints, alpha: Floats
) -> tuple[int, float]:
    """Compute α_t(j) = b_j(t)·Σ_i α_{t−1}(i)·a_ij up to a factor, and the log-probability.

    `alpha` has one row per sample, or a single row that receives the last sample. Return
    OUT_OF_RANGE if a state approaches underflow, because later samples may rule out all others.
    """
    state_count = len(start)
    predicted = start.copy()
    row_stride = 1 if len(alpha) > 1 else 0
    log_scale, total = 0.0, 1.0
    for t in range(len(rows)):
        alpha_row, row = t * row_stride, rows[t]
        total, near_underflow = 0.0, False
        for j in range(state_count):
            near_underflow |= 0 < predicted[j] < _MIN_ALPHA
            alpha[alpha_row, j] = predicted[j] * evidence[row, j]
            total += alpha[alpha_row, j]
        if near_underflow:
            return OUT_OF_RANGE, 0.0
        if total < _RESCALE_BELOW:
            if total == 0:
                return t, -math.inf
            for j in range(state_count):
                alpha[alpha_row, j] /= total
            log_scale, total = log_scale + math.log(total), 1.0
        if state_count <= 6:  # too few states to benefit from SIMD
            for j in range(state_count):
                inflow = 0.0
                for i in range(state_count):
                    inflow += alpha[alpha_row, i] * transition[i, j]
                predicted[j] = inflow
        else:
            predicted[:] = 0.0
            for i in range(state_count):
                weight = alpha[alpha_row, i]
                for j in range(state_count):
                    predicted[j] += weight * transition[i, j]
    return len(rows), log_scale + math.log(total)


@kernel
def run_extended_forward(
    log_start: Floats, log_transition: Floats, log_evidence: Floats, evidence: Floats,
    rows: Ints, alpha: Floats,
) -> tuple[int, float]:  # fmt: skip
    """Run the forward recursion with one scale per state, and store log α in `alpha`.

    α(j) = mantissa_j·exp(scale_j). A step that would take a mantissa out of range is computed in
    logarithms, and resets `scale` and `scaled_transition`.
    """
    state_count = len(log_start)
    mantissa, scale, scaled_transition = (
        np.zeros(state_count),
        np.zeros(state_count),
        np.zeros((state_count, state_count)),
    )
    next_mantissa, log_alpha = np.empty(state_count), np.empty(state_count)
    log_scale, alpha_row = 0.0, 0
    for t in range(len(rows)):
        row, total, in_range = rows[t], 0.0, True
        if state_count <= 6:  # too few states to benefit from SIMD
            for j in range(state_count):
                inflow = 0.0
                for i in range(state_count):
                    inflow += mantissa[i] * scaled_transition[i, j]
                next_mantissa[j] = inflow
        else:
            for j in range(state_count):
                next_mantissa[j] = mantissa[0] * scaled_transition[0, j]
            for i in range(1, state_count):
                weight = mantissa[i]
                for j in range(state_count):
                    next_mantissa[j] += weight * scaled_transition[i, j]
        for j in range(state_count):
            inflow, likelihood = next_mantissa[j], evidence[row, j]
            next_mantissa[j] = term = inflow * likelihood
            in_range &= (inflow < _MAX_MANTISSA) & (
                (term > 1 / _MAX_MANTISSA) | (min(inflow, likelihood) == 0)
            )
            total += term
        if in_range and total:
            for j in range(state_count):
                mantissa[j] = next_mantissa[j]
        else:
            for i in range(state_count):
                log_alpha[i] = math.log(mantissa[i]) + scale[i] if mantissa[i] else -math.inf
            max_log = -math.inf
            for j in range(state_count):
                peak, total = -math.inf if t else log_start[j], 0.0 if t else 1.0
                for i in range(state_count):
                    peak = max(peak, log_alpha[i] + log_transition[i, j])
                for i in range(state_count):
                    # smaller terms are negligible
                    if log_alpha[i] + log_transition[i, j] > peak - 50:
                        total += math.exp(log_alpha[i] + log_transition[i, j] - peak)
                mantissa[j], scale[j] = (
                    0.0,
                    peak - _LOG_INITIAL_MANTISSA if peak > -math.inf else scale[j],
                )
                if peak + log_evidence[row, j] > -math.inf:
                    mantissa[j], scale[j] = (
                        total * _INITIAL_MANTISSA,
                        peak + log_evidence[row, j] - _LOG_INITIAL_MANTISSA,
                    )
                    max_log = max(max_log, scale[j])
            if max_log == -math.inf:
                return t, max_log
            log_scale += max_log
            for j in range(state_count):
                scale[j] -= max_log
            for j in range(state_count):
                for i in range(state_count):
                    log_ratio = log_transition[i, j] + (scale[i] - scale[j])
                    if log_ratio > -math.inf:
                        scaled_transition[i, j] = (
                            math.exp(min(log_ratio, _MAX_LOG_RATIO))
                            if log_ratio > -_MAX_LOG_RATIO
                            else _MIN_RATIO
                        )
        if len(alpha) > 1 or t == len(rows) - 1:
            alpha_row = min(t, len(alpha) - 1)
            for j in range(state_count):
                alpha[alpha_row, j] = math.log(mantissa[j]) + scale[j] if mantissa[j] else -math.inf
    max_log, total = -math.inf, 0.0
    for j in range(state_count):
        max_log = max(max_log, alpha[alpha_row, j])
    for j in range(state_count):
        alpha[alpha_row, j] -= max_log
        total += math.exp(alpha[alpha_row, j])
    return len(rows), log_scale + max_log + math.log(total)


@kernel
def run_viterbi(
    start: Floats, transition: Floats, evidence: Floats, rows: Ints, path: Ints
) -> tuple[int, float]:
    """δ_t(j) = b_j(t) + max_i (δ_{t−1}(i) + a_ij), in logarithms. The first state wins a tie."""
    sample_count, state_count = len(rows), len(start)
    backpointers = np.empty((sample_count, state_count), np.uint16)
    predicted, delta = start.copy(), np.empty(state_count)
    origin = np.empty(state_count, np.int64)
    for t in range(sample_count):
        peak = -math.inf
        for j in range(state_count):
            delta[j] = predicted[j] + evidence[rows[t], j]
            peak = max(peak, delta[j])
        if peak == -math.inf:
            return t, peak
        if state_count <= 12:  # too few states to benefit from SIMD
            for j in range(state_count):
                best, source = delta[0] + transition[0, j], 0
                for i in range(1, state_count):
                    score = delta[i] + transition[i, j]
                    source = i if score > best else source
                    best = max(best, score)
                predicted[j], backpointers[t, j] = best, source
        else:
            predicted[:], origin[:] = -math.inf, 0
            for i in range(state_count):
                path_score = delta[i]
                for j in range(state_count):
                    score, best = path_score + transition[i, j], predicted[j]
                    origin[j] = i if score > best else origin[j]
                    predicted[j] = max(best, score)
            for j in range(state_count):
                backpointers[t, j] = origin[j]
    last = 0
    for j in range(state_count):
        if delta[j] > delta[last]:
            last = j
    path[sample_count - 1] = last
    for t in range(sample_count - 2, -1, -1):
        path[t] = backpointers[t, path[t + 1]]
    return sample_count, float(delta[last])
