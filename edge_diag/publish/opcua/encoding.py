"""Vectorised binary encoding of DataValues (Part 6, 5.2.2.17), without an object for each."""

import struct
from typing import Any

import numpy as np
from asyncua import ua
from numpy.typing import NDArray

from edge_diag.arrays import Floats
from edge_diag.publish.opcua.address_space import make_node_id
from edge_diag.publish.opcua.status_codes import MIN_BAD_STATUS

PACKED_WIDTHS = {
    ua.VariantType.Null: 0,
    ua.VariantType.Boolean: 1,
    ua.VariantType.Int32: 4,
    ua.VariantType.UInt32: 4,
    ua.VariantType.Double: 8,
    ua.VariantType.DateTime: 8,
}
"""The size in bytes of each type that `pack_values` supports."""

_ROW_DTYPE = np.dtype(
    [
        ("handle", "<u4"),
        ("mask", "u1"),
        ("type", "u1"),
        ("value", "<i8"),
        ("status", "<u4"),
        ("source", "<i8"),
        ("server", "<i8"),
    ]
)
MAX_PACKED_BYTES = _ROW_DTYPE.itemsize
"""The maximum size of one value from `pack_values`."""

_HANDLE_BYTES = 4
_VALUE_OFFSET = 6
_ENCODING_MASK = 0b1111  # the value, the status and both timestamps are present
_UNIX_EPOCH_TICKS = 116_444_736_000_000_000

# [variant type, byte of a row]
_IS_BYTE_USED = np.ones((max(PACKED_WIDTHS) + 1, _ROW_DTYPE.itemsize), bool)
for _type, _width in PACKED_WIDTHS.items():
    _IS_BYTE_USED[_type, _VALUE_OFFSET + _width : _VALUE_OFFSET + 8] = False


def pack_values(
    types: NDArray[np.uint8],
    values: Floats,
    statuses: NDArray[np.uint32],
    source_s: Floats,
    server_s: Floats,
    handles: NDArray[np.uint32] | None = None,
) -> bytes:
    """Return concatenated DataValues, or with `handles` MonitoredItemNotifications.

    Each row is built at full width, and the bytes that its type does not use are then removed.
    """
    rows = np.zeros(len(values), _ROW_DTYPE)
    rows["mask"] = _ENCODING_MASK
    rows["type"] = types = np.where(statuses >= MIN_BAD_STATUS, 0, types)
    is_double = types == ua.VariantType.Double.value
    is_time = types == ua.VariantType.DateTime.value
    integers = np.where(is_double | (types == 0), 0, values)
    payload = np.where(
        is_double, np.ascontiguousarray(values).view(np.int64), integers.astype("i8")
    )
    payload[is_time] = _convert_to_ticks(integers[is_time])
    rows["value"], rows["status"] = payload, statuses
    rows["source"], rows["server"] = _convert_to_ticks(source_s), _convert_to_ticks(server_s)
    is_used = _IS_BYTE_USED.take(types, axis=0)
    if handles is None:
        is_used[:, :_HANDLE_BYTES] = False
    else:
        rows["handle"] = handles
    return rows.view(np.uint8)[is_used.ravel()].tobytes()


def wrap_data_changes(count: int, packed_values: bytes) -> ua.ExtensionObject:
    no_diagnostics = struct.pack("<i", 0)
    encoding_id = ua.ObjectIds.DataChangeNotification_Encoding_DefaultBinary
    return _make_extension_object(
        encoding_id, struct.pack("<i", count) + packed_values + no_diagnostics
    )


def wrap_event_notifications(encoded_events: list[bytes]) -> ua.ExtensionObject:
    encoding_id = ua.ObjectIds.EventNotificationList_Encoding_DefaultBinary
    return _make_extension_object(
        encoding_id, struct.pack("<i", len(encoded_events)) + b"".join(encoded_events)
    )


def wrap_history_data(count: int, packed_values: bytes) -> ua.ExtensionObject:
    encoding_id = ua.ObjectIds.HistoryData_Encoding_DefaultBinary
    return _make_extension_object(encoding_id, struct.pack("<i", count) + packed_values)


def wrap_history_events(encoded_events: list[bytes]) -> ua.ExtensionObject:
    encoding_id = ua.ObjectIds.HistoryEvent_Encoding_DefaultBinary
    return _make_extension_object(
        encoding_id, struct.pack("<i", len(encoded_events)) + b"".join(encoded_events)
    )


def _make_extension_object(encoding_id: int, body: Any) -> ua.ExtensionObject:
    return ua.ExtensionObject(make_node_id(encoding_id), body)


def _convert_to_ticks(time_s: Floats) -> NDArray[np.int64]:
    """Return DateTime ticks, rounded like `datetime` so that a Read and a notification agree."""
    fraction, seconds = np.modf(time_s)
    microseconds = seconds.astype(np.int64) * 10**6 + np.rint(fraction * 1e6).astype(np.int64)
    ticks: NDArray[np.int64] = microseconds * 10 + _UNIX_EPOCH_TICKS
    return ticks
