import pytest

from edge_diag.history.reader import HistoryReader
from tests.support.history import build_diagnosis_harness, record_history


@pytest.mark.parametrize("dropped", [(0, 0), (5, 30), (5, 70), (30, 70), (5, 15), (5, 16)])
def test_alarm_changes_are_reconstructed_for_dropped_scans(tmp_path, dropped):
    harness = build_diagnosis_harness(tmp_path)
    scans = harness.run(10)
    harness.set("tanks.level1", 5)
    scans += harness.run(30)
    harness.set("tanks.level1", 20)
    scans += harness.run(40)
    raised_s, cleared_s = (scan.frame.time_s for scan in scans if scan.result.events)
    state_dir = record_history(harness, scans[: dropped[0]] + scans[dropped[1] :])
    raised, cleared = HistoryReader(state_dir).list_alarms()
    assert (raised.alarm, raised.change, raised.time_s) == ("low", "came", raised_s)
    assert cleared.change == "went"
    assert cleared.time_s == max(cleared_s, scans[dropped[1]].frame.time_s)
