"""The deadlines of scans, and the scan thread's scheduling attributes."""

import ctypes
import math
import os
import struct
import time
from collections.abc import Callable

TIME_SLICE_NS = 100_000  # the minimum that Linux accepts
_SCHED_SETATTR_SYSCALLS = {"x86_64": 314, "aarch64": 274}
_SCHED_FLAG_RESET_ON_FORK = 1
_SCHED_ATTR = struct.Struct("IIQiIQQQ")  # see sched_setattr(2)


def request_short_time_slice() -> None:
    """Let this thread preempt others when it wakes, instead of waiting for their time slices.

    This works from Linux 6.12 on; older kernels ignore it. It needs no privilege, because it does
    not increase the thread's share of the CPU.
    """
    syscall_number = _SCHED_SETATTR_SYSCALLS.get(os.uname().machine)
    if syscall_number and os.sched_getscheduler(0) == os.SCHED_OTHER:
        fields = os.SCHED_OTHER, _SCHED_FLAG_RESET_ON_FORK, os.nice(0), 0, TIME_SLICE_NS, 0, 0
        attributes = _SCHED_ATTR.pack(_SCHED_ATTR.size, *fields)
        ctypes.CDLL(None).syscall(syscall_number, 0, attributes, 0)


class ScanSchedule:
    """Deadlines on a fixed grid, so lateness does not accumulate. Missed scans are skipped."""

    def __init__(self, period_s: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._period_s, self._clock = period_s, clock
        self.origin_s = clock()
        self._next_index = 0
        self.missed_count = 0

    def get_remaining_s(self) -> float:
        """Return the time until the next deadline, which is negative once it has passed."""
        return self.origin_s + self._next_index * self._period_s - self._clock()

    def begin_scan(self) -> float:
        """Advance to the next deadline, and return the lateness of the scan that starts now."""
        lateness_s = max(-self.get_remaining_s(), 0.0)
        # A scan that is over half a period late replaces the next, which would follow too soon.
        skipped_count = math.floor(lateness_s / self._period_s + 0.5)
        self.missed_count += skipped_count
        self._next_index += 1 + skipped_count
        return lateness_s
