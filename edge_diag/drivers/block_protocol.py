"""The interface between `BlockDriver` and the S7 and Modbus protocols."""

from collections.abc import Sequence
from typing import Protocol

from edge_diag.drivers.codec import ValueEncoding
from edge_diag.drivers.interface import WriteCheck
from edge_diag.drivers.request_planner import CellSpan, RequestLimits


class BlockProtocol(Protocol):
    """Sends one request at a time. A `str` in a result is the reason for that item's rejection."""

    encoding: ValueEncoding

    def connect(self) -> None: ...

    def close(self) -> None: ...

    def describe(self) -> str:
        """Return the negotiated connection parameters as text."""

    def get_read_limits(self, area: str) -> RequestLimits: ...

    def get_write_limits(self, area: str) -> RequestLimits: ...

    def read(self, spans: Sequence[CellSpan]) -> list[bytes | str]:
        """Return exactly the bytes of each of `spans`. A coil takes one byte."""

    def write(
        self, spans: Sequence[CellSpan], data: Sequence[bytes], check_allowed: WriteCheck
    ) -> list[str | None]:
        """Write `data` to `spans`, and return None for each span that the device accepted."""
