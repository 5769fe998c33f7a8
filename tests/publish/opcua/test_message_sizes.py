"""Clients that limit the message size."""

import asyncio

import pytest
from asyncua import ua

from edge_diag.publish.opcua import dispatcher
from edge_diag.publish.opcua.channel import Responder
from tests.support.history import record_history
from tests.support.opcua import ALLOW_ANONYMOUS, NotificationCollector, get_node, start_server
from tests.support.waiting import wait_until_async

UNITS = [f"tanks{number}" for number in range(1, 201)]
MAX_MESSAGE_BYTES = 12_000


@pytest.fixture
async def large_server(tmp_path):
    changes = ALLOW_ANONYMOUS | {"units.tanks.count": len(UNITS), "units.tanks.stride": 8}
    async with start_server(tmp_path, changes) as server:
        server.run_scans(count=2)
        yield server


@pytest.fixture(params=["message", "chunks", "session"])
async def limited_client(request, large_server):
    client = await large_server.make_client()
    create = client.uaclient.create_session

    async def create_limited_session(parameters):
        parameters.MaxResponseMessageSize = MAX_MESSAGE_BYTES
        return await create(parameters)

    if request.param == "message":
        client.max_messagesize = MAX_MESSAGE_BYTES
    elif request.param == "chunks":
        client.max_chunkcount = 1
    else:
        client.uaclient.create_session = create_limited_session
    async with client:
        yield client


@pytest.mark.slow
async def test_small_messages_deliver_all_values_and_events(large_server, limited_client):
    collector = NotificationCollector()
    subscription = await limited_client.create_subscription(10, collector)
    await subscription.subscribe_alarms_and_conditions(evtypes=ua.ObjectIds.AlarmConditionType)
    names = [f"{unit}.Signals.level2" for unit in UNITS]
    for first in range(0, len(names), 50):
        nodes = [get_node(limited_client, name) for name in names[first : first + 50]]
        await subscription.subscribe_data_change(nodes, queuesize=20)
    await wait_until_async(lambda: len(collector.values) == len(names))
    for step in range(12):
        for unit in UNITS:
            large_server.plant.set(f"{unit}.level2", 38 + step / 10)
        large_server.run_scans()
    await wait_until_async(lambda: sum(map(len, collector.values.values())) == 13 * len(UNITS))
    await wait_until_async(lambda: {e.SourceName for e in collector.events} == set(UNITS))


@pytest.mark.slow
async def test_history_pages_fit_message_size(large_server, limited_client):
    for _ in range(2):  # 500 scans at once would overflow the writer's queue
        record_history(large_server.plant, large_server.plant.run(250))
    parameters = ua.HistoryReadParameters(ua.ReadRawModifiedDetails(False))
    parameters.ReleaseContinuationPoints = False
    parameters.HistoryReadDetails.StartTime = parameters.HistoryReadDetails.EndTime = (
        ua.get_win_epoch()
    )
    parameters.NodesToRead = [
        ua.HistoryReadValueId(ua.NodeId(f"{unit}.Signals.level1", 2)) for unit in UNITS[:6]
    ]
    results = await limited_client.uaclient.history_read(parameters)
    assert all(result.HistoryData.DataValues and result.ContinuationPoint for result in results)


async def test_oversized_read_is_rejected_and_session_continues(limited_client):
    names = get_node(limited_client, "tanks1.Control.level.Mode.EnumValues")
    with pytest.raises(ua.uaerrors.BadResponseTooLarge):
        await limited_client.read_values(
            [limited_client.get_node(ua.ObjectIds.NodeClass_EnumValues)] * 500
        )
    assert await names.read_value()


async def test_large_response_does_not_block_keep_alive(large_server, monkeypatch):
    is_encoding, may_end, send = asyncio.Event(), asyncio.Event(), Responder.send_large

    async def send_slowly(responder, response):
        is_encoding.set()
        await may_end.wait()
        await send(responder, response)

    monkeypatch.setattr(Responder, "send_large", send_slowly)
    monkeypatch.setattr(dispatcher, "LARGE_RESULT_COUNT", 100)
    async with await large_server.make_client() as client:
        tags = [get_node(client, f"{unit}.Signals.level1") for unit in UNITS]
        levels = asyncio.create_task(client.read_values(tags))
        await wait_until_async(is_encoding.is_set)
        assert await client.nodes.server_state.read_value() == ua.ServerState.Running
        may_end.set()
        assert await levels == pytest.approx([15] * len(UNITS), abs=0.01)
        children = await client.nodes.objects.get_children()
        assert {child.nodeid.Identifier for child in children} > set(UNITS)
