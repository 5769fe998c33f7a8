"""Exactly-once recording of scans and records that are delivered more than once.

The scan process resends every unacknowledged scan to a new publishing process. The number of the
last recorded scan is therefore stored in the same transaction as the scan itself. Its table is
optional: readers ignore it, so it does not change the format version.
"""

import copy
import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from edge_diag.history.journal import ScanMark
from edge_diag.history.records import AlarmRecord
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Scan
from edge_diag.store.audit import AuditRecord

_SCHEMA = """
CREATE TABLE IF NOT EXISTS write_position (
    id INTEGER PRIMARY KEY, run_id TEXT, scan_number INT, time_s REAL, clock_s REAL
)
"""
# An audit record's key omits the outcome, which is unknown in a copy made before the command ran.
_AUDIT_KEY_QUERY = "SELECT time_s, source, action, unit, target FROM audit WHERE time_s = ?"
_ALARM_KEY_QUERY = "SELECT time_s, unit, alarm, was, now FROM alarms WHERE time_s = ?"


class WritePosition(NamedTuple):
    """The last recorded scan of one run of the scan process. The default precedes scan 0."""

    scan_number: int = -1
    time_s: float = math.inf
    clock_s: float = math.inf

    def build_mark(self, layout: ScanLayout, next_scan: Scan) -> ScanMark:
        """Return the mark from which the journal counts the scans lost before `next_scan`."""
        # The journal compares layouts by identity. A new engine's first scan has a checkpoint.
        is_same_engine = next_scan.checkpoint is None
        return ScanMark(layout if is_same_engine else copy.copy(layout), *self)


def load_write_position(db: sqlite3.Connection, run_id: str) -> WritePosition:
    db.execute(_SCHEMA)
    query = "SELECT scan_number, time_s, clock_s FROM write_position WHERE run_id = ?"
    return WritePosition(*db.execute(query, (run_id,)).fetchone() or ())


def store_write_position(db: sqlite3.Connection, run_id: str, scan: Scan) -> None:
    row = (run_id, scan.number, scan.frame.time_s, scan.frame.clock_s)
    db.execute("REPLACE INTO write_position VALUES (1, ?, ?, ?, ?)", row)


def select_new_records(
    db: sqlite3.Connection, records: Sequence[AuditRecord | AlarmRecord]
) -> list[AuditRecord | AlarmRecord]:
    """Return those of `records` that are not yet in the database."""
    stored_keys = {
        key
        for time_s in {record.time_s for record in records}
        for query in (_AUDIT_KEY_QUERY, _ALARM_KEY_QUERY)
        for key in db.execute(query, (time_s,))
    }
    return [record for record in records if _get_record_key(record) not in stored_keys]


def _get_record_key(record: AuditRecord | AlarmRecord) -> tuple[object, ...]:
    if isinstance(record, AuditRecord):
        return record.time_s, record.source, record.action, record.unit, record.target
    return record.time_s, record.unit, record.alarm, record.before.value, record.after.value
