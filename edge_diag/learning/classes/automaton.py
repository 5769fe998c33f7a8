"""The class automaton: transitions, their counts, and the descriptors that change in each."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Floats, Ints

_MAX_CAUSES = 2
_MIN_RELATIVE_SHIFT = 0.5  # of a further cause, relative to the strongest


@dataclass(frozen=True)
class Transition:
    source: int
    target: int
    count: int
    causes: tuple[str, ...]
    """Such as "level1 ↓" or "valve = shut", the strongest first."""


@dataclass(frozen=True)
class Automaton:
    names: tuple[str, ...]
    states: tuple[str, ...]
    """The functional state of each class."""
    normal: tuple[str, ...]
    fractions: tuple[float, ...]
    """The fraction of the samples in each class."""
    transitions: tuple[Transition, ...]
    """In descending order of count."""


def build_automaton(
    names: Sequence[str],
    states: Sequence[str],
    normal: Sequence[str],
    class_indices: Ints,
    samples_since_start: Ints,
    descriptors: Sequence[str],
    values: Floats,
) -> Automaton:
    """Build the automaton from `class_indices[sample]` and `values[sample, descriptor]`.

    The causes of a transition are the descriptors in which the two classes differ most, in spreads.
    A gap in time is not a transition, and samples with a negative class index are skipped.
    """
    run_numbers, classified_samples = (
        np.cumsum(samples_since_start == 0),
        np.flatnonzero(class_indices >= 0),
    )
    class_indices, run_numbers, values = (
        class_indices[classified_samples],
        run_numbers[classified_samples],
        values[classified_samples],
    )
    sizes = np.bincount(class_indices, minlength=len(names))

    def compute_class_means(columns: Floats) -> Floats:
        sums = [np.bincount(class_indices, x, len(names)) for x in columns.T]
        return np.asarray(np.array(sums).T / np.maximum(sizes, 1)[:, None])

    centres = compute_class_means(values)
    variances = compute_class_means((values - centres[class_indices]) ** 2)
    variances += 1e-4 * variances.mean(axis=0) + 1e-4 * centres.var(axis=0) + 1e-30

    changes = np.flatnonzero((np.diff(class_indices) != 0) & (np.diff(run_numbers) == 0))
    pairs, counts = np.unique(
        class_indices[changes] * len(names) + class_indices[changes + 1], return_counts=True
    )
    transitions, is_categorical = [], [" = " in name for name in descriptors]
    for index in np.argsort(-counts, kind="stable"):
        source, target = divmod(int(pairs[index]), len(names))
        shift = (centres[target] - centres[source]) / np.sqrt(variances[source] + variances[target])
        # For a qualitative descriptor, report only the category that becomes active.
        strength = np.where(is_categorical, shift, np.abs(shift))
        causes: dict[str, str] = {}
        for column in np.argsort(-strength, kind="stable"):
            if (
                strength[column] > max(_MIN_RELATIVE_SHIFT * strength.max(), 0)
                and len(causes) < _MAX_CAUSES
            ):
                arrow = "" if is_categorical[column] else " ↑" if shift[column] > 0 else " ↓"
                causes.setdefault(descriptors[column], descriptors[column] + arrow)
        transitions.append(Transition(source, target, int(counts[index]), (*causes.values(),)))
    fractions = tuple((sizes / max(1, sizes.sum())).tolist())
    return Automaton(tuple(names), tuple(states), tuple(normal), fractions, tuple(transitions))
