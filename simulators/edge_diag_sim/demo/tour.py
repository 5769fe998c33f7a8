"""A tour: the sequence of faults and set-point changes that a demo plays."""

from collections.abc import Sequence
from typing import NamedTuple


class TourStep(NamedTuple):
    duration_s: float  # plant seconds
    caption: str
    switch: str | None = None  # on for the duration of the step
    setpoint: float | None = None


class TourPlayer:
    """Repeats `steps`, and collects the changes that the caller has yet to write to the plant."""

    def __init__(self, steps: Sequence[TourStep]) -> None:
        self._steps = steps
        self._current_step: TourStep | None = None
        self.pending_switches: dict[str, bool] = {}
        self.pending_setpoint: float | None = None

    @property
    def caption(self) -> str:
        return self._current_step.caption if self._current_step else "Starting"

    def advance_to(self, elapsed_s: float) -> None:
        remaining_s = elapsed_s % sum(step.duration_s for step in self._steps)
        for step in self._steps:
            if remaining_s < step.duration_s:
                break
            remaining_s -= step.duration_s
        if step is self._current_step:
            return
        # Only the switches of these two steps change, because the user may be operating others.
        if self._current_step and self._current_step.switch:
            self.pending_switches[self._current_step.switch] = False
        if step.switch:
            self.pending_switches[step.switch] = True
        self.pending_setpoint = step.setpoint or self.pending_setpoint
        self._current_step = step
