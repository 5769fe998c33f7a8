"""Choice of the estimation method for a discrete HMM, and the summary of the fit."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from edge_diag.common.progress import ProgressCallback, start_stage
from edge_diag.diagnosis.hmm.algorithms import DiscreteHmm, SymbolSequence
from edge_diag.diagnosis.hmm.toml_format import HmmFile
from edge_diag.learning.hmm.estimation import (
    describe_unobserved,
    fit_by_baum_welch,
    fit_by_counting,
    is_symmetric,
    select_random_start,
)


class HmmFit(NamedTuple):
    hmm: DiscreteHmm
    summary: str
    notes: list[str]


def fit_hmm(
    hmm_file: HmmFile,
    sequences: Sequence[SymbolSequence],
    method: str | None = None,
    *,
    pseudocount: float | None = None,
    iterations: int = 500,
    seed: int = 0,
    progress: ProgressCallback | None = None,
) -> HmmFit:
    """Fit the probabilities of `hmm_file` to `sequences`.

    `method` is "counting" or "baum-welch"; the default is counting if any sequence has states.
    `pseudocount` defaults to 1 for a model with a `[live]` table, so that an event absent from
    `sequences` does not become impossible in service, and to 0 otherwise.
    """
    if pseudocount is None:
        pseudocount = 1.0 if hmm_file.live else 0.0
    initial = hmm_file.hmm
    true_states = [sequence.states for sequence in sequences if sequence.states is not None]
    if method == "counting" or (method is None and true_states):
        hmm = fit_by_counting(initial, sequences, pseudocount)
        summary = _format_summary([int((states >= 0).sum()) for states in true_states], "counting")
        return HmmFit(hmm, summary, describe_unobserved(initial, hmm, sequences))

    notes = []
    report_fraction, iteration_numbers = start_stage(progress, 0.0, 1.0, "Baum–Welch"), count(1)
    if is_symmetric(initial):
        initial = select_random_start(initial, sequences, seed)
        notes.append(
            "The states of the initial model are interchangeable, so their names were assigned at "
            "random. Inspect the emissions, and rename the states to match."
        )
    result = fit_by_baum_welch(
        initial,
        sequences,
        iterations=iterations,
        pseudocount=pseudocount,
        on_iteration=lambda: report_fraction(next(iteration_numbers) / iterations),
    )
    if not result.converged:
        notes.append("The fit has not converged. Raise --iterations, or fit the result again.")
    history = result.log_probabilities
    description = (
        f"{len(history)} iterations of Baum-Welch "
        f"(log-probability {history[0]:.2f} to {history[-1]:.2f})"
    )
    lengths = [len(sequence.symbols) for sequence in sequences]
    return HmmFit(result.hmm, _format_summary(lengths, description), notes)


def _format_summary(lengths: list[int], method_description: str) -> str:
    sequence_count = "1 sequence" if len(lengths) == 1 else f"{len(lengths):,} sequences"
    return f"Fitted to {sum(lengths):,} symbols in {sequence_count} by {method_description}."
