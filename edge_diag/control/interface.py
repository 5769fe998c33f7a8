"""The interface between a loop and its controller."""

from typing import Final, Protocol

from edge_diag.arrays import Floats, State

# Fields along the last axis of `io`. The loop fills all but DEMAND, in engineering units.
# plant seconds since the previous row; 0 on the first; negative skips the row
DT: Final = 0
MEASUREMENT: Final = 1  # NaN while bad, and then ACTIVE is 0
SETPOINT: Final = 2  # after its ramp
APPLIED: Final = 3  # the output in effect since the previous row, after all limits
LOW: Final = 4  # LOW and HIGH are the output limits for this row
HIGH: Final = 5
ACTIVE: Final = 6  # 1: control. 0: track APPLIED, for a bumpless transfer
DEMAND: Final = 7  # the result, before clamping; NaN if there is no conclusion
FIELD_COUNT: Final = 8


class Controller(Protocol):
    """One loop's controller, for a number of units."""

    @property
    def state(self) -> State: ...

    @property
    def inputs(self) -> tuple[int, ...]:
        """The indices in `values` that it reads. The loop sets ACTIVE to 0 while any is bad."""

    def run(self, io: Floats, values: Floats) -> None:
        """Fill DEMAND in `io[time, unit, field]`, given `values[time, unit, value]`."""
