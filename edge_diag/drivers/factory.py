"""Create the driver for a PLC, importing only the library of its protocol."""

import time
from collections.abc import Callable, Sequence

from edge_diag.drivers.block_driver import BlockDriver
from edge_diag.drivers.diagnostics import DiagnosticDriver
from edge_diag.drivers.modbus import address as modbus
from edge_diag.drivers.s7 import address as s7
from edge_diag.scan.points import Point
from edge_diag.settings.plcs import AnyPlc


def make_driver(
    plc: AnyPlc, points: Sequence[Point], clock: Callable[[], float] = time.monotonic
) -> DiagnosticDriver:
    """Return an unconnected driver for the `points` of `plc`, whose addresses are resolved.

    The arrays of `read` and `write` are indexed like `points`. `clock` times the retries of
    rejected addresses.
    """
    if plc.protocol == "s7":
        from edge_diag.drivers.s7.protocol import S7BlockProtocol

        return BlockDriver(S7BlockProtocol(plc), s7.parse_address, points, plc.timeout_s, clock)
    if plc.protocol == "opcua":
        from edge_diag.drivers.opcua.driver import OpcUaDriver

        return OpcUaDriver(plc, points, clock)
    from edge_diag.drivers.modbus.protocol import ModbusBlockProtocol

    return BlockDriver(ModbusBlockProtocol(plc), modbus.parse_address, points, plc.timeout_s, clock)
