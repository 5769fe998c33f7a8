"""The scan process's bounded queue, which keeps each scan until history has committed it."""

import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from edge_diag.history.write_queue import OBJECT_OVERHEAD_BYTES, estimate_scan_bytes
from edge_diag.scan.plant import Plant
from edge_diag.service.channel import DroppedScan, ReloadRequest, ScanMessage, WriteResult

SCAN_CAPACITY_BYTES = 64 * 2**20
EVENT_CAPACITY_BYTES = 16 * 2**20  # for the alarm events of dropped scans
_EVENT_BYTES = 150
_NO_FLOATS, _NO_BYTES = np.empty(0), np.empty(0, np.uint8)


class OutboxEntry(NamedTuple):
    plant: Plant
    message: ScanMessage | DroppedScan
    size_bytes: int


class Outbox:
    """Thread-safe. Only `get` blocks.

    When the capacity is reached, sent scans are evicted, oldest first, while they take more than
    half of it: a full disk must not stop publishing. Otherwise the new scan is dropped. The alarm
    events of evicted and dropped scans are kept.
    """

    def __init__(self, capacity_bytes: int = SCAN_CAPACITY_BYTES) -> None:
        self.dropped_count = 0  # of scans that were never sent
        self.sent_scan_number = -1
        self._capacity_bytes = capacity_bytes
        # These three are in scan order, and each is older than the next.
        self._evicted: deque[OutboxEntry] = deque()
        self._sent: deque[OutboxEntry] = deque()
        self._unsent: deque[OutboxEntry] = deque()
        self._notifications: deque[ReloadRequest | WriteResult] = deque()
        self._used_bytes = {ScanMessage: 0, DroppedScan: 0}
        self._sent_bytes = 0
        self._changed = threading.Condition()

    @property
    def has_unacknowledged_scans(self) -> bool:
        return bool(self._evicted or self._sent or self._unsent)

    def put_scan(self, plant: Plant, message: ScanMessage) -> bool:
        """Queue `message`. Return False if its values were dropped."""
        size_bytes = estimate_scan_bytes(message.scan) + len(message.scan.checkpoint or b"")
        entry, max_bytes = (
            OutboxEntry(plant, message, size_bytes),
            self._capacity_bytes - size_bytes,
        )
        with self._changed:
            used_bytes = self._used_bytes
            while used_bytes[ScanMessage] > max_bytes and 2 * self._sent_bytes > max(max_bytes, 0):
                self._append_events(self._evicted, self._pop_sent())
            # The outcome of a command is never dropped. The other process limits their number.
            is_kept = used_bytes[ScanMessage] <= max(max_bytes, 0) or bool(message.request_ids)
            if is_kept:
                self._append_entry(self._unsent, entry)
            else:
                self.dropped_count += 1
                self._append_events(self._unsent, entry)
            self._changed.notify()
        return is_kept

    def put_notification(self, message: ReloadRequest | WriteResult) -> None:
        """Queue a `message` that is sent once, ahead of the scans."""
        with self._changed:
            self._notifications.append(message)
            self._changed.notify()

    def get(self, timeout_s: float) -> OutboxEntry | ReloadRequest | WriteResult | None:
        """Return the next item to send, or None after `timeout_s`."""
        with self._changed:
            if not self._changed.wait_for(lambda: self._notifications or self._unsent, timeout_s):
                return None
            if self._notifications:
                return self._notifications.popleft()
            entry = self._unsent.popleft()
            self._sent.append(entry)
            self._sent_bytes += entry.size_bytes
            self.sent_scan_number = max(self.sent_scan_number, entry.message.scan.number)
        return entry

    def acknowledge(self, scan_number: int) -> None:
        """Discard the sent scans up to `scan_number`."""
        with self._changed:
            while self._evicted and self._evicted[0].message.scan.number <= scan_number:
                self._used_bytes[DroppedScan] -= self._evicted.popleft().size_bytes
            while self._sent and self._sent[0].message.scan.number <= scan_number:
                self._pop_sent()

    def rewind(self) -> None:
        """Queue all unacknowledged scans again, for a new publishing process."""
        with self._changed:
            self._unsent = self._evicted + self._sent + self._unsent
            self._evicted, self._sent, self._sent_bytes = deque(), deque(), 0

    def _pop_sent(self) -> OutboxEntry:
        entry = self._sent.popleft()
        self._sent_bytes -= entry.size_bytes
        self._used_bytes[type(entry.message)] -= entry.size_bytes
        return entry

    def _append_entry(self, queue: deque[OutboxEntry], entry: OutboxEntry) -> None:
        queue.append(entry)
        self._used_bytes[type(entry.message)] += entry.size_bytes

    def _append_events(self, queue: deque[OutboxEntry], entry: OutboxEntry) -> None:
        """Append the alarm events of `entry` to `queue`, without its arrays."""
        scan = entry.message.scan
        if not scan.result.events or self._used_bytes[DroppedScan] >= EVENT_CAPACITY_BYTES:
            return
        frame = replace(scan.frame, raw=_NO_FLOATS, quality=_NO_BYTES, write_refused=_NO_BYTES)
        result = replace(scan.result, tables=[], writes=_NO_FLOATS)
        message = DroppedScan(replace(scan, frame=frame, result=result, checkpoint=None))
        size_bytes = OBJECT_OVERHEAD_BYTES + _EVENT_BYTES * len(result.events)
        self._append_entry(queue, OutboxEntry(entry.plant, message, size_bytes))
