"""Scales and tick marks for charts."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.timestamps import Clock

Ticks = list[tuple[float, str]]
"""The value and the label of each tick mark."""

_DAY_S = 86400
_TIME_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200)


@dataclass(frozen=True)
class AxisScale:
    """A linear map from the values `low` to `high` onto the pixels `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def from_values(
        cls, values: Floats, start: float, end: float, margin: float = 0.0
    ) -> "AxisScale":
        """Return a scale over the finite `values`, widened at each end by the fraction `margin`."""
        finite = values[np.isfinite(values)]
        low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 1.0)
        is_constant = high - low <= 1e-12 * abs(high)
        padding = (abs(high) * 0.05 or 1.0) if is_constant else (high - low) * margin
        return cls(low - padding, high + padding, start, end)

    def to_pixels(self, values: Floats) -> Floats:
        return self.start + (values - self.low) * ((self.end - self.start) / (self.high - self.low))

    def to_pixel(self, value: float) -> float:
        return float(self.to_pixels(np.array(value)))


def compute_number_ticks(scale: AxisScale, max_count: int) -> Ticks:
    step = _round_step((scale.high - scale.low) / max_count)
    return [(value, f"{value + 0:.10g}") for value in _list_multiples(scale, step)]


def compute_time_ticks(scale: AxisScale, clock: Clock, max_count: int) -> Ticks:
    min_step_s = (scale.high - scale.low) / max_count
    step_s = next(
        (step for step in _TIME_STEPS_S if step >= min_step_s),
        _DAY_S * math.ceil(_round_step(min_step_s / _DAY_S)),
    )
    if clock == "elapsed":
        if min_step_s < 1:
            return [(value, f"{text} s") for value, text in compute_number_ticks(scale, max_count)]
        unit, unit_s = ("h", 3600) if step_s >= 3600 else ("min", 60) if step_s >= 60 else ("s", 1)
        values = _list_multiples(scale, step_s)
        return [(value, f"{value / unit_s:.10g} {unit}") for value in values]
    ticks: Ticks = []
    for value in _list_multiples(scale, step_s):
        time_format = "%H:%M" if step_s >= 60 else "%H:%M:%S"
        if step_s >= _DAY_S:
            time_format = "%Y-%m-%d"
        elif not ticks or value // _DAY_S != ticks[-1][0] // _DAY_S:
            time_format = f"%d %b {time_format}"
        ticks.append((value, datetime.fromtimestamp(value, UTC).strftime(time_format)))
    return ticks


def _round_step(min_step: float) -> float:
    """Return the smallest of 1, 2 or 5 times a power of ten that is at least `min_step`."""
    power = 10.0 ** math.floor(math.log10(min_step))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= min_step)


def _list_multiples(scale: AxisScale, step: float) -> list[float]:
    first, last = math.ceil(scale.low / step - 1e-9), math.floor(scale.high / step + 1e-9)
    return [index * step for index in range(first, last + 1)]
