"""A consistent copy of history.db, made while the service writes to it.

One read transaction over the whole file would prevent reuse of the write-ahead log, which stops
recording at the size cap. The rows of compacted segments are immutable, so they are copied first,
in short transactions. Only the remaining rows are read in one snapshot.
"""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Final

from edge_diag.history.schema import SCAN_TABLES, SEGMENT_SHIFT, Stage, get_history_database
from edge_diag.store.database import MAX_ROW_ID, get_format_version

ROWS_PER_READ: Final = 256

_BLOB_TABLES: Final = (*SCAN_TABLES, "summaries")  # their rows are purged in id order


def copy_history(source: sqlite3.Connection, output_path: Path) -> None:
    """Copy `source` to a new file. No transaction on `source` waits for the output's disk."""
    database = replace(get_history_database(output_path.parent), path=output_path)
    if get_format_version(source) != database.version:  # this release is not writing to it
        with closing(sqlite3.connect(output_path)) as output:
            return source.backup(output)
    database.create_file()
    with closing(database.connect()) as output:
        output.execute("PRAGMA synchronous = OFF")
        output.execute("PRAGMA journal_mode = OFF")
        output.execute("BEGIN")
        last_ids = {table: _copy_compacted_rows(source, output, table) for table in _BLOB_TABLES}
        _copy_remaining_rows(source, output, last_ids)
        output.execute("COMMIT")
        output.execute("PRAGMA journal_mode = WAL")


def _copy_compacted_rows(source: sqlite3.Connection, output: sqlite3.Connection, table: str) -> int:
    """Copy the rows of `table` that belong to compacted segments, and return the last id."""
    end_id = f"SELECT min(id) << {SEGMENT_SHIFT} FROM segments WHERE stage = {Stage.JOURNAL:d}"
    query = f"SELECT * FROM {table} WHERE id > ? AND id < ({end_id}) ORDER BY id LIMIT ?"
    last_id = 0
    while rows := source.execute(query, (last_id, ROWS_PER_READ)).fetchall():
        output.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)
        last_id = rows[-1][0]
    return last_id


def _copy_remaining_rows(
    source: sqlite3.Connection, output: sqlite3.Connection, last_ids: dict[str, int]
) -> None:
    """Copy the rows after `last_ids` through temporary tables, and delete rows purged meanwhile."""
    query = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name = 'sqlite_sequence'"
    tables = [name for (name,) in output.execute(query)]
    source.execute("BEGIN")
    with source:
        first_ids = {
            table: source.execute(f"SELECT min(id) FROM {table}").fetchone()[0]
            for table in _BLOB_TABLES
        }
        for table in tables:
            query = f"SELECT * FROM {table} WHERE rowid > {last_ids.get(table, 0)} ORDER BY rowid"
            source.execute(f"CREATE TEMP TABLE remaining_{table} AS {query}")
    for table in tables:
        first_id = first_ids.get(table) or MAX_ROW_ID
        output.execute(f"DELETE FROM {table} WHERE rowid < ?", (first_id,))
        rows = source.execute(f"SELECT * FROM remaining_{table}")
        placeholders = ", ".join("?" * len(rows.description))
        output.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)
