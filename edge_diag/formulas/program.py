"""The representation of a parsed formula: a flat list of steps."""

from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple


class Opcode(IntEnum):
    SIGNAL = auto()
    NUMBER = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    NEGATE = auto()
    SQRT = auto()
    ABS = auto()
    SIGN = auto()
    EXP = auto()
    LOG = auto()
    LOG10 = auto()
    MIN = auto()
    MAX = auto()
    LESS = auto()
    LESS_EQUAL = auto()
    EQUAL = auto()
    NOT = auto()
    AND = auto()
    OR = auto()
    IF = auto()
    TABLE = auto()  # numbers: x, y, x, y, ...
    RATE = auto()  # numbers: the window in seconds, 0 for "since the last sample"
    MEAN = auto()  # numbers: the window in seconds


class Step(NamedTuple):
    op: Opcode
    inputs: tuple[int, ...] = ()
    """The indices of earlier steps."""
    numbers: tuple[float, ...] = ()
    signal: str = ""


class Program:
    """Steps in evaluation order, with common subexpressions merged."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._step_indices: dict[Step, int] = {}

    def add(self, step: Step) -> int:
        if step not in self._step_indices:
            self._step_indices[step] = len(self.steps)
            self.steps.append(step)
        return self._step_indices[step]


@dataclass(frozen=True)
class Formula:
    text: str
    signals: tuple[str, ...]
    """The signal names in `text`, in order of appearance."""
    is_condition: bool
    """Whether the result is true (1.0) or false (0.0). False for a bare signal name."""
    is_name: bool
    """Whether the formula is a bare signal name."""
    bands: tuple[str, ...]
    """The names of the result values 0, 1, 2 and so on; empty unless the result is a band."""
    steps: tuple[Step, ...] = field(repr=False)
    result: int = field(repr=False)
    """The index of the step that computes the result."""

    @property
    def memory_s(self) -> float:
        """The longest time span of past samples on which the result depends."""
        spans_s: list[float] = []
        for step in self.steps:
            window_s = step.numbers[0] if step.op in (Opcode.RATE, Opcode.MEAN) else 0.0
            spans_s.append(
                window_s + max((spans_s[step_index] for step_index in step.inputs), default=0.0)
            )
        return spans_s[self.result]
