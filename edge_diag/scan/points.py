"""The flat list of all values that are read from or written to PLCs."""

from typing import NamedTuple

from edge_diag.settings.config import Config
from edge_diag.settings.signals import DataType

HEARTBEAT_TYPES: dict[str, DataType] = {"from_plc": "int16", "to_plc": "int16", "tripped": "bool"}


class Point(NamedTuple):
    name: str  # such as `tanks.level1` or `main.heartbeat.to_plc`
    key: str  # the config table or key that declares the point
    plc: str
    address: str  # as in the config, with `{n}` substituted
    readback: str | None  # the address to read, if it differs from `address`
    offset: int  # added to both addresses: the unit's index times the stride
    type: DataType | None  # None if the address determines it
    writable: bool
    cyclic: bool = False  # written at every scan instead of once per command


def list_points(config: Config) -> list[Point]:
    """Return the signals of each template, unit by unit, followed by each PLC's heartbeat."""
    points = []
    for template_name, unit in config.units.items():
        numbered_units = zip(
            unit.list_unit_names(template_name), unit.get_unit_numbers(), strict=True
        )
        for unit_index, (unit_name, number) in enumerate(numbered_units):
            for name, signal in unit.signals.items():
                stride = unit.stride if signal.stride is None else signal.stride
                points.append(
                    Point(
                        name=f"{unit_name}.{name}",
                        key=f"units.{template_name}.signals.{name}",
                        plc=signal.plc or config.get_plc_name(unit),
                        address=signal.address.replace("{n}", str(number)),
                        readback=signal.readback and signal.readback.replace("{n}", str(number)),
                        offset=unit_index * stride,
                        type=signal.type,
                        writable=signal.output is not None,
                        cyclic=signal.output == "loop",
                    )
                )
    for plc_name, plc in config.plcs.items():
        for role, data_type in HEARTBEAT_TYPES.items():
            if address := getattr(plc.heartbeat, role, None):
                name = f"{plc_name}.heartbeat.{role}"
                points.append(
                    Point(
                        name=name,
                        key=f"plcs.{name}",
                        plc=plc_name,
                        address=address,
                        readback=None,
                        offset=0,
                        type=data_type,
                        writable=role == "to_plc",
                        cyclic=role == "to_plc",
                    )
                )
    return points
