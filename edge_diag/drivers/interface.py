"""The interface between the service and every protocol driver."""

from collections.abc import Callable
from typing import Protocol

from edge_diag.arrays import Bytes, Floats

WriteCheck = Callable[[], None]  # raises if a write may no longer be sent


def allow_write() -> None:
    """Do nothing: the default `WriteCheck`."""


class LinkError(Exception):
    """The connection is lost or could not be made. The message names the likely cause."""


class Driver(Protocol):
    """One connection to one PLC, for a fixed list of points.

    Calls block, come from one thread, and wait at most the PLC's `timeout_s` for each response.
    After a `LinkError` the caller must close and reconnect. A driver never reconnects or repeats a
    write by itself.
    """

    def connect(self) -> None: ...

    def read(self, raw: Floats, quality: Bytes) -> None:
        """Fill `raw` and `quality` (GOOD, REFUSED, DEVICE_BAD or NOT_READABLE) for every point."""

    def write(self, raw: Floats, rejected: Bytes, check_allowed: WriteCheck = allow_write) -> None:
        """Write each writable point whose `raw` is not NaN, and set its `rejected` to 0 or 1.

        `check_allowed` is called immediately before each write request. An exception from it leaves
        the connection usable.
        """

    def close(self) -> None:
        """Release all resources. Safe in any state, and never raises."""
