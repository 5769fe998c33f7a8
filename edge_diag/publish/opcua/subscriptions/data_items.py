"""A subscription's monitored values, stored as rows of one array and compared at each scan."""

import itertools
import time
from bisect import bisect_left
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua import MonitoringMode, StatusCodes
from asyncua.ua.ua_binary import struct_to_binary
from numpy.typing import NDArray

from edge_diag.publish.opcua.address_space import NodeRef, make_node_id
from edge_diag.publish.opcua.condition_event import ConditionEvent
from edge_diag.publish.opcua.encoding import PACKED_WIDTHS
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.subscriptions.change_queue import (
    CHANGE_DTYPE,
    ChangeQueue,
    concatenate_records,
)
from edge_diag.publish.opcua.subscriptions.monitoring_parameters import revise_parameters
from edge_diag.publish.opcua.tag_values import REMOVED_CELL, UNTRACKED_CELL, make_data_value

_ITEM_DTYPE = np.dtype(
    [
        ("value", "f8"),  # as last queued
        ("holdoff_end_s", "f8"),
        ("deadband", "f8"),
        ("holdoff_s", "f8"),
        ("cell", "i8"),
        ("status", "u4"),  # as last queued
        ("item_id", "u4"),
        ("client_handle", "u4"),
        ("queue_size", "u2"),
        ("discard_oldest", "?"),
        ("mode", "u1"),  # MonitoringMode
        ("variant_type", "u1"),  # 0 if it is not in PACKED_WIDTHS
    ],
    align=True,
)
_NO_STATUS = 0xFFFF_FFFF  # differs from every status code, which forces a notification
_COPIED_FIELDS = ("item_id", "client_handle", "queue_size", "discard_oldest", "variant_type")
_INVALID_TARGET_STATUSES = (StatusCodes.BadNodeIdUnknown, StatusCodes.BadAttributeIdInvalid)


class DataItems:
    """Monitored values. Item ids must be added in ascending order."""

    def __init__(self, reader: NodeReader) -> None:
        self._encoded_values: dict[int, bytes] = {}
        self._encoded_keys = itertools.count(1)
        self.queue = ChangeQueue(self._encoded_values)  # of the items in Reporting mode
        self._sampling_queue = ChangeQueue(self._encoded_values)  # of those in Sampling mode
        self.needs_sampling = False  # some item must be sampled without waiting for a scan
        self._reader, self._values, self._catalog = reader, reader.values, reader.values.catalog
        self._items: NDArray[Any] = np.empty(0, _ITEM_DTYPE)
        self._new_items: list[tuple[float, ...]] = []  # not yet appended to `_items`
        self._targets: dict[int, ua.ReadValueId] = {}
        self._last_encoded: dict[int, tuple[NodeRef | None, object]] = {}  # of non-numeric items
        self._has_condition_fields = False

    def __len__(self) -> int:
        return len(self._targets)

    def __contains__(self, item_id: int) -> bool:
        return item_id in self._targets

    def add_item(self, item_id: int, request: ua.MonitoredItemCreateRequest) -> tuple[float, int]:
        """Return the revised sampling interval in ms and queue size, or raise UaStatusCodeError."""
        target, requested = request.ItemToMonitor, request.RequestedParameters
        ref = self._find_tracked_node(target)
        if ref is None:
            status = self._reader.read_attribute(target).StatusCode
            if status and status.value in _INVALID_TARGET_STATUSES:
                raise ua.UaStatusCodeError(status.value)
        revised = revise_parameters(ref, requested, self._values.period_s)
        cell = self._values.get_cell_index(ref) if ref else UNTRACKED_CELL
        sampling = 0, 0, revised.deadband, revised.holdoff_s, cell, _NO_STATUS
        queueing = requested.ClientHandle, revised.queue_size, bool(requested.DiscardOldest)
        mode, variant_type = request.MonitoringMode, _get_packed_type(ref)
        self._new_items.append((*sampling, item_id, *queueing, mode, variant_type))
        self._targets[item_id] = target
        self._has_condition_fields |= bool(ref and ref.node.field_path)
        self.needs_sampling = True
        return revised.interval_ms, revised.queue_size

    def modify_item(self, item_id: int, requested: ua.MonitoringParameters) -> tuple[float, int]:
        ref = self._find_tracked_node(self._targets[item_id])
        revised = revise_parameters(ref, requested, self._values.period_s)
        items = self._get_items()
        item = items[bisect_left(items["item_id"], item_id)]
        item["deadband"], item["queue_size"] = revised.deadband, revised.queue_size
        item["holdoff_s"], item["holdoff_end_s"] = revised.holdoff_s, 0
        item["client_handle"] = requested.ClientHandle
        item["discard_oldest"] = requested.DiscardOldest
        return revised.interval_ms, revised.queue_size

    def set_monitoring_mode(self, ids: list[int], mode: MonitoringMode) -> None:
        """Sampling queues changes without reporting them; Disabled drops them (Part 4, 7.23)."""
        items = self._get_items()
        is_selected = np.isin(items["item_id"], ids)
        items["mode"][is_selected] = mode
        if mode == MonitoringMode.Reporting:
            self.queue.add_changes(self._sampling_queue.extract_changes(ids))
        elif mode == MonitoringMode.Sampling:
            self._sampling_queue.add_changes(self.queue.extract_changes(ids))
        else:
            self._discard_changes(ids)
            self.resend_values(is_selected)  # takes effect when the items are enabled again
        self.needs_sampling = True

    def resend_values(self, rows: NDArray[np.bool_] | slice = slice(None)) -> None:
        """Queue the values of the items in `rows` at the next sample, even if unchanged."""
        items = self._get_items()
        items["status"][rows] = _NO_STATUS
        for item_id in items["item_id"][rows].tolist():
            self._last_encoded.pop(item_id, None)
        self.needs_sampling = True

    def remove_items(self, ids: list[int]) -> None:
        items = self._get_items()
        self._items = items.compress(~np.isin(items["item_id"], ids))
        self._discard_changes(ids)
        for item_id in ids:
            self._targets.pop(item_id, None)
            self._last_encoded.pop(item_id, None)

    def invalidate_condition_fields(self, events: list[ConditionEvent]) -> None:
        """Force a comparison of these conditions' variables, which share the cell of `Active`."""
        if self._has_condition_fields:
            find_node, items = self._values.catalog.find_node, self._get_items()
            refs = (find_node(make_node_id(f"{e.unit}.Alarms.{e.alarm}")) for e in events)
            cells = [self._values.get_cell_index(ref) for ref in refs if ref]
            items["value"][np.isin(items["cell"], cells) & (items["variant_type"] == 0)] = np.nan

    def sample_values(self) -> None:
        """Queue a change for each enabled item whose status or value has changed."""
        if not self._targets:
            return
        items = self._get_items()
        if self._catalog is not self._values.catalog:
            self._remap_cells()
        cells, now_s = items["cell"], time.monotonic()
        values, statuses = (array[cells] for array in self._values.get_cells())
        has_new_value = ~(np.abs(values - items["value"]) <= items["deadband"])  # true for NaN
        is_changed = has_new_value & (items["holdoff_end_s"] <= now_s)
        is_changed |= statuses != items["status"]
        rows = np.flatnonzero(is_changed & (items["mode"] != MonitoringMode.Disabled.value))
        self.needs_sampling = bool((cells == UNTRACKED_CELL).any())
        if not len(rows):
            return

        changed_items = items.take(rows)
        changes = np.zeros(len(rows), CHANGE_DTYPE)
        changes["value"] = items["value"][rows] = values[rows]
        changes["status"] = items["status"][rows] = statuses[rows]
        changes["source_s"], changes["server_s"] = self._values.time_s, time.time()
        items["holdoff_end_s"][rows] = now_s + changed_items["holdoff_s"]
        for field in _COPIED_FIELDS:
            changes[field] = changed_items[field]
        is_numeric = changed_items["variant_type"] != 0
        other_ids = changed_items["item_id"][~is_numeric].tolist()
        changes["encoded_key"][~is_numeric] = list(map(self._encode_changed_value, other_ids))
        is_queued = is_numeric | (changes["encoded_key"] != 0)
        is_reporting = changed_items["mode"] == MonitoringMode.Reporting.value
        self.queue.add_changes(changes.compress(is_queued & is_reporting))
        self._sampling_queue.add_changes(changes.compress(is_queued & ~is_reporting))

    def _discard_changes(self, ids: list[int]) -> None:
        self.queue.discard_changes(ids)
        self._sampling_queue.discard_changes(ids)

    def _encode_changed_value(self, item_id: int) -> int:
        """Encode a non-numeric item's value and return its key, or return 0 if it is unchanged."""
        target = self._targets[item_id]
        ref, previous = self._last_encoded.get(item_id) or (self._find_tracked_node(target), None)
        current: object
        if ref and (tag := ref.node.tag):
            current = text, status = self._values.get_value(ref, tag)
            if current == previous:
                return 0
            timestamps = self._values.time_s, time.time()
            data_value = make_data_value(tag.variant_type, text, status, *timestamps)
        else:
            data_value = self._reader.read_attribute(target)
            current = data_value.Value, data_value.StatusCode
            if current == previous:
                return 0
        self._last_encoded[item_id] = ref, current
        self._encoded_values[key := next(self._encoded_keys)] = struct_to_binary(data_value)
        return key

    def _remap_cells(self) -> None:
        """Follow a new layout. A removed tag is Bad until a later layout has it again."""
        self._catalog, items = self._values.catalog, self._items
        for row in np.flatnonzero(items["cell"] != UNTRACKED_CELL).tolist():
            item_id = items["item_id"].item(row)
            ref = self._find_tracked_node(self._targets[item_id])
            items["cell"][row] = self._values.get_cell_index(ref) if ref else REMOVED_CELL
            if item_id in self._last_encoded:
                self._last_encoded[item_id] = ref, self._last_encoded[item_id][1]
                items["value"][row] = np.nan  # the same number may now stand for another text
            elif variant_type := _get_packed_type(ref):
                items["variant_type"][row] = variant_type

    def _find_tracked_node(self, target: ua.ReadValueId) -> NodeRef | None:
        """Return the node if `target` is the whole value of a tag or of a condition's variable."""
        ref = self._values.catalog.find_node(target.NodeId)
        is_whole_value = target.AttributeId == ua.AttributeIds.Value and not target.IndexRange
        has_cell = ref and ref.node.data_type and (ref.node.tag or ref.node.field_path)
        return ref if has_cell and is_whole_value else None

    def _get_items(self) -> NDArray[Any]:
        if self._new_items:
            self._items = concatenate_records([self._items, np.array(self._new_items, _ITEM_DTYPE)])
            self._new_items = []
        return self._items


def _get_packed_type(ref: NodeRef | None) -> int:
    tag = ref.node.tag if ref else None
    return tag.variant_type if tag and tag.variant_type in PACKED_WIDTHS else 0
