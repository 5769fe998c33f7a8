"""The soft PLC's address maps, in config syntax."""

from dataclasses import dataclass
from typing import NamedTuple

from edge_diag_sim.plant import Wiring
from edge_diag_sim.plc.memory import (
    DIRECT_HEARTBEAT,
    EXCHANGE_HEARTBEAT,
    MemoryAddress,
    MemoryLayout,
)
from edge_diag_sim.tanks.rig import WIRING

MODBUS_SCRATCH = 9000  # each table is free below this
MODBUS_HEARTBEAT = 9990
MODBUS_UNITS = 10_000
MODBUS_PANEL = 40_000
MODBUS_PANEL_STRIDE = 8


@dataclass(frozen=True)
class UnitAddresses:
    """One unit's addresses. In every protocol an analog is an int16 of 0 to 27648."""

    signals: dict[str, str]
    heartbeat: dict[str, str]
    """`to_plc`, `from_plc` and `tripped`."""
    panel: dict[str, str]
    """A bit for each fault that no valve injects, and `state`, an index into `states`."""
    states: tuple[str, ...]
    stride: int
    """A template's `stride` for `signals`. On OPC UA it is 0, and `Unit{n}` numbers the units."""


class ServedTag(NamedTuple):
    """A memory location that the Modbus and OPC UA servers expose."""

    location: MemoryAddress
    writable: bool
    number: int
    """In its Modbus table."""
    node: str
    """Its OPC UA string identifier."""

    @property
    def table(self) -> str:
        if self.location.bit is None:
            return "HR" if self.writable else "IR"
        return "coil" if self.writable else "DI"


def get_unit_addresses(
    protocol: str, *, exchange: bool = False, unit: int = 0, wiring: Wiring = WIRING
) -> UnitAddresses:
    """Return the addresses of `unit`. On S7, unit 0 has its I/O addresses unless `exchange`."""
    layout = MemoryLayout(wiring)
    groups = [
        _build_signal_tags(layout, unit),
        _build_heartbeat_tags(),
        _build_panel_tags(layout, unit),
    ]
    signals, heartbeat, panel = (
        {name: _format_address(protocol, tag) for name, tag in group.items()} for group in groups
    )
    if protocol == "s7" and not exchange and unit == 0:
        signals = {
            name: _format_s7_address(location)
            for name, location in layout.get_io_addresses().items()
        }
        heartbeat = {
            name: _format_s7_address(location)
            for name, location in DIRECT_HEARTBEAT._asdict().items()
        }
    stride = {"s7": layout.stride, "modbus": _compute_modbus_stride(wiring), "opcua": 0}[protocol]
    return UnitAddresses(signals, heartbeat, panel, wiring.states, stride)


def list_served_tags(layout: MemoryLayout, unit_count: int) -> list[ServedTag]:
    tags = list(_build_heartbeat_tags().values())
    for unit in range(unit_count):
        tags += [
            *_build_signal_tags(layout, unit).values(),
            *_build_panel_tags(layout, unit).values(),
        ]
    return tags


def _build_heartbeat_tags() -> dict[str, ServedTag]:
    return {
        name: ServedTag(location, name == "to_plc", MODBUS_HEARTBEAT, f"Heartbeat.{name}")
        for name, location in EXCHANGE_HEARTBEAT._asdict().items()
    }


def _build_signal_tags(layout: MemoryLayout, unit: int) -> dict[str, ServedTag]:
    wiring, locations = layout.wiring, layout.get_exchange_addresses(unit)
    first_number = MODBUS_UNITS + unit * _compute_modbus_stride(wiring)
    return {
        name: ServedTag(locations[name], writable, number, f"Unit{unit + 1}.{name}")
        for names, writable in [
            ([sensor.name for sensor in wiring.sensors], False),
            ([actuator.name for actuator in wiring.actuators], True),
            (list(wiring.valves), True),
        ]
        for number, name in enumerate(names, first_number)
    }


def _build_panel_tags(layout: MemoryLayout, unit: int) -> dict[str, ServedTag]:
    first_number = MODBUS_PANEL + unit * MODBUS_PANEL_STRIDE
    return {
        name: ServedTag(
            location,
            name != "state",
            first_number + (location.bit or 0),
            f"Unit{unit + 1}.Panel.{name}",
        )
        for name, location in layout.get_panel_addresses(unit).items()
    }


def _compute_modbus_stride(wiring: Wiring) -> int:
    return max(len(wiring.sensors), len(wiring.actuators), len(wiring.valves))


def _format_address(protocol: str, tag: ServedTag) -> str:
    return {
        "s7": _format_s7_address(tag.location),
        "modbus": f"{tag.table} {tag.number}",
        "opcua": f"ns=2;s={tag.node}",
    }[protocol]


def _format_s7_address(location: MemoryAddress) -> str:
    area, byte, bit = location
    if area.startswith("DB"):
        return f"{area}.DBW{byte}" if bit is None else f"{area}.DBX{byte}.{bit}"
    if bit is None:
        return {"I": "PEW", "Q": "PAW", "M": "MW"}[area] + f" {byte}"
    return {"I": "E", "Q": "A", "M": "M"}[area] + f" {byte}.{bit}"
