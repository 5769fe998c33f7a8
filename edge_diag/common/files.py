"""Atomic, durable file writes: a failure leaves the previous file intact."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from edge_diag.common.temporary_files import TemporaryFile
from edge_diag.errors import UserError


@contextmanager
def atomic_write(path: Path, *, mode: int | None = None) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only if the block ends without an exception.

    The content and the directory entry are on disk when the block returns. The permissions are
    `mode`, else those of the replaced file, else the umask's. A file written by root takes the
    owner of the replaced file, else that of its directory.
    """
    if path.is_dir():
        raise UserError(f"{path} is a directory. Give the name of a file to write.")
    if path.exists() and not path.is_file():
        with path.open("wb") as device:  # a pipe or /dev/stdout must not be replaced
            yield device
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise UserError(
            f"Cannot write {path}: the directory {path.parent} does not exist. Create it."
        )
    if mode is None and target.exists():
        mode = stat.S_IMODE(target.stat().st_mode)
    try:
        temporary = TemporaryFile(target.parent, mode or 0o666)
    except OSError as error:
        fix = "Free disk space" if error.errno == errno.ENOSPC else "Choose another directory"
        raise UserError(f"Cannot write {path}: {error.strerror}. {fix}.") from None
    with closing(temporary):
        with os.fdopen(os.dup(temporary.fd), "wb") as file:
            inherit_owner(temporary.fd, target if target.exists() else target.parent)
            if mode is not None:
                os.fchmod(temporary.fd, mode)
            yield file
        os.fsync(temporary.fd)
        temporary.replace(target)
    sync_directory(target.parent)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory`, so that a rename or creation survives a power failure."""
    try:
        fd = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except PermissionError:  # a write-only directory cannot be opened
        return
    try:
        os.fsync(fd)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as on some network file systems
            raise
    finally:
        os.close(fd)


def inherit_owner(file: Path | int, source: Path) -> None:
    """As root, give `file` the owner of `source`, so that the service can still open it."""
    if os.geteuid() == 0:
        source_stat = source.stat()
        with suppress(PermissionError):  # FAT and network shares have fixed owners
            os.chown(file, source_stat.st_uid, source_stat.st_gid)


def make_directory(directory: Path, mode: int) -> None:
    """Create `directory` and its missing parents. As root, each takes its parent's owner."""
    if not directory.is_dir():
        make_directory(directory.parent, mode)
        directory.mkdir(mode=mode, exist_ok=True)
        inherit_owner(directory, directory.parent)
        sync_directory(directory.parent)


def write_text(path: Path, text: str, *, mode: int | None = None) -> None:
    """Replace `path` with `text` in UTF-8, as `atomic_write` does."""
    with atomic_write(path, mode=mode) as file:
        file.write(text.encode())


def check_output_is_not_input(output_path: Path | None, input_paths: Iterable[Path | None]) -> None:
    """Raise UserError if `output_path` is the same file as one of `input_paths`."""
    if output_path is None or not output_path.is_file():
        return
    for input_path in input_paths:
        if input_path is not None and input_path.exists() and output_path.samefile(input_path):
            raise UserError(f"{output_path} is also an input. Choose another name for the output.")


@contextmanager
def create_output_directory(path: Path) -> Iterator[Path]:
    """Yield a temporary directory whose files are moved to `path` if the block succeeds.

    `path` must be empty or absent, so that files of different runs are never mixed.
    """
    if path.exists() and any(path.iterdir()):
        raise UserError(f"{path} is not empty. Give a new directory, or delete that one first.")
    parent = path if path.exists() else path.resolve().parent
    if not parent.is_dir():
        raise UserError(f"Cannot create {path}: the directory {parent} does not exist. Create it.")
    with tempfile.TemporaryDirectory(dir=parent, prefix=".edge-diag-") as staging_directory:
        yield Path(staging_directory)
        path.mkdir(exist_ok=True)
        for file in Path(staging_directory).iterdir():
            file.replace(path / file.name)
