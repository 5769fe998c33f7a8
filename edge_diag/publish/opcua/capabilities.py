"""The values of the Server object's variables (Part 5, 6.3, and Part 11, 5.7)."""

from collections.abc import Callable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import ua
from asyncua.ua import Variant

from edge_diag.publish.opcua.address_space import NAMESPACE_URI
from edge_diag.publish.opcua.batching import MAX_OPERATIONS
from edge_diag.publish.opcua.browse_pagination import MAX_CONTINUATION_POINTS
from edge_diag.publish.opcua.channel import MAX_MESSAGE_BYTES
from edge_diag.publish.opcua.history.service import MAX_VALUES_PER_NODE
from edge_diag.publish.opcua.sessions import MAX_MONITORED_ITEMS, MAX_SESSIONS
from edge_diag.publish.opcua.standard_nodes import (
    AGGREGATE_CONFIGURATION,
    PRODUCT_NAME,
    ServerValues,
)
from edge_diag.publish.opcua.subscriptions.event_filter import MAX_TERMS
from edge_diag.publish.opcua.subscriptions.manager import MAX_SUBSCRIPTIONS
from edge_diag.publish.opcua.subscriptions.monitoring_parameters import MAX_QUEUE_SIZE

_OPERATION_LIMITS = (
    "NodesPerRead",
    "NodesPerWrite",
    "NodesPerBrowse",
    "NodesPerMethodCall",
    "NodesPerRegisterNodes",
    "NodesPerHistoryReadData",
    "NodesPerHistoryReadEvents",
    "NodesPerTranslateBrowsePathsToNodeIds",
    "MonitoredItemsPerCall",
    # These services are unsupported, but node-opcua logs an error for each missing limit.
    "NodesPerHistoryUpdateData",
    "NodesPerHistoryUpdateEvents",
    "NodesPerNodeManagement",
)
_HISTORY_UPDATE_OPERATIONS = (
    *(f"{verb}{noun}" for verb in ("Insert", "Replace", "Update") for noun in ("Data", "Event")),
    *("DeleteRaw", "DeleteAtTime", "DeleteEvent", "InsertAnnotation"),
)

_SERVER_CAPABILITIES = {
    "ServerProfileArray": Variant([], ua.VariantType.String),
    "SoftwareCertificates": Variant([], ua.VariantType.ExtensionObject),
    "ConformanceUnits": Variant([], ua.VariantType.QualifiedName),
    "LocaleIdArray": ["en"],
    "MinSupportedSampleRate": 0.0,
    "MaxBrowseContinuationPoints": Variant.uint16(MAX_CONTINUATION_POINTS),
    "MaxQueryContinuationPoints": Variant.uint16(0),
    "MaxHistoryContinuationPoints": Variant.uint16(0),  # no limit
    "MaxSessions": Variant.uint32(MAX_SESSIONS),
    "MaxSubscriptionsPerSession": Variant.uint32(MAX_SUBSCRIPTIONS),
    "MaxMonitoredItems": Variant.uint32(MAX_MONITORED_ITEMS),
    "MaxSubscriptions": Variant.uint32(MAX_SESSIONS * MAX_SUBSCRIPTIONS),
    "MaxMonitoredItemsPerSubscription": Variant.uint32(MAX_MONITORED_ITEMS),
    "MaxSelectClauseParameters": Variant.uint32(MAX_TERMS // 2),
    "MaxWhereClauseParameters": Variant.uint32(MAX_TERMS // 4),  # each element is a term too
    "MaxMonitoredItemsQueueSize": Variant.uint32(MAX_QUEUE_SIZE),
    **{
        f"Max{type_name}Length": Variant.uint32(MAX_MESSAGE_BYTES)
        for type_name in ("Array", "String", "ByteString")
    },
    **{f"OperationLimits_Max{name}": Variant.uint32(MAX_OPERATIONS) for name in _OPERATION_LIMITS},
}
_HISTORY_CAPABILITIES = {
    "AccessHistoryDataCapability": True,
    "AccessHistoryEventsCapability": True,
    "ServerTimestampSupported": True,
    "MaxReturnDataValues": Variant.uint32(MAX_VALUES_PER_NODE),
    "MaxReturnEventValues": Variant.uint32(MAX_VALUES_PER_NODE),
    **{f"{name}Capability": False for name in _HISTORY_UPDATE_OPERATIONS},
}


def build_server_values(application_uri: str) -> ServerValues:
    """Return the getters of all supported standard variables."""

    def get_current_time() -> Any:
        return datetime.now(UTC)

    start_time = get_current_time()
    build_fields: list[Any] = [
        NAMESPACE_URI,
        PRODUCT_NAME,
        PRODUCT_NAME,
        version(PRODUCT_NAME),
        version(PRODUCT_NAME),
    ]
    build = ua.BuildInfo(*build_fields)
    build.BuildDate = ua.get_win_epoch()
    groups: dict[str, dict[str, Any]] = {
        "Server": {
            "NamespaceArray": ["http://opcfoundation.org/UA/", application_uri, NAMESPACE_URI],
            "ServerArray": [application_uri],
            "ServiceLevel": Variant.byte(255),
            "Auditing": False,
            "ServerRedundancy_RedundancySupport": Variant.int32(0),
            "ServerDiagnostics_EnabledFlag": False,
        },
        "Server_ServerStatus": {
            "StartTime": start_time,
            "State": Variant.int32(ua.ServerState.Running),
            "SecondsTillShutdown": Variant.uint32(0),
            "ShutdownReason": ua.LocalizedText(""),
            "BuildInfo": build,
            **{f"BuildInfo_{name}": getattr(build, name) for name in build.__slots__},
        },
        "Server_ServerCapabilities": _SERVER_CAPABILITIES,
        "HistoryServerCapabilities": _HISTORY_CAPABILITIES,
        "DefaultHAConfiguration": {"Stepped": True},
        "DefaultHAConfiguration_AggregateConfiguration": AGGREGATE_CONFIGURATION,
    }
    ids = ua.ObjectIds
    return {
        **{
            getattr(ids, f"{group}_{name}"): _make_constant_getter(value)
            for group, values in groups.items()
            for name, value in values.items()
        },
        ids.Server_ServerStatus_CurrentTime: lambda: Variant(get_current_time()),
        ids.Server_ServerStatus: lambda: Variant(
            ua.ServerStatusDataType(start_time, get_current_time(), ua.ServerState.Running, build)
        ),
    }


def _make_constant_getter(value: object) -> Callable[[], Variant]:
    variant = value if isinstance(value, Variant) else Variant(value)
    return lambda: variant
