"""Data types of a rule base."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import Final, Literal, NamedTuple

MAX_VARIABLES: Final = 256
MAX_TERMS: Final = 64
MAX_POINTS: Final = 32
MAX_RULES: Final = 1_000_000
MAX_NUMBER: Final = 1e30

# Keywords that would make a rule ambiguous. Others, such as MIN or RANGE, are valid names.
RESERVED: Final = re.compile(r"IF|THEN|IS|NOT|AND|OR|WITH|END_VAR", re.IGNORECASE)

Point = tuple[float, float]


class DefuzzificationMethod(IntEnum):
    """Defuzzification, by its name in FCL. Those before COGS are mode A."""

    COG = 0  # centroid
    COA = 1  # the point that halves the area
    MM = 2  # mean of maxima
    LM = 3  # leftmost maximum
    RM = 4  # rightmost maximum
    COGS = 5  # weighted mean of singletons
    MODE_B = 6  # mean of the rules' peaks, weighted by firing strength
    MODE_B_COG = 7  # MODE_B with centroids instead of peaks


class Conjunction(IntEnum):
    """The AND operator. The `Disjunction` with the same value is its dual."""

    MIN = 0
    PROD = 1
    BDIF = 2


class Disjunction(IntEnum):
    MAX = 0
    ASUM = 1
    BSUM = 2


class Activation(IntEnum):
    MIN = 0
    PROD = 1


class Accumulation(IntEnum):
    MAX = 0
    BSUM = 1
    NSUM = 2


class Operators(NamedTuple):
    conjunction: Conjunction = Conjunction.MIN
    disjunction: Disjunction = Disjunction.MAX
    activation: Activation = Activation.MIN
    accumulation: Accumulation = Accumulation.MAX


@dataclass(frozen=True, slots=True)
class FuzzySet:
    """A piecewise linear membership function, constant outside its first and last point."""

    name: str
    points: tuple[Point, ...]

    @classmethod
    def singleton(cls, name: str, x: float) -> "FuzzySet":
        return cls(name, ((x, 0.0), (x, 1.0), (x, 0.0)))

    @property
    def is_singleton(self) -> bool:
        return self == FuzzySet.singleton(self.name, self.points[0][0])

    def evaluate_interval(self, left: float, right: float) -> tuple[float, float]:
        """Return the memberships at `left` and `right`, which must have no point between them."""
        if right <= self.points[0][0]:
            return self.points[0][1], self.points[0][1]
        for (x0, y0), (x1, y1) in pairwise(self.points):
            if x0 <= left < x1:
                rise, run = y1 - y0, x1 - x0
                return y0 + rise * ((left - x0) / run), y1 - rise * ((x1 - right) / run)
        return self.points[-1][1], self.points[-1][1]

    def clip_points(self, low: float, high: float) -> tuple[Point, ...]:
        """Return `points`, truncated or extended to span `low` to `high`."""
        inside = [point for point in self.points if low <= point[0] <= high]
        if not inside or inside[0][0] > low:
            inside.insert(
                0, (low, self.evaluate_interval(low, inside[0][0] if inside else high)[0])
            )
        if inside[-1][0] < high:
            inside.append((high, self.evaluate_interval(inside[-1][0], high)[1]))
        return tuple(inside)

    def compute_peak(self, low: float, high: float) -> float:
        """Return the midpoint of the first and last maximum between `low` and `high`."""
        outline = self.clip_points(low, high)
        max_membership = max(y for _, y in outline)
        maxima = [x for x, y in outline if y == max_membership]
        return (maxima[0] + maxima[-1]) / 2

    def compute_centroid(self, low: float, high: float) -> float:
        area = moment = 0.0
        for (x0, y0), (x1, y1) in pairwise(self.clip_points(low, high)):
            area += (x1 - x0) * (y0 + y1) / 2
            moment += (x1 - x0) * (x0 * (2 * y0 + y1) + x1 * (y0 + 2 * y1)) / 6
        return moment / area if area else self.compute_peak(low, high)


@dataclass(frozen=True, slots=True)
class FuzzyVariable:
    name: str
    terms: tuple[FuzzySet, ...]
    range: tuple[float, float] | None = None
    """Inputs are clamped to this range, and an output's sets are truncated to it."""
    method: DefuzzificationMethod = DefuzzificationMethod.COG
    default: float | None = None
    """An output's value when no rule fires. None is "no conclusion"."""
    line: int = field(default=0, compare=False)

    @property
    def span(self) -> tuple[float, float]:
        """`range` if it is set, otherwise the interval that the terms' points cover."""
        xs = [x for term in self.terms for x, _ in term.points]
        return self.range or (min(xs), max(xs))

    def compute_characteristic_values(self) -> list[float]:
        """Return the crisp value that represents each term in mode B."""
        compute_value = (
            FuzzySet.compute_centroid
            if self.method is DefuzzificationMethod.MODE_B_COG
            else FuzzySet.compute_peak
        )
        return [compute_value(term, *self.span) for term in self.terms]


class Clause(NamedTuple):
    """`variable IS term`, as indices."""

    variable: int
    term: int


class Compound(NamedTuple):
    operator: Literal["AND", "OR", "NOT"]
    parts: tuple["Clause | Compound", ...]


Condition = Clause | Compound


class Conclusion(NamedTuple):
    variable: int
    term: int
    weight: float = 1.0


class Rule(NamedTuple):
    condition: Condition
    conclusions: tuple[Conclusion, ...]
    note: str = ""
    """The comment that follows the rule in an FCL file."""


@dataclass(frozen=True)
class RuleBase:
    name: str
    inputs: tuple[FuzzyVariable, ...]
    outputs: tuple[FuzzyVariable, ...]
    rules: tuple[Rule, ...]
    operators: Operators = field(default_factory=Operators)


def list_conjuncts(condition: Condition) -> tuple[Condition, ...]:
    """Return the operands of a top-level AND, or `condition` alone."""
    if isinstance(condition, Compound) and condition.operator == "AND":
        return condition.parts
    return (condition,)


def make_identifier(text: str) -> str:
    """Convert an arbitrary column or file name to a valid FCL identifier."""
    name = re.sub(r"\W+", "_", text).strip("_")[:60]
    return name if re.match(r"[^\W\d]", name) and not RESERVED.fullmatch(name) else f"v_{name}"
