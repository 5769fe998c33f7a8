"""Queries a running service for its status, over a Unix socket in its state directory.

A status file would be as old as its last write, and could not report a full disk.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import BaseModel, ValidationError

from edge_diag.errors import UserError
from edge_diag.service.lock import is_service_running

SOCKET_NAME = "status.sock"
TIMEOUT_S = 5.0


class AlarmStatus(BaseModel):
    unit: str
    name: str
    priority: str
    message: str
    active: bool
    unacknowledged: bool


class TemplateStatus(BaseModel):
    name: str
    model: str | None
    control: dict[str, int]  # the number of units in each control state
    states: dict[str, int]  # the number of units in each diagnosed state
    bad_signals: int
    uncertain_signals: int


class ServiceStatus(BaseModel):
    """The field names, here and in the nested models, are the keys of `status --json`."""

    pid: int
    endpoints: dict[str, str]
    health: str
    stale: bool
    scans: int
    missed: int
    dropped: int
    lateness_ms: float
    duration_ms: float
    plcs: dict[str, str]
    history: str
    templates: list[TemplateStatus]
    alarm_count: int
    alarms: list[AlarmStatus]  # the most urgent


@contextmanager
def open_socket_path(state_dir: Path) -> Iterator[Path]:
    """Yield the socket's path through a directory fd, because such paths have 107 bytes at most."""
    directory_fd = os.open(state_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{directory_fd}", SOCKET_NAME)
    finally:
        os.close(directory_fd)


def query_status(state_dir: Path) -> ServiceStatus:
    """Return the status of the service that runs on `state_dir`, or raise UserError."""
    try:
        if not is_service_running(state_dir):
            raise UserError(
                f"the service is not running on {state_dir}. Start it with `edge-diag run`."
            )
        with open_socket_path(state_dir) as path, socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_S)
            connection.connect(str(path))
            with connection.makefile("rb") as response:
                return ServiceStatus.model_validate_json(response.read())
    except PermissionError:
        raise UserError(f"this user may not query the service on {state_dir}. Use sudo.") from None
    except (OSError, ValidationError):
        raise UserError(
            "the service is running but does not answer: it is starting or hung. See its log."
        ) from None
