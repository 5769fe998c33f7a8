"""A subscription's monitored event sources: the Server object, or the object of one unit."""

import time
from collections import defaultdict, deque
from dataclasses import dataclass

from asyncua import ua
from asyncua.ua import MonitoringMode, ObjectIds, StatusCodes
from asyncua.ua.ua_binary import struct_to_binary

from edge_diag.publish.opcua.address_space import SERVER_NODE_ID
from edge_diag.publish.opcua.condition_event import ConditionEvent, EventFields, make_base_fields
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.subscriptions.event_filter import EventSelector

MAX_ITEMS = 1000
MAX_ITEMS_PER_SOURCE = 10
QUEUE_SIZE = 20_000  # shared by all items, whatever they request, so that no alarm is discarded
_MARKER_SEVERITY = 100


@dataclass(slots=True, eq=False)
class _EventItem:
    unit: str | None  # None for the Server object
    client_handle: ua.IntegerId
    selector: EventSelector
    mode: MonitoringMode


_EventQueue = deque[tuple[_EventItem, ConditionEvent | EventFields]]
SentConditions = dict[tuple[_EventItem, str, str], None]
"""An ordered set with the item, unit and alarm of each event in a message."""


class EventItems:
    """Monitored event sources. Filters are applied when events leave the queue."""

    def __init__(self, reader: NodeReader) -> None:
        self._reader = reader
        self._items: dict[int, _EventItem] = {}
        self._queues: dict[MonitoringMode, _EventQueue] = {
            MonitoringMode.Reporting: deque(),
            MonitoringMode.Sampling: deque(),  # queued, but not reported (Part 4, 7.23)
        }

    def __len__(self) -> int:
        return len(self._items)

    def __contains__(self, item_id: int) -> bool:
        return item_id in self._items

    @property
    def queue(self) -> _EventQueue:
        """The events that wait to be reported."""
        return self._queues[MonitoringMode.Reporting]

    def add_item(self, item_id: int, request: ua.MonitoredItemCreateRequest) -> tuple[float, int]:
        """Return the revised sampling interval in ms and queue size, or raise UaStatusCodeError."""
        node_id, requested = request.ItemToMonitor.NodeId, request.RequestedParameters
        ref = self._reader.values.catalog.find_node(node_id)
        if not self._reader.has_node(node_id):
            raise ua.UaStatusCodeError(StatusCodes.BadNodeIdUnknown)
        if node_id != SERVER_NODE_ID and (ref is None or ref.node.parent):
            raise ua.UaStatusCodeError(StatusCodes.BadNotReadable)
        unit = ref.unit if ref else None
        source_item_count = sum(item.unit == unit for item in self._items.values())
        if len(self._items) >= MAX_ITEMS or source_item_count >= MAX_ITEMS_PER_SOURCE:
            raise ua.UaStatusCodeError(StatusCodes.BadTooManyMonitoredItems)
        selector, mode = EventSelector(requested.Filter), request.MonitoringMode
        self._items[item_id] = _EventItem(unit, requested.ClientHandle, selector, mode)
        return 0.0, QUEUE_SIZE

    def modify_item(self, item_id: int, requested: ua.MonitoringParameters) -> tuple[float, int]:
        item = self._items[item_id]
        item.selector = EventSelector(requested.Filter) if requested.Filter else item.selector
        item.client_handle = requested.ClientHandle
        return 0.0, QUEUE_SIZE

    def set_monitoring_mode(self, ids: list[int], mode: MonitoringMode) -> None:
        """Move the items' queued events to the queue of `mode`. Disabled discards them."""
        if item_ids := self._items.keys() & ids:
            for item_id in item_ids:
                self._items[item_id].mode = mode
            entries = [entry for queue in self._queues.values() for entry in queue]
            for queue in self._queues.values():
                queue.clear()
            for item, event in entries:
                self._enqueue_event(item, event)

    def remove_items(self, ids: list[int]) -> None:
        self.set_monitoring_mode(ids, MonitoringMode.Disabled)
        for item_id in ids:
            self._items.pop(item_id, None)

    def report_events(self, events: list[ConditionEvent]) -> None:
        """Queue `events`. A full queue is replaced by a RefreshRequired event (Part 9, 5.11.4)."""
        items = list(self._items.values())
        for mode, queue in self._queues.items():
            if len(queue) > QUEUE_SIZE:
                queue.clear()
                self._enqueue_marker(
                    [item for item in items if item.mode == mode],
                    ObjectIds.RefreshRequiredEventType,
                    "Alarm events were lost",
                )
        self._enqueue_events(items, events)

    def refresh(self, retained_events: list[ConditionEvent], item_id: int | None = None) -> int:
        """Execute ConditionRefresh, or ConditionRefresh2 for `item_id`, and return its status."""
        if item_id is not None and item_id not in self._items:
            return StatusCodes.BadMonitoredItemIdInvalid
        items = list(self._items.values()) if item_id is None else [self._items[item_id]]
        if any(len(self._queues.get(item.mode, ())) > QUEUE_SIZE for item in items):
            return StatusCodes.BadRefreshInProgress
        self._enqueue_marker(items, ObjectIds.RefreshStartEventType, "Start of the alarm list")
        self._enqueue_events(items, retained_events)
        self._enqueue_marker(items, ObjectIds.RefreshEndEventType, "End of the alarm list")
        return StatusCodes.Good

    def resend_conditions(self, sent_conditions: SentConditions) -> None:
        """Queue the current state of each of `sent_conditions`."""
        for item, unit, alarm in sent_conditions:
            if len(self._queues.get(item.mode, ())) <= QUEUE_SIZE:
                self._enqueue_event(item, self._reader.conditions.get_current_event(unit, alarm))

    def pop_events(
        self, max_count: int, capacity_bytes: int, sent_conditions: SentConditions
    ) -> list[bytes]:
        """Return encoded EventFieldLists, and add their conditions to `sent_conditions`.

        The first event is returned even if it exceeds `capacity_bytes`.
        """
        encoded_events: list[bytes] = []
        for _ in range(min(max_count, len(self.queue))):
            item, event = self.queue.popleft()
            is_marker = not isinstance(event, ConditionEvent)  # passes every filter (Part 9, 4.5)
            fields = event.fields if isinstance(event, ConditionEvent) else event
            if is_marker or item.selector.matches_event(fields):
                selected = item.selector.select_fields(fields)
                body = struct_to_binary(ua.EventFieldList(item.client_handle, selected))
                capacity_bytes -= len(body)
                if capacity_bytes < 0 and encoded_events:
                    self.queue.appendleft((item, event))
                    break
                encoded_events.append(body)
                if isinstance(event, ConditionEvent):
                    sent_conditions[item, event.unit, event.alarm] = None
        return encoded_events

    def _enqueue_event(self, item: _EventItem, event: ConditionEvent | EventFields) -> None:
        if item.mode in self._queues:
            self._queues[item.mode].append((item, event))

    def _enqueue_events(self, items: list[_EventItem], events: list[ConditionEvent]) -> None:
        items_by_unit = defaultdict[str | None, list[_EventItem]](list)
        for item in items:
            items_by_unit[item.unit].append(item)
        for event in events if items else ():
            for item in (*items_by_unit[None], *items_by_unit[event.unit]):
                self._enqueue_event(item, event)

    def _enqueue_marker(self, items: list[_EventItem], event_type: int, message: str) -> None:
        marker = make_base_fields(event_type, message, _MARKER_SEVERITY, time.time())
        for item in items:
            self._enqueue_event(item, marker)
