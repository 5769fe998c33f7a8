"""Queued data changes, limited by the queue size of each monitored item (Part 4, 5.13.1.5)."""

import math
import struct
from typing import Any

import numpy as np
from asyncua import ua
from numpy.typing import NDArray

from edge_diag.publish.opcua import encoding

CHANGE_DTYPE = np.dtype(
    [
        ("value", "f8"),
        ("source_s", "f8"),
        ("server_s", "f8"),
        ("encoded_key", "i8"),  # into `encoded_values`, or 0 for a numeric value
        ("item_id", "u4"),
        ("client_handle", "u4"),
        ("status", "u4"),
        ("queue_size", "u2"),
        ("discard_oldest", "?"),
        ("variant_type", "u1"),
    ]
)
MAX_QUEUED_CHANGES = 100_000  # above this, only the newest value of each item is retained
_MAX_BATCH_COUNT = 100
_OVERFLOW_BITS = 0x480  # in a status code: a preceding value was discarded
_CLIENT_HANDLE = struct.Struct("<I")
_PACKED_FIELDS = ("variant_type", "value", "status", "source_s", "server_s", "client_handle")

Changes = NDArray[Any]


class ChangeQueue:
    """The CHANGE_DTYPE records of many items. Queue sizes are enforced lazily, in bulk."""

    def __init__(self, encoded_values: dict[int, bytes]) -> None:
        """The queue deletes an entry of `encoded_values` when it sends or discards its change."""
        self._encoded_values = encoded_values
        self._batches: list[Changes] = []  # each batch satisfies the queue sizes by itself
        self._count = self._trim_threshold = 0

    def __len__(self) -> int:
        return self._count

    def add_changes(self, changes: Changes) -> None:
        if len(changes):
            self._batches.append(changes)
            self._count += len(changes)
            is_too_long = self._count > max(self._trim_threshold, MAX_QUEUED_CHANGES)
            if is_too_long or len(self._batches) > _MAX_BATCH_COUNT:
                self._trim_threshold = 2 * len(self._merge_batches())

    def extract_changes(self, item_ids: list[int]) -> Changes:
        """Remove and return the changes of `item_ids`, leaving their encoded values in place."""
        changes = self._merge_batches()
        is_extracted = np.isin(changes["item_id"], item_ids)
        self._replace_changes(changes.compress(~is_extracted))
        return changes.compress(is_extracted)

    def discard_changes(self, item_ids: list[int]) -> None:
        self._delete_encoded_values(self.extract_changes(item_ids)["encoded_key"])

    def pop_notification(
        self, max_count: int, capacity_bytes: float = math.inf
    ) -> ua.ExtensionObject:
        """Return a DataChangeNotification of the oldest changes: at least one, up to the limits."""
        changes = self._merge_batches()
        keys = changes["encoded_key"][:max_count]
        sizes = np.full(len(keys), encoding.MAX_PACKED_BYTES)
        sizes[keys != 0] = [
            _CLIENT_HANDLE.size + len(self._encoded_values[key]) for key in keys[keys != 0].tolist()
        ]
        count = max(int(sizes.cumsum().searchsorted(capacity_bytes, "right")), 1)
        self._replace_changes(changes[count:])
        changes = changes[:count]
        is_numeric = changes["encoded_key"] == 0
        numeric, encoded = changes.compress(is_numeric), changes.compress(~is_numeric)
        chunks = [encoding.pack_values(*(numeric[field] for field in _PACKED_FIELDS))]
        for handle, key in encoded[["client_handle", "encoded_key"]].tolist():
            chunks += _CLIENT_HANDLE.pack(handle), self._encoded_values.pop(key)
        return encoding.wrap_data_changes(len(changes), b"".join(chunks))

    def _merge_batches(self) -> Changes:
        """Merge all batches into one that satisfies the queue sizes, and return it."""
        if len(self._batches) > 1:
            changes = concatenate_records(self._batches)
            is_retained = _apply_queue_sizes(changes, changes["queue_size"])
            if is_retained.sum() > MAX_QUEUED_CHANGES:
                is_retained = _apply_queue_sizes(changes, np.ones(len(changes), np.uint16))
            self._delete_encoded_values(changes["encoded_key"][~is_retained])
            self._replace_changes(changes.compress(is_retained))
        return self._batches[0] if self._batches else np.empty(0, CHANGE_DTYPE)

    def _replace_changes(self, changes: Changes) -> None:
        self._batches, self._count = [changes] if len(changes) else [], len(changes)

    def _delete_encoded_values(self, keys: NDArray[np.int64]) -> None:
        for key in keys[keys != 0].tolist():
            del self._encoded_values[key]


def concatenate_records(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Concatenate structured arrays as bytes, which is much faster than field by field."""
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def _apply_queue_sizes(changes: Changes, queue_sizes: NDArray[np.uint16]) -> NDArray[np.bool_]:
    """Return the mask of `changes` to retain, and set the overflow bits after each gap.

    The newest change of an item is always retained.
    """
    order = np.argsort(changes["item_id"], kind="stable")
    _, starts, counts = np.unique(changes["item_id"][order], return_index=True, return_counts=True)
    older_count, newer_count = np.empty((2, len(order)), np.intp)  # changes of the same item
    older_count[order] = np.arange(len(order)) - np.repeat(starts, counts)
    newer_count[order] = np.repeat(counts, counts) - 1 - older_count[order]
    discard_oldest, max_others = changes["discard_oldest"], queue_sizes.astype(np.intp) - 1
    is_newest, has_overflowed = newer_count == 0, older_count + newer_count > max_others
    is_after_gap = np.where(discard_oldest, newer_count == max_others, is_newest) & has_overflowed
    changes["status"][is_after_gap & (changes["queue_size"] > 1)] |= _OVERFLOW_BITS
    is_retained: NDArray[np.bool_] = np.where(
        discard_oldest, newer_count <= max_others, (older_count < max_others) | is_newest
    )
    return is_retained
