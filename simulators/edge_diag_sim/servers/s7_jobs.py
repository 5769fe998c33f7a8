"""The jobs of the S7 protocol, from request bytes to response bytes, without sockets."""

import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from edge_diag_sim.plc.cpu import Cpu
from edge_diag_sim.plc.memory import MemoryAddress

JOB, ACK, ACK_DATA, USER_DATA = 1, 2, 3, 7
READ, WRITE, SETUP = 0x04, 0x05, 0xF0
PERIPHERAL, INPUTS, OUTPUTS, FLAGS, DATA_BLOCK = 0x80, 0x81, 0x82, 0x83, 0x84
# Errors of a whole request.
NOT_AVAILABLE, TOO_LARGE = 0x8104, 0x8500
# Results of one item.
OK, DENIED, OUT_OF_RANGE, BAD_TYPE, INCONSISTENT, NO_OBJECT = 0xFF, 0x03, 0x05, 0x06, 0x07, 0x0A

BIT = 1
ELEMENTS = {
    BIT: (1, 3),
    2: (1, 4),
    3: (1, 9),
    4: (2, 4),
    5: (2, 5),
    6: (4, 4),
    7: (4, 5),
    8: (4, 7),
}
"""For BIT, BYTE, CHAR, WORD, INT, DWORD, DINT and REAL: the element size and the data type code."""
COUNTED_IN_BITS = (4, 5)

HEADER = struct.Struct(">BBHHHH")
ITEM = struct.Struct(">3sBHHB3s")
DATA = struct.Struct(">BBH")


class MalformedRequestError(Exception):
    """The request is not valid S7 communication. A CPU closes the connection."""


@dataclass
class S7Options:
    """The CPU's configuration. Each option may be changed while it runs."""

    pdu_size: int = 480
    """The largest PDU granted to a new connection: 240, 480 or 960 on real CPUs."""
    rack_slot: tuple[int, int] | None = None
    """The only rack and slot that can connect. By default, any."""
    put_get: bool = True
    """False rejects every read and write, as an S7-1200 or S7-1500 does by default."""
    optimised_dbs: set[int] = field(default_factory=set)
    peripheral_access: bool = True
    image_bytes: int | None = None
    """The size of the process images. At 128, analog I/O is only in the peripheral area."""


class S7Item(NamedTuple):
    transport_size: int
    element_count: int
    db: int
    area: int
    byte: int
    bit: int

    @property
    def size(self) -> int:
        return self.element_count * ELEMENTS[self.transport_size][0]

    def get_area_name(self, writing: bool) -> str:
        """One peripheral address is an input when it is read, and an output when it is written."""
        if self.area == DATA_BLOCK:
            return f"DB{self.db}"
        names = {PERIPHERAL: "Q" if writing else "I", INPUTS: "I", OUTPUTS: "Q", FLAGS: "M"}
        return names.get(self.area, "")

    def format_written_address(self) -> str:
        width = "X" if self.transport_size == BIT else {2: "W", 4: "D"}.get(self.size, "B")
        offset = f"{self.byte}.{self.bit}" if self.transport_size == BIT else str(self.byte)
        if self.area == DATA_BLOCK:
            return f"DB{self.db}.DB{width}{offset}"
        area = {PERIPHERAL: "PA", INPUTS: "E", OUTPUTS: "A", FLAGS: "M"}[self.area]
        return f"{area}{width.strip('X')} {offset}"


class S7Session:
    """The protocol state of one client connection."""

    def __init__(self, cpu: Cpu, options: S7Options) -> None:
        self._cpu = cpu
        self._options = options
        self._pdu_size = 0

    def handle_request(self, request: bytes) -> bytes:
        try:
            return self._dispatch_request(request)
        except (struct.error, IndexError):
            raise MalformedRequestError from None

    def _dispatch_request(self, request: bytes) -> bytes:
        magic, pdu_type, _, reference, parameter_size, data_size = HEADER.unpack_from(request)
        if magic != 0x32 or len(request) != HEADER.size + parameter_size + data_size:
            raise MalformedRequestError
        parameters = request[HEADER.size : HEADER.size + parameter_size]
        function = parameters[0] if pdu_type == JOB else None
        name = {SETUP: "setup", READ: "read", WRITE: "write"}.get(function or 0, "other")
        self._cpu.requests[name] += 1
        if function == SETUP:
            (requested_size,) = struct.unpack_from(">H", parameters, 6)
            self._pdu_size = min(requested_size, self._options.pdu_size)
            return _build_response(reference, struct.pack(">BBHHH", SETUP, 0, 1, 1, self._pdu_size))
        if not self._pdu_size:
            raise MalformedRequestError
        if len(request) > self._pdu_size:
            return _build_error_response(reference, TOO_LARGE)
        if pdu_type == USER_DATA:
            return _build_unavailable_response(reference, parameters)
        if function not in (READ, WRITE) or not self._options.put_get:
            return _build_error_response(reference, NOT_AVAILABLE)
        items = _parse_items(parameters)
        if function == READ:
            data = self._read_items(items)
        else:
            data = self._write_items(
                items, _parse_values(request[HEADER.size + parameter_size :], len(items))
            )
        response = _build_response(reference, parameters[:2], data[: self._pdu_size])
        return (
            response
            if len(response) <= self._pdu_size
            else _build_error_response(reference, TOO_LARGE)
        )

    def _check_item(self, item: S7Item, writing: bool) -> int:
        options = self._options
        if item.transport_size not in ELEMENTS or (
            item.transport_size == BIT and item.element_count != 1
        ):
            return BAD_TYPE
        area = self._cpu.memory.get(item.get_area_name(writing))
        if area is None:
            return NO_OBJECT
        if item.area == PERIPHERAL and not options.peripheral_access:
            return DENIED
        if item.area == DATA_BLOCK and item.db in options.optimised_dbs:
            return OUT_OF_RANGE
        end = len(area)
        if item.area in (INPUTS, OUTPUTS) and options.image_bytes is not None:
            end = min(end, options.image_bytes)
        if (
            not item.element_count
            or item.byte + item.size > end
            or (item.bit and item.transport_size != BIT)
        ):
            return OUT_OF_RANGE
        return OK

    def _read_items(self, items: list[S7Item]) -> bytes:
        data = bytearray()
        with self._cpu.lock_memory() as memory:
            for item in items:
                data += bytes(len(data) % 2)  # every item starts on an even byte
                if (result := self._check_item(item, writing=False)) != OK:
                    data += DATA.pack(result, 0, 0)
                    continue
                area, code = item.get_area_name(writing=False), ELEMENTS[item.transport_size][1]
                size = min(item.size, self._pdu_size)  # an oversized response is rejected later
                data += DATA.pack(OK, code, size * 8 if code in COUNTED_IN_BITS else size)
                if item.transport_size == BIT:
                    data.append(memory.load(MemoryAddress(area, item.byte, item.bit)))
                else:
                    data += memory[area][item.byte : item.byte + size]
        return bytes(data)

    def _write_items(self, items: list[S7Item], values: list[bytes]) -> bytes:
        results = bytearray()
        with self._cpu.lock_memory(writing=True) as memory:
            for item, value in zip(items, values, strict=True):
                result = self._check_item(item, writing=True)
                results.append(INCONSISTENT if result == OK and len(value) != item.size else result)
                if results[-1] != OK:
                    continue
                area = item.get_area_name(writing=True)
                if item.transport_size == BIT:
                    memory.store(MemoryAddress(area, item.byte, item.bit), value[0] & 1)
                else:
                    memory[area][item.byte : item.byte + item.size] = value
                number = int.from_bytes(value, signed=len(value) == 2)
                self._cpu.log_write(
                    item.format_written_address(), number if len(value) <= 2 else value
                )
        return bytes(results)


def _parse_items(parameters: bytes) -> list[S7Item]:
    items = []
    for syntax, transport_size, element_count, db, area, address in ITEM.iter_unpack(
        parameters[2:]
    ):
        if syntax != b"\x12\x0a\x10":  # S7ANY, the only addressing mode of PUT and GET
            raise MalformedRequestError
        items.append(
            S7Item(transport_size, element_count, db, area, *divmod(int.from_bytes(address), 8))
        )
    if not items or len(items) != parameters[1]:
        raise MalformedRequestError
    return items


def _parse_values(data: bytes, count: int) -> list[bytes]:
    values, offset = [], 0
    for _ in range(count):
        _, code, length = DATA.unpack_from(data, offset)
        size = (length + 7) // 8 if code in COUNTED_IN_BITS else length
        offset += DATA.size
        values.append(data[offset : offset + size])
        offset += size + size % 2
    return values


def _build_response(reference: int, parameters: bytes, data: bytes = b"") -> bytes:
    header = HEADER.pack(0x32, ACK_DATA, 0, reference, len(parameters), len(data))
    return header + bytes(2) + parameters + data


def _build_error_response(reference: int, error: int) -> bytes:
    return HEADER.pack(0x32, ACK, 0, reference, 0, 0) + error.to_bytes(2)


def _build_unavailable_response(reference: int, request_parameters: bytes) -> bytes:
    """Respond that a status list, clock or block service is not available."""
    group = 0x80 | request_parameters[5] & 0x0F
    parameters = bytes(
        [0, 1, 0x12, 8, 0x12, group, request_parameters[6], 0, 0, 0]
    ) + NOT_AVAILABLE.to_bytes(2)
    data = DATA.pack(NO_OBJECT, 0, 0)
    return (
        HEADER.pack(0x32, USER_DATA, 0, reference, len(parameters), len(data)) + parameters + data
    )
