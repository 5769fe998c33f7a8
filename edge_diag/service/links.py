"""All PLC links of a service, as one source of frames and one sink of writes."""

from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.drivers.factory import make_driver
from edge_diag.drivers.link import HeartbeatCounter, PlcLink, get_uptime_s
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Frame
from edge_diag.scan.watchdog import TRIP_FRACTION

FIRST_ATTEMPT_TIMEOUT_S = 1.0  # for all links together


class _TrackedWrite(NamedTuple):
    link: PlcLink
    point_index: int  # among the points of `link`
    decided_s: float


class PlcLinks:
    def __init__(self, layout: ScanLayout) -> None:
        config, self._point_count = layout.config, len(layout.points)
        self._links = []
        self._command_points: dict[str, tuple[PlcLink, int]] = {}
        self._tracked_writes: dict[int, _TrackedWrite] = {}
        self._read_s = get_uptime_s()
        for name, plc in config.plcs.items():
            indices = [index for index, point in enumerate(layout.points) if point.plc == name]
            points = [layout.points[index] for index in indices]
            # In shadow mode the engine requests no write, and the link would also block one.
            is_writable = [point.writable and config.service.control for point in points]
            is_one_shot = [not point.cyclic for point in points]
            heartbeat = None
            if plc.heartbeat and plc.heartbeat.to_plc:
                counter_index = [point.name for point in points].index(f"{name}.heartbeat.to_plc")
                heartbeat = HeartbeatCounter(counter_index, TRIP_FRACTION * plc.heartbeat.timeout_s)
            driver, period_s = make_driver(plc, points), config.service.real_scan_s
            if config.service.lockstep:  # a Link waits at least a quarter of its period for a read
                period_s = max(period_s, 4 * plc.timeout_s)
            link = PlcLink(
                name, driver, is_writable, is_one_shot, plc.timeout_s, period_s, heartbeat
            )
            self._links.append((link, np.array(indices, np.int64)))
            for index, point in enumerate(points):
                if point.writable and not point.cyclic:
                    self._command_points[point.name] = link, index

    def start(self) -> None:
        for link, _ in self._links:
            link.start()

    def wait_for_first_attempt(self) -> None:
        """Wait briefly for the connections, so that a normal start raises no link alarm."""
        for link, _ in self._links:
            link.wait_for_first_attempt(FIRST_ATTEMPT_TIMEOUT_S / len(self._links))

    def read(self, time_s: float, clock_s: float, history_failed: bool) -> tuple[Frame, list[str]]:
        """Return the frame, and the error message of each link, which is "" while it is up."""
        for link, _ in self._links:
            link.request_read()
        raw = np.full(self._point_count, np.nan)
        quality, write_refused = np.zeros((2, self._point_count), np.uint8)
        link_quality, errors = np.zeros(len(self._links), np.uint8), []
        for plc_index, (link, indices) in enumerate(self._links):
            link_quality[plc_index], reading, error = link.collect_reading()
            quality[indices] = reading.quality if reading else link_quality[plc_index]
            if reading:
                raw[indices] = reading.raw
            write_refused[indices] = link.take_rejected_writes()
            errors.append(error)
        self._read_s = get_uptime_s()
        unwritten_s = np.array([link.take_write_gap_s() for link, _ in self._links])
        frame = Frame(
            time_s, clock_s, raw, quality, link_quality, unwritten_s, write_refused, history_failed
        )
        return frame, errors

    def write(self, writes: Floats) -> None:
        """Send `writes`. They were computed from the last frame, so they expire with it."""
        for link, indices in self._links:
            link.write(writes[indices], self._read_s)

    def write_safe_outputs(self, writes: Floats) -> None:
        """Send `writes`, which do not depend on a frame."""
        for link, indices in self._links:
            link.write(writes[indices], get_uptime_s())

    @property
    def has_tracked_writes(self) -> bool:
        return bool(self._tracked_writes)

    def track_write(self, request_id: int, point_name: str) -> None:
        """Track the value that the last `write` had for the command signal `point_name`."""
        link, point_index = self._command_points[point_name]
        self._tracked_writes[request_id] = _TrackedWrite(link, point_index, self._read_s)

    def pop_write_results(self) -> list[tuple[int, bool]]:
        """Return (request id, whether the PLC confirmed it) of each tracked write that ended."""
        results = []
        for request_id, (link, point_index, decided_s) in list(self._tracked_writes.items()):
            if (is_confirmed := link.get_write_result(point_index, decided_s)) is not None:
                results.append((request_id, is_confirmed))
                del self._tracked_writes[request_id]
        return results

    def close(self) -> None:
        for link, _ in self._links:
            link.stop()
        for link, _ in self._links:
            link.join()
