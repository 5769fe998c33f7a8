import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.diagnosis.hmm import algorithms
from edge_diag.diagnosis.interface import NO_DIAGNOSIS
from edge_diag.errors import UserError
from tests.support.hmms import (
    enumerate_paths,
    make_hmm,
    make_random_hmm,
    sample_sequence,
    to_hmmlearn,
)


@pytest.mark.parametrize("compiled", [True, False])
def test_decode_matches_enumeration(compiled):
    impossible = 0
    for seed in range(80):
        model = make_random_hmm(seed, 1 + seed % 3, 3, zeros=0.5 * (seed % 2))
        sequence = np.random.default_rng(seed).integers(3, size=1 + seed % 5)
        paths = enumerate_paths(model, sequence)
        total = sum(paths.values())
        if not total:
            impossible += 1
            with pytest.raises(algorithms.ImpossibleSequenceError) as error_info:
                algorithms.decode_sequence(model, sequence, compiled=compiled)
            position = error_info.value.position
            assert not any(enumerate_paths(model, sequence[: position + 1]).values())
            assert position == 0 or any(enumerate_paths(model, sequence[:position]).values())
            continue
        result = algorithms.decode_sequence(model, sequence, compiled=compiled)
        assert math.exp(result.log_probability) == pytest.approx(total)
        assert math.exp(result.log_path_probability) == pytest.approx(max(paths.values()))
        assert paths[tuple(result.path)] == pytest.approx(max(paths.values()))
        next_probabilities = (
            sum(p * model.transition[path[-1]] for path, p in paths.items()) / total
        )
        assert_allclose(result.next_probabilities, next_probabilities)
    assert 5 < impossible < 40


@pytest.mark.parametrize("zeros", [0, 0.5])
@pytest.mark.parametrize("states", [3, 8, 30])
def test_decode_matches_hmmlearn(states, zeros):
    model = make_random_hmm(states, states, 6, zeros)
    sequence, _ = sample_sequence(model, 1500)
    reference, result = to_hmmlearn(model), algorithms.decode_sequence(model, sequence)
    assert result.log_probability == pytest.approx(reference.score(sequence[:, None]), rel=1e-12)
    score, _ = reference.decode(sequence[:, None])
    assert result.log_path_probability == pytest.approx(score, rel=1e-12)
    # Paths can tie exactly, so compare the score instead of the path.
    path = result.path
    steps = [
        model.start[path[:1]],
        model.transition[path[:-1], path[1:]],
        model.emission[path, sequence],
    ]
    assert np.log(np.concatenate(steps)).sum() == pytest.approx(score, rel=1e-12)


@pytest.mark.slow
def test_decode_does_not_underflow_on_ten_million_symbols():
    model = make_hmm([1, 0], [[0.9, 0.1], [0.2, 0.8]], [[0.25, 0.75], [0.25, 0.75]])
    result = algorithms.decode_sequence(model, np.tile([0, 1], 5_000_000))
    emitted = 5e6 * math.log(0.25 * 0.75)
    assert result.log_probability == pytest.approx(emitted, rel=1e-9)
    assert result.log_path_probability == pytest.approx(
        emitted + (1e7 - 1) * math.log(0.9), rel=1e-9
    )
    assert not result.path.any()


@pytest.mark.parametrize("compiled", [True, False])
def test_decode_recovers_state_below_underflow(compiled):
    model = make_hmm([0.5, 0.5], np.eye(2), [[1, 0], [0.1, 0.9]])
    result = algorithms.decode_sequence(model, np.array([0] * 1000 + [1]), compiled=compiled)
    assert result.log_probability == pytest.approx(math.log(0.5 * 0.9) + 1000 * math.log(0.1))
    assert result.path.all()
    assert_array_equal(result.next_probabilities, [0, 1])


def test_forward_matches_hmmlearn_with_diverging_state_scales():
    for seed in range(20):
        rng, model = np.random.default_rng(seed), make_random_hmm(seed, 5, 3)
        upper_triangle = np.triu(model.transition ** rng.choice([1, 60], (5, 5))) + np.eye(5)
        model = make_hmm(
            model.start, upper_triangle / upper_triangle.sum(axis=1, keepdims=True), model.emission
        )
        sequence = rng.integers(3, size=6).repeat(500)
        expected = to_hmmlearn(model, implementation="log").score(sequence[:, None])
        assert algorithms.run_forward(model, sequence)[0] == pytest.approx(expected, rel=1e-12)


def test_forward_matches_hmmlearn_with_zero_and_tiny_probabilities():
    for seed in range(150):
        rng, model = np.random.default_rng(seed), make_random_hmm(seed, 4, 3, 0.3)
        arrays = (model.start, model.transition, model.emission)
        powers = (a * 10.0 ** -rng.choice([0, 0, 3, 70, 150, 280], a.shape) for a in arrays)
        model = make_hmm(*(a / a.sum(axis=-1, keepdims=True) for a in powers))
        sequence = rng.integers(3, size=20).repeat(rng.integers(1, 40, 20))
        expected = to_hmmlearn(model, implementation="log").score(sequence[:, None])
        if expected == -np.inf:
            with pytest.raises(algorithms.ImpossibleSequenceError):
                algorithms.run_forward(model, sequence)
        else:
            assert algorithms.run_forward(model, sequence)[0] == pytest.approx(
                expected, rel=1e-12, abs=1e-9
            )


def test_forward_does_not_underflow_on_tiny_probabilities():
    model = make_hmm([1, 0], [[1, 1e-200], [0, 1]], [[1, 0], [1, 1e-200]])
    assert algorithms.run_forward(model, np.array([0, 1]))[0] == pytest.approx(400 * math.log(0.1))


def test_viterbi_accepts_unnormalized_likelihoods():
    model = make_random_hmm(0, 4, 5)
    sequence, _ = sample_sequence(model, 50)
    start, transition, evidence = model.log_arrays
    path, score = algorithms.find_viterbi_path(start, transition, evidence[sequence] + 3)
    expected, expected_score = algorithms.find_most_likely_path(model, sequence)
    assert_array_equal(path, expected)
    assert score == pytest.approx(expected_score + 150)
    assert len(algorithms.find_viterbi_path(start, transition, np.zeros((0, 4)))[0]) == 0
    with pytest.raises(UserError, match="sample 2"):
        algorithms.find_viterbi_path(start, transition, np.array([[0] * 4, [-np.inf] * 4]))


@pytest.mark.parametrize("states", [2, 20])
def test_viterbi_breaks_ties_by_first_state(states):
    path, _ = algorithms.find_viterbi_path(
        np.zeros(states), np.zeros((states, states)), np.zeros((4, states))
    )
    assert not path.any()


def test_most_probable_successor_excludes_current_state():
    transition = np.array([[0.9, 0.02, 0.08], [0.1, 0.9, 0], [0, 0, 1]])
    assert_array_equal(algorithms.find_most_probable_successors(transition), [2, 0, NO_DIAGNOSIS])


def test_decode_validates_sequence(monkeypatch):
    model = make_random_hmm(0, 2, 2)
    for code in (-1, 2):
        with pytest.raises(ValueError, match="indices"):
            algorithms.decode_sequence(model, np.array([0, code]))
    with pytest.raises(UserError, match="empty"):
        algorithms.decode_sequence(model, np.array([]))
    monkeypatch.setattr(algorithms, "MAX_CELLS", 10)
    with pytest.raises(UserError, match="at most 5 symbols"):
        algorithms.decode_sequence(model, np.zeros(6))
