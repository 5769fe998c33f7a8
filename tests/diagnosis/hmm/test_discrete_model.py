from math import nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.diagnosis import interface as field
from edge_diag.diagnosis.hmm.algorithms import find_most_likely_path, run_forward
from edge_diag.diagnosis.hmm.discrete_model import parse_discrete_model
from edge_diag.diagnosis.loader import load_model
from edge_diag.errors import UserError
from edge_diag_sim.aluminium_cell import AluminiumCells
from tests.support.hmms import ANODE_MODEL

TEXT = """
states = ["good", "worn"]
symbols = ["calm", "loud", "bang"]
start = [0.9, 0.1]
transition = [[0.9, 0.1], [0.3, 0.7]]
emission = [[0.8, 0.2, 0], [0.3, 0.7, 0]]
[live]
period_s = 10
signals = ["noise"]
normal = ["good"]
symbols = {bang = "noise > 90", loud = "noise > 5", calm = "noise >= 0"}
"""
MODEL = parse_discrete_model(TEXT)


def diagnose_noise(noise, clock_s=None, model=MODEL):
    clock_s = 10.0 * np.arange(len(noise)) if clock_s is None else np.array(clock_s)
    return model.create_diagnoser(1).run(clock_s, np.array(noise)[:, None, None])[:, 0]


def test_filter_matches_forward_algorithm_with_jitter():
    rng = np.random.default_rng(0)
    symbols = rng.integers(2, size=40)
    out = diagnose_noise(10 * symbols, 10 * np.arange(40) + rng.uniform(0, 2, 40))
    expected = np.array([run_forward(MODEL.hmm, symbols[: t + 1])[1] for t in range(40)])
    assert_allclose(out[:, field.PROBABILITIES :], expected)
    assert_allclose(out[:, field.CONFIDENCE], expected.max(axis=1))
    assert_array_equal(out[:, field.STATE], expected.argmax(axis=1))
    assert_array_equal(out[:, field.NEXT_STATE], expected.argmin(axis=1))


def test_filter_steps_once_per_period_with_faster_scans():
    noise = np.random.default_rng(1).uniform(0, 10, 200)
    fast = diagnose_noise(noise, 1.7e9 + np.arange(200))[:, field.PROBABILITIES :]
    assert_array_equal(
        fast, diagnose_noise(noise[::10])[:, field.PROBABILITIES :].repeat(10, axis=0)
    )


def test_bad_value_gives_no_diagnosis_and_advances_time():
    out = diagnose_noise([9, 9, nan, 9])
    assert_array_equal(out[2, [field.STATE, field.NEAREST, field.NEXT_STATE]], field.NO_DIAGNOSIS)
    assert "bad" in MODEL.explain(out[2], {})
    belief = (
        out[1, field.PROBABILITIES :] @ MODEL.hmm.transition @ MODEL.hmm.transition * [0.2, 0.7]
    )
    assert_allclose(out[3, field.PROBABILITIES :], belief / belief.sum())


def test_gap_restarts_filter():
    assert_array_equal(diagnose_noise([9, 9, 9, 0], [0, 10, 20, 100])[3], diagnose_noise([0])[0])
    assert_array_equal(diagnose_noise([9, 9, 9, *[nan] * 6, 0])[-1], diagnose_noise([0])[0])


@pytest.mark.parametrize(("noise", "message"), [(99, "impossible"), (-1, "none of the")])
def test_unexplained_symbol_gives_unknown(noise, message):
    out = diagnose_noise([0, noise, 0])
    assert_array_equal(out[:, field.STATE], [0, field.UNKNOWN, 0])
    assert_array_equal(out[:, field.NEAREST], 0)
    assert message in MODEL.explain(out[1], {})


def test_filter_recovers_from_forbidden_transition():
    text = TEXT.replace("[0.3, 0.7]]", "[0, 1]]").replace(
        "[0.8, 0.2, 0], [0.3, 0.7, 0]", "[1, 0, 0], [0, 1, 0]"
    )
    out = diagnose_noise([0, 9, 0, 0], model=parse_discrete_model(text))
    assert_array_equal(out[:, field.STATE], [0, 1, field.UNKNOWN, 0])


def test_offline_diagnosis_is_viterbi_path_of_each_sequence():
    symbols = np.random.default_rng(2).integers(2, size=(2, 40))
    noise = np.concatenate([10 * symbols[0], [nan] * 7, 10 * symbols[1], [99]]).repeat(2)
    clock_s = 5.0 * np.arange(len(noise))
    first, second = (find_most_likely_path(MODEL.hmm, part)[0] for part in symbols)
    expected = np.repeat([*first, *[field.NO_DIAGNOSIS] * 7, *second, field.UNKNOWN], 2)
    assert_array_equal(MODEL.diagnose_offline(clock_s, noise[:, None])[:, field.STATE], expected)
    assert (diagnose_noise(noise, clock_s)[:, field.STATE] != expected).any()
    assert MODEL.diagnose_offline(np.zeros(1), np.array([[nan]]))[0, 0] == field.NO_DIAGNOSIS


def test_explanation_names_symbol_and_emission():
    assert (
        MODEL.explain(diagnose_noise([9, 9])[1], {})
        == "loud is seen (noise > 5), as it is 70 % of the time in worn"
    )


def test_check_period_requires_integer_ratio():
    for period_s in (0.1, 1, 5, 10, 10.5):
        MODEL.check_period(period_s)
    for period_s in (7, 20):
        with pytest.raises(UserError, match="every 10 s"):
            MODEL.check_period(period_s)


def test_model_without_live_table_is_rejected():
    with pytest.raises(UserError, match=r"no \[live\]"):
        parse_discrete_model(TEXT.partition("[live]")[0])


def test_shipped_model_tracks_simulated_cell():
    model, recording = load_model(ANODE_MODEL), AluminiumCells(seed=5).record(48)
    out = model.create_diagnoser(1).run(recording.time_s, recording.values[:, None])[:, 0]
    predicted = np.array(model.states)[out[:, field.STATE].astype(int)]
    expected = np.array(recording.states)[recording.labels]
    effect = expected != "normal"
    assert (predicted[~effect] == "normal").all()
    assert np.diff(predicted == "normal").sum() == np.diff(effect).sum() > 10
    assert (predicted == expected)[effect].mean() > 0.7


def test_diagnosis_is_independent_of_batching_and_checkpoints():
    model = load_model(ANODE_MODEL)
    values = np.stack([AluminiumCells(seed=seed).record(0.05).values for seed in range(3)], axis=1)
    values[90:92, 1, 0] = nan
    clock_s = np.arange(float(len(values)))
    batch_result = model.create_diagnoser(3).run(clock_s, values)
    saved = {}
    for t in range(len(values)):
        diagnoser = model.create_diagnoser(1)
        for name, array in saved.items():
            diagnoser.state[name][...] = array
        assert_array_equal(
            diagnoser.run(clock_s[t : t + 1], values[t : t + 1, 1:2])[0, 0], batch_result[t, 1]
        )
        saved = diagnoser.state
