"""Rounding of derived diagnosis values, whose low-order bits are noise and do not compress.

Every result is a multiple of a power of two, so rounding is exact and the same on every CPU.
"""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.history.column_layout import (
    ANOMALY_SCORE,
    BAND_SUFFIX,
    CONFIDENCE,
    CONTRIBUTION_SUFFIX,
    EXPECTED_SUFFIX,
    TemplateColumns,
)

SCORE_MANTISSA_BITS: Final = 10  # relative error below 0.1 %
BAND_MANTISSA_BITS: Final = 7  # relative error below 0.8 %
EXPECTED_BITS_PER_BAND: Final = 6  # error of at most 1/64 of the band's half-width
CONTRIBUTION_STEP: Final = 1 / 128

_FLOAT64_MANTISSA_BITS: Final = 52


def round_diagnosis_columns(group: TemplateColumns, block: Floats) -> None:
    """Round the diagnosis columns of `block[..., column]` in place, to their stored precision."""
    confidence = block[..., group.columns[CONFIDENCE].value]
    confidence[...] = confidence.astype(np.float32)
    # Truncation keeps a score on its side of the alarm threshold, which is a power of two.
    score = block[..., group.columns[ANOMALY_SCORE].value]
    score[...] = _truncate_mantissa(score, SCORE_MANTISSA_BITS)
    if not (signals := group.modelled_signals):
        return
    expected_indices, band_indices, contribution_indices = (
        [group.columns[signal + suffix].value for signal in signals]
        for suffix in (EXPECTED_SUFFIX, BAND_SUFFIX, CONTRIBUTION_SUFFIX)
    )
    band = _truncate_mantissa(block[..., band_indices], BAND_MANTISSA_BITS)
    block[..., band_indices] = band
    block[..., expected_indices] = _round_to_band(block[..., expected_indices], band)
    steps = np.rint(block[..., contribution_indices] / CONTRIBUTION_STEP)
    block[..., contribution_indices] = steps * CONTRIBUTION_STEP


def _truncate_mantissa(values: Floats, bit_count: int) -> Floats:
    mask = np.int64(-1 << (_FLOAT64_MANTISSA_BITS - bit_count))
    return (values.view(np.int64) & mask).view(np.float64)


def _round_to_band(expected: Floats, band: Floats) -> Floats:
    """Round to a step proportional to `band`, because a signal's offset can dwarf its variation."""
    with np.errstate(all="ignore"):
        step = np.ldexp(1.0, np.frexp(band)[1] - EXPECTED_BITS_PER_BAND)
        rounded = np.rint(expected / step) * step
    return np.where((band > 0) & np.isfinite(band) & np.isfinite(rounded), rounded, expected)
