"""Profiles and descriptions of the discovered classes, in engineering units."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.explanations import DeviationFormatter
from edge_diag.diagnosis.schema import ModelSpec
from edge_diag.learning.classes.automaton import Automaton, build_automaton
from edge_diag.learning.classes.descriptor_labels import build_descriptor_labels
from edge_diag.learning.discovery.deviations import Deviations
from edge_diag.learning.discovery.results import DiscoveredClass
from edge_diag.learning.training.folds import find_episodes

_MAX_ROWS = 20_000  # per class, for the percentiles
_MAX_REASONS = 2


def describe_classes(
    deviations: Deviations,
    class_indices: Ints,
    states: Sequence[str],
    baseline_state: str,
    eng_units: Mapping[str, str],
) -> tuple[tuple[DiscoveredClass, ...], Automaton, dict[str, str]]:
    """Return the classes, their automaton, and the unit of each descriptor in their profiles."""
    samples, derived = deviations.samples, deviations.descriptors
    labels = build_descriptor_labels(deviations.names, derived, eng_units, samples.period_s)
    spec_fields: dict[str, Any] = {"period_s": samples.period_s, "descriptors": derived}
    formatter = DeviationFormatter(
        ModelSpec.model_construct(**spec_fields)
    )  # it reads only these fields
    texts, factors = [label.text for label in labels], [label.factor for label in labels]
    categories, inputs = samples.columns.categories, samples.columns.inputs
    visit_counts = np.bincount(
        class_indices[find_episodes(class_indices, samples.samples_since_start)[0]]
    )

    classes = []
    for class_index, state in enumerate(states):
        rows = np.flatnonzero(class_indices == class_index)
        fraction, rows = len(rows) / len(class_indices), rows[:: len(rows) // _MAX_ROWS + 1]
        z_scores = deviations.z_scores[rows]
        median_z_scores = np.median(z_scores, axis=0)
        raw_values = dict(zip(inputs, samples.values[rows].T, strict=True))
        descriptor_values = dict(
            zip(
                texts,
                ((z_scores * deviations.spread + deviations.baseline) * factors).T,
                strict=True,
            )
        )
        # Profile a formula's smoothed values, as clustered: a raw rate is mostly noise.
        profile = {
            name: _compute_range(x)
            for name, x in (raw_values | descriptor_values).items()
            if name not in categories
        }
        description = "usual behaviour" if baseline_state and not class_index else ""
        classes.append(
            DiscoveredClass(
                name=f"C{class_index + 1}",
                state=state,
                description=description
                or _describe_class(deviations, median_z_scores, formatter, eng_units),
                fraction=fraction,
                visit_count=int(visit_counts[class_index]),
                profile={
                    n: x for n, x in profile.items() if n.partition(" = ")[0] not in categories
                },
                modalities={
                    name: {
                        category: float(np.mean(raw_values[name] == n))
                        for n, category in enumerate(signal_categories)
                    }
                    for name, signal_categories in categories.items()
                },
                deviations=dict(zip(texts, median_z_scores.tolist(), strict=True)),
            )
        )
    automaton = build_automaton(
        [discovered_class.name for discovered_class in classes],
        states,
        [baseline_state],
        class_indices,
        samples.samples_since_start,
        texts,
        deviations.z_scores,
    )
    return tuple(classes), automaton, {label.text: label.unit for label in labels} | dict(eng_units)


def _compute_range(x: Floats) -> tuple[float, float, float]:
    low, median, high = np.quantile(x, (0.1, 0.5, 0.9)).tolist()
    return low, median, high


def _describe_class(
    deviations: Deviations,
    median_z_scores: Floats,
    formatter: DeviationFormatter,
    eng_units: Mapping[str, str],
) -> str:
    """Describe the largest deviations, at most one per signal."""
    sentences: dict[str, str] = {}
    magnitudes = np.abs(median_z_scores)
    for index in np.argsort(-magnitudes, kind="stable"):
        if len(sentences) < _MAX_REASONS and magnitudes[index] >= 0.3 * magnitudes.max():
            deviation = float(median_z_scores[index] * deviations.spread[index])
            sentence = formatter.format_deviation(deviations.names[index], deviation, eng_units)
            sentences.setdefault(sentence.partition(" is ")[0], sentence)
    return "; ".join(sentences.values())
