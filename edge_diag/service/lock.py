"""The lock that allows only one service per state directory."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge_diag.common.files import inherit_owner, make_directory
from edge_diag.errors import UserError

_FILE_NAME = "lock"
_LOCK_TIMEOUT_S = 3.0  # the publishing process of a killed service needs a moment to exit
_POLL_INTERVAL_S = 0.1


@contextmanager
def lock_state_directory(state_dir: Path) -> Iterator[int]:
    """Lock `state_dir` and yield the fd. The lock lasts until every copy of the fd is closed."""
    try:
        make_directory(state_dir, 0o750)
        fd = os.open(state_dir / _FILE_NAME, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o644)
        inherit_owner(fd, state_dir)
    except OSError as error:
        raise UserError(
            f"cannot use the state directory {state_dir}: {error.strerror}. "
            "Set service.state_dir to a directory that this user can write."
        ) from None
    try:
        deadline_s = time.monotonic() + _LOCK_TIMEOUT_S
        while not _try_lock(fd, fcntl.LOCK_EX):
            if time.monotonic() > deadline_s:
                raise UserError(
                    f"another instance is already running on the state directory {state_dir}. "
                    "Stop it, or set a different service.state_dir."
                )
            time.sleep(_POLL_INTERVAL_S)
        yield fd
    finally:
        os.close(fd)


def is_service_running(state_dir: Path) -> bool:
    """Return whether a process holds the lock of `state_dir`."""
    try:
        with (state_dir / _FILE_NAME).open("rb") as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(fd: int, operation: int) -> bool:
    try:
        fcntl.flock(fd, operation | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
