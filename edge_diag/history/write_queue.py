"""The bounded queue of scans and records that are not yet committed to history.db."""

from collections import deque
from itertools import islice
from threading import Lock
from typing import Final, NamedTuple

from edge_diag.history.records import AlarmRecord
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Scan
from edge_diag.store.audit import AuditRecord

MAX_SCAN_BYTES: Final = 64 * 2**20
# A record is dropped if the queue already holds this many records of any kind. So alarms cannot
# displace the audit trail, and rejected commands, which any client can send, displace neither.
MAX_RECORDS_FOR_REJECTION: Final = 50_000
MAX_RECORDS_FOR_ALARM: Final = 100_000
MAX_RECORDS_FOR_AUDIT: Final = 200_000
OBJECT_OVERHEAD_BYTES: Final = 1500  # the Python objects of one scan or record


class WriteBatch(NamedTuple):
    """The content of one transaction."""

    scans: list[tuple[ScanLayout, Scan]]
    records: list[AuditRecord | AlarmRecord]


class WriteQueue:
    """An item stays queued until it is committed, so a short disk failure loses nothing.

    When the queue is full, new scans are dropped, because the old ones still follow a checkpoint.
    """

    def __init__(self) -> None:
        self.dropped_scan_count = self.dropped_record_count = 0
        self._scans: deque[tuple[ScanLayout, Scan]] = deque()
        self._records: deque[AuditRecord | AlarmRecord] = deque()
        self._scan_bytes = 0
        self._lock = Lock()

    @property
    def scan_count(self) -> int:
        return len(self._scans)

    @property
    def record_count(self) -> int:
        return len(self._records)

    @property
    def needs_flush(self) -> bool:
        """Whether the queue fills too fast to wait for the next periodic flush."""
        return self._scan_bytes > MAX_SCAN_BYTES // 8

    def add_scan(self, layout: ScanLayout, scan: Scan) -> None:
        with self._lock:
            if self._scan_bytes < MAX_SCAN_BYTES:
                self._scans.append((layout, scan))
                self._scan_bytes += estimate_scan_bytes(scan)
            else:
                self.dropped_scan_count += 1

    def add_record(self, record: AuditRecord | AlarmRecord) -> None:
        if isinstance(record, AlarmRecord):
            max_count = MAX_RECORDS_FOR_ALARM
        else:
            max_count = MAX_RECORDS_FOR_REJECTION if record.refusal else MAX_RECORDS_FOR_AUDIT
        with self._lock:
            if len(self._records) < max_count:
                self._records.append(record)
            else:
                self.dropped_record_count += 1

    def peek_batch(self, max_bytes: int) -> WriteBatch:
        """Return the oldest items: about `max_bytes` of scans in memory, and as much of records."""
        with self._lock:
            count = max_bytes // estimate_scan_bytes(self._scans[0][1]) + 1 if self._scans else 0
            records = islice(self._records, max_bytes // OBJECT_OVERHEAD_BYTES + 1)
            return WriteBatch(list(islice(self._scans, count)), list(records))

    def remove_batch(self, batch: WriteBatch) -> None:
        with self._lock:
            for _ in batch.scans:
                self._scan_bytes -= estimate_scan_bytes(self._scans.popleft()[1])
            for _ in batch.records:
                self._records.popleft()

    def drop_batch(self, batch: WriteBatch) -> None:
        """Discard the scans of an unwritable `batch`, or its records if it has no scans."""
        dropped = batch._replace(records=[]) if batch.scans else batch
        self.remove_batch(dropped)
        with self._lock:
            self.dropped_scan_count += len(dropped.scans)
            self.dropped_record_count += len(dropped.records)


def estimate_scan_bytes(scan: Scan) -> int:
    """Return the approximate memory that `scan` occupies, without its checkpoint."""
    array_bytes = 3 * scan.frame.raw.nbytes + sum(table.nbytes for table in scan.result.tables)
    return OBJECT_OVERHEAD_BYTES + array_bytes
