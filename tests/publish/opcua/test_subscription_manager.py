"""The Publish service, called directly so that no client library masks its behaviour."""

import pytest
from asyncua import ua
from asyncua.common.utils import Buffer
from asyncua.ua.ua_binary import struct_from_binary, struct_to_binary

from edge_diag.publish.opcua.conditions import ConditionTracker
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.subscriptions.manager import (
    MAX_EXTRA_PUBLISH_REQUESTS,
    SubscriptionManager,
)
from edge_diag.publish.opcua.tag_values import TagValues
from tests.support.engine_harness import load_tank_plant
from tests.support.opcua import ServerHarness
from tests.support.waiting import wait_until_async


class RecordingResponder(list):
    is_connected = True
    capacity_bytes = 1 << 20

    def send(self, response):
        self.append(response.Parameters)

    def send_fault(self, status):
        self.append(ua.StatusCode(status).name)


@pytest.fixture
def harness(tmp_path):
    return ServerHarness(load_tank_plant(tmp_path))


@pytest.fixture
async def manager(harness):
    view = harness.view
    subscriptions = SubscriptionManager(
        NodeReader(values := TagValues(view), conditions := ConditionTracker(view), {})
    )
    view.add_listener(lambda _: values.refresh())
    view.add_listener(lambda _: subscriptions.process_scan(conditions.update(values.time_s)))
    yield subscriptions
    subscriptions.close()


def create_subscription(manager, *names, interval_ms=10, lifetime=10_000, keep_alive=1000, limit=0):
    subscription_id = manager.create(
        ua.CreateSubscriptionParameters(interval_ms, lifetime, keep_alive, limit, True)
    )
    for name in names:
        target = ua.ReadValueId(ua.NodeId(name, 2), ua.AttributeIds.Value)
        manager[subscription_id].create_item(
            ua.MonitoredItemCreateRequest(target, ua.MonitoringMode.Reporting)
        )
    return subscription_id


async def request_message(manager, *acknowledged):
    request, responses = ua.PublishRequest(), RecordingResponder()
    acknowledgements = [ua.SubscriptionAcknowledgement(*pair) for pair in acknowledged]
    request.Parameters.SubscriptionAcknowledgements = acknowledgements
    manager.queue_publish_request(request, responses)
    await wait_until_async(lambda: responses)
    return responses[0]


async def test_messages_are_split_numbered_and_retained_until_acknowledged(manager):
    subscription_id = create_subscription(
        manager, "Service.Health", "Service.Heartbeat", limit=1, keep_alive=2
    )
    first, second = await request_message(manager), await request_message(manager)
    assert (first.MoreNotifications, second.MoreNotifications) == (True, False)
    assert second.AvailableSequenceNumbers == [1, 2]
    keep_alive = await request_message(manager, (subscription_id, 1), (subscription_id, 7))
    assert [result.name for result in keep_alive.Results] == ["Good", "BadSequenceNumberUnknown"]
    message = keep_alive.NotificationMessage
    assert (message.SequenceNumber, message.NotificationData) == (3, [])
    assert keep_alive.AvailableSequenceNumbers == [2]


@pytest.mark.parametrize("recovery", ["republish", "reconnect"])
async def test_current_state_follows_republished_or_lost_message(harness, manager, recovery):
    subscription_id = create_subscription(manager, "tanks.Alarms.tank2_high.Active")
    path = [ua.QualifiedName("ActiveState"), ua.QualifiedName("Id")]
    event_filter = ua.EventFilter([ua.SimpleAttributeOperand(BrowsePath=path, AttributeId=13)])
    source = ua.ReadValueId(ua.NodeId(ua.ObjectIds.Server), ua.AttributeIds.EventNotifier)
    parameters = ua.MonitoringParameters(Filter=event_filter)
    manager[subscription_id].create_item(
        ua.MonitoredItemCreateRequest(source, ua.MonitoringMode.Reporting, parameters)
    )

    async def receive_states(*acknowledged):
        sent = struct_to_binary((await request_message(manager, *acknowledged)).NotificationMessage)
        events, values = struct_from_binary(ua.NotificationMessage, Buffer(sent)).NotificationData
        return events.Events[-1].EventFields[0].Value, values.MonitoredItems[-1].Value.Value.Value

    for level, is_active in ((38, True), (15, False)):
        harness.plant.set("tanks.level2", level)
        harness.run_scans(count=8)
        assert await receive_states() == (is_active, is_active)
    manager[subscription_id].republish_message(
        1
    ) if recovery == "republish" else manager.handle_reconnect()
    assert await receive_states((subscription_id, 2)) == (False, False)


async def test_subscription_expires_without_publish_requests(manager):
    subscription = manager[create_subscription(manager, "Service.Health", lifetime=3, keep_alive=1)]
    await wait_until_async(lambda: subscription.has_expired)
    [notification] = (await request_message(manager)).NotificationMessage.NotificationData
    assert notification.Status.name == "BadTimeout"
    assert len(manager) == 0


async def test_publish_queue_is_bounded_and_fully_answered(manager):
    subscription_id, responses = (
        create_subscription(manager, interval_ms=600_000),
        RecordingResponder(),
    )
    for _ in range(MAX_EXTRA_PUBLISH_REQUESTS + 2):
        manager.queue_publish_request(ua.PublishRequest(), responses)
    manager.delete([subscription_id])
    assert responses == ["BadTooManyPublishRequests"] + ["BadNoSubscription"] * (
        MAX_EXTRA_PUBLISH_REQUESTS + 1
    )


@pytest.mark.parametrize("interval_ms", [0, -1, float("nan"), float("inf")])
async def test_invalid_publishing_interval_is_revised(manager, interval_ms):
    assert (
        10
        <= manager[create_subscription(manager, interval_ms=interval_ms)].interval_ms
        <= 3_600_000
    )
