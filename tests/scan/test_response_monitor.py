import pytest

from edge_diag.scan.messages import Mode
from edge_diag.scan.quality import Quality

TIMEOUT_SCANS = 240  # twice the integral time of the fixture's PI controller


def get_quality(harness):
    return harness.value("tanks.level2")[1]


def test_unresponsive_measurement_is_frozen_until_it_changes(make_running_harness):
    harness = make_running_harness()
    harness.send("setpoint", "tanks", "level", 20)
    harness.run(TIMEOUT_SCANS - 5)
    assert (get_quality(harness), harness.get_written_value("tanks.pump")) == (Quality.GOOD, 10)
    harness.run(10)
    assert (get_quality(harness), harness.get_written_value("tanks.pump")) == (Quality.FROZEN, 0)
    harness.run(500)
    assert harness.get_active_alarms() == {"tanks.level2_bad"}
    harness.set("tanks.level2", 11.9)
    harness.run(5)
    assert get_quality(harness) is Quality.GOOD and harness.get_written_value("tanks.pump") > 0


def test_taking_control_again_retries_unresponsive_measurement(make_running_harness):
    harness = make_running_harness()
    harness.send("setpoint", "tanks", "level", 20)
    harness.run(TIMEOUT_SCANS + 5)
    harness.send("control", "tanks", value=0)
    harness.run(5)
    assert get_quality(harness) is Quality.FROZEN
    harness.send("control", "tanks")
    harness.run(5)
    assert get_quality(harness) is Quality.GOOD


@pytest.mark.slow
@pytest.mark.parametrize(
    ("level", "setpoint", "changes"),
    [
        (0, 20, {}),
        (40, 20, {"units.tanks.loops.level.action": "direct"}),
        (12, 2, {}),
        (12, 12.1, {}),
        (12, 20, {"units.tanks.signals.level2.frozen_s": 3600}),
    ],
    ids=["empty_tank", "full_tank", "move_towards_safe", "small_move", "frozen_s"],
)
def test_constant_measurement_stays_good(make_running_harness, level, setpoint, changes):
    harness = make_running_harness(changes)
    harness.set("tanks.level2", level)
    harness.send("setpoint", "tanks", "level", setpoint)
    harness.run(3 * TIMEOUT_SCANS)
    assert get_quality(harness) is Quality.GOOD


def test_output_that_is_not_applied_needs_no_response(make_harness):
    harness = make_harness(control=False)
    harness.send("setpoint", "tanks", "level", 20)
    harness.run(3 * TIMEOUT_SCANS)
    assert get_quality(harness) is Quality.GOOD


def test_manual_stroke_needs_no_response(make_running_harness):
    harness = make_running_harness()
    harness.send("mode", "tanks", "level", Mode.MANUAL)
    harness.send("output", "tanks", "level", 10)
    harness.run(3 * TIMEOUT_SCANS)
    assert get_quality(harness) is Quality.GOOD


@pytest.mark.slow
@pytest.mark.parametrize(("time_constant_s", "dead_time_s"), [(120, 0), (120, 100), (1200, 30)])
def test_coarse_slow_measurement_stays_good(make_running_harness, time_constant_s, dead_time_s):
    harness, level, outputs = make_running_harness(), 12.0, [6.0] * (dead_time_s + 1)
    harness.send("setpoint", "tanks", "level", 18)
    for _ in range(2000):
        level += (2 * outputs[-dead_time_s - 1] - level) / time_constant_s
        harness.set("tanks.level2", round(level))
        harness.scan()
        outputs.append(harness.get_written_value("tanks.pump"))
        assert get_quality(harness) is Quality.GOOD
    assert level > 16
