"""The E-step kernels of Baum–Welch."""

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.kernel import kernel


@kernel
def accumulate_counts(
    transition: Floats,
    sequence: Ints,
    alpha: Floats,
    start_counts: Floats,
    transition_counts: Floats,
    emission_counts: Floats,
) -> None:
    """Accumulate expected counts in a backward pass without β, which needs no scaling.

    ξ_t(i, j) = α_t(i)·a_ij·γ_{t+1}(j) / Σ_k α_t(k)·a_kj, and γ_t(i) = Σ_j ξ_t(i, j).
    """
    state_count, last = len(start_counts), len(sequence) - 1
    gamma, ratio, incoming = np.empty(state_count), np.empty(state_count), transition.T.copy()
    total = 0.0
    for j in range(state_count):
        total += alpha[last, j]
    for j in range(state_count):
        gamma[j] = alpha[last, j] / total
        emission_counts[sequence[last], j] += gamma[j]
    for t in range(last - 1, -1, -1):
        if state_count <= 6:  # too few states to benefit from SIMD
            for j in range(state_count):
                inflow = 0.0
                for i in range(state_count):
                    inflow += alpha[t, i] * incoming[j, i]
                ratio[j] = gamma[j] / inflow if inflow else 0.0
            for i in range(state_count):
                weight, total = alpha[t, i], 0.0
                for j in range(state_count):
                    xi = weight * transition[i, j] * ratio[j]
                    transition_counts[i, j] += xi
                    total += xi
                gamma[i] = total
                emission_counts[sequence[t], i] += total
            continue
        ratio[:] = 0.0
        for i in range(state_count):
            weight = alpha[t, i]
            for j in range(state_count):
                ratio[j] += weight * transition[i, j]
        for j in range(state_count):
            ratio[j], gamma[j] = gamma[j] / ratio[j] if ratio[j] else 0.0, 0.0
        for i in range(state_count):
            weight, state_ratio = alpha[t, i], ratio[i]
            for j in range(state_count):
                transition_counts[i, j] += weight * transition[i, j] * ratio[j]
            for j in range(state_count):
                gamma[j] += incoming[i, j] * state_ratio
        for i in range(state_count):
            gamma[i] *= alpha[t, i]
            emission_counts[sequence[t], i] += gamma[i]
    for i in range(state_count):
        start_counts[i] += gamma[i]


@kernel
def accumulate_log_counts(
    transition: Floats,
    sequence: Ints,
    alpha: Floats,
    start_counts: Floats,
    transition_counts: Floats,
    emission_counts: Floats,
) -> None:
    """`accumulate_counts` for `transition` and `alpha` in logarithms."""
    state_count, last = len(start_counts), len(sequence) - 1
    gamma, previous_gamma, weights = (
        np.empty(state_count),
        np.empty(state_count),
        np.empty(state_count),
    )
    total = 0.0
    for j in range(state_count):
        gamma[j] = np.exp(alpha[last, j])
        total += gamma[j]
    for j in range(state_count):
        gamma[j] /= total
        emission_counts[sequence[last], j] += gamma[j]
    for t in range(last - 1, -1, -1):
        previous_gamma[:] = 0.0
        for j in range(state_count):
            if gamma[j] == 0:
                continue
            peak, total = -np.inf, 0.0
            for i in range(state_count):
                weights[i] = alpha[t, i] + transition[i, j]
                peak = max(peak, weights[i])
            for i in range(state_count):
                weights[i] = np.exp(weights[i] - peak) if weights[i] > peak - 200 else 0.0
                total += weights[i]
            for i in range(state_count):
                xi = gamma[j] * weights[i] / total
                transition_counts[i, j] += xi
                previous_gamma[i] += xi
        for i in range(state_count):
            gamma[i] = previous_gamma[i]
            emission_counts[sequence[t], i] += gamma[i]
    for i in range(state_count):
        start_counts[i] += gamma[i]
