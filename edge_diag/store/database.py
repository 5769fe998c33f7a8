"""Creation, migration and opening of the SQLite files in a state directory."""

import re
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from edge_diag.common.private_files import lock_directory, write_private_file
from edge_diag.common.temporary_files import make_temporary_directory
from edge_diag.errors import UserError
from edge_diag.store.read_only import connect_for_reading

LOCK_TIMEOUT_S: Final = 10.0
MAX_ROW_ID: Final = 2**63 - 1
SIDE_FILE_SUFFIXES: Final = ("-wal", "-shm", "-journal")


class CorruptDatabaseError(sqlite3.DatabaseError):
    """Corruption that SQLite does not report as an error, such as a file truncated to 0 bytes."""

    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


@dataclass(frozen=True)
class Database:
    """One SQLite file. Each use opens its own connection, so any thread or process may use it.

    The file is created atomically with its tables. An existing file without them is corrupt.
    """

    path: Path
    schema: str  # SQL statements, separated by semicolons
    version: int
    pragmas: tuple[str, ...] = ()  # persistent settings, applied before the schema
    migrations: Mapping[int, str] = field(default_factory=dict)  # by the version that they upgrade

    @property
    def table_names(self) -> list[str]:
        return re.findall(r"CREATE TABLE (\w+)", self.schema)

    def connect(self, timeout_s: float = LOCK_TIMEOUT_S) -> sqlite3.Connection:
        """Return a write connection in autocommit mode, creating or migrating the file first."""
        if not self.path.exists():
            with lock_directory(self.path.parent):
                if not self.path.exists():
                    self.create_file()
        check_not_empty(self.path)
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        db = sqlite3.connect(uri, timeout=timeout_s, isolation_level=None, uri=True)
        try:
            while self._check_version(db) < self.version:
                self._migrate_one_version(db)
        except BaseException:
            db.close()
            raise
        return db

    @contextmanager
    def open_for_writing(self) -> Iterator[sqlite3.Connection]:
        """Yield a write connection, and convert SQLite's errors to `UserError`."""
        with self._convert_errors(), closing(self.connect()) as db:
            yield db

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection inside one write transaction."""
        with self.open_for_writing() as db, open_transaction(db):
            yield db

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """Yield a read connection. A missing file reads as empty tables and is not created."""
        with self._convert_errors():
            if not self.path.exists():
                with closing(sqlite3.connect(":memory:")) as db:
                    _apply_schema(db, self.schema, self.version)
                    yield db
                return
            check_not_empty(self.path)
            with closing(connect_for_reading(self.path, LOCK_TIMEOUT_S)) as db:
                self._check_version(db)
                db.execute("PRAGMA query_only = ON")
                yield db

    def create_file(self) -> None:
        """Write the file with empty tables, atomically. No other process may be creating it."""
        with make_temporary_directory(self.path.parent) as directory:
            with closing(sqlite3.connect(directory / "new.db", isolation_level=None)) as db:
                for pragma in ("synchronous = OFF", *self.pragmas):
                    db.execute(f"PRAGMA {pragma}")
                _apply_schema(db, self.schema, self.version)
            content = (directory / "new.db").read_bytes()
        for suffix in SIDE_FILE_SUFFIXES:  # those of a deleted database would corrupt the new one
            Path(f"{self.path}{suffix}").unlink(missing_ok=True)
        write_private_file(
            self.path, content
        )  # SQLite gives the side files the same owner and mode

    def _check_version(self, db: sqlite3.Connection) -> int:
        version = get_format_version(db)
        if version > self.version:
            raise UserError(
                f"{self.path} has format {version}, from a newer edge-diag; this one reads up to "
                f"{self.version}. Upgrade edge-diag, or move the file away."
            )
        if version < 1:
            raise CorruptDatabaseError("the file is not an edge-diag database")
        return version

    def _migrate_one_version(self, db: sqlite3.Connection) -> None:
        with open_transaction(db):
            if (version := get_format_version(db)) < self.version:  # unless another process did
                _apply_schema(db, self.migrations[version], version + 1)

    @contextmanager
    def _convert_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            fix = (
                "Restore it from a backup, or move it away."
                if is_corruption_error(error)
                else "Check the disk, and this user's permissions on the file and its directory."
            )
            raise UserError(f"Cannot use {self.path}: {error}. {fix}") from None


@contextmanager
def open_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Run the block in one write transaction, which is rolled back on an exception."""
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def get_pragma(db: sqlite3.Connection, name: str) -> int:
    return int(db.execute(f"PRAGMA {name}").fetchone()[0])


def get_format_version(db: sqlite3.Connection) -> int:
    return get_pragma(db, "user_version")


def check_not_empty(path: Path) -> None:
    """Reject an empty file, which SQLite would take for a new database, deleting its log."""
    if path.stat().st_size == 0:
        raise CorruptDatabaseError("the file is empty")


def check_integrity(db: sqlite3.Connection) -> None:
    """Read every page of `db`, and raise `sqlite3.DatabaseError` if its structure is corrupt."""
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise CorruptDatabaseError("the file is damaged")


def is_corruption_error(error: BaseException) -> bool:
    """Return whether `error` reports a corrupt file, so that a retry cannot succeed."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _apply_schema(db: sqlite3.Connection, statements: str, version: int) -> None:
    for statement in statements.split(";"):  # `executescript` would commit an open transaction
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {version}")
