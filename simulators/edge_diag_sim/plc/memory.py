"""The CPU's memory, which has the S7 layout for every protocol, and the signals' addresses."""

from dataclasses import dataclass
from typing import NamedTuple

from edge_diag_sim.plant import Wiring

EXCHANGE_DB, PANEL_DB = "DB10", "DB99"
AREA_BYTES = 8192
SPARE_DB_BYTES = 16384
MAX_UNITS = 2000
RETENTIVE_FLAG_BYTES = 16  # MB 0 to 15, the default of an S7-300

ANALOG_BYTE = 128  # of the first unit's sensors among the inputs, and actuators among the outputs
VALVE_BYTE = 124
FIRST_UNIT_BYTE = 110  # in the exchange DB, whose first 100 bytes are free
PANEL_STRIDE = 4  # a byte of switches, a spare byte, and the true state


class MemoryAddress(NamedTuple):
    """The address of a signed 16-bit word or of a bit."""

    area: str
    """`I`, `Q`, `M` or a DB, such as `DB10`."""
    byte: int
    bit: int | None = None


class HeartbeatAddresses(NamedTuple):
    to_plc: MemoryAddress
    from_plc: MemoryAddress
    tripped: MemoryAddress


DIRECT_HEARTBEAT = HeartbeatAddresses(
    MemoryAddress("M", 200), MemoryAddress("M", 202), MemoryAddress("M", 204, 0)
)
EXCHANGE_HEARTBEAT = HeartbeatAddresses(
    MemoryAddress(EXCHANGE_DB, 100),
    MemoryAddress(EXCHANGE_DB, 102),
    MemoryAddress(EXCHANGE_DB, 104, 0),
)


@dataclass(frozen=True)
class MemoryLayout:
    """The addresses of a plant's signals, by name."""

    wiring: Wiring

    @property
    def stride(self) -> int:
        """Bytes per unit in the exchange DB: sensors, actuators and one word for the valves."""
        return 2 * (len(self.wiring.sensors) + len(self.wiring.actuators) + 1)

    def get_io_addresses(self) -> dict[str, MemoryAddress]:
        """Return the addresses of the I/O modules, to which only the first unit is wired."""
        wiring = self.wiring
        return {
            **{
                sensor.name: MemoryAddress("I", ANALOG_BYTE + 2 * index)
                for index, sensor in enumerate(wiring.sensors)
            },
            **{
                actuator.name: MemoryAddress("Q", ANALOG_BYTE + 2 * index)
                for index, actuator in enumerate(wiring.actuators)
            },
            **{name: MemoryAddress("Q", VALVE_BYTE, bit) for name, bit in wiring.valves.items()},
        }

    def get_exchange_addresses(self, unit: int) -> dict[str, MemoryAddress]:
        start = FIRST_UNIT_BYTE + unit * self.stride
        analogs = self.wiring.sensors + self.wiring.actuators
        valve_byte = start + 2 * len(analogs)
        return {
            **{
                analog.name: MemoryAddress(EXCHANGE_DB, start + 2 * index)
                for index, analog in enumerate(analogs)
            },
            **{
                name: MemoryAddress(EXCHANGE_DB, valve_byte, bit)
                for name, bit in self.wiring.valves.items()
            },
        }

    def get_panel_addresses(self, unit: int) -> dict[str, MemoryAddress]:
        start = unit * PANEL_STRIDE
        switches = {
            name: MemoryAddress(PANEL_DB, start, bit) for bit, name in enumerate(self.wiring.faults)
        }
        return {**switches, "state": MemoryAddress(PANEL_DB, start + 2)}


class CpuMemory(dict[str, bytearray]):
    """Areas by name. Add an entry to create a DB."""

    def __init__(self, layout: MemoryLayout, unit_count: int) -> None:
        super().__init__({area: bytearray(AREA_BYTES) for area in "IQM"})
        self.update({f"DB{number}": bytearray(SPARE_DB_BYTES) for number in range(1, 10)})
        self[EXCHANGE_DB] = bytearray(
            max(SPARE_DB_BYTES, FIRST_UNIT_BYTE + unit_count * layout.stride)
        )
        self[PANEL_DB] = bytearray(unit_count * PANEL_STRIDE)

    def clear_non_retentive(self) -> None:
        """Clear the bit memory that a warm restart does not retain."""
        flags = self["M"]
        flags[RETENTIVE_FLAG_BYTES:] = bytes(len(flags) - RETENTIVE_FLAG_BYTES)

    def load(self, address: MemoryAddress) -> int:
        area, byte, bit = address
        if bit is None:
            return int.from_bytes(self[area][byte : byte + 2], signed=True)
        return self[area][byte] >> bit & 1

    def store(self, address: MemoryAddress, value: int) -> None:
        area, byte, bit = address
        if bit is None:
            self[area][byte : byte + 2] = (value & 0xFFFF).to_bytes(2)
        else:
            self[area][byte] = self[area][byte] & ~(1 << bit) | bool(value) << bit
