"""`[units.UNIT.loops.LOOP.controller]` and `[units.UNIT.advice.NAME]`."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from edge_diag.settings.base import ConfigTable, FilePath, Name, NonNegative, Number, Positive


class TableWithReferences(ConfigTable):
    """A table that may refer to signals or files, which `check` resolves."""

    def list_signal_references(self) -> Iterator[tuple[str, str]]:
        """Yield (key, name) for each key that refers to a signal or a set point."""
        yield from ()

    def list_file_references(self) -> Iterator[tuple[str, Path]]:
        """Yield (key, path) for each key that refers to a file."""
        yield from ()


class Gains(ConfigTable):
    """The three terms of a PID in ISA form."""

    gain: Positive
    """Output units for each unit of error. It multiplies all three terms; the loop's `action`
    gives its sign."""
    integral_s: Positive | None = None
    """The integral time. Leave it out for no integral action."""
    derivative_s: NonNegative = 0.0
    """The derivative time. The derivative acts on the measurement only."""


class Feedforward(ConfigTable):
    """A measured disturbance that moves the output before the error shows it."""

    signal: Name
    """The disturbance."""
    gain: Number
    """Output units for each of its units, with the sign that counters it."""
    lead_s: NonNegative = 0.0
    """The lead time. It needs a `lag_s`."""
    lag_s: NonNegative = Field(default=0.0, validate_default=True)
    """The lag time."""

    @field_validator("lag_s")
    @classmethod
    def _validate_lag(cls, lag_s: float, info: ValidationInfo) -> float:
        if info.data.get("lead_s", 0.0) > 20 * lag_s:
            raise ValueError("must be at least a twentieth of lead_s, or noise is amplified")
        return lag_s


class PidOptions(TableWithReferences):
    """The settings of a PID other than its gains."""

    setpoint_weight: Number = Field(default=1.0, ge=0, le=1)
    """The fraction of a set-point change in the proportional term. Lower reduces overshoot."""
    filter_s: NonNegative = 0.0
    """The time constant of a filter on the measurement."""
    derivative_filter: Number = Field(default=10.0, ge=1, le=100)
    """The derivative is filtered over `derivative_s` divided by this."""
    dead_band: NonNegative = 0.0
    """An error within plus or minus this counts as none."""
    bias: Number = 0.0
    """Without integral action, the output at no error."""
    balance_s: Positive = 30.0
    """Without integral action, the time constant with which the output leaves its manual value."""
    feedforward: Feedforward | None = None

    def list_signal_references(self) -> Iterator[tuple[str, str]]:
        if self.feedforward:
            yield "feedforward.signal", self.feedforward.signal


class Pid(PidOptions, Gains):
    """A PID in ISA form."""

    kind: Literal["pid"] = "pid"


class Zone(Gains):
    """One zone of a schedule."""

    up_to: Number | None = None
    """Where the next zone takes over. The last zone has none."""


class Scheduled(PidOptions):
    """Several PIDs, blended by fuzzy zones of a signal (Takagi–Sugeno)."""

    kind: Literal["scheduled"] = "scheduled"
    schedule: Name | None = None
    """The signal or set point that the zones divide. By default, the loop's measurement."""
    blend: Positive
    """The width, centred on each `up_to`, over which one zone fades into the next."""
    zones: list[Zone] = Field(min_length=2, max_length=64)

    @field_validator("zones")
    @classmethod
    def _validate_zones(cls, zones: list[Zone]) -> list[Zone]:
        boundaries = [zone.up_to for zone in zones[:-1] if zone.up_to is not None]
        if len(boundaries) < len(zones) - 1 or zones[-1].up_to is not None:
            raise ValueError("give every zone but the last an up_to, and the last none")
        if any(low >= high for low, high in pairwise(boundaries)):
            raise ValueError("list the zones by rising up_to")
        if len({zone.integral_s is None for zone in zones}) > 1:
            raise ValueError("give integral_s in every zone or in none")
        return zones

    def list_signal_references(self) -> Iterator[tuple[str, str]]:
        yield from super().list_signal_references()
        if self.schedule:
            yield "schedule", self.schedule


class RuleSettings(TableWithReferences):
    """A table that runs a rule file. `control.validation` checks `inputs` against that file."""

    rules: FilePath
    """The rule file, in FCL."""
    inputs: dict[str, Name] = {}
    """The signal or set point behind each input variable, where the names differ. A controller
    also has `error` and `error_rate`."""

    def list_file_references(self) -> Iterator[tuple[str, Path]]:
        yield "rules", self.rules


class Fuzzy(RuleSettings):
    """A Mamdani rule base that drives the output."""

    kind: Literal["fuzzy"] = "fuzzy"
    conclusion: str | None = None
    """The output variable to use. May be left out when there is only one."""
    output: Literal["absolute", "incremental"] = "absolute"
    """Whether the conclusion is the output itself, or its change in units a second."""
    filter_s: NonNegative = 0.0
    """The time constant of a filter on the measurement, as `error` and `error_rate` see it."""
    balance_s: Positive = 30.0
    """The time constant with which an absolute output leaves its manual value."""


class Advice(RuleSettings):
    """A rule base whose conclusions are published and never written."""


_CONTROLLER_TYPES: dict[str, type[ConfigTable]] = {
    "pid": Pid,
    "scheduled": Scheduled,
    "fuzzy": Fuzzy,
}


def _validate_controller(table: object, info: ValidationInfo) -> object:
    """Validate as one kind only, so that each error is reported once and under its own key."""
    if isinstance(table, ConfigTable):
        return table
    if not isinstance(table, dict):
        raise ValueError("write a table, such as { gain = 1.5, integral_s = 120 }")
    default_kind = "scheduled" if "zones" in table else "fuzzy" if "rules" in table else "pid"
    kind = table.get("kind", default_kind)
    if not isinstance(kind, str) or kind not in _CONTROLLER_TYPES:
        raise ValueError(f'kind is "pid", "scheduled" or "fuzzy", not {kind!r}')
    return _CONTROLLER_TYPES[kind].model_validate(table, context=info.context)


AnyController = Annotated[Pid | Scheduled | Fuzzy, BeforeValidator(_validate_controller)]
