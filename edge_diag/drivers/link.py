"""Keep one PLC connected from a dedicated thread, so that an unresponsive PLC delays no scan."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Bytes, Floats
from edge_diag.drivers.interface import Driver, LinkError
from edge_diag.drivers.write_buffer import WriteBuffer
from edge_diag.scan.quality import Quality

RECONNECT_INTERVAL_S = 0.5  # no back-off, so that a PLC is read as soon as it returns
MAX_WAIT_FRACTION = 0.75  # of a scan period
MIN_WAIT_S = 0.2
WRITE_TIMEOUT_FACTOR = 3  # times timeout_s: the limit for a whole write without a heartbeat


def get_uptime_s() -> float:
    """Return a clock that, like the PLC's watchdog, keeps running while the PC is suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class HeartbeatCounter(NamedTuple):
    """The heartbeat counter that the service writes."""

    point: int  # index of `to_plc`
    max_gap_s: float  # the watchdog cannot trip within this time after a count


class _WriteExpiredError(Exception):
    """The PLC's watchdog may have tripped, so the rest of a write must not be sent."""


class LinkReading(NamedTuple):
    requested_s: float
    received_s: float
    raw: Floats
    quality: Bytes


class PlcLink:
    """The connection to one PLC. Public methods must be called from the scan thread.

    Times are real seconds on `clock`. See `WriteBuffer` for `is_writable` and `is_one_shot`.
    """

    def __init__(
        self,
        name: str,
        driver: Driver,
        is_writable: Sequence[bool],
        is_one_shot: Sequence[bool],
        timeout_s: float,
        period_s: float,
        counter: HeartbeatCounter | None = None,
        clock: Callable[[], float] = get_uptime_s,
    ) -> None:
        self._driver = driver
        self._point_count = len(is_writable)
        self._writes = WriteBuffer(is_writable, is_one_shot)
        self._timeout_s, self._period_s, self._clock = timeout_s, period_s, clock
        self._counter = counter
        self._condition = threading.Condition()
        self._is_connected = False
        self._has_attempted = False
        self._is_stopping = False
        self._is_read_requested = False
        self._is_reading = False
        self._error = "not connected yet"
        self._reading: LinkReading | None = None  # the latest that no scan has used
        self._last_used_request_s = clock()  # of the last reading that a scan used
        self._read_durations_s = (0.0, 0.0)  # of the last two reads
        self._wait_deadline_s = 0.0
        self._requested_s = 0.0
        self._written_s = clock()
        self._counting_since_s: float | None = None
        self._max_observed_gap_s = 0.0  # between counts, since the scan's last query
        self._thread = threading.Thread(
            target=self._run_connection_loop, name=f"link-{name}", daemon=True
        )

    def start(self) -> None:
        self._thread.start()

    def wait_for_first_attempt(self, timeout_s: float) -> None:
        with self._condition:
            self._condition.wait_for(lambda: self._has_attempted, timeout_s)

    def request_read(self) -> None:
        """Start a read. If the PLC is known to be slow, its response is used by the next scan."""
        with self._condition:
            max_wait_s = MAX_WAIT_FRACTION * self._period_s
            min_wait_s = max(MIN_WAIT_S, min(self._timeout_s, self._period_s / 4))
            wait_s = min(max_wait_s, max(min_wait_s, 3 * max(self._read_durations_s)))
            skip_wait = (
                self._is_read_requested
                or self._is_reading
                or min(self._read_durations_s) > max_wait_s
            )
            self._wait_deadline_s = time.monotonic() + (0.0 if skip_wait else wait_s)
            self._is_read_requested, self._requested_s = True, self._clock()
            self._condition.notify_all()

    def collect_reading(self) -> tuple[Quality, LinkReading | None, str]:
        """Return the link's quality, the reading if it is GOOD, and the reason if NO_LINK."""
        with self._condition:
            wait_s = self._wait_deadline_s - time.monotonic()
            self._condition.wait_for(
                lambda: not (self._is_connected and (self._is_read_requested or self._is_reading)),
                wait_s,
            )
            reading, self._reading = self._reading, None
            if not self._is_connected:
                return Quality.NO_LINK, None, self._error
        now_s, max_age_s = self._clock(), self._period_s + self._timeout_s
        # A response to an earlier scan's request is used only if it is recent.
        if (
            reading
            and now_s - reading.requested_s <= max_age_s
            and reading.received_s >= self._requested_s - self._timeout_s
        ):
            self._last_used_request_s = reading.requested_s
            return Quality.GOOD, reading, ""
        if now_s - self._last_used_request_s <= 2 * max_age_s:
            return Quality.LATE, None, ""
        return Quality.NO_LINK, None, "it responds too slowly to deliver current values"

    def write(self, raw: Floats, decided_s: float) -> None:
        """Queue the finite values of `raw` for one write. They are dropped if the link is down."""
        with self._condition:
            if self._counter:
                self._track_counter(self._counter.point, raw, decided_s)
            if self._is_connected:
                self._writes.add(raw, decided_s)
                self._condition.notify_all()
            else:
                self._writes.mark_lost(raw)

    def _track_counter(self, point: int, raw: Floats, decided_s: float) -> None:
        if raw[point] > 0:
            if self._counting_since_s is None:
                self._counting_since_s = decided_s
        elif self._counting_since_s is not None:
            # The counter has stopped, so a pending count must not reset the PLC's trip.
            self._counting_since_s = None
            self._writes.cancel(point)

    def get_write_result(self, point: int, decided_s: float) -> bool | None:
        """Return whether the PLC confirmed the value written for `point` at `decided_s`.

        The result is None while that value is queued or being sent. It is False if the value was
        dropped, replaced by a newer one or rejected, or if the link failed before the confirmation.
        """
        with self._condition:
            return self._writes.get_result(point, decided_s)

    def take_rejected_writes(self) -> Bytes:
        """Return 1 for each point whose last write was rejected or (reported once) lost."""
        with self._condition:
            return self._writes.take_rejected()

    def take_write_gap_s(self) -> float:
        """Return the time since the last confirmed write or, once, a longer gap between counts."""
        with self._condition:
            gap_s, self._max_observed_gap_s = self._max_observed_gap_s, 0.0
            return max(gap_s, self._clock() - self._written_s)

    def stop(self) -> None:
        """Ask the thread to send the pending writes and close the connection."""
        with self._condition:
            self._is_stopping = True
            self._condition.notify_all()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join(WRITE_TIMEOUT_FACTOR * self._timeout_s)

    def _run_connection_loop(self) -> None:
        while not self._is_stopping:
            try:
                self._driver.connect()
                self._read_values()
                while self._process_requests():
                    pass
                error = "stopped"
            except LinkError as exception:
                error = str(exception)
            except Exception as exception:  # a library's defect must not end polling
                error = f"{type(exception).__name__}: {exception}"
            with self._condition:
                self._is_connected = False
                self._is_reading = False
                self._has_attempted = True
                self._error = error
                self._reading = None
                self._writes.clear()
                self._condition.notify_all()
            self._driver.close()
            with self._condition:
                self._condition.wait_for(lambda: self._is_stopping, RECONNECT_INTERVAL_S)

    def _process_requests(self) -> bool:
        """Wait for a write or a read request and execute it. Return False when stopping."""
        with self._condition:
            self._condition.wait_for(
                lambda: self._is_read_requested or self._writes.has_pending or self._is_stopping
            )
            writes = self._writes.start_sending(self._clock(), lifetime_s=self._timeout_s)
            is_stopping = self._is_stopping
            counting_since_s = self._counting_since_s
        if writes:
            with suppress(_WriteExpiredError):
                self._write_values(*writes, counting_since_s)
            with self._condition:
                self._writes.finish_sending()
        if self._is_read_requested and not self._is_stopping:
            self._read_values()
        return not is_stopping

    def _write_values(self, decided_s: float, raw: Floats, counting_since_s: float | None) -> None:
        """Write `raw`, abandoning the remaining requests once the watchdog may have tripped.

        They would otherwise overwrite the PLC's safe outputs without an operator taking control.
        """
        gap_start_s = (
            decided_s if counting_since_s is None else max(self._written_s, counting_since_s)
        )
        max_gap_s = (
            self._counter.max_gap_s if self._counter else WRITE_TIMEOUT_FACTOR * self._timeout_s
        )

        def check_allowed() -> None:
            if self._clock() - gap_start_s >= max_gap_s:
                raise _WriteExpiredError

        rejected = self._writes.rejected.copy()
        try:
            self._driver.write(raw, rejected, check_allowed)
        except Exception:
            with self._condition:
                self._writes.mark_lost(raw)
            raise
        with self._condition:
            if counting_since_s is not None:
                self._max_observed_gap_s = max(
                    self._max_observed_gap_s, self._clock() - gap_start_s
                )
            self._written_s = decided_s
            self._writes.confirm(raw, rejected)

    def _read_values(self) -> None:
        with self._condition:
            self._is_read_requested, self._is_reading = False, True
        requested_s = self._clock()
        raw = np.full(self._point_count, np.nan)
        quality = np.zeros(self._point_count, np.uint8)
        self._driver.read(raw, quality)
        reading = LinkReading(requested_s, self._clock(), raw, quality)
        with self._condition:
            self._read_durations_s = self._read_durations_s[1], reading.received_s - requested_s
            self._reading = reading
            self._is_reading = False
            self._is_connected = True
            self._has_attempted = True
            self._condition.notify_all()
