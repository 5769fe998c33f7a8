"""Records history in a background thread, so that the caller never waits for the disk."""

import sqlite3
import threading
import time
from concurrent.futures import Future
from pathlib import Path

import structlog

from edge_diag.common.files import sync_directory
from edge_diag.errors import UserError
from edge_diag.history.alarm_changes import iterate_alarm_changes
from edge_diag.history.journal import ScanMark
from edge_diag.history.recorder import HistoryRecorder
from edge_diag.history.retention import get_wal_budget_bytes
from edge_diag.history.schema import get_history_database
from edge_diag.history.write_queue import WriteBatch, WriteQueue
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Scan
from edge_diag.settings.history import HistorySettings
from edge_diag.store.audit import AuditRecord
from edge_diag.store.database import is_corruption_error

log = structlog.get_logger()

FLUSH_INTERVAL_S = 0.5
STALL_TIMEOUT_S = 4.0  # a write or maintenance step normally takes milliseconds
CLOSE_TIMEOUT_S = 10.0
GAP_NOTICE_S = 10.0  # how long `error` reports a past loss, so that it raises the alarm
MAX_BATCH_BYTES = 4 * 2**20


class HistoryWriter:
    """Only `close` blocks. See `HistoryRecorder` for `run_id`."""

    def __init__(
        self, state_dir: Path, settings: HistorySettings, run_id: str | None = None
    ) -> None:
        # The scans up to this number, and their alarm events, are committed or were dropped.
        self.committed_scan_number = -1
        self._database, self._settings, self._run_id = (
            get_history_database(state_dir),
            settings,
            run_id,
        )
        self._batch_bytes = min(2 * get_wal_budget_bytes(settings), MAX_BATCH_BYTES)
        self._queue = WriteQueue()
        self._queued_scan_number = -1
        self._sync_requests: list[Future[str | None]] = []
        self._recorder: HistoryRecorder | None = None
        self._mark: ScanMark | None = None
        self._previous_scan: tuple[ScanLayout, Scan] | None = None
        self._failure: str | None = None
        self._gap_notice, self._gap_notice_end_s = "", 0.0
        self._reported_drop_counts = (0, 0)
        self._step_start_s: float | None = None
        self._is_closing = False
        self._flush_requested = threading.Event()
        self._thread = threading.Thread(target=self._run_flush_loop, name="history", daemon=True)
        self._thread.start()

    def append(self, layout: ScanLayout, scan: Scan) -> None:
        """Queue `scan` and its alarm events. Its arrays must not change afterwards."""
        self._queue.add_scan(layout, scan)
        previous, self._previous_scan = self._previous_scan, (layout, scan)
        self._add_alarms(layout, scan, previous[1] if previous and previous[0] is layout else None)
        if self._queue.needs_flush and self._failure is None:
            self._flush_requested.set()

    def append_alarm_events(self, layout: ScanLayout, scan: Scan) -> None:
        """Queue only the alarm events of `scan`, whose values are lost."""
        self._previous_scan = None  # so that the events in this gap are not also inferred
        self._add_alarms(layout, scan, None)

    def append_audit_record(self, record: AuditRecord) -> None:
        """Queue `record`. Unless it is a rejection, it is written without delay."""
        self._queue.add_record(record)
        if not record.refusal:
            self._flush_requested.set()

    def sync_records(self) -> Future[str | None]:
        """Return a future of None once the queued records are committed, or of an error message."""
        future: Future[str | None] = Future()
        future.set_running_or_notify_cancel()
        if stall := self._get_stall_message():
            future.set_result(stall)
        else:
            self._sync_requests.append(future)
            self._flush_requested.set()
        return future

    @property
    def error(self) -> str | None:
        """The reason why history is not being saved, or None."""
        gap_notice = self._gap_notice if time.monotonic() < self._gap_notice_end_s else None
        return self._get_stall_message() or self._failure or gap_notice

    @property
    def pending_count(self) -> int:
        """The number of scans and records that are not yet committed."""
        return self._queue.scan_count + self._queue.record_count

    def close(self) -> None:
        """Flush the queue, waiting at most `CLOSE_TIMEOUT_S` for a stalled disk."""
        self._is_closing = True
        self._flush_requested.set()
        self._thread.join(CLOSE_TIMEOUT_S)
        if self.pending_count:
            log.error("history is closed with records unsaved", records=self.pending_count)

    def _add_alarms(self, layout: ScanLayout, scan: Scan, previous_scan: Scan | None) -> None:
        for record in iterate_alarm_changes(layout, scan, previous_scan):
            self._queue.add_record(record)
        self._queued_scan_number = scan.number

    def _get_stall_message(self) -> str | None:
        step_start_s = self._step_start_s
        if step_start_s is not None and time.monotonic() - step_start_s > STALL_TIMEOUT_S:
            return f"The disk with {self._database.path} does not answer. Check the disk."
        return None

    def _run_flush_loop(self) -> None:
        while True:
            self._flush_requested.clear()
            is_closing, start_s = self._is_closing, time.monotonic()
            requests = [self._sync_requests.pop() for _ in range(len(self._sync_requests))]
            try:
                self._flush(start_s, requests)
            except Exception as error:  # this thread must survive any failure
                self._handle_failure(error)
            _resolve_requests(requests, self._failure)
            self._step_start_s = None
            if is_closing:
                break
            self._flush_requested.wait(max(start_s + FLUSH_INTERVAL_S - time.monotonic(), 0))
        if self._recorder:
            self._recorder.close()

    def _flush(self, start_s: float, sync_requests: list[Future[str | None]]) -> None:
        """Commit the items that are queued now, and run maintenance between the batches."""
        self._step_start_s = start_s
        if self._recorder is None:
            self._recorder = HistoryRecorder(
                self._database, self._settings, self._mark, self._run_id
            )
        scan_number = self._queued_scan_number  # read before the counts, which must include it
        scan_count, record_count = self._queue.scan_count, self._queue.record_count
        has_items = scan_count + record_count > 0
        while True:
            if scan_count > 0 or record_count > 0:
                batch = self._write_batch(self._recorder)
                scan_count -= len(batch.scans)
                record_count -= len(batch.records)
            if record_count <= 0:
                _resolve_requests(sync_requests, None)
            has_more_maintenance = self._run_maintenance(self._recorder, start_s + FLUSH_INTERVAL_S)
            if scan_count <= 0 and record_count <= 0:
                break
        self.committed_scan_number = scan_number
        if has_items:  # opening the file does not prove that it is writable
            self._report_recovery()
        if has_more_maintenance:
            self._flush_requested.set()

    def _run_maintenance(self, recorder: HistoryRecorder, deadline_s: float) -> bool:
        """Run at least one step, so that the caps hold under load. Return True if more is due."""
        while True:
            has_more = recorder.run_maintenance_step()
            self._step_start_s = now_s = time.monotonic()
            if not has_more or now_s >= deadline_s or self._sync_requests:
                return has_more

    def _write_batch(self, recorder: HistoryRecorder) -> WriteBatch:
        batch = self._queue.peek_batch(self._batch_bytes)
        try:
            recorder.write(batch)
        except Exception as error:
            if _is_bug(error):  # a retry would fail again and block all later batches
                self._queue.drop_batch(batch)
            raise
        self._mark = recorder.mark
        self._queue.remove_batch(batch)
        return batch

    def _report_recovery(self) -> None:
        if self._failure:
            log.info("history is being saved again")
            self._failure = None
        counts = (self._queue.dropped_scan_count, self._queue.dropped_record_count)
        if counts != self._reported_drop_counts:
            scan_count = counts[0] - self._reported_drop_counts[0]
            record_count = counts[1] - self._reported_drop_counts[1]
            self._reported_drop_counts = counts
            self._report_gap(
                f"{scan_count} scans and {record_count} alarm or audit records could not be saved."
            )

    def _handle_failure(self, error: Exception) -> None:
        if self._recorder:
            self._recorder.close()
            self._recorder = None
        failure = _format_failure(error, self._database.path)
        if failure != self._failure:
            log.error("history is not being saved", reason=failure, exc_info=_is_bug(error))
        self._failure = failure
        if is_corruption_error(error):
            self._rename_corrupt_file(self._database.path)

    def _rename_corrupt_file(self, path: Path) -> None:
        """Keep the corrupt file for recovery, so that the next flush creates a new one."""
        timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        new_name = f"{path.stem}-damaged-{timestamp}{path.suffix}"
        try:
            for suffix in ("-wal", "-shm", ""):
                if (file := path.with_name(path.name + suffix)).exists():
                    file.rename(path.with_name(new_name + suffix))
            sync_directory(path.parent)
        except OSError:
            return  # `error` already reports that the file is unusable
        self._mark = None
        self._report_gap(f"{path} was damaged. It is now {new_name}, and a new history has begun.")

    def _report_gap(self, message: str) -> None:
        log.error("history has a gap", reason=message)
        self._gap_notice, self._gap_notice_end_s = message, time.monotonic() + GAP_NOTICE_S
        record = AuditRecord(time.time(), "", "service", "history_gap", "", "", "", message, "")
        self._queue.add_record(record)


def _resolve_requests(requests: list[Future[str | None]], failure: str | None) -> None:
    while requests:
        requests.pop().set_result(failure)


def _format_failure(error: Exception, path: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    if _is_bug(error):
        return f"Recording has failed: {error!r}. See the log."
    if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
        return f"The disk with {path} is full. Free space, or lower history.max_size_mb."
    return f"Cannot write {path}: {error}. Check the disk's free space and permissions."


def _is_bug(error: Exception) -> bool:
    storage_errors = (UserError, OSError, MemoryError, sqlite3.OperationalError)
    return not (isinstance(error, storage_errors) or is_corruption_error(error))
