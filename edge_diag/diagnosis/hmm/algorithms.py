"""Algorithms for discrete HMMs: sequence probability, most likely path and next state."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.hmm import kernels
from edge_diag.diagnosis.interface import NO_DIAGNOSIS
from edge_diag.errors import UserError

MAX_CELLS = 250_000_000
"""The maximum of samples × states in a sequence: 0.5 GB to decode, 2 GB to fit."""
MAX_INTERPRETED_WORK = 100_000
"""Below this many samples × states², Python finishes before numba would have loaded."""

_Recursion = Callable[..., tuple[int, float]]


class ImpossibleSequenceError(UserError):
    """No state path produces the samples up to and including the zero-based `position`."""

    def __init__(self, position: int, symbol: str | None = None) -> None:
        location = (
            f"sample {position + 1}" if symbol is None else f"symbol {position + 1}, {symbol},"
        )
        super().__init__(
            "This sequence is impossible under the model: no state that can be reached at "
            f"{location} emits it. Check the sequence, or replace a zero in the model by a small "
            "probability."
        )
        self.position = position


@dataclass(frozen=True, eq=False)
class DiscreteHmm:
    """A discrete first-order HMM. Each row of probabilities sums to one."""

    states: tuple[str, ...]
    symbols: tuple[str, ...]
    start: Floats  # [state]
    transition: Floats  # [from, to]
    emission: Floats  # [state, symbol]

    @cached_property
    def arrays(self) -> tuple[Floats, Floats, Floats]:
        """`start`, `transition` and `evidence[symbol, state]`, in the layout of the kernels."""
        return (
            _as_contiguous(self.start),
            _as_contiguous(self.transition),
            _as_contiguous(self.emission.T),
        )

    @cached_property
    def log_arrays(self) -> tuple[Floats, ...]:
        with np.errstate(divide="ignore"):
            return tuple(np.log(array) for array in self.arrays)

    @cached_property
    def can_scale(self) -> bool:
        return not any(
            ((array > 0) & (array < kernels.MIN_SCALED_PROBABILITY)).any() for array in self.arrays
        )

    def validate_sequence(self, sequence: Ints) -> Ints:
        """Return `sequence` as contiguous int64 symbol indices. The kernels do not check bounds."""
        sequence = np.ascontiguousarray(sequence, np.int64)
        if sequence.ndim != 1 or not len(sequence):
            raise UserError("The sequence is empty. Give at least one symbol.")
        if len(sequence) * len(self.states) > MAX_CELLS:
            raise UserError(
                f"With {len(self.states)} states a sequence can have at most "
                f"{MAX_CELLS // len(self.states):,} symbols. Split it over several files."
            )
        # a negative index wraps around
        if sequence.view(np.uint64).max() >= len(self.symbols):
            raise ValueError(f"symbol indices must be from 0 to {len(self.symbols) - 1}")
        return sequence


class SymbolSequence(NamedTuple):
    """One contiguous sequence of symbol indices."""

    source: str
    symbols: Ints
    states: Ints | None = None
    """The true state indices, negative where unknown."""


class Decoding(NamedTuple):
    path: Ints
    log_path_probability: float
    """The joint log-probability of the path and the sequence."""
    log_probability: float
    next_probabilities: Floats
    """The probability of each state one step after the last symbol, given all symbols."""

    @property
    def next_state(self) -> int:
        return int(self.next_probabilities.argmax())


def run_forward(
    model: DiscreteHmm, sequence: Ints, *, compiled: bool = True
) -> tuple[float, Floats]:
    """Return the log-probability of `sequence`, and the state probabilities at its end."""
    alpha = np.empty((1, len(model.states)))
    log_probability, in_logs = fill_alpha(
        model, model.validate_sequence(sequence), alpha, compiled=compiled
    )
    final_belief = np.exp(alpha[0]) if in_logs else alpha[0]
    return log_probability, final_belief / final_belief.sum()


def fill_alpha(
    model: DiscreteHmm, sequence: Ints, alpha: Floats, *, compiled: bool = True
) -> tuple[float, bool]:
    """Fill `alpha` for a validated `sequence`.

    Return the log-probability of `sequence`, and whether `alpha` holds logarithms.
    """
    valid_count, log_probability = kernels.OUT_OF_RANGE, 0.0
    if model.can_scale:
        scaled = _select_implementation(kernels.run_scaled_forward, compiled)
        valid_count, log_probability = scaled(*model.arrays, sequence, alpha)
    if in_logs := valid_count == kernels.OUT_OF_RANGE:
        extended = _select_implementation(kernels.run_extended_forward, compiled)
        valid_count, log_probability = extended(*model.log_arrays, model.arrays[2], sequence, alpha)
    if valid_count < len(sequence):
        raise ImpossibleSequenceError(valid_count, model.symbols[sequence[valid_count]])
    return log_probability, in_logs


def find_most_likely_path(
    model: DiscreteHmm, sequence: Ints, *, compiled: bool = True
) -> tuple[Ints, float]:
    """Return the Viterbi path of `sequence`, and its joint log-probability with `sequence`."""
    sequence = model.validate_sequence(sequence)
    path = np.empty(len(sequence), np.int64)
    valid_count, score = _select_implementation(kernels.run_viterbi, compiled)(
        *model.log_arrays, sequence, path
    )
    if valid_count < len(sequence):
        raise ImpossibleSequenceError(valid_count, model.symbols[sequence[valid_count]])
    return path, score


def decode_sequence(model: DiscreteHmm, sequence: Ints, *, compiled: bool = True) -> Decoding:
    """Run forward and Viterbi on `sequence`. `compiled=False` avoids loading numba."""
    log_probability, final_belief = run_forward(model, sequence, compiled=compiled)
    path, score = find_most_likely_path(model, sequence, compiled=compiled)
    return Decoding(path, score, log_probability, final_belief @ model.transition)


def find_viterbi_path(
    log_start: Floats, log_transition: Floats, log_likelihood: Floats
) -> tuple[Ints, float]:
    """Return the best path for `log_likelihood[time, state]`, and its score. −inf is allowed."""
    sample_count, state_count = log_likelihood.shape
    if (
        log_start.shape != (state_count,)
        or log_transition.shape != (state_count, state_count)
        or state_count > 2**16
    ):
        raise ValueError(
            f"log_start {log_start.shape} and log_transition {log_transition.shape} must match "
            f"the {state_count} states of log_likelihood (at most 65,536)"
        )
    path = np.empty(sample_count, np.int64)
    if not sample_count:
        return path, 0.0
    arrays = (
        _as_contiguous(log_start),
        _as_contiguous(log_transition),
        _as_contiguous(log_likelihood),
    )
    valid_count, score = kernels.run_viterbi(*arrays, np.arange(sample_count), path)
    if valid_count < sample_count:
        raise ImpossibleSequenceError(valid_count)
    return path, score


def find_most_probable_successors(transition: Floats) -> Ints:
    """Return each state's most probable different successor, or NO_DIAGNOSIS if it has none."""
    leaving = transition * (1 - np.eye(len(transition)))
    return np.where(leaving.any(axis=1), leaving.argmax(axis=1), NO_DIAGNOSIS)


def _as_contiguous(array: Floats) -> Floats:
    return np.ascontiguousarray(array, np.float64)


def _select_implementation(recursion: _Recursion, compiled: bool) -> _Recursion:
    return recursion if compiled else cast(Any, recursion).py_func
