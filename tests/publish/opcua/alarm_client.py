"""A client that subscribes to condition events."""

from asyncua import ua
from asyncua.ua import ObjectIds, Variant

from tests.support.opcua import NotificationCollector
from tests.support.waiting import wait_until_async

HIGH_ALARM = "tanks.Alarms.tank2_high"
ACKNOWLEDGE = ua.NodeId(ObjectIds.AcknowledgeableConditionType_Acknowledge)


class AlarmClient(NotificationCollector):
    async def start(self, client, source=ObjectIds.Server):
        self.client = client
        self.subscription = await client.create_subscription(10, self)
        event_type = ObjectIds.AlarmConditionType
        self.item_id = await self.subscription.subscribe_alarms_and_conditions(source, event_type)
        return self

    async def pop_event(self, alarm=None):
        """Return the next event. With `alarm`, events of other alarms are skipped."""
        while True:
            await wait_until_async(lambda: self.events)
            event = self.events.pop(0)
            if alarm is None or event.ConditionName == alarm:
                return event

    async def refresh(self):
        method = ua.NodeId(ObjectIds.ConditionType_ConditionRefresh)
        subscription_id = Variant.uint32(self.subscription.subscription_id)
        await self.client.get_node(ObjectIds.ConditionType).call_method(method, subscription_id)
        assert (await self.pop_event()).EventType.Identifier == ObjectIds.RefreshStartEventType
        retained = []
        while (
            event := await self.pop_event()
        ).EventType.Identifier != ObjectIds.RefreshEndEventType:
            retained.append(event)
        return retained


def get_states(event):
    """Return the event's ActiveState, AckedState and Retain."""
    return getattr(event, "ActiveState/Id"), getattr(event, "AckedState/Id"), event.Retain


async def acknowledge_event(client, event, comment=""):
    condition = client.get_node(event.NodeId)
    await condition.call_method(ACKNOWLEDGE, event.EventId, ua.LocalizedText(comment))
