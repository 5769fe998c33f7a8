"""The S7 server: ISO transport over TCP (RFC 1006, ISO 8073 class 0) around the jobs."""

import asyncio
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from edge_diag_sim.plc.cpu import Cpu
from edge_diag_sim.servers.s7_jobs import MalformedRequestError, S7Options, S7Session
from edge_diag_sim.servers.shutdown import run_pending_callbacks, stop_accepting

CONNECT_REQUEST, CONNECT_CONFIRM, DISCONNECT, DATA = 0xE0, 0xD0, 0x80, 0xF0
CALLED_TSAP = 0xC2
LAST_FRAGMENT = 0x80
MAX_REQUEST_BYTES = 4096
TPKT = struct.Struct(">BBH")


@asynccontextmanager
async def serve_s7(cpu: Cpu, host: str, port: int, options: S7Options) -> AsyncIterator[None]:
    clients: dict[asyncio.StreamWriter, asyncio.Task[None]] = {}

    async def handle_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(MalformedRequestError, asyncio.IncompleteReadError, OSError):
                await _serve_connection(cpu, options, reader, writer)
        finally:
            writer.close()
            del clients[writer]

    def accept_client(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        cpu.requests["connect"] += 1
        clients[writer] = asyncio.create_task(handle_client(reader, writer))

    server = await asyncio.start_server(accept_client, host, port)
    try:
        yield
    finally:
        await stop_accepting(server)
        server.close()
        for writer in clients:
            writer.transport.abort()
        await asyncio.gather(*clients.values())
        await run_pending_callbacks()


async def _serve_connection(
    cpu: Cpu, options: S7Options, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    connect_request = await _receive_packet(reader)
    if (
        connect_request[1] & 0xF0 != CONNECT_REQUEST
        or not 7 <= len(connect_request) == connect_request[0] + 1
    ):
        raise MalformedRequestError
    client_reference, parameters = connect_request[4:6], connect_request[7:]
    if options.rack_slot not in (None, _parse_rack_and_slot(parameters)):
        _send_packet(
            writer, bytes([6, DISCONNECT]) + client_reference + b"\x00\x01\x03"
        )  # unknown address
        return
    confirm = bytes([connect_request[0], CONNECT_CONFIRM]) + client_reference + b"\x00\x01\x00"
    _send_packet(writer, confirm + parameters)

    session, request = S7Session(cpu, options), b""
    while (packet := await _receive_packet(reader))[1] == DATA and len(request) < MAX_REQUEST_BYTES:
        request += packet[3:]
        if packet[2] & LAST_FRAGMENT and request:
            _send_packet(writer, bytes([2, DATA, LAST_FRAGMENT]) + session.handle_request(request))
            request = b""
            await writer.drain()


def _parse_rack_and_slot(parameters: bytes) -> tuple[int, int] | tuple[()]:
    """Return the rack and slot, which the last byte of the called TSAP encodes."""
    while len(parameters) >= 2:
        code, end = parameters[0], 2 + parameters[1]
        if code == CALLED_TSAP:
            return divmod(parameters[:end][-1], 32)
        parameters = parameters[end:]
    return ()


async def _receive_packet(reader: asyncio.StreamReader) -> bytes:
    version, _, length = TPKT.unpack(await reader.readexactly(TPKT.size))
    if version != 3 or not TPKT.size + 3 <= length <= MAX_REQUEST_BYTES:
        raise MalformedRequestError
    return await reader.readexactly(length - TPKT.size)


def _send_packet(writer: asyncio.StreamWriter, packet: bytes) -> None:
    writer.write(TPKT.pack(3, 0, TPKT.size + len(packet)) + packet)
