"""The parts of a config that give a saved set point, mode or release its meaning."""

from pydantic import BaseModel

from edge_diag.settings.units import Unit


class LoopBinding(BaseModel):
    """What a loop measures and drives. The field names are keys of operator.json."""

    measurement: str
    eng_unit: str
    range: tuple[float, float] | None
    output: str  # the output's address, or the name of the inner loop

    def has_same_scale(self, other: "LoopBinding") -> bool:
        """Return whether a set point of `other` means the same to this loop."""
        if self.measurement != other.measurement:
            return False
        if self.eng_unit and other.eng_unit:
            return self.eng_unit == other.eng_unit
        return self.range == other.range  # the only evidence of the scale without a unit

    def describe_measurement(self) -> str:
        range_text = f"{self.range[0]:g} to {self.range[1]:g}" if self.range else "no range"
        return f"{self.measurement} ({self.eng_unit or range_text})"


class TemplateBinding(BaseModel):
    """A template's numbering and loops. The field names are keys of operator.json."""

    count: int | None
    first: int
    stride: int
    loops: dict[str, LoopBinding]


def build_template_binding(unit: Unit) -> TemplateBinding:
    loops = {}
    for name, loop in unit.loops.items():
        measurement = unit.signals[loop.measurement]
        loops[name] = LoopBinding(
            measurement=loop.measurement,
            eng_unit=measurement.unit,
            range=measurement.range,
            output=loop.output if loop.output in unit.loops else unit.signals[loop.output].address,
        )
    return TemplateBinding(count=unit.count, first=unit.first, stride=unit.stride, loops=loops)
