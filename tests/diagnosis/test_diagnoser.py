import numpy as np
import pytest

from edge_diag.diagnosis.interface import (
    CONFIDENCE,
    NEAREST,
    NEXT_STATE,
    NO_DIAGNOSIS,
    PROBABILITIES,
    STATE,
    UNKNOWN,
)
from tests.support.diagnosis_models import make_sump_model, make_sump_rows, train_reactor_model
from tests.support.simulated_plants import simulate_reactor

NORMAL, LEAK = 0, 1
WARMUP = 9  # samples
LEAKING = make_sump_rows([0] * 30 + [0.5] * 30 + [0] * 30)


def diagnose_rows(rows, clock_s=None, model=None):
    clock_s = np.arange(float(len(rows))) if clock_s is None else clock_s
    return (model or make_sump_model()).create_diagnoser(1).run(clock_s, rows[:, None])[:, 0]


def test_fault_is_named_explained_and_cleared():
    out = diagnose_rows(LEAKING)
    assert list(out[[0, 29, 40, 59, 70], STATE]) == [NO_DIAGNOSIS, NORMAL, LEAK, LEAK, NORMAL]
    assert (out[59, NEXT_STATE], out[29, NEXT_STATE]) == (NORMAL, LEAK)
    assert out[59, CONFIDENCE] > 0.99
    np.testing.assert_allclose(out[:, PROBABILITIES:].sum(axis=1), 1)
    reason = make_sump_model().explain(out[59], {"level": "cm"})
    assert reason == "level is falling 0.5 cm/s faster than inflow explains"


def test_hmm_does_not_mask_unknown_state():
    stuck = {"start": [1, 0], "transition": [[1, 0], [0, 1]]}
    model = make_sump_model(hmm=stuck)
    out = diagnose_rows(make_sump_rows([0] * 30 + [-2] * 30 + [0] * 30), model=model)
    assert list(out[[29, 35, 59, 80], STATE]) == [NORMAL, UNKNOWN, UNKNOWN, NORMAL]
    assert (out[:, NEAREST] == NORMAL).all()
    assert "level is rising 2 a second faster" in model.explain(out[59], {})


def test_nic_for_normal_states_yields_to_fault():
    voter, detector = (view.model_dump() for view in make_sump_model().spec.views)
    detector["classes"], losses = (
        detector["classes"][:1],
        [0] * 30 + [0.9] * 30 + [0] * 30 + [-2] * 30,
    )
    for scope, in_leak in (("all", UNKNOWN), ("normal", LEAK)):
        detector["nic"]["applies_to"] = scope
        out = diagnose_rows(make_sump_rows(losses), model=make_sump_model(views=[voter, detector]))
        assert list(out[[29, 59, 89, 119], STATE]) == [NORMAL, in_leak, NORMAL, UNKNOWN]


def test_overgrown_fault_stays_nearest_state():
    views = [view.model_dump() for view in make_sump_model().spec.views]
    for view in views:
        view["classes"].append({"state": "burst", "centre": [-1.5], "spread": [0.1]})
    hmm = {"start": [1, 0, 0], "transition": (np.eye(3) * 0.997 + 0.001).tolist()}
    model = make_sump_model(states=["normal", "leak", "burst"], views=views, hmm=hmm)
    grown = diagnose_rows(make_sump_rows([0.5] * 40 + [30] * 20), model=model)
    fresh = diagnose_rows(make_sump_rows([0] * 40 + [30] * 20), model=model)
    assert list(grown[-1, [STATE, NEAREST]]) == [UNKNOWN, LEAK]
    assert list(fresh[-1, [STATE, NEAREST]]) == [UNKNOWN, 2]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e300])
def test_bad_row_has_no_diagnosis_and_hole_is_bridged(bad):
    rows = LEAKING.copy()
    rows[45:48, 0] = bad
    out = diagnose_rows(rows)
    assert (out[45:48, [STATE, NEAREST, NEXT_STATE]] == NO_DIAGNOSIS).all()
    assert np.isnan(out[45:48, CONFIDENCE]).all()
    assert (out[48:60, STATE] == LEAK).all()


def test_skipped_scans_raise_no_fault():
    rows = np.column_stack([-0.5 * np.arange(60), np.full(60, -0.5)])
    is_retained = np.arange(60) % 7 < 4
    assert (
        diagnose_rows(rows[is_retained], np.arange(60.0)[is_retained])[WARMUP:, STATE] == NORMAL
    ).all()


@pytest.mark.parametrize("jump_s", [7.0, 1e9, -500.0])
def test_filters_restart_after_gap(jump_s):
    rows = make_sump_rows([0] * 60)
    rows[30:, 0] -= 40
    out = diagnose_rows(rows, np.arange(60.0) + jump_s * (np.arange(60) >= 30))
    np.testing.assert_array_equal(out[30:], diagnose_rows(rows[30:]))
    assert (out[30 : 30 + WARMUP, STATE] == NO_DIAGNOSIS).all()
    assert (out[30 + WARMUP :, STATE] == NORMAL).all()


def test_gap_does_not_clear_fault():
    out = diagnose_rows(make_sump_rows([0.5] * 60), np.arange(60.0) + 100 * (np.arange(60) >= 30))
    assert set(out[20:, STATE]) == {LEAK, NO_DIAGNOSIS}
    assert out[-1, STATE] == LEAK


@pytest.mark.parametrize("times", [2, 10])
def test_faster_scans_are_resampled(times):
    clock_s = np.arange(len(LEAKING) * times) / times
    out = diagnose_rows(LEAKING.repeat(times, axis=0), clock_s)
    np.testing.assert_array_equal(out, diagnose_rows(LEAKING).repeat(times, axis=0))


def test_jitter_and_clock_drift_lose_no_sample():
    rows = np.tile(np.diff(LEAKING, axis=0), (20, 1)).cumsum(axis=0)
    clock_s = np.arange(len(rows)) * 1.001 + np.random.default_rng(0).uniform(-0.1, 0.1, len(rows))
    np.testing.assert_array_equal(diagnose_rows(rows, clock_s), diagnose_rows(rows))


@pytest.mark.slow
def test_live_run_equals_batch_across_checkpoint():
    model, _ = train_reactor_model()
    units = [
        simulate_reactor(seed, episodes=1, length=60).select(model.signals)[:500] for seed in (2, 3)
    ]
    units[1][200:203] = np.nan
    clock_s, values = 3.0 * np.arange(500), np.stack(units, axis=1)
    live, rows = model.create_diagnoser(2), []
    for row in range(500):
        if row == 250:
            saved, live = live.state, model.create_diagnoser(2)
            for name, array in live.state.items():
                array[...] = saved[name]
        rows.append(live.run(clock_s[row : row + 1], values[row : row + 1])[0])
    for unit, unit_values in enumerate(units):
        np.testing.assert_array_equal(
            np.array(rows)[:, unit], diagnose_rows(unit_values, clock_s, model)
        )


def test_undefined_formula_gives_no_diagnosis():
    model = make_sump_model(formulas=[{"name": "root", "formula": "sqrt(inflow + 1)"}])
    rows = make_sump_rows([0] * 30)
    rows[20:, 1] = -2
    out = diagnose_rows(rows, model=model)
    assert (out[WARMUP:20, STATE] == NORMAL).all()
    assert (out[23:, NEAREST] == NO_DIAGNOSIS).all()


def test_wrong_value_shape_is_rejected():
    with pytest.raises(ValueError, match="expected"):
        make_sump_model().create_diagnoser(2).run(np.zeros(1), np.zeros((1, 1, 2)))
