"""Connection details and rejection reasons that a driver reports to `probe`."""

from typing import NamedTuple, Protocol

from edge_diag.drivers.interface import Driver


class DriverDiagnostics(NamedTuple):
    connection: str  # the negotiated parameters
    request_count: int  # in one read of all points
    reasons: dict[int, str]  # by point index: the cause of a rejected or bad value, and its fix
    is_searching: bool = False  # further reads will isolate the rejected addresses


class DiagnosticDriver(Driver, Protocol):
    def get_diagnostics(self) -> DriverDiagnostics:
        """Return the diagnostics as of the last `read`."""
