import math
import os
import subprocess
import sys

import psutil
import pytest

from edge_diag.service.hang_detector import HangDetector, SchedulerStats, read_scheduler_stats
from edge_diag_sim.soft_plc import ManualClock
from tests.support.waiting import wait_until


def measure_detection_s(heartbeat_count=1, hang_count=0, *, is_stopped=False, starved_fraction=0.0):
    """Return the time from the last heartbeat until the process is declared hung."""
    clock = ManualClock()
    detector = HangDetector(
        lambda: SchedulerStats(is_stopped, starved_fraction * clock()), hang_count, clock
    )
    while clock() < 1000:
        if detector.is_hung(heartbeat_count):
            return clock()
        clock.advance(0.125)
    return math.inf


@pytest.mark.parametrize(
    ("hang_count", "expected_s"), [(0, 5), (1, 5), (2, 10), (3, 20), (5, 60), (5000, 60)]
)
def test_hang_timeout_doubles_after_repeated_hangs(hang_count, expected_s):
    assert measure_detection_s(hang_count=hang_count) == expected_s


@pytest.mark.parametrize(("starved_fraction", "expected_s"), [(0.5, 9), (0.75, 17), (1.0, 60)])
def test_hang_timeout_excludes_time_waiting_for_cpu(starved_fraction, expected_s):
    assert measure_detection_s(starved_fraction=starved_fraction) == expected_s


def test_hang_timeout_is_longer_before_first_heartbeat():
    assert measure_detection_s(heartbeat_count=0) == 120


@pytest.mark.parametrize("heartbeat_count", [0, 1])
def test_hang_timeout_is_not_extended_for_stopped_process(heartbeat_count):
    assert 4 < measure_detection_s(heartbeat_count, hang_count=5, is_stopped=True) <= 5


def test_hang_detector_ignores_own_suspension_and_regular_heartbeats():
    clock = ManualClock()
    detector = HangDetector(lambda: SchedulerStats(False, 0.0), 0, clock)
    for poll_index in range(100):
        clock.advance(3600 if poll_index == 50 else 0.5)
        assert not detector.is_hung(1 + poll_index // 8)


@pytest.mark.slow
def test_scheduler_stats_report_stopped_process():
    assert not read_scheduler_stats(os.getpid()).is_stopped
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        try:
            psutil.Process(process.pid).suspend()
            wait_until(lambda: read_scheduler_stats(process.pid).is_stopped)
        finally:
            process.kill()
    assert read_scheduler_stats(process.pid) == (False, 0.0)
