import asyncio
from contextlib import AsyncExitStack, suppress

import pytest
from asyncua import ua
from asyncua.ua.ua_binary import struct_from_binary

from edge_diag.publish.opcua import sessions
from edge_diag.scan.quality import Quality
from tests.support.opcua import (
    ALLOW_ANONYMOUS,
    TIMEOUT_S,
    NotificationCollector,
    get_node,
    make_level_model,
    start_server,
)
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until_async

LEVEL = "tanks.Signals.level1"
STATE = "tanks.Diagnosis.State"
HEARTBEAT = "Service.Heartbeat"
RECONNECT_OPTIONS = {"auto_reconnect": True, "watchdog_intervall": 0.5, "reconnect_max_delay": 0.3}


class TagMonitor(NotificationCollector):
    """Also monitors the heartbeat, which shows that all changes of a scan have arrived."""

    async def start(self, server, client, *names, queuesize=100):
        self.server = server
        self.subscription = await client.create_subscription(10, self)
        nodes = [get_node(client, name) for name in (*names, HEARTBEAT)]
        self.handles = await self.subscription.subscribe_data_change(nodes, queuesize=queuesize)
        await wait_until_async(lambda: len(self.values) == len(nodes))
        return self

    async def wait_for_notifications(self):
        for _ in range(2):
            heartbeat = (self.server.run_scans().number, "Good")
            await wait_until_async(
                lambda heartbeat=heartbeat: self.list_values(HEARTBEAT)[-1] == heartbeat
            )

    def scan_levels(self, *levels):
        for level in levels:
            self.server.plant.set("tanks.level1", level)
            self.server.run_scans()

    def list_levels(self):
        return [value if value is None else round(value) for value, _ in self.list_values(LEVEL)]


@pytest.mark.slow
async def test_subscription_sends_only_changes_and_matches_read(server, client):
    others = ["tanks.Diagnosis.Since", "tanks.Diagnosis.StateCode", "tanks.Signals.leak1"]
    monitor = await TagMonitor().start(
        server, client, LEVEL, STATE, "tanks.Diagnosis.Model", *others
    )
    monitor.scan_levels(15, 15, 30, 30, 2, 2, 2)
    await monitor.wait_for_notifications()
    assert monitor.list_levels() == [15, 30, 2]
    assert monitor.list_values(STATE) == [("normal", "Good"), ("leak", "Good")]
    assert len(monitor.values["tanks.Diagnosis.Model"]) == 1
    for name, values in monitor.values.items():
        assert values[-1].Value == (await get_node(client, name).read_data_value()).Value
        assert all(value.SourceTimestamp and value.ServerTimestamp for value in values)


async def test_subscription_sends_status_changes(server, client):
    monitor = await TagMonitor().start(server, client, LEVEL, STATE)
    server.plant.links[:] = Quality.NO_LINK
    server.run_scans(count=4)
    server.plant.links[:] = Quality.GOOD
    server.run_scans(count=4)
    server.view.mark_stale()
    stale = (None, "BadWaitingForInitialData")
    await wait_until_async(
        lambda: monitor.list_values(LEVEL)[-1] == stale == monitor.list_values(STATE)[-1]
    )
    assert monitor.list_values(LEVEL)[-3:-1] == [(None, "BadNoCommunication"), (15, "Good")]


@pytest.mark.parametrize(("size", "expected"), [(1, [15, 25]), (3, [15, 23, 24, 25])])
async def test_item_queue_discards_oldest_values(server, client, size, expected):
    monitor = await TagMonitor().start(server, client, LEVEL, queuesize=size)
    monitor.scan_levels(21, 22, 23, 24, 25)
    await monitor.wait_for_notifications()
    assert monitor.list_levels() == expected
    assert monitor.values[LEVEL][1].StatusCode.value == (0x480 if size > 1 else 0)


@pytest.mark.parametrize(
    ("deadband_type", "size"), [(1, 3.0), (2, 5.0)]
)  # 3 cm is 5 % of the range
async def test_deadband_is_relative_to_last_reported_value(server, client, deadband_type, size):
    monitor = await TagMonitor().start(server, client)
    await monitor.subscription.deadband_monitor(
        get_node(client, LEVEL), size, deadband_type, queuesize=10
    )
    await wait_until_async(monitor.list_levels)
    monitor.scan_levels(17, 19, 21, 23)
    server.break_wire("tanks.level1")
    await monitor.wait_for_notifications()
    assert monitor.list_levels() == [15, 19, 23, None]


async def test_sampling_interval_does_not_delay_bad_status(server, client):
    monitor = await TagMonitor().start(server, client)
    await monitor.subscription.subscribe_data_change(
        get_node(client, LEVEL), queuesize=10, sampling_interval=600_000
    )
    await wait_until_async(monitor.list_levels)
    monitor.scan_levels(20, 25)
    server.break_wire("tanks.level1")
    await monitor.wait_for_notifications()
    assert monitor.list_levels() == [15, None]


async def test_monitored_tags_follow_model_activation(server, client):
    leak = "tanks.Diagnosis.States.leak.Active"
    server.plant.set("tanks.level1", 2)
    server.run_scans(count=3)
    monitor = await TagMonitor().start(
        server, client, LEVEL, STATE, leak, "tanks.Diagnosis.StateCode"
    )
    server.activate_model(make_level_model("spill"))
    await monitor.wait_for_notifications()
    assert monitor.list_values(leak) == [(True, "Good"), (None, "BadNodeIdUnknown")]
    assert monitor.list_values(STATE)[-1] == ("spill", "Good")
    assert monitor.list_values("tanks.Diagnosis.StateCode")[-1] == (3, "Good")
    assert await get_node(client, "tanks.Diagnosis.States.spill.Active").read_value()
    server.activate_model(make_level_model("leak"))
    await monitor.wait_for_notifications()
    assert monitor.list_values(leak)[-1] == (True, "Good")
    assert monitor.list_levels() == [2]


async def test_monitored_items_can_be_disabled_modified_and_deleted(server, client):
    monitor = await TagMonitor().start(server, client, LEVEL)
    subscription, handle = monitor.subscription, monitor.handles[0]

    async def set_mode(mode):
        parameters = ua.SetMonitoringModeParameters(
            subscription.subscription_id, mode, [handle, 999]
        )
        results = await client.uaclient.set_monitoring_mode(parameters)
        assert [result.name for result in results] == ["Good", "BadMonitoredItemIdInvalid"]

    await set_mode(ua.MonitoringMode.Disabled)
    monitor.scan_levels(20, 21)
    await set_mode(ua.MonitoringMode.Reporting)
    await monitor.wait_for_notifications()
    [modified] = await subscription.modify_monitored_item(handle, 0, 10, mod_filter_val=5)
    assert modified.StatusCode.is_good()
    monitor.scan_levels(23, 28)
    await monitor.wait_for_notifications()
    await subscription.unsubscribe(handle)
    monitor.scan_levels(40)
    await monitor.wait_for_notifications()
    assert monitor.list_levels() == [15, 21, 28]


@pytest.mark.slow
async def test_non_tag_attributes_are_monitored_or_rejected(client):
    collector = NotificationCollector()
    subscription = await client.create_subscription(10, collector)
    clock = ua.ObjectIds.Server_ServerStatus_CurrentTime
    nodes = [client.get_node(clock), get_node(client, f"{LEVEL}.EURange")]
    invalid_nodes = [get_node(client, "tanks.Signals"), get_node(client, "tanks.Signals.nothing")]
    results = await subscription.subscribe_data_change(nodes + invalid_nodes)
    assert [result.name for result in results[2:]] == ["BadAttributeIdInvalid", "BadNodeIdUnknown"]
    await wait_until_async(lambda: len(collector.list_values(clock)) > 1)
    assert collector.list_values(f"{LEVEL}.EURange") == [(ua.Range(0, 60), "Good")]
    with pytest.raises(ua.uaerrors.BadFilterNotAllowed):
        await subscription.deadband_monitor(get_node(client, STATE), 1.0)


async def test_subscription_is_inaccessible_to_other_sessions(server, client, operator):
    monitor = await TagMonitor().start(server, operator, LEVEL)
    ids = [monitor.subscription.subscription_id]
    [deleted] = await client.uaclient.delete_subscriptions(ids)
    [transferred] = await client.uaclient.transfer_subscriptions(
        ua.TransferSubscriptionsParameters(ids)
    )
    assert deleted.name == transferred.StatusCode.name == "BadSubscriptionIdInvalid"
    await monitor.wait_for_notifications()


@pytest.mark.slow
async def test_subscription_survives_disconnect(server):
    async with await server.make_secure_client(**RECONNECT_OPTIONS) as client:
        monitor = await TagMonitor().start(server, client, LEVEL)
        subscription_id = monitor.subscription.subscription_id
        client.uaclient.protocol.transport.abort()
        monitor.scan_levels(20, 25)
        await monitor.wait_for_notifications()
        assert monitor.subscription.subscription_id == subscription_id
        await wait_until_async(lambda: monitor.list_levels()[-1] == 25)


@pytest.mark.slow
async def test_shutdown_sends_bad_values_and_client_reconnects(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_diag.publish.opcua.server.SHUTDOWN_TIMEOUT_S", TIMEOUT_S)
    changes = ALLOW_ANONYMOUS | {"opcua.port": allocate_port()}
    async with AsyncExitStack() as client_stack:
        async with start_server(tmp_path, changes) as server:
            server.run_scans(count=2)
            client = await client_stack.enter_async_context(
                await server.make_client(**RECONNECT_OPTIONS)
            )
            monitor = await TagMonitor().start(server, client, LEVEL)
        await wait_until_async(
            lambda: monitor.list_values(LEVEL)[-1] == (None, "BadWaitingForInitialData")
        )
        async with start_server(tmp_path, changes) as server:
            server.run_scans(count=2)
            await wait_until_async(lambda: monitor.list_values(LEVEL)[-1] == (15, "Good"))
            await client_stack.aclose()


async def test_item_limit_evicts_disconnected_session(server, client, monkeypatch):
    monkeypatch.setattr(sessions, "MAX_MONITORED_ITEMS", 3)
    async with await server.make_client() as other_client:
        await TagMonitor().start(server, other_client, LEVEL)
        with pytest.raises(ua.uaerrors.BadTooManyMonitoredItems):
            await TagMonitor().start(server, client, LEVEL)
        other_client.uaclient.protocol.transport.abort()
        subscription, handles = await client.create_subscription(10, NotificationCollector()), []
        async with asyncio.timeout(TIMEOUT_S):
            while not handles:  # until the server detects the disconnect
                with suppress(ua.uaerrors.BadTooManyMonitoredItems):
                    handles = await subscription.subscribe_data_change(
                        [get_node(client, LEVEL)] * 2
                    )
        assert [type(handle) for handle in handles] == [int, int]


async def test_republish_returns_message_until_acknowledged(server, client):
    session = client.uaclient.session
    parameters = ua.CreateSubscriptionParameters(10, 10_000, 1000, 0, True, 0)
    request = ua.CreateSubscriptionRequest(Parameters=parameters)
    data = await client.uaclient.protocol.send_request(request, TIMEOUT_S)
    response = struct_from_binary(ua.CreateSubscriptionResponse, data)
    subscription_id = response.Parameters.SubscriptionId
    item = ua.MonitoredItemCreateRequest(
        ua.ReadValueId(ua.NodeId(LEVEL, 2), ua.AttributeIds.Value), ua.MonitoringMode.Reporting
    )
    await session.create_monitored_items(
        ua.CreateMonitoredItemsParameters(subscription_id, ItemsToCreate=[item])
    )
    while not (sent := (await session.publish([])).Parameters.NotificationMessage).NotificationData:
        pass  # a keep-alive, as the first interval ended before the item existed
    assert await session.republish(subscription_id, sent.SequenceNumber) == sent
    server.plant.set("tanks.level1", 30)
    server.run_scans()
    await session.publish([ua.SubscriptionAcknowledgement(subscription_id, sent.SequenceNumber)])
    with pytest.raises(ua.uaerrors.BadMessageNotAvailable):
        await session.republish(subscription_id, sent.SequenceNumber)


@pytest.mark.slow
async def test_subscription_supports_thousands_of_items_per_request(tmp_path):
    changes = ALLOW_ANONYMOUS | {"units.tanks.count": 1000, "units.tanks.stride": 8}
    async with start_server(tmp_path, changes) as server, await server.make_client() as client:
        server.run_scans(count=2)
        signals = ("level1", "level2", "pump", "leak1", "leak2")
        names = [f"tanks{n}.Signals.{signal}" for n in range(1, 1001) for signal in signals]
        monitor = await TagMonitor().start(server, client, *names)
        server.plant.set("tanks777.level1", 30)
        await monitor.wait_for_notifications()
        assert [name for name in names if len(monitor.values[name]) > 1] == [
            "tanks777.Signals.level1"
        ]
        assert monitor.list_values("tanks777.Signals.level1") == [(15, "Good"), (30, "Good")]
