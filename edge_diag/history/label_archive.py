"""labelled_scans.db: the labelled scans that retention has purged from history.db.

The archive has the `plants`, `segments` and `chunks` tables of history.db, for `HistorySession`.
A segment has chunks only for the service and for the units with a label in or near it.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from edge_diag.history.column_layout import ColumnLayout
from edge_diag.history.plant_snapshots import insert_plant_row
from edge_diag.history.read_session import HistorySession
from edge_diag.history.schema import SEGMENT_SCHEMA, Segment, insert_segment
from edge_diag.store.database import Database, get_pragma, open_transaction
from edge_diag.store.labels import Label, LabelStore

FILE_NAME: Final = "labelled_scans.db"
CONTEXT_S: Final = 3600.0  # plant seconds kept on each side of a label, at a scan period up to 1 s
BUDGET_FRACTION: Final = 1 / 4  # of `history.max_size_mb`, and in addition to it


def get_archive_database(state_dir: Path) -> Database:
    return Database(state_dir / FILE_NAME, SEGMENT_SCHEMA, version=1)


def get_context_s(columns: ColumnLayout) -> float:
    """Return the real seconds that are kept before and after a label."""
    return CONTEXT_S * max(columns.scan_s, 1.0) / columns.speed


def get_budget_bytes(columns: ColumnLayout) -> float:
    return columns.max_size_mb * 2**20 * BUDGET_FRACTION


def find_archived_copy(archive: HistorySession, segment: Segment) -> Segment | None:
    """Return the copy of history's `segment` in `archive`, where it has another id."""
    query = "SELECT * FROM segments WHERE end_s = ? AND start_s = ? AND lived_s = ?"
    row = archive.db.execute(query, (segment.end_s, segment.start_s, segment.lived_s)).fetchone()
    return Segment._make(row) if row else None


def archive_labelled_scans(history: HistorySession, segment: Segment, state_dir: Path) -> None:
    """Copy the labelled units' chunks of the compacted `segment` to the archive. Idempotent."""
    columns, labels = history.get_column_layout(segment), LabelStore(state_dir)
    context_s = get_context_s(columns)
    nearby_labels = labels.list(None, segment.start_s - context_s, segment.end_s + context_s)
    if not (series_indices := _select_series(columns, segment, nearby_labels)):
        return
    query = "SELECT digest, shape, plant FROM plants WHERE id = ?"
    plant_row = history.db.execute(query, (segment.plant,)).fetchone()
    with get_archive_database(state_dir).open_for_writing() as db:
        archive = HistorySession(db)
        with open_transaction(db):
            copy = find_archived_copy(archive, segment) or insert_segment(
                db, segment._replace(plant=insert_plant_row(db, *plant_row))
            )
            for index in series_indices:
                query = "SELECT ?, data FROM chunks WHERE id = ?"
                rows = history.db.execute(
                    query, (copy.get_row_id(index), segment.get_row_id(index))
                )
                db.executemany("INSERT OR IGNORE INTO chunks VALUES (?, ?)", rows)
        if _get_used_bytes(db) > get_budget_bytes(columns):
            _delete_unlabelled_chunks(archive, labels.list())


def _select_series(columns: ColumnLayout, segment: Segment, labels: Iterable[Label]) -> set[int]:
    """Return the series of `segment` that `labels` require, including the service's if any."""
    context_s = get_context_s(columns)
    indices = {
        columns.unit_locations[label.unit].series_index
        for label in labels
        if label.unit in columns.unit_locations
        and label.start_s - context_s < segment.end_s
        and label.end_s + context_s > segment.start_s
    }
    return indices and indices | {columns.service_series_index}


def _get_used_bytes(db: sqlite3.Connection) -> int:
    page_count = get_pragma(db, "page_count") - get_pragma(db, "freelist_count")
    return page_count * get_pragma(db, "page_size")


def _delete_unlabelled_chunks(archive: HistorySession, labels: list[Label]) -> None:
    """Delete the chunks whose labels were removed.

    This is deferred until the budget is exceeded, so that removing a label can be undone.
    """
    db, segments = archive.db, archive.list_segments()
    max_context_s = max(map(get_context_s, archive.list_layouts()))
    labels_by_segment: dict[int, list[Label]] = defaultdict(list)
    for label in labels:
        query = "SELECT id FROM segments WHERE end_s > ? AND start_s < ?"
        time_range = (label.start_s - max_context_s, label.end_s + max_context_s)
        for (segment_id,) in db.execute(query, time_range):
            labels_by_segment[segment_id].append(label)
    with open_transaction(db):
        for segment in segments:
            indices = _select_series(
                archive.get_column_layout(segment), segment, labels_by_segment[segment.id]
            )
            db.execute(
                "DELETE FROM chunks WHERE id BETWEEN ?1 AND ?2 "
                "AND id - ?1 NOT IN (SELECT value FROM json_each(?3))",
                (*segment.row_id_range, json.dumps(list(indices))),
            )
            if not indices:
                db.execute("DELETE FROM segments WHERE id = ?", (segment.id,))
        db.execute("DELETE FROM plants WHERE id NOT IN (SELECT plant FROM segments)")
