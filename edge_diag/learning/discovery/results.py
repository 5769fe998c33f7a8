"""The result types of class discovery."""

from collections.abc import Mapping
from dataclasses import dataclass

from edge_diag.arrays import Ints
from edge_diag.learning.classes.automaton import Automaton
from edge_diag.recordings.recording import Recording


@dataclass(frozen=True)
class DiscoveredClass:
    name: str
    state: str
    """The suggested state, from the labels or for the baseline class; otherwise empty."""
    description: str
    fraction: float
    visit_count: int
    profile: Mapping[str, tuple[float, float, float]]
    """The 10th, 50th and 90th percentile of each descriptor, in its engineering unit."""
    modalities: Mapping[str, Mapping[str, float]]
    """The relative frequency of each category of each qualitative descriptor."""
    deviations: Mapping[str, float]
    """The median deviation of each clustered descriptor from the baseline, in spreads."""


@dataclass(frozen=True)
class ClassVisit:
    recording_index: int
    class_index: int
    start_s: float
    end_s: float
    """Exclusive. Without timestamps, `start_s` and `end_s` are zero-based row indices."""


@dataclass(frozen=True)
class DiscoveryResult:
    recordings: tuple[Recording, ...]
    """The input recordings, restricted to the unit's signals if a unit was given."""
    classes: tuple[DiscoveredClass, ...]
    """The baseline class, then the others in order of first occurrence."""
    row_classes: tuple[Ints, ...]
    """For each recording, the class of each row, or UNLABELLED where a value was missing."""
    visits: tuple[ClassVisit, ...]
    automaton: Automaton
    signals: tuple[str, ...]
    formulas: Mapping[str, str]
    commanded: tuple[str, ...]
    eng_units: Mapping[str, str]
    notes: tuple[str, ...]
