"""Short names and engineering units for a model's descriptors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from edge_diag.diagnosis.schema import Activity, Balance, Change, Descriptor, Equals, Previous


class DescriptorLabel(NamedTuple):
    text: str
    unit: str
    factor: float
    """Converts the descriptor's values to `unit`."""

    def __str__(self) -> str:
        return f"{self.text} [{self.unit}]" if self.unit else self.text


def build_descriptor_labels(
    names: Iterable[str],
    descriptors: Iterable[Descriptor],
    eng_units: Mapping[str, str],
    period_s: float | None,
) -> list[DescriptorLabel]:
    """Return a label for each of `names`. Labels omit smoothing, so they need not be unique."""
    descriptor_by_name = {descriptor.name: descriptor for descriptor in descriptors}

    def build_label(name: str) -> DescriptorLabel:
        if name not in descriptor_by_name:
            return DescriptorLabel(name, eng_units.get(name, ""), 1.0)
        descriptor = descriptor_by_name[name]
        text, unit, factor = source_label = build_label(descriptor.source)
        match descriptor:
            case Change() if period_s:
                return DescriptorLabel(
                    f"rate of {text}", f"{unit}/s" if unit else "per s", factor / period_s
                )
            case Change():
                return DescriptorLabel(f"change of {text}", unit, factor)
            case Balance():
                return DescriptorLabel(f"excess {text}", unit, factor)
            case Previous():
                return DescriptorLabel(f"previous {text}", unit, factor)
            case Equals():
                return DescriptorLabel(name, "", 1.0)
            case Activity():
                while name in descriptor_by_name:
                    name = descriptor_by_name[name].source
                return DescriptorLabel(f"fluctuation of {name}", "log", 1.0)
        return source_label

    return list(map(build_label, names))
