"""Hammerstein identification: a valve with friction, followed by a linear process.

The valve has two parameters (Choudhury, 2005). `band` is the change of output that a reversal
needs before the stem moves, and `jump` is the distance that the stem then slips. Backlash is a
band without a jump. Every function expects a process with positive gain.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.kernel import kernel

AUTOREGRESSIVE_ORDER: Final = 3
MAX_DELAY_ROWS: Final = 9
# Fractions of the output's range, and of the band.
BAND_FRACTIONS: Final = np.array([0.1, 0.17, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95, 1.05])
JUMP_FRACTIONS: Final = np.array([0.0, 0.2, 0.45, 0.7, 1.0])


@dataclass(frozen=True)
class ValveFit:
    """The best valve. Each `_gain` is the logarithm of a ratio of residual sums of squares."""

    band: float
    jump: float
    prediction_band: float  # the best band by each criterion alone
    simulation_band: float
    prediction_gain: float  # against a linear valve, one row ahead
    nested_gain: float  # against a linear model that has every delay at once
    simulation_gain: float  # against a linear valve, simulated from the output alone
    simulation_fit: float  # the fraction of variance that this simulation explains


@kernel
def simulate_valves(output: Floats, bands: Floats, jumps: Floats) -> Floats:
    """Return `position[valve, row]`. A stem slips when |output - position| > (band + jump) / 2."""
    positions = np.empty((len(bands), len(output)))
    for valve in range(len(bands)):
        static_friction = (bands[valve] + jumps[valve]) / 2
        kinetic_friction = (bands[valve] - jumps[valve]) / 2
        position = 0.0
        for row in range(len(output)):
            force = output[row] - position
            if force > static_friction:
                position = output[row] - kinetic_friction
            elif force < -static_friction:
                position = output[row] + kinetic_friction
            positions[valve, row] = position
    return positions


def fit_valve(measurement: Floats, output: Floats, period_rows: float) -> ValveFit:
    """Search a grid of bands and jumps. Valve 0 of the grid is linear."""
    output = output - np.median(output[: int(2 * period_rows)])
    bands = np.repeat(
        BAND_FRACTIONS * measure_cycle_range(output, period_rows), len(JUMP_FRACTIONS)
    )
    jumps = np.append(0.0, bands * np.tile(JUMP_FRACTIONS, len(BAND_FRACTIONS)))
    bands = np.append(0.0, bands)
    positions = simulate_valves(output, bands, jumps)
    residuals, nested_residuals = _compute_prediction_residuals(measurement, positions)
    prediction, nested = residuals.min(axis=0), nested_residuals.min(axis=0)
    simulation = _compute_simulation_residuals(measurement, positions, period_rows)
    best = 1 + np.argmin((prediction**2 * simulation)[1:])
    return ValveFit(
        float(bands[best]),
        float(jumps[best]),
        float(bands[np.argmin(prediction)]),
        float(bands[np.argmin(simulation)]),
        float(np.log(prediction[0] / prediction[1:].min())),
        float(-np.log(nested[1:].min())),
        float(np.log(simulation[0] / simulation[1:].min())),
        float(1 - simulation[1:].min()),
    )


def estimate_delay_rows(measurement: Floats, output: Floats) -> int:
    """Return the delay of the linear model that predicts `measurement` best; at least 1."""
    residuals, _ = _compute_prediction_residuals(measurement, (output - output.mean())[None])
    return 1 + int(np.argmin(residuals))


def measure_cycle_range(values: Floats, period_rows: float) -> float:
    """Return the median peak-to-peak range of `values` over blocks of 1.5 periods."""
    length = min(len(values), int(1.5 * period_rows))
    blocks = values[: len(values) // length * length].reshape(-1, length)
    return float(np.median(np.ptp(blocks, axis=1)) or np.ptp(values))


def _compute_prediction_residuals(measurement: Floats, positions: Floats) -> tuple[Floats, Floats]:
    """Return the relative ARX residuals `[delay, valve]` without and with all lags of valve 0."""
    first = MAX_DELAY_ROWS + 1
    target = measurement[first:]
    lagged = [positions[:, first - lag : -lag] for lag in range(1, first + 1)]
    regressors = [np.ones(len(target))]
    regressors += [measurement[first - lag : -lag] for lag in range(1, AUTOREGRESSIVE_ORDER + 1)]
    basis = np.linalg.qr(np.column_stack(regressors + [values[0] for values in lagged]))[0]
    projections = np.array([values @ basis for values in lagged])
    squares = np.array([np.einsum("vt,vt->v", values, values) for values in lagged])
    products = np.array([np.einsum("vt,vt->v", *lagged[lag : lag + 2]) for lag in range(first - 1)])

    def solve_residuals(column_count: int) -> Floats:
        columns, projected = basis[:, :column_count], projections[..., :column_count]
        innovation = target - columns @ (target @ columns)
        moments = np.array([values @ innovation for values in lagged])
        variance = squares * (1 + 1e-9) + 1e-12 - (projected**2).sum(axis=2)
        covariance = products - (projected[:-1] * projected[1:]).sum(axis=2)
        determinant = variance[:-1] * variance[1:] - covariance**2
        near = (variance[1:] * moments[:-1] - covariance * moments[1:]) / determinant
        far = (variance[:-1] * moments[1:] - covariance * moments[:-1]) / determinant
        explained = (near * moments[:-1] + far * moments[1:]) / (innovation @ innovation + 1e-12)
        return np.asarray(np.clip(1 - np.where(near + far > 0, explained, 0), 1e-3, 1))

    return solve_residuals(len(regressors)), solve_residuals(basis.shape[1])


def _compute_simulation_residuals(
    measurement: Floats, positions: Floats, period_rows: float
) -> Floats:
    """Return each valve's least relative output error over first-order processes with delay.

    The fit is in the frequency domain, weighted to exclude drift and to emphasise the harmonics.
    """
    row_count = 1 << (len(measurement) - 2).bit_length()
    harmonic = np.fft.rfftfreq(row_count) * period_rows
    is_used = (harmonic > 0.4) & (harmonic < 8)
    harmonic = harmonic[is_used]
    transforms = np.fft.rfft(np.diff(np.vstack([measurement, positions])), row_count)[:, is_used]
    transforms /= np.sqrt(harmonic)
    target, inputs = transforms[0], transforms[1:]
    laplace = 2j * np.pi * harmonic
    lags = 1 / (1 + np.array([0, 0.02, 0.05, 0.1, 0.25, 0.6, 10])[:, None] * laplace)
    delays = np.exp(-np.linspace(0, 0.25, 11)[:, None] * laplace)
    responses = (lags[:, None] * delays * target.conj()).reshape(-1, len(harmonic))
    moments = (inputs @ responses.T).real.reshape(len(inputs), len(lags), -1).max(axis=2)
    energy = np.abs(inputs) ** 2 @ (np.abs(lags) ** 2).T * np.sum(np.abs(target) ** 2)
    explained = np.maximum(moments, 0) ** 2 / (energy + 1e-12)
    return np.asarray(np.maximum(1 - explained.max(axis=1), 1e-3))
