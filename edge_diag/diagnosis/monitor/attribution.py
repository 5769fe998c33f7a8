"""Kernels that find a scored sample's suspect, contributions and expected values."""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis import interface as field
from edge_diag.diagnosis.monitor import step, tables
from edge_diag.diagnosis.monitor.residuals import (
    BASIS,
    EVIDENCE,
    EXCESS,
    FEATURES,
    GRADIENT,
    PRECISION,
    TOLERANCE,
    eliminate_feature,
)
from edge_diag.diagnosis.monitor.scoring import compute_ratio
from edge_diag.diagnosis.monitor.step import BALANCE, RATIOS
from edge_diag.diagnosis.monitor.tables import ModeArrays
from edge_diag.diagnosis.sampling import MISSING
from edge_diag.kernel import kernel_inline, kernel_no_alloc

BAND_SIGMAS: Final = 3.0
RANGE_MARGIN: Final = 0.05
"""An input is reported as extrapolating once it is this fraction of its range outside it."""
SUSPECT_HYSTERESIS: Final = 3.0
"""While no signal is beyond its limit, another needs this many times the suspect's evidence."""


@kernel_inline
def _select_evidence_kind(results: Floats) -> int:
    """Return the statistic, or BALANCE, that identifies the suspect.

    The residual isolates a signal best, so it is used whenever it is beyond its limit.
    """
    ratios, kind = results[RATIOS:], tables.RESIDUAL
    if ratios[tables.RESIDUAL] < 1:
        if results[step.BALANCE_SCORE] > results[step.JOINT_SCORE]:
            return BALANCE
        for other in range(tables.LEVEL, tables.DISTANCE):
            if ratios[other] > ratios[kind]:
                kind = other
    return kind


@kernel_inline
def _rank_variables(
    variables: Floats,
    channels: Floats,
    kind: int,
    values: Floats,
    suspect: float,
    preference: float,
    scratch: Floats,
) -> int:
    """Fill `scratch[EVIDENCE]` from one statistic, and return the variable to blame.

    The evidence of the present `suspect` is multiplied by `preference`.

    Residuals are ranked in standard deviations, which is the likelihood ratio of an offset on each
    signal. Their ratios to the limits would blame whichever related signal has the least noise.
    """
    strongest, max_evidence = 0, -1.0
    for j in range(len(variables)):
        channel = kind * len(variables) + j
        if np.isnan(scratch[FEATURES, j]):
            scratch[EVIDENCE, j] = 0.0
            continue
        if kind == tables.RESIDUAL:
            evidence = values[channel] * channels[tables.CHANNEL_SPREAD, channel]
        else:
            evidence = compute_ratio(channels, kind, channel, values[channel])
        scratch[EVIDENCE, j] = evidence
        size = abs(evidence) * (preference if variables[j, tables.SIGNAL] == suspect else 1)
        if size > max_evidence:
            strongest, max_evidence = j, size
    return strongest


@kernel_inline
def _write_expected_value(
    arrays: ModeArrays, channels: Floats, mode: int, j: int, rank: int, scratch: Floats, out: Floats
) -> None:
    """Write variable `j`'s expected value and band, with `rank` features eliminated.

    A signal that lags, such as a temperature, is expected to be lower while it rises. For any other
    signal its own rate is marginalised, or the expected value would follow each step of a fault.
    """
    variables, modes, precisions = arrays[0], arrays[1], arrays[2]
    row, count, signal_count = variables[j], len(variables), len(out) // 3
    if not row[tables.IS_MODELLED] or np.isnan(scratch[FEATURES, j]):
        return
    gradient, precision, rate = scratch[GRADIENT, j], scratch[PRECISION, j], count + j
    full_precision, coupling = (
        modes[mode, tables.DIAGONAL, j],
        precisions[mode, j * 2 * count + rate],
    )
    if coupling < 0:
        full_precision -= coupling**2 / modes[mode, tables.DIAGONAL, rate]
        if not np.isnan(scratch[FEATURES, rate]):
            for basis in range(BASIS, BASIS + rank):
                coupling -= scratch[basis, j] * scratch[basis, rate]
            gradient -= coupling * scratch[GRADIENT, rate] / scratch[PRECISION, rate]
            precision -= coupling**2 / scratch[PRECISION, rate]
    expected = (
        row[tables.ORIGIN] + (scratch[FEATURES, j] - gradient / precision) * row[tables.SCALE]
    )
    signal, channel = int(row[tables.SIGNAL]), tables.DEVIATION * count + j
    limit = channels[tables.CHANNEL_LIMIT, channel] * channels[tables.CHANNEL_SPREAD, channel]
    band = max(BAND_SIGMAS / np.sqrt(full_precision), limit) + scratch[TOLERANCE, j]
    out[field.EXPECTED * signal_count + signal] = expected
    out[field.BAND * signal_count + signal] = band * row[tables.SCALE]


@kernel_inline
def _eliminate_suspect(
    arrays: ModeArrays, mode: int, suspect: int, rank: int, scratch: Floats
) -> int:
    """Remove the suspect's effect on the other variables, and return the new elimination rank."""
    count, precision = len(arrays[0]), arrays[2][mode]
    eliminate_feature(precision, suspect, rank, 2 * count, scratch)
    for j in range(count):
        if j != suspect:
            correlation = scratch[BASIS + rank, j] / np.sqrt(arrays[1][mode, tables.DIAGONAL, j])
            scratch[EVIDENCE, j] -= scratch[EVIDENCE, suspect] * correlation
    if np.isnan(scratch[FEATURES, count + suspect]):
        return rank + 1
    eliminate_feature(precision, count + suspect, rank + 1, 2 * count, scratch)
    return rank + 2


@kernel_no_alloc
def attribute_deviation(
    mode_arrays: ModeArrays,
    channels: Floats,
    balances: Floats,
    slots: Floats,
    statuses: Floats,
    is_abnormal: bool,
    scratch: Floats,
    values: Floats,
    results: Floats,
    out: Floats,
) -> tuple[int, float]:
    """Update the monitoring fields `out`, except for the score, from what `score_sample` left.

    Returns the reason, `kind·variable count + index` of the variable or balance with the most
    evidence, and that variable's value or that balance's deviation.

    While `is_abnormal`, the other signals' expected values and contributions leave the suspect
    out, so that its fault does not show on every signal related to it.
    """
    variables, kind = mode_arrays[0], _select_evidence_kind(results)
    count, mode, rank = len(variables), int(results[step.MODE]), int(results[step.MISSING_COUNT])
    blocks = out[field.SIGNAL_FIELDS :]
    signal_count = len(blocks) // 3
    contributions = blocks[field.CONTRIBUTION * signal_count :]
    for index in range(len(blocks)):
        blocks[index] = np.nan if index < field.CONTRIBUTION * signal_count else 0.0

    strongest, excluded = 0, -1
    largest_ratio = results[step.BALANCE_SCORE if kind == BALANCE else RATIOS + kind]
    preference = SUSPECT_HYSTERESIS if largest_ratio < 1 else 1.0
    if kind == BALANCE:
        ratios, max_ratio = results[RATIOS + BALANCE :], -1.0
        for b in range(len(balances)):
            signal = balances[b, tables.BALANCE_SIGNAL]
            contributions[int(signal)] += ratios[b] ** 2
            ratio = ratios[b] * (preference if signal == out[field.SUSPECT] else 1)
            if ratio > max_ratio:
                strongest, max_ratio = b, ratio
        suspect = balances[strongest, tables.BALANCE_SIGNAL]
        size = step.get_balance_deviation(balances[strongest], slots)
    else:
        strongest = _rank_variables(
            variables, channels, kind, values, out[field.SUSPECT], preference, scratch
        )
        suspect = variables[strongest, tables.SIGNAL]
        size = slots[int(variables[strongest, tables.SLOT])]
        if is_abnormal and kind == tables.RESIDUAL:
            excluded = strongest
            _write_expected_value(mode_arrays, channels, mode, excluded, rank, scratch, blocks)
            rank = _eliminate_suspect(mode_arrays, mode, excluded, rank, scratch)
        for j in range(count):
            if not np.isnan(scratch[FEATURES, j]):
                contributions[int(variables[j, tables.SIGNAL])] += scratch[EVIDENCE, j] ** 2

    total, is_extrapolating = 1e-300, False
    for index in range(signal_count):
        total += contributions[index]
    for index in range(signal_count):
        contributions[index] = (
            np.nan if statuses[index] == MISSING else contributions[index] / total
        )
    for j in range(count):
        if j != excluded:
            _write_expected_value(mode_arrays, channels, mode, j, rank, scratch, blocks)
        span = variables[j, tables.HIGH] - variables[j, tables.LOW]
        is_extrapolating |= abs(scratch[EXCESS, j]) > RANGE_MARGIN * span
    out[field.SUSPECT] = suspect if is_abnormal else np.nan
    out[field.EXTRAPOLATING] = is_extrapolating
    return kind * count + strongest, size
