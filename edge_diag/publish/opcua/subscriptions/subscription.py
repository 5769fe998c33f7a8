"""One subscription: its monitored items, publishing timer and messages (Part 4, 5.14.1)."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from asyncua import ua
from asyncua.ua import StatusCodes

from edge_diag.publish.opcua import encoding
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.status_codes import make_status_code
from edge_diag.publish.opcua.subscriptions.data_items import DataItems
from edge_diag.publish.opcua.subscriptions.event_items import EventItems, SentConditions

MIN_INTERVAL_MS, MAX_INTERVAL_MS = 10.0, 3_600_000.0
MAX_KEEP_ALIVE_MS = 3_600_000.0
DEFAULT_KEEP_ALIVE_COUNT = 10
MAX_VALUES_PER_MESSAGE = 20_000
MAX_EVENTS_PER_MESSAGE = 500
MAX_UNACKNOWLEDGED_MESSAGES = 20
_MIN_DATA_CAPACITY_BYTES = 4096  # with less capacity after the events, a long text might not fit

SubscriptionParameters = ua.CreateSubscriptionParameters | ua.ModifySubscriptionParameters


class Subscription:
    def __init__(
        self,
        reader: NodeReader,
        parameters: ua.CreateSubscriptionParameters,
        on_due: Callable[[], None],
    ) -> None:
        """`on_due` is called when the subscription has a message to send."""
        self.data_items, self.event_items = DataItems(reader), EventItems(reader)
        self.is_enabled = bool(parameters.PublishingEnabled)
        self.is_due = self.has_expired = False
        # By sequence number, oldest first.
        self.unacknowledged: dict[int, tuple[ua.NotificationMessage, SentConditions]] = {}
        self._on_due = on_due
        self._item_ids = itertools.count(1)
        self._sequence_number = 1
        self._timer: asyncio.TimerHandle | None = None
        self.modify(parameters)
        self._lifetime_counter = 0  # intervals in which it was due without a Publish request
        self._keep_alive_counter = self.keep_alive_count  # the first interval ends with a message

    @property
    def has_notifications(self) -> bool:
        is_publishing = self.is_enabled and not self.has_expired
        return is_publishing and bool(self.data_items.queue or self.event_items.queue)

    def modify(self, parameters: SubscriptionParameters) -> None:
        """Apply the requested timing within the server's limits, and restart the timer."""
        interval_ms = max(MIN_INTERVAL_MS, parameters.RequestedPublishingInterval)
        self.interval_ms = min(interval_ms, MAX_INTERVAL_MS)
        max_count = int(MAX_KEEP_ALIVE_MS / self.interval_ms)
        keep_alive_count = parameters.RequestedMaxKeepAliveCount or DEFAULT_KEEP_ALIVE_COUNT
        self.keep_alive_count = min(keep_alive_count, max_count)
        lifetime_count = min(parameters.RequestedLifetimeCount, max_count)
        self.lifetime_count = max(lifetime_count, 3 * self.keep_alive_count)  # Part 4, 5.14.2
        self.priority = parameters.Priority
        max_notifications = parameters.MaxNotificationsPerPublish or MAX_VALUES_PER_MESSAGE
        self._max_notifications = min(max_notifications, MAX_VALUES_PER_MESSAGE)
        self.stop_timer()
        self._start_timer()

    def stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def reset_lifetime(self) -> None:
        self._lifetime_counter = 0

    def create_item(self, request: ua.MonitoredItemCreateRequest) -> ua.MonitoredItemCreateResult:
        is_event_item = request.ItemToMonitor.AttributeId == ua.AttributeIds.EventNotifier
        items = self.event_items if is_event_item else self.data_items
        item_id: Any = next(self._item_ids)
        try:
            revised: Any = items.add_item(item_id, request)
        except ua.UaStatusCodeError as error:
            return ua.MonitoredItemCreateResult(make_status_code(error.code))
        return ua.MonitoredItemCreateResult(ua.StatusCode(), item_id, *revised)

    def modify_item(self, request: ua.MonitoredItemModifyRequest) -> ua.MonitoredItemModifyResult:
        item_id = request.MonitoredItemId
        items = self.event_items if item_id in self.event_items else self.data_items
        try:
            if item_id not in items:
                raise ua.UaStatusCodeError(StatusCodes.BadMonitoredItemIdInvalid)
            revised: Any = items.modify_item(item_id, request.RequestedParameters)
        except ua.UaStatusCodeError as error:
            return ua.MonitoredItemModifyResult(make_status_code(error.code))
        return ua.MonitoredItemModifyResult(ua.StatusCode(), *revised)

    def set_monitoring_mode(self, ids: list[int], mode: ua.MonitoringMode) -> list[ua.StatusCode]:
        for items in (self.data_items, self.event_items):
            items.set_monitoring_mode(ids, mode)
        return self._validate_item_ids(ids)

    def delete_items(self, ids: list[int]) -> list[ua.StatusCode]:
        statuses = self._validate_item_ids(ids)
        for items in (self.data_items, self.event_items):
            items.remove_items(ids)
        return statuses

    def build_message(self, capacity_bytes: int) -> ua.NotificationMessage:
        """Return the next message within `capacity_bytes`. An empty message is a keep-alive."""
        notifications: list[Any] = []
        sent_conditions: SentConditions = {}
        if self.has_expired:
            status = make_status_code(StatusCodes.BadTimeout)
            notifications.append(ua.StatusChangeNotification(status))
        elif self.is_enabled:
            max_events = min(self._max_notifications, MAX_EVENTS_PER_MESSAGE)
            if events := self.event_items.pop_events(max_events, capacity_bytes, sent_conditions):
                notifications.append(encoding.wrap_event_notifications(events))
            max_values = self._max_notifications - len(events)
            capacity_bytes -= sum(map(len, events))
            has_capacity = max_values and (not events or capacity_bytes > _MIN_DATA_CAPACITY_BYTES)
            if has_capacity and (queue := self.data_items.queue):
                notifications.append(queue.pop_notification(max_values, capacity_bytes))
        sequence_number = self._sequence_number
        message = ua.NotificationMessage(
            ua.Counter(sequence_number), NotificationData=notifications
        )
        if notifications:
            self.unacknowledged[sequence_number] = message, sent_conditions
            self._sequence_number = sequence_number % (2**32 - 1) + 1
            if len(self.unacknowledged) > MAX_UNACKNOWLEDGED_MESSAGES:
                del self.unacknowledged[next(iter(self.unacknowledged))]
        self.is_due = self.has_notifications
        self._keep_alive_counter = self._lifetime_counter = 0
        return message

    def republish_message(self, sequence_number: int) -> ua.NotificationMessage:
        """Return an earlier message. It may arrive after newer ones, so current values follow."""
        if sequence_number not in self.unacknowledged:
            raise ua.UaStatusCodeError(StatusCodes.BadMessageNotAvailable)
        self.resend_current_state([sequence_number])
        return self.unacknowledged[sequence_number][0]

    def resend_current_state(self, sequence_numbers: list[int]) -> None:
        """Queue all values again, and the state of each condition in the given messages."""
        if sequence_numbers:
            self.data_items.resend_values()
        for sequence_number in sequence_numbers:
            self.event_items.resend_conditions(self.unacknowledged[sequence_number][1])

    def _validate_item_ids(self, ids: list[int]) -> list[ua.StatusCode]:
        good, invalid = ua.StatusCode(), make_status_code(StatusCodes.BadMonitoredItemIdInvalid)
        return [
            good if item_id in self.data_items or item_id in self.event_items else invalid
            for item_id in ids
        ]

    def _start_timer(self) -> None:
        loop = asyncio.get_running_loop()
        self._timer = loop.call_later(self.interval_ms / 1000, self._end_interval)

    def _end_interval(self) -> None:
        self._keep_alive_counter += 1
        self._lifetime_counter += self.is_due
        self.has_expired = self._lifetime_counter >= self.lifetime_count
        if not self.has_expired:
            self._start_timer()
            if self.data_items.needs_sampling:
                self.data_items.sample_values()
        self.is_due |= self.has_notifications or self._keep_alive_counter >= self.keep_alive_count
        if self.is_due:
            self._on_due()
