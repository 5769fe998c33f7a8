"""Revising the parameters that a client requests for a monitored value (Part 4, 7.21)."""

import math
from typing import NamedTuple

from asyncua import ua
from asyncua.ua import StatusCodes
from asyncua.ua.uaprotocol_auto import DataChangeFilter  # the decoded type; `ua` has a subclass

from edge_diag.publish.opcua.address_space import NodeRef

MAX_QUEUE_SIZE = 1000
MAX_INTERVAL_S = 3600.0
UNTRACKED_INTERVAL_S = 1.0  # the minimum for anything other than a tag, such as the server's time
_UNTRACKED_JITTER_FRACTION = 0.1
_NON_NUMERIC_TYPES = (ua.VariantType.Boolean, ua.VariantType.DateTime)


class RevisedParameters(NamedTuple):
    interval_ms: float
    queue_size: int
    deadband: float  # the largest change that is not reported
    holdoff_s: float  # the minimum time between two reported values with the same status


def revise_parameters(
    ref: NodeRef | None, requested: ua.MonitoringParameters, scan_period_s: float
) -> RevisedParameters:
    """Return the parameters in effect for `ref`, which is None for an untracked attribute."""
    requested_interval_s = min(requested.SamplingInterval / 1000, MAX_INTERVAL_S)
    interval_s = max(scan_period_s if ref else UNTRACKED_INTERVAL_S, requested_interval_s)
    # Without a margin for jitter, every second sample would be too early.
    margin_s = scan_period_s if ref else interval_s * _UNTRACKED_JITTER_FRACTION
    return RevisedParameters(
        interval_s * 1000,
        min(max(requested.QueueSize, 1), MAX_QUEUE_SIZE),
        _compute_deadband(ref, requested.Filter),
        interval_s - margin_s,
    )


def _compute_deadband(ref: NodeRef | None, item_filter: object) -> float:
    """Return the absolute deadband of `item_filter`. A negative one reports every sample."""
    if not item_filter:
        return 0.0
    if not isinstance(item_filter, DataChangeFilter):
        raise ua.UaStatusCodeError(StatusCodes.BadMonitoredItemFilterUnsupported)
    if item_filter.Trigger == ua.DataChangeTrigger.Status:
        return math.inf
    if item_filter.DeadbandType == ua.DeadbandType.None_:
        return -1.0 if item_filter.Trigger == ua.DataChangeTrigger.StatusValueTimestamp else 0.0
    tag = ref.node.tag if ref else None
    if tag is None or tag.render_text or tag.variant_type in _NON_NUMERIC_TYPES:
        raise ua.UaStatusCodeError(StatusCodes.BadFilterNotAllowed)
    deadband = float(item_filter.DeadbandValue)
    if item_filter.DeadbandType == ua.DeadbandType.Absolute and deadband >= 0:
        return deadband
    # A percent deadband requires an EURange (Part 8, 7.2).
    is_percentage = item_filter.DeadbandType == ua.DeadbandType.Percent and 0 <= deadband <= 100
    if is_percentage and tag.eu_range:
        return deadband / 100 * (tag.eu_range[1] - tag.eu_range[0])
    raise ua.UaStatusCodeError(StatusCodes.BadDeadbandFilterInvalid)
