"""A session's subscriptions, and its queue of Publish requests."""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua import StatusCodes

from edge_diag.publish.opcua.channel import Responder
from edge_diag.publish.opcua.condition_event import ConditionEvent
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.status_codes import make_status_code
from edge_diag.publish.opcua.subscriptions.subscription import Subscription

MAX_SUBSCRIPTIONS = 200  # per session
MAX_EXTRA_PUBLISH_REQUESTS = 20  # in addition to one for each subscription
_STATUS_CODE_BYTES = 4

# Seeded from the clock, so that an id from before a restart does not match a new subscription.
_subscription_ids = itertools.count(int(time.time()) % 2**20 * 1000 + 1)


class _QueuedPublish(NamedTuple):
    responder: Responder
    acknowledgement_results: list[ua.StatusCode]
    deadline_s: float


class SubscriptionManager:
    """The subscriptions of one session, by id. No other session can access them."""

    def __init__(self, reader: NodeReader) -> None:
        self._reader = reader
        self._subscriptions: dict[int, Subscription] = {}  # least recently served first
        self._requests: deque[_QueuedPublish] = deque()

    def __len__(self) -> int:
        return len(self._subscriptions)

    def __getitem__(self, subscription_id: int) -> Subscription:
        """Return a subscription, and reset its lifetime counter."""
        subscription = self._subscriptions.get(subscription_id)
        if subscription is None or subscription.has_expired:
            raise ua.UaStatusCodeError(StatusCodes.BadSubscriptionIdInvalid)
        subscription.reset_lifetime()
        return subscription

    @property
    def data_item_count(self) -> int:
        return sum(len(subscription.data_items) for subscription in self._subscriptions.values())

    def create(self, parameters: ua.CreateSubscriptionParameters) -> int:
        """Create a subscription and return its id."""
        if len(self._subscriptions) >= MAX_SUBSCRIPTIONS:
            raise ua.UaStatusCodeError(StatusCodes.BadTooManySubscriptions)
        new_id = next(_subscription_ids)
        self._subscriptions[new_id] = Subscription(self._reader, parameters, self._send_messages)
        return new_id

    def set_publishing_mode(self, ids: list[Any], is_enabled: bool) -> list[ua.StatusCode]:
        def set_mode(subscription_id: int) -> None:
            self._subscriptions[subscription_id].is_enabled = is_enabled

        return self._apply_to_ids(ids, set_mode)

    def delete(self, ids: list[Any]) -> list[ua.StatusCode]:
        statuses = self._apply_to_ids(ids, lambda key: self._subscriptions.pop(key).stop_timer())
        if not self._subscriptions:
            self._reject_requests(StatusCodes.BadNoSubscription)
        return statuses

    def transfer(
        self, parameters: ua.TransferSubscriptionsParameters
    ) -> ua.TransferSubscriptionsResult:
        """Succeed only for this session's subscriptions. A new session must subscribe again."""
        ids = parameters.SubscriptionIds or []
        results = [ua.TransferResult(status) for status in self._apply_to_ids(ids, lambda _: None)]
        for subscription_id, result in zip(ids, results, strict=True):
            if subscription := self._subscriptions.get(subscription_id):
                result.AvailableSequenceNumbers = list(map(ua.Counter, subscription.unacknowledged))
        if parameters.SendInitialValues:
            for subscription_id in self._subscriptions.keys() & ids:
                self._subscriptions[subscription_id].data_items.resend_values()
        return ua.TransferSubscriptionsResult(results)

    def handle_reconnect(self) -> None:
        """Resend the current state, because not every client requests the messages it lost."""
        self._reject_requests(StatusCodes.BadSecureChannelClosed)
        for subscription in self._subscriptions.values():
            subscription.resend_current_state(list(subscription.unacknowledged))

    def close(self) -> None:
        self._reject_requests(StatusCodes.BadSessionClosed)
        self.delete(list(self._subscriptions))

    def process_scan(self, events: list[ConditionEvent]) -> None:
        """Queue a scan's `events`, and sample all data items."""
        for subscription in self._subscriptions.values():
            if not subscription.has_expired:
                if events:
                    subscription.event_items.report_events(events)
                    subscription.data_items.invalidate_condition_fields(events)
                subscription.data_items.sample_values()

    def publish_immediately(self) -> bool:
        """Send queued notifications now. Return whether any are unsent or unacknowledged."""
        for subscription in self._subscriptions.values():
            subscription.is_due |= subscription.has_notifications
        self._send_messages()
        return any(s.has_notifications or s.unacknowledged for s in self._subscriptions.values())

    def queue_publish_request(self, request: ua.PublishRequest, responder: Responder) -> None:
        if not self._subscriptions:
            raise ua.UaStatusCodeError(StatusCodes.BadNoSubscription)
        acknowledgements = request.Parameters.SubscriptionAcknowledgements or ()
        results = list(map(self._acknowledge_message, acknowledgements))
        timeout_s = request.RequestHeader.TimeoutHint / 1000 or math.inf
        self._requests.append(_QueuedPublish(responder, results, time.monotonic() + timeout_s))
        if len(self._requests) > len(self._subscriptions) + MAX_EXTRA_PUBLISH_REQUESTS:
            self._requests.popleft().responder.send_fault(StatusCodes.BadTooManyPublishRequests)
        for subscription in self._subscriptions.values():
            subscription.reset_lifetime()
        self._send_messages()

    def _apply_to_ids(self, ids: list[Any], action: Callable[[int], None]) -> list[ua.StatusCode]:
        """Call `action` with each valid subscription id, and return a status for each of `ids`."""
        statuses = []
        for subscription_id in ids:
            status = StatusCodes.BadSubscriptionIdInvalid
            if subscription_id in self._subscriptions:
                action(subscription_id)
                status = StatusCodes.Good
            statuses.append(make_status_code(status))
        return statuses

    def _reject_requests(self, status: int) -> None:
        while self._requests:
            self._requests.popleft().responder.send_fault(status)

    def _acknowledge_message(self, message: ua.SubscriptionAcknowledgement) -> ua.StatusCode:
        subscription = self._subscriptions.get(message.SubscriptionId)
        if subscription is None:
            return make_status_code(StatusCodes.BadSubscriptionIdInvalid)
        if subscription.unacknowledged.pop(message.SequenceNumber, None) is None:
            return make_status_code(StatusCodes.BadSequenceNumberUnknown)
        return make_status_code(StatusCodes.Good)

    def _send_messages(self) -> None:
        """Respond to queued requests with the messages of due subscriptions, by priority."""
        subscriptions = self._subscriptions
        while self._requests and (due_ids := [key for key, s in subscriptions.items() if s.is_due]):
            responder, results, deadline_s = self._requests.popleft()
            if not responder.is_connected or time.monotonic() > deadline_s:
                responder.send_fault(StatusCodes.BadTimeout)
                continue
            selected_id: Any = max(due_ids, key=lambda key: subscriptions[key].priority)
            subscription = subscriptions[selected_id] = subscriptions.pop(selected_id)
            capacity_bytes = responder.capacity_bytes - _STATUS_CODE_BYTES * len(results)
            message = subscription.build_message(capacity_bytes)
            sequence_numbers = list(map(ua.Counter, subscription.unacknowledged))
            has_more: Any = subscription.is_due
            result = ua.PublishResult(selected_id, sequence_numbers, has_more, message, results)
            responder.send(ua.PublishResponse(Parameters=result))
            if subscription.has_expired:
                self.delete([selected_id])
