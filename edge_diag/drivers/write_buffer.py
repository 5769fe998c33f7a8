"""The values that wait to be written to one PLC, and the result of each write."""

from collections.abc import Sequence

import numpy as np

from edge_diag.arrays import Bytes, Floats


class WriteBuffer:
    """Holds the latest value of each point until it is sent. The caller provides the locking.

    A write is identified by its point and by `decided_s`, the time at which its value was decided.
    Only points marked in `is_writable` are accepted. A point marked in `is_one_shot` is not
    rewritten at the next scan, so the loss of its write is reported by `take_rejected`.
    """

    def __init__(self, is_writable: Sequence[bool], is_one_shot: Sequence[bool]) -> None:
        point_count = len(is_writable)
        self.has_pending = False
        self.rejected = np.zeros(point_count, np.uint8)  # by the PLC, at each point's last write
        self._is_writable = np.array(is_writable, np.bool_)
        self._is_one_shot = np.array(is_one_shot, np.bool_)
        self._is_lost = np.zeros(point_count, np.bool_)
        self._values = np.full(point_count, np.nan)
        # The `decided_s` of each point's write in each stage, or NaN.
        self._pending_s = np.full(point_count, np.nan)
        self._sending_s = np.full(point_count, np.nan)
        self._confirmed_s = np.full(point_count, np.nan)

    def add(self, raw: Floats, decided_s: float) -> None:
        """Queue the finite values of `raw`, replacing older values of the same points."""
        is_requested = self._is_writable & np.isfinite(raw)
        self._values[is_requested] = raw[is_requested]
        self._pending_s[is_requested] = decided_s
        self.has_pending |= bool(is_requested.any())

    def cancel(self, point: int) -> None:
        self._values[point] = np.nan

    def mark_lost(self, raw: Floats) -> None:
        """Record that the finite values of `raw` were not sent or not confirmed."""
        self._is_lost |= self._is_writable & self._is_one_shot & np.isfinite(raw)

    def start_sending(self, now_s: float, lifetime_s: float) -> tuple[float, Floats] | None:
        """Return the latest decision time and the pending values, dropping expired ones."""
        if not self.has_pending:
            return None
        is_valid = now_s - self._pending_s <= lifetime_s
        self._is_lost |= self._is_one_shot & ~is_valid & ~np.isnan(self._pending_s)
        writes = float(np.nanmax(self._pending_s)), np.where(is_valid, self._values, np.nan)
        self._sending_s = np.where(is_valid, self._pending_s, np.nan)
        self._pending_s[:] = np.nan
        self.has_pending = False
        return writes if is_valid.any() else None

    def confirm(self, raw: Floats, rejected: Bytes) -> None:
        """Record the PLC's response to the values `raw` that were being sent."""
        self.rejected = rejected
        np.copyto(self._confirmed_s, self._sending_s, where=~np.isnan(raw) & (rejected == 0))

    def finish_sending(self) -> None:
        self._sending_s[:] = np.nan

    def clear(self) -> None:
        """Drop every unconfirmed write and every rejection, after the connection is lost."""
        self._is_lost |= self._is_one_shot & ~np.isnan(self._pending_s)
        self._pending_s[:] = self._sending_s[:] = np.nan
        self.has_pending = False
        self.rejected = np.zeros_like(self.rejected)

    def get_result(self, point: int, decided_s: float) -> bool | None:
        """Return whether the write was confirmed, or None while it is queued or being sent."""
        if self._confirmed_s[point] == decided_s:
            return True
        return None if decided_s in (self._pending_s[point], self._sending_s[point]) else False

    def take_rejected(self) -> Bytes:
        """Return 1 for each point whose last write was rejected or (reported once) lost."""
        rejected = self.rejected | self._is_lost
        self._is_lost[:] = False
        return rejected
