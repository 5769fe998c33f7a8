"""Opens an existing SQLite file for reading, even if its directory is read-only or full."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

_WRITE_FAILURE_CODES: Final = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
)


def connect_for_reading(path: Path, timeout_s: float) -> sqlite3.Connection:
    """Return a connection that sees every committed transaction of the database at `path`.

    Even a reader normally writes: it creates the index of a write-ahead log, and rolls back the
    journal of a killed writer. If it cannot, no writer has the file open, because a running writer
    has already done both. The file is then read without locks.
    """
    try:
        return _open_uri(path, "mode=rw", timeout_s)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in _WRITE_FAILURE_CODES:
            raise
    if _has_side_file(path, "-journal"):
        return _recover_into_memory(path)
    if _has_side_file(path, "-wal"):  # exclusive locking keeps the log's index in process memory
        return _open_uri(path, "mode=ro&vfs=unix-none", timeout_s, "locking_mode = EXCLUSIVE")
    return _open_uri(path, "immutable=1", timeout_s)


def _open_uri(path: Path, parameters: str, timeout_s: float, *pragmas: str) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{parameters}"
    db = sqlite3.connect(uri, timeout=timeout_s, isolation_level=None, uri=True)
    try:
        for pragma in (*pragmas, "user_version"):  # SQLite opens the file at the first read
            db.execute(f"PRAGMA {pragma}")
    except BaseException:
        db.close()
        raise
    return db


def _has_side_file(path: Path, suffix: str) -> bool:
    side_path = Path(f"{path}{suffix}")
    return side_path.exists() and side_path.stat().st_size > 0


def _recover_into_memory(path: Path) -> sqlite3.Connection:
    """Roll back the journal on a temporary copy of the database, and load the result."""
    with TemporaryDirectory() as directory:
        for suffix in ("", "-journal"):
            shutil.copyfile(f"{path}{suffix}", Path(directory, f"copy{suffix}"))
        with closing(sqlite3.connect(Path(directory, "copy"))) as copy:
            copy.backup(db := sqlite3.connect(":memory:", isolation_level=None))
    return db
