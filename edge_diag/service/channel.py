"""The messages between the scan process and the publishing process.

Both run the same code and share a private socket pair, so messages are pickled. Times are on the
monotonic clock, which is the same in both. A `Plant` is also a message: the scan process sends one
before the first scan that uses it, and the publishing process sends one to request a switch to it.
"""

from typing import NamedTuple

from edge_diag.scan.messages import Command, Scan
from edge_diag.scan.plant import Plant

# From the scan process to the publishing process.


class StartMessage(NamedTuple):
    """The first message. The scan numbers refer to earlier publishing processes, or are -1."""

    plant: Plant
    run_id: str  # identifies the sequence of scan numbers
    sent_scan_number: int
    received_scan_number: int


class ScanMessage(NamedTuple):
    scan: Scan
    start_s: float
    request_ids: list[int]  # of `scan.commands`


class DroppedScan(NamedTuple):
    """A scan that the outbox had no capacity for. It keeps only its times and alarm events."""

    scan: Scan


class WriteResult(NamedTuple):
    """Whether the PLC confirmed the write that an `Action.WRITE` command caused."""

    request_id: int
    is_confirmed: bool


class ReloadRequest(NamedTuple):
    """Read the config again and, if it is valid, send a Plant."""

    request_number: int


# From the publishing process to the scan process.


class CommandRequest(NamedTuple):
    request_id: int
    command: Command
    expiry_s: float


class PublisherHeartbeat(NamedTuple):
    """Sent periodically from the event loop, once the servers are listening."""

    has_storage_error: bool
    received_scan_number: int
    committed_scan_number: int  # acknowledges all scans up to this one


class ReloadDone(NamedTuple):
    """The requests up to this one are handled, whether or not the config was valid."""

    request_number: int


class StartFailure(NamedTuple):
    reason: str
