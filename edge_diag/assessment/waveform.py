"""Scale-free features of the shape of a cycle.

Stiction makes the stem move in steps. A self-regulating process then has a rectangular measurement
and a triangular output, and an integrating one has a triangular measurement. Linear causes give
sinusoids or Gaussian signals.
"""

import numpy as np

from edge_diag.arrays import Floats

_EPSILON = 1e-12


def compute_waveform_features(values: Floats, period_rows: float) -> dict[str, float]:
    """Return features of `values` that depend on neither its sign, its scale nor its drift."""
    row_count = len(values)
    values = values - np.linspace(values[0], values[-1], row_count)
    size = 1 << (2 * row_count - 1).bit_length()
    transform = np.fft.rfft(np.append(values, -values[::-1]), size)
    harmonic = np.fft.rfftfreq(size) * period_rows
    transform *= (1 - np.exp(-((harmonic / 0.4) ** 4))) * np.exp(-((harmonic / 8) ** 2))
    fundamental_filter = np.exp(-((harmonic / 1.7) ** 8))
    cycle = np.fft.irfft(transform)[:row_count]
    fundamental = np.fft.ifft(2 * transform * fundamental_filter, size)[:row_count]
    overtones = cycle - fundamental.real
    cycle_rms, overtone_rms = cycle.std() + _EPSILON, overtones.std() + _EPSILON
    phasor = np.exp(-1j * np.angle(fundamental))
    # The real part is positive for a triangular wave and negative for a rectangular one.
    third_harmonic = np.mean(overtones * phasor**3) / overtone_rms
    slope = np.diff(cycle)
    slope /= slope.std() + _EPSILON
    envelope = np.abs(fundamental)
    return {
        "form_factor": _compute_form_factor(cycle),
        "slope_form_factor": _compute_form_factor(slope),
        "curvature_form_factor": _compute_form_factor(np.diff(slope)),
        "overtone_ratio": float(overtone_rms / cycle_rms),
        "second_harmonic": float(abs(np.mean(overtones * phasor**2)) / overtone_rms),
        "third_harmonic_real": float(third_harmonic.real),
        "third_harmonic_imaginary": float(third_harmonic.imag),
        "time_asymmetry": float(
            np.mean(np.tanh((cycle[1:] + cycle[:-1]) / cycle_rms) * slope * np.abs(slope))
        ),
        "envelope_variation": float(envelope.std() / (envelope.mean() + _EPSILON)),
    }


def _compute_form_factor(values: Floats) -> float:
    """Return mean(|x|) / rms(x): 1 for a rectangular wave, 0.8 for noise, near 0 for pulses."""
    return float(np.abs(values).mean() / (np.sqrt(np.mean(values**2)) + _EPSILON))
