import numpy as np
from scipy.signal import lfilter

from edge_diag.diagnosis import schema
from edge_diag.diagnosis.descriptors import DescriptorProgram

X, Y = np.random.default_rng(0).normal(size=(2, 50))


def compute_values(descriptor, ages=None):
    program = DescriptorProgram(["x", "y"], [descriptor], {})
    return program.run(np.column_stack([X, Y]), np.arange(50) if ages is None else ages)[:, 2]


def compute_exponential_mean(x, samples, start):
    return start + lfilter([1 / samples], [1, 1 / samples - 1], x - start)


def test_descriptors_match_reference_formulas():
    common_fields = {"name": "d", "source": "x"}
    for descriptor, expected in [
        (schema.Smooth(**common_fields, samples=4, start=2.0), compute_exponential_mean(X, 4, 2)),
        (schema.Previous(**common_fields), np.append(X[0], X[:-1])),
        (schema.Change(**common_fields), np.diff(X, prepend=X[0])),
        (schema.Difference(**common_fields, subtrahend="y"), X - Y),
        (schema.Clip(**common_fields, low=-1, high=0.5, origin=0.2), X.clip(-1, 0.5) - 0.2),
        (schema.Root(**common_fields), np.sign(X) * abs(X) ** 0.5),
        (
            schema.Activity(**common_fields, samples=5, start=1, offset=0.1),
            np.log(0.1 + compute_exponential_mean(abs(X), 5, 1)),
        ),
        (
            schema.Balance(**common_fields, terms=[(2, []), (3, ["y"]), (-1, ["x", "y", "y"])]),
            X - 2 - 3 * Y + X * Y**2,
        ),
    ]:
        np.testing.assert_allclose(compute_values(descriptor), expected, atol=1e-12)


def test_smooth_resets_at_restart_without_start_value():
    smooth = compute_values(schema.Smooth(name="d", source="x", samples=10), np.arange(50) % 25)
    np.testing.assert_allclose(smooth[25:35], np.cumsum(X[25:35]) / np.arange(1, 11))
