"""The MonitoredItem and Subscription service sets, except Publish (Part 4, 5.13 and 5.14)."""

from typing import Any

from asyncua import ua

from edge_diag.publish.opcua.batching import run_sequentially
from edge_diag.publish.opcua.subscriptions.manager import SubscriptionManager
from edge_diag.publish.opcua.subscriptions.subscription import Subscription


async def handle_subscription_request(request: Any, subscriptions: SubscriptionManager) -> object:
    """Return the response to `request`, or raise BadServiceUnsupported for any other type."""
    parameters: Any = getattr(request, "Parameters", None)
    match request:
        case ua.CreateSubscriptionRequest():
            subscription_id = subscriptions.create(parameters)
            timing = _get_revised_timing(subscriptions[subscription_id])
            created = ua.CreateSubscriptionResult(ua.IntegerId(subscription_id), *timing)
            return ua.CreateSubscriptionResponse(Parameters=created)
        case ua.ModifySubscriptionRequest():
            subscription = subscriptions[parameters.SubscriptionId]
            subscription.modify(parameters)
            modified = ua.ModifySubscriptionResult(*_get_revised_timing(subscription))
            return ua.ModifySubscriptionResponse(Parameters=modified)
        case ua.DeleteSubscriptionsRequest():
            statuses = subscriptions.delete(parameters.SubscriptionIds or [])
            return ua.DeleteSubscriptionsResponse(Results=statuses)
        case ua.SetPublishingModeRequest():
            ids = parameters.SubscriptionIds or []
            statuses = subscriptions.set_publishing_mode(ids, parameters.PublishingEnabled)
            return ua.SetPublishingModeResponse(Parameters=ua.SetPublishingModeResult(statuses))
        case ua.TransferSubscriptionsRequest():
            return ua.TransferSubscriptionsResponse(Parameters=subscriptions.transfer(parameters))
        case ua.RepublishRequest():
            subscription = subscriptions[parameters.SubscriptionId]
            message = subscription.republish_message(parameters.RetransmitSequenceNumber)
            return ua.RepublishResponse(NotificationMessage=message)
        case ua.CreateMonitoredItemsRequest():
            create_item = subscriptions[parameters.SubscriptionId].create_item
            created_items = await run_sequentially(parameters.ItemsToCreate, create_item)
            return ua.CreateMonitoredItemsResponse(Results=created_items)
        case ua.ModifyMonitoredItemsRequest():
            modify_item = subscriptions[parameters.SubscriptionId].modify_item
            modified_items = await run_sequentially(parameters.ItemsToModify, modify_item)
            return ua.ModifyMonitoredItemsResponse(Results=modified_items)
        case ua.DeleteMonitoredItemsRequest():
            subscription = subscriptions[parameters.SubscriptionId]
            statuses = subscription.delete_items(parameters.MonitoredItemIds or [])
            return ua.DeleteMonitoredItemsResponse(Results=statuses)
        case ua.SetMonitoringModeRequest():
            subscription = subscriptions[parameters.SubscriptionId]
            ids = parameters.MonitoredItemIds or []
            statuses = subscription.set_monitoring_mode(ids, parameters.MonitoringMode)
            return ua.SetMonitoringModeResponse(Parameters=ua.SetMonitoringModeResult(statuses))
    raise ua.UaStatusCodeError(ua.StatusCodes.BadServiceUnsupported)


def _get_revised_timing(subscription: Subscription) -> tuple[Any, Any, Any]:
    return subscription.interval_ms, subscription.lifetime_count, subscription.keep_alive_count
