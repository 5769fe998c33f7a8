"""The driver for devices with numbered memory. S7 and Modbus differ only in `BlockProtocol`."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from edge_diag.arrays import Bytes, Floats
from edge_diag.drivers.address import Address
from edge_diag.drivers.block_protocol import BlockProtocol
from edge_diag.drivers.block_reader import BlockReader
from edge_diag.drivers.block_writer import BlockWriter
from edge_diag.drivers.diagnostics import DriverDiagnostics
from edge_diag.drivers.interface import WriteCheck, allow_write
from edge_diag.drivers.s7.address import is_readable
from edge_diag.scan.points import Point
from edge_diag.settings.signals import DataType


def is_heartbeat(point: Point) -> bool:
    """Return whether `point` belongs to a PLC's heartbeat.

    The heartbeat is written last, so a PLC that sees it change already has that scan's outputs.
    """
    return point.key.startswith("plcs.")


class BlockDriver:
    """Implements `Driver` for `points` with merged block reads and packed writes."""

    def __init__(
        self,
        protocol: BlockProtocol,
        parse_address: Callable[[str, DataType | None], Address],
        points: Sequence[Point],
        timeout_s: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        parse_address = cache(
            parse_address
        )  # the units of a template usually share address strings
        readable, writable = {}, []
        for index, point in enumerate(points):
            address = parse_address(point.address, point.type)
            source = parse_address(point.readback, address.type) if point.readback else address
            if is_readable(source):
                readable[index] = source.add_offset(point.offset)
            if point.writable:
                writable.append((index, address.add_offset(point.offset)))
        writable.sort(key=lambda entry: (is_heartbeat(points[entry[0]]), entry[1][:3]))
        self._protocol = protocol
        self._reader = BlockReader(protocol, readable, len(points), timeout_s / 2, clock)
        self._writer = BlockWriter(protocol, dict(writable))

    def connect(self) -> None:
        self._protocol.close()
        self._protocol.connect()
        self._reader.reset()
        self._writer.reset()

    def read(self, raw: Floats, quality: Bytes) -> None:
        self._reader.read(raw, quality)

    def write(self, raw: Floats, rejected: Bytes, check_allowed: WriteCheck = allow_write) -> None:
        self._writer.write(raw, rejected, check_allowed)

    def close(self) -> None:
        self._protocol.close()

    def get_diagnostics(self) -> DriverDiagnostics:
        reader = self._reader
        return DriverDiagnostics(
            self._protocol.describe(),
            reader.request_count,
            reader.list_rejection_reasons(),
            reader.is_searching,
        )
