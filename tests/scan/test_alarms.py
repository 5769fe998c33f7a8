import numpy as np
import pytest

from edge_diag.scan.alarm_definitions import Health
from edge_diag.scan.messages import AlarmFlag
from edge_diag.scan.quality import Quality

HIGH = "units.tanks.alarms.tank2_high"
NEW = AlarmFlag.ACTIVE | AlarmFlag.UNACKNOWLEDGED
NONE = AlarmFlag(0)


@pytest.fixture
def harness(make_harness):
    return make_harness({f"{HIGH}.off_delay_s": 2, f"{HIGH}.suppress_when": "leak1"}, control=False)


def scan_flags(harness, level, scan_count):
    harness.set("tanks.level2", level)
    return [(harness.scan(), harness.alarm("tanks", "tank2_high"))[1] for _ in range(scan_count)]


def test_alarm_applies_delays_and_clears_after_acknowledgement(harness):
    assert (
        scan_flags(harness, 36, 3) + scan_flags(harness, 30, 1) == [NONE] * 4
    )  # shorter than the on delay
    assert scan_flags(harness, 36, 4) == [NONE] * 3 + [NEW]
    (event,) = harness.last.result.events
    assert (event.before, event.after) == (NONE, NEW)
    assert harness.get_cell("tanks", "alarm_since", event.alarm) == harness.last.frame.time_s
    assert scan_flags(harness, 30, 3) == [NEW, NEW, AlarmFlag.UNACKNOWLEDGED]
    harness.send("acknowledge", "tanks", "tank2_high")
    assert harness.alarm("tanks", "tank2_high") == NONE and len(harness.last.result.events) == 1


def test_acknowledged_alarm_stays_active_without_events(harness):
    scan_flags(harness, 36, 4)
    harness.send("acknowledge", "tanks", "tank2_high", 0)
    assert harness.alarm("tanks", "tank2_high") == NEW
    harness.send("acknowledge", "tanks", "tank2_high")
    assert not any(scan.result.events for scan in harness.run(20))
    assert harness.alarm("tanks", "tank2_high") == AlarmFlag.ACTIVE


def test_shelved_alarm_reactivates_after_expiry(harness):
    scan_flags(harness, 36, 4)
    harness.send("shelve", "tanks", "tank2_high", 60)
    assert scan_flags(harness, 36, 59) == [AlarmFlag.SHELVED] * 59
    assert scan_flags(harness, 36, 4)[-1] == NEW


def test_alarm_is_suppressed_while_formula_is_true(harness):
    harness.set("tanks.leak1", 1)
    assert scan_flags(harness, 36, 10) == [AlarmFlag.SUPPRESSED] * 10
    harness.set("tanks.leak1", 0)
    assert scan_flags(harness, 36, 4)[-1] == NEW


def test_link_loss_raises_one_alarm_and_clears_none(harness):
    scan_flags(harness, 36, 4)
    harness.links[0] = Quality.NO_LINK
    events = [event for scan in harness.run(60) for event in scan.result.events]
    assert len(events) == 1
    assert harness.get_active_alarms() == {"tanks.tank2_high", "Service.main_link"}


def test_built_in_alarm_uses_configured_delay(make_harness):
    harness = make_harness({"units.tanks.alarms.level2_bad": {"on_delay_s": 30, "priority": "low"}})
    harness.raw[harness.index["tanks.level2"]] = 32767
    harness.run(30)
    assert not harness.get_active_alarms()
    harness.scan()
    assert harness.get_active_alarms() == {"tanks.level2_bad"}


def test_history_failure_raises_alarm(harness):
    harness.history_failed = True
    harness.scan()
    assert harness.get_active_alarms() == {"Service.history"}


def test_shelved_alarm_still_affects_health(harness):
    harness.raw[harness.index["tanks.level2"]] = 32767
    harness.send("shelve", "tanks", "level2_bad", 60)
    assert harness.get_cell("tanks", "health") == Health.OFF_SPEC
    harness.set("tanks.level2", 12)
    harness.scan()
    assert harness.get_cell("tanks", "health") == Health.NORMAL


def test_alarm_condition_ignores_shelving_and_is_nan_for_bad_input(harness):
    index = harness.layout.templates[0].alarm_index["tank2_high"]
    harness.send("shelve", "tanks", "tank2_high", 60)
    conditions = []
    for level in (36, 30, 45):  # 45 is out of range
        scan_flags(harness, level, 1)
        conditions.append(harness.get_cell("tanks", "alarm_condition", index))
    np.testing.assert_equal(conditions, [1, 0, np.nan])
