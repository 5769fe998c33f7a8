"""Incremental class formation under the published rule, and its conversion to a `View`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from edge_diag.arrays import Floats, Ints
from edge_diag.diagnosis.interface import UNKNOWN
from edge_diag.diagnosis.lamda import CONNECTIVES, MADS
from edge_diag.diagnosis.schema import LamdaClass, Nic, View
from edge_diag.learning.descriptor_values import compute_log_adequacies
from edge_diag.learning.lamda import update_rule
from edge_diag.learning.lamda.update_rule import CENTRE, COUNT, LABEL, SQUARES

Mad = Literal["binomial", "gaussian", "student"]
Connective = Literal["minmax", "product", "lukasiewicz", "three_pi"]

SUPERVISED_MIN_SPREAD = 0.002
"""The minimum spread of a supervised class, as a fraction of the descriptor's range."""
CHUNK_SAMPLES = 20_000
"""The number of samples whose adequacies are held in memory at once."""
_VIEW_NAME = "LAMDA as published"


@dataclass(frozen=True)
class DescriptorSpace:
    """The descriptors of a published view."""

    quantitative: Sequence[str]
    origin: Sequence[float]
    scale: Sequence[float]
    qualitative: Sequence[str] = ()
    category_counts: Sequence[int] = ()  # per qualitative descriptor


class ClassBuilder:
    """Forms up to `max_classes` classes from `values[sample, descriptor]`.

    The quantitative descriptors precede the qualitative ones.
    """

    def __init__(
        self,
        space: DescriptorSpace,
        mad: str,
        connective: str,
        exigency: float,
        min_spread: float,
        max_classes: int,
    ) -> None:
        self._space, self._quantitative_count = space, len(space.quantitative)
        self._rule_settings = {"mad": mad, "connective": connective, "exigency": exigency}
        self._rule = np.array(
            [MADS.index(mad), CONNECTIVES.index(connective), exigency, min_spread]
        )
        category_counts = np.array(space.category_counts, np.int64)
        self._category_offsets = (
            self._quantitative_count + np.cumsum(category_counts) - category_counts
        )
        nic_parameters = np.concatenate(
            [
                np.full(self._quantitative_count, 0.5),
                np.repeat(1 / category_counts, category_counts),
            ]
        )
        self._nic_log_adequacy = update_rule.compute_nic_adequacy(
            self._rule, nic_parameters, self._quantitative_count, self._category_offsets
        )
        self._classes = np.zeros((4, max_classes, len(nic_parameters)))
        self._classes[CENTRE] = nic_parameters
        self._class_info = np.zeros((max_classes, 2), np.int64)

    @property
    def class_labels(self) -> Ints:
        """The label of the sample that created each class, in creation order."""
        return self._class_info[self._class_info[:, COUNT] > 0, LABEL]

    def run_pass(
        self, values: Floats, labels: Ints | None = None, extra_class_count: int = 0
    ) -> Ints:
        """Learn the samples in order and return their class indices.

        Each label may create `extra_class_count` classes in addition to its first.
        """
        labels = np.full(len(values), -1) if labels is None else labels
        scaled = (values[:, : self._quantitative_count] - self._space.origin) / self._space.scale
        if self._rule_settings["mad"] == "binomial":
            scaled = scaled.clip(0, 1)
        category_indices = (
            values[:, self._quantitative_count :].astype(np.int64) + self._category_offsets
        )
        remaining_classes, assignments = (
            np.full(labels.max() + 1, extra_class_count),
            np.empty(len(values), np.int64),
        )
        scaled, category_indices = (
            np.ascontiguousarray(scaled),
            np.ascontiguousarray(category_indices),
        )
        labels = np.ascontiguousarray(labels)
        update_rule.run_learning_pass(
            self._rule,
            self._nic_log_adequacy,
            self._classes,
            self._class_info,
            scaled,
            category_indices,
            labels,
            remaining_classes,
            assignments,
        )
        return assignments

    def build_view(self, states: Sequence[str]) -> View:
        """Return a view in which class `i` belongs to `states[i]`."""
        classes, space = [], self._space
        for index, state in enumerate(states):
            count, row = int(self._class_info[index, COUNT]), self._classes[CENTRE, index]
            spread = np.sqrt(self._classes[SQUARES, index, : self._quantitative_count] / count)
            spread = np.maximum(spread, self._rule[update_rule.MIN_SPREAD])
            centre, *frequencies = (part.tolist() for part in np.split(row, self._category_offsets))
            classes.append(
                LamdaClass(
                    state=state,
                    name=f"C{index + 1}",
                    samples=count,
                    centre=centre,
                    spread=[] if self._rule_settings["mad"] == "binomial" else spread.tolist(),
                    frequencies=frequencies,
                )
            )
        return View.model_validate(
            {
                "name": _VIEW_NAME,
                "descriptors": list(space.quantitative),
                "origin": list(space.origin),
                "scale": list(space.scale),
                "qualitative": list(space.qualitative),
                "degrees_of_freedom": update_rule.DEGREES_OF_FREEDOM,
                "density": False,
                "max_penalty": 1e6,
                # A class wins a tie with the NIC.
                "nic": Nic(log_adequacy=self._nic_log_adequacy - 2 * update_rule.TIE_TOLERANCE),
                "classes": classes,
                **self._rule_settings,
            }
        )


def is_published(view: View) -> bool:
    return view.name == _VIEW_NAME


def classify_samples(view: View, values: Floats) -> Ints:
    """Return each sample's first class with the largest GAD, or UNKNOWN if the NIC wins."""
    assignments = np.empty(len(values), np.int64)
    for start in range(0, len(values), CHUNK_SAMPLES):
        gads = compute_log_adequacies(view, values[start : start + CHUNK_SAMPLES])
        max_gads = gads.max(axis=1)
        best_classes = np.argmax(gads >= max_gads[:, None] - update_rule.TIE_TOLERANCE, axis=1)
        is_unrecognised = max_gads <= (view.nic.log_adequacy if view.nic else -np.inf)
        assignments[start : start + CHUNK_SAMPLES] = np.where(
            is_unrecognised, UNKNOWN, best_classes
        )
    return assignments


def add_class(view: View, state: str, values: Floats) -> View:
    """Return the published `view` with one more class of `state`, fitted to `values`."""
    category_counts = [len(row) for row in view.classes[0].frequencies]
    space = DescriptorSpace(
        view.descriptors, view.origin, view.scale, view.qualitative, category_counts
    )
    builder = ClassBuilder(
        space, view.mad, view.connective, view.exigency, SUPERVISED_MIN_SPREAD, 1
    )
    builder.run_pass(values, np.zeros(len(values), np.int64))
    (new_class,) = builder.build_view([state]).classes
    used_names = {lamda_class.name for lamda_class in view.classes}
    name = next(
        f"C{number}"
        for number in range(len(used_names) + 1, 2 * len(used_names) + 2)
        if f"C{number}" not in used_names
    )
    return view.model_copy(
        update={"classes": [*view.classes, new_class.model_copy(update={"name": name})]}
    )
