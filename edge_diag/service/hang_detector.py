"""Distinguishes a hung child process from one that is starting or short of CPU time."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

START_TIMEOUT_S = 120.0  # until the first heartbeat
HEARTBEAT_TIMEOUT_S = 5.0
MAX_HEARTBEAT_TIMEOUT_S = 60.0
SAMPLE_AFTER_S = 1.0  # /proc is read only once a heartbeat is overdue
MAX_POLL_GAP_S = 0.5  # a longer gap means that this process was suspended, so it does not count


class SchedulerStats(NamedTuple):
    is_stopped: bool  # by a signal
    run_queue_s: float  # the total time for which its threads have waited for a CPU


def read_scheduler_stats(pid: int) -> SchedulerStats:
    """Read the statistics of process `pid` from /proc. Unavailable ones are zero."""
    directory, is_stopped, run_queue_ns = Path(f"/proc/{pid}"), False, 0
    with suppress(OSError, IndexError):
        is_stopped = (directory / "stat").read_bytes().rpartition(b")")[2].split()[0] == b"T"
        for path in directory.glob("task/*/schedstat"):
            with suppress(OSError):  # the thread has ended
                run_queue_ns += int(path.read_bytes().split()[1])
    return SchedulerStats(is_stopped, run_queue_ns / 1e9)


class HangDetector:
    """Times the heartbeats of one process, excluding the time that it waits for a CPU.

    `previous_hang_count` is the number of its predecessors that hung in quick succession. From the
    second on, each doubles the timeout, so that a process that is only slow is eventually left to
    finish. A stopped process cannot be only slow, so it always gets `HEARTBEAT_TIMEOUT_S`.
    """

    def __init__(
        self,
        read_stats: Callable[[], SchedulerStats],
        previous_hang_count: int,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read_stats, self._clock = read_stats, clock
        self._timeout_s = HEARTBEAT_TIMEOUT_S * 2.0 ** min(max(previous_hang_count - 1, 0), 10)
        self._heartbeat_count = 0
        self._poll_s = clock()
        self._silence_s = self._stopped_s = 0.0
        self._initial_run_queue_s: float | None = None

    def is_hung(self, heartbeat_count: int) -> bool:
        """Call this several times a second, with the number of heartbeats received so far."""
        now_s = self._clock()
        elapsed_s, self._poll_s = min(now_s - self._poll_s, MAX_POLL_GAP_S), now_s
        self._silence_s += elapsed_s
        if heartbeat_count != self._heartbeat_count:
            self._heartbeat_count, self._initial_run_queue_s = heartbeat_count, None
            self._silence_s = self._stopped_s = 0.0
        if self._silence_s < SAMPLE_AFTER_S:
            return False
        stats = self._read_stats()
        self._stopped_s = self._stopped_s + elapsed_s if stats.is_stopped else 0.0
        if self._stopped_s >= HEARTBEAT_TIMEOUT_S - SAMPLE_AFTER_S:
            return True
        if heartbeat_count == 0:
            return self._silence_s >= START_TIMEOUT_S
        if self._initial_run_queue_s is None:
            self._initial_run_queue_s = stats.run_queue_s
        starved_s = max(stats.run_queue_s - self._initial_run_queue_s, 0.0)
        return self._silence_s >= min(self._timeout_s + starved_s, MAX_HEARTBEAT_TIMEOUT_S)
