"""Files that only the service's user can read."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_diag.common.files import atomic_write, inherit_owner, make_directory


def write_private_file(path: Path, content: bytes) -> None:
    """Replace `path` atomically with a file of mode 0o600, creating its directory if needed."""
    make_directory(path.parent, 0o700)
    with atomic_write(path, mode=0o600) as file:
        inherit_owner(file.fileno(), path.parent)
        file.write(content)


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock on `directory`, to serialise changes to its files."""
    make_directory(directory, 0o700)
    fd = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield
    finally:
        os.close(fd)
