import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.diagnosis.hmm.algorithms import SymbolSequence, run_forward
from edge_diag.errors import UserError
from edge_diag.learning.hmm.estimation import (
    describe_unobserved,
    fit_by_baum_welch,
    fit_by_counting,
    is_symmetric,
    select_random_start,
)
from tests.support.hmms import make_hmm, make_random_hmm, sample_sequence, to_hmmlearn

STICKY = make_hmm([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
LABELLED = [
    SymbolSequence("a", np.array([0, 0, 1, 1, 0]), np.array([0, 0, 1, -1, 0])),
    SymbolSequence("b", np.array([1, 1]), np.array([1, 0])),
]


def test_counting_skips_transitions_across_sequences_and_unlabelled_symbols():
    initial = make_random_hmm(0, 3, 2)
    model = fit_by_counting(initial, LABELLED)
    assert_array_equal(model.start, [0.5, 0.5, 0])
    assert_array_equal(model.transition, [[0.5, 0.5, 0], [1, 0, 0], initial.transition[2]])
    assert_array_equal(model.emission, [[0.75, 0.25], [0, 1], initial.emission[2]])
    notes = " ".join(describe_unobserved(initial, model, LABELLED))
    assert all(fragment in notes for fragment in ("labelled s2", "no state: 1", "--pseudocount"))


def test_counting_adds_pseudocount():
    model = fit_by_counting(make_random_hmm(0, 3, 2), LABELLED, pseudocount=1)
    assert_allclose(model.transition[:2], [[0.4, 0.4, 0.2], [0.5, 0.25, 0.25]])


def test_counting_requires_states():
    with pytest.raises(UserError, match="true states"):
        fit_by_counting(STICKY, [SymbolSequence("a", np.array([0]))])


def assert_matches_hmmlearn(initial, sequences):
    fit = fit_by_baum_welch(
        initial, [SymbolSequence("", s) for s in sequences], iterations=5, tolerance=0
    )
    reference = to_hmmlearn(initial, n_iter=5, tol=-np.inf)
    reference.fit(np.concatenate(sequences)[:, None], list(map(len, sequences)))
    assert_allclose(fit.log_probabilities, list(reference.monitor_.history), rtol=1e-10)
    assert_allclose(fit.hmm.start, reference.startprob_, atol=1e-8)
    assert_allclose(fit.hmm.transition, reference.transmat_, atol=1e-8)
    assert_allclose(fit.hmm.emission, reference.emissionprob_, atol=1e-8)


@pytest.mark.parametrize("states", [2, 5, 9])
def test_baum_welch_matches_hmmlearn(states):
    sequences = [sample_sequence(STICKY, length, seed=length)[0] for length in (300, 1, 2, 500)]
    assert_matches_hmmlearn(make_random_hmm(states, states, 3), sequences)


def test_baum_welch_matches_hmmlearn_on_left_to_right_model():
    initial = make_hmm([1, 0], [[0.99, 0.01], [0, 1]], [[0.9, 0.1], [0.1, 0.9]])
    assert_matches_hmmlearn(initial, [np.repeat([1, 0, 1], [600, 1500, 900])])


def test_baum_welch_keeps_zeros_and_unreachable_rows():
    initial = make_hmm([1, 0], [[1, 0], [0.5, 0.5]], [[0.5, 0.5], [0.3, 0.7]])
    fit = fit_by_baum_welch(initial, [SymbolSequence("", np.array([0, 0, 0, 1]))], pseudocount=0.5)
    assert fit.converged
    assert_array_equal(fit.hmm.transition, initial.transition)
    assert_allclose(fit.hmm.emission, [[0.7, 0.3], [0.3, 0.7]])


def test_baum_welch_recovers_model_from_random_start():
    sequences = [SymbolSequence("", sample_sequence(STICKY, 5000)[0])]
    uniform = make_hmm([0.5, 0.5], [[0.5, 0.5]] * 2, [[1 / 3] * 3] * 2)
    assert is_symmetric(uniform)
    assert not is_symmetric(STICKY)
    fit = fit_by_baum_welch(select_random_start(uniform, sequences, seed=0), sequences)
    assert (np.diff(fit.log_probabilities) > -1e-9).all()
    assert fit.log_probabilities[-1] > run_forward(STICKY, sequences[0].symbols)[0]
    assert_allclose(fit.hmm.emission[fit.hmm.emission[:, 2].argsort()], STICKY.emission, atol=0.04)


def test_baum_welch_reports_impossible_sequence():
    with pytest.raises(UserError, match=r"night\.txt: .* symbol 2, o1,"):
        fit_by_baum_welch(
            make_hmm([1], [[1]], [[1, 0]]), [SymbolSequence("night.txt", np.array([0, 1]))]
        )
