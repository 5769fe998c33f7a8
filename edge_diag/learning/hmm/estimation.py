"""Estimation of a discrete HMM, by counting labelled symbols or by Baum–Welch."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.hmm.algorithms import (
    DiscreteHmm,
    ImpossibleSequenceError,
    SymbolSequence,
    fill_alpha,
)
from edge_diag.diagnosis.hmm.kernels import MIN_SCALED_PROBABILITY
from edge_diag.errors import UserError
from edge_diag.learning.hmm.expected_counts import accumulate_counts, accumulate_log_counts

_RANDOM_STARTS = 8
_TRIAL_ITERATIONS = 25


class BaumWelchResult(NamedTuple):
    hmm: DiscreteHmm
    log_probabilities: list[float]
    """The total log-probability of all sequences before each iteration."""
    converged: bool


def fit_by_counting(
    initial: DiscreteHmm, sequences: Sequence[SymbolSequence], pseudocount: float = 0.0
) -> DiscreteHmm:
    """Estimate by relative frequencies. A row without observations is copied from `initial`.

    `pseudocount` is added to the count of every event with a non-zero probability in `initial`.
    """
    state_count, symbol_count = initial.emission.shape
    start_counts = np.zeros(state_count)
    transition_counts = np.zeros(state_count * state_count)
    emission_counts = np.zeros(state_count * symbol_count)
    for sequence in sequences:
        if sequence.states is None:
            continue
        is_labelled = sequence.states >= 0
        if is_labelled[0]:
            start_counts[sequence.states[0]] += 1
        transitions = sequence.states[:-1] * state_count + sequence.states[1:]
        transitions = transitions[is_labelled[:-1] & is_labelled[1:]]
        emissions = (sequence.states * symbol_count + sequence.symbols)[is_labelled]
        transition_counts += np.bincount(transitions, minlength=len(transition_counts))
        emission_counts += np.bincount(emissions, minlength=len(emission_counts))
    if not emission_counts.any():
        raise UserError(
            "Counting needs the true states, and no symbol has one. Add a `state` column, or use "
            "--method baum-welch."
        )
    return _normalize_counts(
        initial,
        start_counts,
        transition_counts.reshape(state_count, -1),
        emission_counts.reshape(state_count, -1),
        pseudocount,
    )


def describe_unobserved(
    initial: DiscreteHmm, counted: DiscreteHmm, sequences: Sequence[SymbolSequence]
) -> list[str]:
    """Return notes on the states and events of `counted` that `sequences` never show."""
    notes = []
    # the last element absorbs unknown states (index -1)
    observed_states = np.zeros(len(counted.states) + 1, np.bool_)
    for sequence in sequences:
        if sequence.states is not None:
            observed_states[sequence.states] = True
    if missing := [
        state
        for state, is_observed in zip(counted.states, observed_states, strict=False)
        if not is_observed
    ]:
        notes.append(f"No symbol is labelled {', '.join(missing)}: those rows are unchanged.")
    if unlabelled_count := sum(
        len(sequence.symbols) if sequence.states is None else (sequence.states < 0).sum()
        for sequence in sequences
    ):
        notes.append(f"Symbols skipped for having no state: {unlabelled_count:,}.")
    if any(
        ((old > 0) & (new == 0)).any()
        for old, new in zip(initial.arrays, counted.arrays, strict=True)
    ):
        notes.append(
            "Events that the files never show now have probability zero. "
            "If they are only rare, fit with --pseudocount 1."
        )
    return notes


def fit_by_baum_welch(
    initial: DiscreteHmm,
    sequences: Sequence[SymbolSequence],
    *,
    iterations: int = 200,
    tolerance: float = 1e-7,
    pseudocount: float = 0.0,
    on_iteration: Callable[[], None] = lambda: None,
) -> BaumWelchResult:
    """Iterate from `initial` until the log-probability changes by under `tolerance` per symbol.

    Zeros in `initial` stay zero, which preserves the model's structure.
    """
    symbol_arrays = [initial.validate_sequence(sequence.symbols) for sequence in sequences]
    sample_count = sum(map(len, symbol_arrays))
    state_count, symbol_count = initial.emission.shape
    alpha_buffer = np.empty((max(map(len, symbol_arrays)), state_count))
    model, history = initial, list[float]()
    for _ in range(iterations):
        counts = (
            np.zeros(state_count),
            np.zeros((state_count, state_count)),
            np.zeros((symbol_count, state_count)),
        )
        total = 0.0
        for sequence, symbol_array in zip(sequences, symbol_arrays, strict=True):
            alpha = alpha_buffer[: len(symbol_array)]
            try:
                log_probability, in_logs = fill_alpha(model, symbol_array, alpha)
            except ImpossibleSequenceError as error:
                raise UserError(f"{sequence.source}: {error}") from None
            total += log_probability
            if in_logs:
                accumulate_log_counts(model.log_arrays[1], symbol_array, alpha, *counts)
            else:
                accumulate_counts(model.arrays[1], symbol_array, alpha, *counts)
        start_counts, transition_counts, emission_counts = counts
        model = _normalize_counts(
            model, start_counts, transition_counts, emission_counts.T, pseudocount
        )
        history.append(total)
        on_iteration()
        if len(history) > 1 and abs(history[-1] - history[-2]) < tolerance * sample_count:
            return BaumWelchResult(model, history, True)
    return BaumWelchResult(model, history, False)


def is_symmetric(initial: DiscreteHmm) -> bool:
    """Return whether all states are interchangeable, a symmetry that Baum–Welch cannot break."""
    state_count = len(initial.states)
    diagonal = np.eye(state_count, dtype=np.bool_)
    parts = (
        initial.emission,
        initial.start,
        initial.transition[diagonal],
        initial.transition[~diagonal],
    )
    return state_count > 1 and all((part == part[0]).all() for part in parts)


def select_random_start(
    template: DiscreteHmm, sequences: Sequence[SymbolSequence], seed: int
) -> DiscreteHmm:
    """Return the best of several briefly fitted random models with the names of `template`."""
    rng = np.random.default_rng(seed)
    state_count, symbol_count = template.emission.shape
    trials = []
    for attempt in range(_RANDOM_STARTS):
        persistence = 0.9 * (attempt % 2)  # plant states are usually persistent
        random_transition = rng.dirichlet([2] * state_count, state_count)
        transition = persistence * np.eye(state_count) + (1 - persistence) * random_transition
        initial = replace(
            template, transition=transition, emission=rng.dirichlet([2] * symbol_count, state_count)
        )
        trials.append(fit_by_baum_welch(initial, sequences, iterations=_TRIAL_ITERATIONS))
    return max(trials, key=lambda fit: fit.log_probabilities[-1]).hmm


def _normalize_counts(
    previous: DiscreteHmm,
    start_counts: Floats,
    transition_counts: Floats,
    emission_counts: Floats,
    pseudocount: float,
) -> DiscreteHmm:
    def normalize_rows(counts: Floats, fallback: Floats) -> Floats:
        has_counts = counts.any(axis=-1, keepdims=True)
        counts = counts + pseudocount * (fallback > 0)
        total = counts.sum(axis=-1, keepdims=True)
        result: Floats = np.divide(counts, total, fallback.copy(), where=has_counts)
        # Negligible probabilities would only force the slower extended recursion.
        result[result < MIN_SCALED_PROBABILITY] = 0.0
        return result

    return replace(
        previous,
        start=normalize_rows(start_counts, previous.start),
        transition=normalize_rows(transition_counts, previous.transition),
        emission=normalize_rows(emission_counts, previous.emission),
    )
