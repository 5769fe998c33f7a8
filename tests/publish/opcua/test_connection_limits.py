import asyncio
import random
import struct
import time
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from asyncua import ua
from asyncua.ua import Variant
from asyncua.ua.ua_binary import struct_to_binary
from structlog.testing import capture_logs

from edge_diag.publish.opcua import channel, sessions
from edge_diag.publish.opcua import server as opcua_server
from tests.support.history import record_history
from tests.support.opcua import (
    DISTANT_FUTURE,
    DISTANT_PAST,
    NotificationCollector,
    read_tag,
)
from tests.support.waiting import wait_until_async

SETPOINT = "tanks.Control.level.Setpoint"
errors = ua.uaerrors


async def open_socket(server):
    address = urlsplit(server.url)
    return await asyncio.open_connection(address.hostname, address.port)


async def close_connection(writer):
    writer.close()
    with suppress(OSError):
        await writer.wait_closed()


async def test_idle_connections_time_out_and_are_evicted(server, monkeypatch):
    monkeypatch.setattr(opcua_server, "MAX_CONNECTIONS", 2)
    (oldest, first), (_, second) = await open_socket(server), await open_socket(server)
    async with await server.make_client() as client:
        assert await oldest.read() == b""
        monkeypatch.setattr(channel, "LOGIN_TIMEOUT_S", 0.05)
        idle_reader, third = await open_socket(server)
        assert await idle_reader.read() == b""
        assert await read_tag(client, SETPOINT) == (12, "Good")
    for writer in (first, second, third):
        await close_connection(writer)


async def test_malformed_bytes_close_only_their_connection(server, client):
    rng = random.Random(1)
    for message_type in (b"HELF", b"OPNF", b"MSGF", b"MSGC", b"GET ", b"CLOF") * 5:
        size = rng.choice([0, 9, 40, 200, 2**31])
        reader, writer = await open_socket(server)
        writer.write(message_type + struct.pack("<I", size) + rng.randbytes(min(size, 200)))
        writer.write_eof()
        with suppress(ConnectionError):
            await reader.read()
        await close_connection(writer)
    assert await read_tag(client, SETPOINT) == (12, "Good")


@pytest.mark.slow
async def test_corrupt_requests_return_specific_status(server, operator, monkeypatch):
    rng, protocol = random.Random(2), operator.uaclient.protocol
    item_to_read = ua.ReadValueId(ua.NodeId(SETPOINT, 2), ua.AttributeIds.Value)
    subscription_id = (
        await operator.create_subscription(1000, NotificationCollector())
    ).subscription_id
    path = ua.BrowsePath(item_to_read.NodeId, ua.RelativePath([ua.RelativePathElement()]))
    item = ua.MonitoredItemCreateRequest(item_to_read, ua.MonitoringMode.Reporting)
    record_history(server.plant, server.plant.run(5))
    events = ua.EventFilter([ua.SimpleAttributeOperand()])
    histories = [
        (item_to_read.NodeId, ua.ReadRawModifiedDetails(False, DISTANT_PAST, DISTANT_FUTURE)),
        (item_to_read.NodeId, ua.ReadAtTimeDetails([DISTANT_PAST, DISTANT_FUTURE])),
        (
            item_to_read.NodeId,
            ua.ReadProcessedDetails(DISTANT_PAST, DISTANT_FUTURE, 0, [ua.NodeId(2342)]),
        ),
        (ua.NodeId("tanks", 2), ua.ReadEventDetails(0, DISTANT_PAST, DISTANT_FUTURE, events)),
    ]
    samples = {
        "Read": ua.ReadParameters(NodesToRead=[item_to_read]),
        "Write": ua.WriteParameters(
            [ua.WriteValue(item_to_read.NodeId, 13, Value=ua.DataValue(14.0))]
        ),
        "Browse": ua.BrowseParameters(NodesToBrowse=[ua.BrowseDescription(item_to_read.NodeId)]),
        "TranslateBrowsePathsToNodeIds": ua.TranslateBrowsePathsToNodeIdsParameters([path]),
        "CreateMonitoredItems": ua.CreateMonitoredItemsParameters(
            subscription_id, ItemsToCreate=[item]
        ),
        "Call": ua.CallParameters(
            [ua.CallMethodRequest(item_to_read.NodeId, ua.NodeId(9111), [Variant()])]
        ),
    }

    requests = list(samples.items())
    for node_id, details in histories:
        parameters = ua.HistoryReadParameters(details, 0, False, [ua.HistoryReadValueId(node_id)])
        requests.append(("HistoryRead", parameters))

    def encode_corrupted(request):
        data = bytearray(struct_to_binary(request))
        if hasattr(request, "Parameters"):
            data[-rng.randint(1, len(struct_to_binary(request.Parameters)))] = rng.choice(
                [0, 1, 255, rng.randrange(256)]
            )
        return bytes(data)

    status_names = set()
    with monkeypatch.context() as patch:
        patch.setattr("asyncua.client.ua_client.struct_to_binary", encode_corrupted)
        for name, parameters in requests * 80:
            try:
                await protocol.send_request(
                    getattr(ua, f"{name}Request")(Parameters=parameters), 30
                )
            except ua.UaStatusCodeError as error:
                status_names.add(type(error).__name__)
            server.run_scans()
    assert {
        "BadDecodingError",
        "BadNothingToDo",
    } <= status_names and "BadInternalError" not in status_names
    assert (await read_tag(operator, SETPOINT))[1] == "Good"


async def test_session_limit_evicts_only_unused_session(server, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 1)
    unused = await server.make_client()
    await unused.connect_sessionless()
    await unused.create_session()
    async with await server.make_client():
        with pytest.raises(errors.BadTooManySessions):
            await (await server.make_client()).connect()
    await unused.disconnect()


async def test_session_limit_evicts_unencrypted_client_for_trusted_one(server, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 1)
    async with await server.make_client() as reader, await server.make_secure_client() as operator:
        assert (await read_tag(operator, SETPOINT))[1] == "Good"
        with pytest.raises(errors.BadSessionIdInvalid):
            await read_tag(reader, SETPOINT)


async def test_idle_session_times_out(default_server, monkeypatch):
    async with await default_server.make_secure_client() as client:
        with capture_logs() as logs, monkeypatch.context() as patch:
            advanced_clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 3601)
            patch.setattr(sessions, "time", advanced_clock)
            await wait_until_async(
                lambda: any(entry.get("reason") == "session timeout" for entry in logs)
            )
        with pytest.raises(errors.BadSessionIdInvalid):
            await read_tag(client, SETPOINT)
