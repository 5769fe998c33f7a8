"""The interface between diagnosis models and the engine or the offline commands."""

from collections.abc import Mapping
from typing import Final, Protocol

from edge_diag.arrays import Floats, State

UNKNOWN: Final = -1
"""Instead of a state's index: the plant is in none of the model's states."""
NO_DIAGNOSIS: Final = -2
"""Instead of a state's index: the inputs are insufficient, or the filters are warming up.

During the warm-up NEAREST already holds a state.
"""

# Fields of one diagnosis, along the last axis of what a diagnoser returns.
STATE: Final = 0  # index into `states`, UNKNOWN or NO_DIAGNOSIS
NEAREST: Final = 1  # index into `states`, or NO_DIAGNOSIS
CONFIDENCE: Final = 2  # the probability that STATE is correct
NEXT_STATE: Final = 3  # index of the likeliest state to follow, or NO_DIAGNOSIS
REASON: Final = 4  # REASON and REASON_SIZE mean something only to `explain`
REASON_SIZE: Final = 5
PROBABILITIES: Final = 6  # from here on, one per state

# A model with `modelled_signals` appends these fields after the probabilities.
ANOMALY_SCORE: Final = 0  # 1 is the alarm threshold
SUSPECT: Final = 1  # index into `signals`; NaN while the state is normal
EXTRAPOLATING: Final = 2  # 1 while an input is outside its trained range, else 0
SIGNAL_FIELDS: Final = 3  # from here on, three blocks with one field for each of `signals`:
EXPECTED: Final = 0  # the expected value; NaN for an input
BAND: Final = 1  # half the width of the normal band around the expected value
CONTRIBUTION: Final = 2  # its fraction of the deviation, from 0 to 1; NaN if the signal is missing


def count_monitoring_fields(model: "DiagnosisModel") -> int:
    """Return the number of fields that follow the probabilities in a diagnosis of `model`."""
    return SIGNAL_FIELDS + 3 * len(model.signals) if model.modelled_signals else 0


def get_signal_fields(model: "DiagnosisModel", block: int) -> dict[str, int]:
    """Return the field index of each modelled signal in `block`: EXPECTED, BAND or CONTRIBUTION."""
    first = PROBABILITIES + len(model.states) + SIGNAL_FIELDS + block * len(model.signals)
    modelled = set(model.modelled_signals)
    return {name: first + index for index, name in enumerate(model.signals) if name in modelled}


class Diagnoser(Protocol):
    """A model's running filters for a number of units."""

    @property
    def state(self) -> State: ...

    def run(self, clock_s: Floats, values: Floats) -> Floats:
        """Diagnose `values[time, unit, signal]`, giving `[time, unit, field]`.

        Signals are in the model's order, and NaN is a bad or missing value. `clock_s[time]` rises,
        from any origin. Splitting the rows over several calls gives bit-identical results.
        """


class DiagnosisModel(Protocol):
    @property
    def signals(self) -> tuple[str, ...]: ...

    @property
    def modelled_signals(self) -> tuple[str, ...]:
        """The `signals` that have an expected value. Empty without a model of normal behaviour."""

    @property
    def states(self) -> tuple[str, ...]: ...

    @property
    def normal(self) -> tuple[str, ...]:
        """The states that are no fault."""

    @property
    def eng_units(self) -> Mapping[str, str]:
        """The engineering unit in training of each signal for which it is known."""

    def check_period(self, period_s: float) -> None:
        """Raise UserError, with the reason, if samples this far apart cannot feed the model."""

    def create_diagnoser(self, units: int, sensitivity: float = 1.0) -> Diagnoser:
        """Create the filters of `units` units. `sensitivity` multiplies the anomaly score."""

    def explain(self, diagnosis: Floats, eng_units: dict[str, str]) -> str:
        """Return the reason for `diagnosis` as text, with values in `eng_units`."""
