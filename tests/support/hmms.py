"""Discrete HMMs for tests, and two reference implementations: enumeration and hmmlearn."""

from itertools import product
from pathlib import Path

import numpy as np
from hmmlearn.hmm import CategoricalHMM

from edge_diag.diagnosis.hmm.algorithms import DiscreteHmm

ANODE_MODEL = Path(__file__).parents[2] / "config" / "anode_effect.hmm.toml"


def make_hmm(start, transition, emission):
    """Return a model with the states s0, s1, ... and the symbols o0, o1, ..."""
    states = tuple(f"s{n}" for n in range(len(start)))
    symbols = tuple(f"o{n}" for n in range(len(emission[0])))
    return DiscreteHmm(
        states, symbols, *(np.array(a, float) for a in (start, transition, emission))
    )


def make_random_hmm(seed, state_count, symbol_count, zeros=0.0):
    rng = np.random.default_rng(seed)

    def make_rows(count, width):
        weights = rng.dirichlet([1] * width, count)
        weights *= (rng.random(weights.shape) >= zeros) | (weights == weights.max(1)[:, None])
        return weights / weights.sum(axis=1, keepdims=True)

    return make_hmm(
        make_rows(1, state_count)[0],
        make_rows(state_count, state_count),
        make_rows(state_count, symbol_count),
    )


def to_hmmlearn(model, **options):
    states, symbols = model.emission.shape
    reference = CategoricalHMM(states, n_features=symbols, init_params="", **options)
    reference.startprob_, reference.transmat_ = model.start.copy(), model.transition.copy()
    reference.emissionprob_ = model.emission.copy()
    return reference


def sample_sequence(model, length, seed=0):
    """Return sampled symbols and the states that emitted them."""
    symbols, states = to_hmmlearn(model).sample(length, random_state=seed)
    return symbols[:, 0], states


def enumerate_paths(model, sequence):
    """Return the joint probability of each state path and `sequence`."""
    return {
        path: model.start[path[0]]
        * model.transition[path[:-1], path[1:]].prod()
        * model.emission[path, sequence].prod()
        for path in product(range(len(model.states)), repeat=len(sequence))
    }
