"""The initial estimate of the baseline samples, for recordings with no normal labels.

Normal operation is assumed to be the most frequent behaviour. A relation between signals that holds
closely for half of the samples then describes normal operation, and faults are its outliers.
"""

import numpy as np
from scipy.ndimage import label, uniform_filter1d

from edge_diag.arrays import Bools, Floats
from edge_diag.learning.training.dataset import TrainingSamples

_MAX_BLOCKS, _RUN_BLOCKS = 3_000, 30
_MAX_RELATIONS = 40
_START_COUNT, _STEP_COUNT = 10, 8
_MAX_RELATIVE_RMS = 0.1  # of a usable relation's residual, relative to the signal's spread
_BASELINE_FRACTION = 0.4  # of the samples


def estimate_baseline(samples: TrainingSamples, min_samples: int) -> Bools:
    """Return a mask of the samples that best satisfy the robustly fitted relations."""
    columns, sample_count = samples.columns, len(samples.samples_since_start)
    block_size = max(1, min_samples // 3)
    blocks = samples.values[: sample_count // block_size * block_size].reshape(
        -1, block_size, len(columns.inputs)
    )
    steps = np.diff(samples.values, axis=0, prepend=samples.values[:1])[: len(blocks) * block_size]
    window = np.hanning(block_size + 2)[1:-1]
    levels, rates = (
        _standardize_columns(window @ x.reshape(blocks.shape)) for x in (blocks, steps)
    )
    # Exclude set points: they differ from their measurement in every transient, with or without a
    # fault.
    is_varying = (steps != 0).mean(axis=0) > 0.05
    signal_columns = np.flatnonzero(is_varying[: len(columns.signals)])[:_MAX_RELATIONS]
    formula_columns = [
        index for index in np.flatnonzero(is_varying) if index >= len(columns.signals)
    ]

    ones = np.ones((len(levels), 1))
    fits = [_fit_trimmed_regression(ones, levels[:, index]) for index in formula_columns]
    for index in signal_columns if len(levels) > 6 * len(signal_columns) else ():
        other_levels = levels[:, signal_columns[signal_columns != index]]
        fits.append(
            _fit_trimmed_regression(
                np.hstack([ones, other_levels, rates[:, signal_columns]]), levels[:, index]
            )
        )
    scaled_residuals = [
        residuals / rms
        for index, (rms, residuals) in enumerate(fits)
        if index < len(formula_columns) or rms < _MAX_RELATIVE_RMS
    ]
    if not scaled_residuals:
        scaled_residuals = [
            residuals / rms
            for rms, residuals in (_fit_trimmed_regression(ones, x) for x in levels.T)
        ]
    outlier_scores = uniform_filter1d(
        np.log1p((np.array(scaled_residuals) / 5) ** 2).sum(axis=0), 5
    )
    is_baseline = outlier_scores <= np.quantile(outlier_scores, _BASELINE_FRACTION)
    return fill_short_gaps(
        is_baseline[np.minimum(np.arange(sample_count) // block_size, len(is_baseline) - 1)],
        min_samples,
    )


def fill_short_gaps(is_baseline: Bools, min_samples: int) -> Bools:
    """Return `is_baseline` with short gaps filled, because fitting a balance needs transients."""
    gap_numbers, _ = label(~is_baseline)
    lengths = np.bincount(gap_numbers)[gap_numbers]
    if is_baseline.all():
        return is_baseline
    return np.asarray(
        is_baseline | (lengths < min(5 * min_samples, np.median(lengths[~is_baseline]) / 3))
    )


def _standardize_columns(x: Floats) -> Floats:
    return np.asarray((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-30))


def _fit_trimmed_regression(design: Floats, y: Floats) -> tuple[float, Floats]:
    """Fit least trimmed squares on half of the blocks; return their RMS error and all residuals."""
    # A long recording is fitted on evenly spaced runs of blocks.
    is_selected = np.arange(len(y)) // _RUN_BLOCKS % (len(y) // _MAX_BLOCKS + 1) == 0
    x, target = design[is_selected], y[is_selected]
    rng, best_fit = np.random.default_rng(0), (np.inf, np.zeros(x.shape[1]))
    ridge = 1e-5 * len(x) * np.eye(x.shape[1])
    for start in range(_START_COUNT):
        # Start from contiguous intervals, so that some start contains only normal operation.
        is_inlier = (rng.random(60) < (0.25 if start else 1))[np.arange(len(x)) * 60 // len(x)]
        for _ in range(_STEP_COUNT):
            weights = np.linalg.solve(
                x[is_inlier].T @ x[is_inlier] + ridge, x[is_inlier].T @ target[is_inlier]
            )
            squares = (target - x @ weights) ** 2
            smoothed_squares = uniform_filter1d(squares, 3)
            is_inlier = smoothed_squares <= np.median(smoothed_squares)
        rms = float(np.sqrt(np.mean(squares[is_inlier]))) + 1e-9
        best_fit = min(best_fit, (rms, weights.astype(np.float64)), key=lambda fit: fit[0])
    return best_fit[0], y - design @ best_fit[1]
