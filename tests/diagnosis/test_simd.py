"""Batched samples give the same results as single samples."""

import numpy as np
import pytest

from edge_diag.diagnosis.lamda import PackedClasses
from edge_diag.diagnosis.schema import LamdaClass, View
from edge_diag.diagnosis.simd import MAX_LANES, compute_log
from tests.support.diagnosis_models import train_reactor_model
from tests.support.simulated_plants import simulate_reactor


def test_log_matches_numpy():
    rng = np.random.default_rng(0)
    near_one = 1 + rng.choice([-1, 1], 2000) * 10 ** rng.uniform(-16, -0.1, 2000)
    values = [1.0, 0.5**0.5, 2**0.5, *near_one, *10 ** rng.uniform(-300, 300, 2000)]
    np.testing.assert_allclose([compute_log(x) for x in values], np.log(values), rtol=1e-15)
    assert np.isnan(compute_log(np.nan))


@pytest.mark.parametrize("own_axes", [False, True])
@pytest.mark.parametrize("size", [1, 4, 7, 10])
def test_adequacies_are_independent_of_batch_size(size, own_axes):
    rng, names = np.random.default_rng(size), [f"x{i}" for i in range(size + 2)]
    classes = [
        LamdaClass(
            state="s",
            centre=rng.normal(size=size).tolist(),
            spread=[1] * size,
            axes=rng.normal(size=(size, size)).tolist() if own_axes else None,
        )
        for _ in range(3)
    ]
    view = View(
        descriptors=names,
        origin=[0] * len(names),
        scale=[1] * len(names),
        axes=rng.normal(size=(size, len(names))).tolist(),
        connective="clayton",
        classes=classes,
    )
    packed = PackedClasses([view], {name: slot for slot, name in enumerate(names)})
    rows = rng.normal(size=(MAX_LANES + 11, len(names)))
    unbatched = np.concatenate([packed.run(row[None]) for row in rows])
    np.testing.assert_array_equal(packed.run(rows), unbatched)


@pytest.mark.slow
def test_diagnoser_keeps_units_independent_with_more_units_than_lanes():
    model, _ = train_reactor_model()
    rng, rows, units = np.random.default_rng(0), 80, MAX_LANES + 13
    recorded = simulate_reactor(2, episodes=1, length=60).select(model.signals)
    starts = rng.integers(0, len(recorded) - rows, units)
    values = np.stack([recorded[start : start + rows] for start in starts], axis=1)
    values[rng.random((rows, units)) < 0.1] = np.nan
    clock_s = np.cumsum(rng.choice([3.0, 1.0, 15.0, 60.0], rows, p=[0.8, 0.1, 0.08, 0.02]))
    live = model.create_diagnoser(units)
    scans = np.concatenate([live.run(clock_s[[row]], values[[row]]) for row in range(rows)])
    np.testing.assert_array_equal(model.create_diagnoser(units).run(clock_s, values), scans)
    for unit in range(units):
        unbatched = model.create_diagnoser(1).run(clock_s, values[:, [unit]])
        np.testing.assert_array_equal(scans[:, [unit]], unbatched)
