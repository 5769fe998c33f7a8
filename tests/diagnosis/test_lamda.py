"""The LAMDA kernel compared with reference formulas."""

import numpy as np
import pytest
from scipy.stats import multivariate_t

from edge_diag.diagnosis.lamda import PackedClasses
from edge_diag.diagnosis.schema import LamdaClass, View

RNG = np.random.default_rng(0)
ROWS = np.column_stack([RNG.uniform(-1, 11, (40, 3)), RNG.integers(0, 2, 40)])
CENTRES, SPREADS = RNG.uniform(0.1, 0.9, (2, 3)), RNG.uniform(0.3, 1, (2, 3))
FREQUENCIES = np.array([[0.9, 0.1], [0.3, 0.7]])


def compute_log_gads(view, rows=ROWS):
    return PackedClasses([view], {"a": 0, "b": 1, "c": 2, "word": 3}).run(rows)


def make_view(has_qualitative=False, own_axes=None, **options):
    classes = [
        LamdaClass(
            state="s",
            centre=CENTRES[n].tolist(),
            spread=SPREADS[n].tolist(),
            axes=own_axes,
            frequencies=[FREQUENCIES[n].tolist()] * has_qualitative,
        )
        for n in range(2)
    ]
    scaling = {"origin": [0] * 3, "scale": [10] * 3, "qualitative": ["word"] * has_qualitative}
    return View(descriptors=["a", "b", "c"], classes=classes, **scaling, **options)


@pytest.mark.parametrize("has_qualitative", [False, True])
@pytest.mark.parametrize("exigency", [1.0, 0.7, 0.0])
@pytest.mark.parametrize("connective", ["product", "minmax", "lukasiewicz", "three_pi"])
@pytest.mark.parametrize("mad", ["binomial", "gaussian", "student"])
def test_adequacy_matches_reference_formulas(mad, connective, exigency, has_qualitative):
    x = ROWS[:, None, :3] / 10
    z, unit = (x - CENTRES) / SPREADS, x.clip(0, 1)
    mads = {
        "binomial": CENTRES**unit * (1 - CENTRES) ** (1 - unit),
        "gaussian": np.exp(-(z**2) / 2),
        "student": (1 + z**2 / 8) ** -4.5,
    }[mad]
    if has_qualitative:
        mads = np.dstack([mads, FREQUENCIES.T[ROWS[:, 3].astype(int)]])
    product, complement, total = mads.prod(2), (1 - mads).prod(2), mads.sum(2)
    t_norm, t_conorm = {
        "product": (product, 1 - complement),
        "minmax": (mads.min(2), mads.max(2)),
        "lukasiewicz": (np.maximum(total - mads.shape[2] + 1, 0), np.minimum(total, 1)),
        "three_pi": (product / (product + complement),) * 2,
    }[connective]
    view = make_view(
        has_qualitative, mad=mad, connective=connective, exigency=exigency, density=False
    )
    expected = exigency * t_norm + (1 - exigency) * t_conorm
    np.testing.assert_allclose(np.exp(compute_log_gads(view)), expected, atol=1e-12)


def test_clayton_equals_multivariate_student_density_on_rotated_axes():
    shared, class_axes = RNG.normal(size=(3, 3)), np.linalg.qr(RNG.normal(size=(3, 3)))[0]
    gads = compute_log_gads(
        make_view(own_axes=class_axes.tolist(), axes=shared.tolist(), connective="clayton")
    )
    y = ROWS[:, :3] / 10 @ shared.T
    shapes = [class_axes.T @ np.diag(spread**2) @ class_axes for spread in SPREADS]
    densities = [multivariate_t(c, s, df=8).logpdf(y) for c, s in zip(CENTRES, shapes, strict=True)]
    assert np.ptp(gads - np.transpose(densities)) < 1e-9


@pytest.mark.parametrize("connective", ["product", "minmax", "lukasiewicz", "three_pi"])
def test_adequacy_is_finite_for_outliers_and_unknown_modalities(connective):
    rows = np.array([[1e30, -1e30, 1e30, 7.0], [0, 0, 0, -3.0]])
    assert np.isfinite(compute_log_gads(make_view(True, connective=connective), rows)).all()
