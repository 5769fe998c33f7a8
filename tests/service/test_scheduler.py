import os
import subprocess
import sys

import pytest

from edge_diag.service.scheduler import ScanSchedule
from edge_diag_sim.soft_plc import ManualClock

TIME_SLICE_SCRIPT = """
import os
from edge_diag.service.scheduler import request_short_time_slice
niceness = os.nice(1)
request_short_time_slice()
print(os.nice(0) - niceness, os.sched_getscheduler(0))
"""


@pytest.mark.slow
def test_short_time_slice_keeps_niceness_and_is_not_inherited():
    output = subprocess.check_output([sys.executable, "-c", TIME_SLICE_SCRIPT], text=True)
    assert output == f"0 {os.SCHED_OTHER | os.SCHED_RESET_ON_FORK}\n"


def test_schedule_does_not_accumulate_lateness():
    clock = ManualClock()
    schedule = ScanSchedule(1.0, clock)
    for _ in range(1000):
        clock.advance(schedule.get_remaining_s() + 0.3)
        assert schedule.begin_scan() == pytest.approx(0.3)
    assert clock() == pytest.approx(999.3) and schedule.missed_count == 0


@pytest.mark.parametrize(("lateness_s", "missed_count"), [(0.4, 0), (0.9, 1), (5.2, 5)])
def test_schedule_skips_and_counts_missed_scans(lateness_s, missed_count):
    clock = ManualClock()
    schedule = ScanSchedule(1.0, clock)
    clock.advance(lateness_s)
    schedule.begin_scan()
    assert schedule.missed_count == missed_count
    assert clock() + schedule.get_remaining_s() == pytest.approx(missed_count + 1)
