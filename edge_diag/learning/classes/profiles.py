"""Class profiles and possibility distributions of a view, per descriptor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import View
from edge_diag.learning.classes.descriptor_labels import DescriptorLabel, build_descriptor_labels
from edge_diag.learning.descriptor_values import compute_class_axes

POINT_COUNT = 201


@dataclass(frozen=True)
class ProfileAxis:
    """One descriptor of a view."""

    name: str
    label: DescriptorLabel
    values: Floats
    """Grid points in engineering units, or the category indices."""
    categories: tuple[str, ...]
    adequacy: Floats
    """The MAD, `[point, class]`."""
    centre: Floats | None = None
    """Per class, in engineering units. None for a qualitative descriptor."""
    spread: Floats | None = None

    @property
    def possibility(self) -> Floats:
        """`Π = μ/μmax · (1 − μmax)/(1 − μ)`: 1 for the class that fits a value best."""
        mad = self.adequacy.clip(1e-300, 1 - 1e-12)
        odds = mad / (1 - mad)
        return np.asarray(odds / odds.max(axis=1, keepdims=True))


def list_class_names(view: View) -> list[str]:
    return [lamda_class.name or f"C{number}" for number, lamda_class in enumerate(view.classes, 1)]


def has_full_rank(view: View) -> bool:
    """Return whether the view and its classes have one axis per descriptor."""
    projections = [view.axes, *(lamda_class.axes for lamda_class in view.classes)]
    return all(
        projection is None or len(projection) == len(view.descriptors) for projection in projections
    )


def build_profile_axes(
    model: LamdaModel, view: View, samples: Sequence[Floats] = ()
) -> list[ProfileAxis]:
    """Return one axis per descriptor of `view`.

    A class with rotated axes is projected onto each descriptor. If `samples[class]` is given, the
    centres and spreads are computed from it.
    """
    spec, axes = model.spec, []
    origin, scale = np.array(view.origin), np.array(view.scale)
    inverse_projection = (
        np.eye(len(scale)) if view.axes is None else np.linalg.pinv(np.array(view.axes)).T
    )
    centres = np.array([lamda_class.centre for lamda_class in view.classes]) @ inverse_projection
    spreads = None
    if view.mad != "binomial" and view.descriptors:
        shapes = (
            compute_class_axes(view, index) @ inverse_projection
            for index in range(len(view.classes))
        )
        spreads = np.maximum([np.linalg.norm(shape, axis=0) for shape in shapes], 1e-12)
    if samples:
        missing_row = np.full((1, len(scale)), np.nan)
        scaled = [(rows - origin) / scale if len(rows) else missing_row for rows in samples]
        centres = np.array([rows.mean(axis=0) for rows in scaled])
        spreads = np.maximum([rows.std(axis=0) for rows in scaled], 1e-6)
    labels = build_descriptor_labels(
        view.descriptors, spec.descriptors, spec.eng_units, spec.period_s
    )
    for column, (name, label) in enumerate(zip(view.descriptors, labels, strict=True)):
        centre, spread = centres[:, column], None if spreads is None else spreads[:, column]
        x, adequacy = _compute_marginal(view, centre, spread)
        offset, factor = origin[column] * label.factor, scale[column] * label.factor
        spread = None if spread is None else spread * factor
        axes.append(
            ProfileAxis(
                name, label, offset + factor * x, (), adequacy, offset + factor * centre, spread
            )
        )
    for column, name in enumerate(view.qualitative):
        categories = tuple(model.modalities[name])
        frequencies = np.array([lamda_class.frequencies[column] for lamda_class in view.classes]).T
        axes.append(
            ProfileAxis(
                name,
                DescriptorLabel(name, "", 1),
                np.arange(float(len(categories))),
                categories,
                frequencies,
            )
        )
    return axes


def _compute_marginal(view: View, centre: Floats, spread: Floats | None) -> tuple[Floats, Floats]:
    if spread is None:
        x = np.linspace(0, 1, POINT_COUNT)
        return x, centre ** x[:, None] * (1 - centre) ** (1 - x[:, None])
    x = np.linspace(np.nanmin(centre - 3 * spread), np.nanmax(centre + 3 * spread), POINT_COUNT)
    squared_distance = np.nan_to_num(((x[:, None] - centre) / spread) ** 2, nan=np.inf)
    if view.mad == "gaussian":
        return x, np.exp(-squared_distance / 2)
    return x, (1 + squared_distance / view.degrees_of_freedom) ** (
        -(view.degrees_of_freedom + 1) / 2
    )
