"""Temporary files and directories that a killed process does not leave behind for good.

A file has no name until it is complete, where the file system supports `O_TMPFILE`. Every named
temporary is locked by its creator. The kernel releases that lock when the process ends, so an
unlocked temporary is abandoned, and the next writer in the directory removes it.
"""

import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".edge-diag-", ".tmp"
_FD_DIRECTORY = Path("/proc/self/fd")


class TemporaryFile:
    """An open file in `directory` that is deleted on `close`, unless `replace` was called."""

    def __init__(self, directory: Path, mode: int) -> None:
        remove_abandoned_temporaries(directory)
        self._path = _make_temporary_path(directory)
        unnamed_fd = _open_unnamed(directory, mode)
        self._has_name = unnamed_fd is None
        if unnamed_fd is None:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self.fd = _create_locked(lambda: os.open(self._path, flags, mode))
        else:
            self.fd = _create_locked(lambda: unnamed_fd, is_named=False)

    def replace(self, target: Path) -> None:
        """Rename the file to `target`, atomically."""
        if not self._has_name:
            # A directory fd makes Python call linkat(2), which can follow the link in /proc.
            os.link(_FD_DIRECTORY / str(self.fd), self._path, src_dir_fd=self.fd)
        self._path.replace(target)

    def close(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        finally:
            os.close(self.fd)


@contextmanager
def make_temporary_directory(parent_directory: Path) -> Iterator[Path]:
    """Yield a new directory with mode 0o700 in `parent_directory`, and delete it afterwards."""
    remove_abandoned_temporaries(parent_directory)
    path = _make_temporary_path(parent_directory)

    def create_directory() -> int:
        path.mkdir(0o700)
        return os.open(path, os.O_RDONLY | os.O_DIRECTORY)

    fd = _create_locked(create_directory)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)
        os.close(fd)


def remove_abandoned_temporaries(directory: Path) -> None:
    """Delete the temporaries in `directory` whose process has ended. Errors are ignored."""
    with suppress(OSError):
        for path in directory.glob(f"{_PREFIX}*{_SUFFIX}"):
            with suppress(OSError):
                _remove_if_unlocked(path)


def _remove_if_unlocked(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            shutil.rmtree(path)
        else:
            path.unlink()
    finally:
        os.close(fd)


def _make_temporary_path(directory: Path) -> Path:
    return directory / f"{_PREFIX}{secrets.token_hex(8)}{_SUFFIX}"


def _open_unnamed(directory: Path, mode: int) -> int | None:
    """Return the fd of an unnamed file, or None where there are none, as on FAT and NFS."""
    with suppress(OSError):
        if _FD_DIRECTORY.is_dir():
            return os.open(directory, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def _create_locked(create: Callable[[], int], *, is_named: bool = True) -> int:
    """Return a locked fd from `create`, retrying if another process removed the path first."""
    while True:
        fd = create()
        with suppress(OSError):  # without lock support, no other process removes it either
            fcntl.flock(fd, fcntl.LOCK_EX)
        if not is_named or os.fstat(fd).st_nlink:
            return fd
        os.close(fd)
