import math

import pytest

from edge_diag.scan.quality import Quality
from edge_diag.scan.signals import scale_and_grade
from edge_diag.settings.signals import Signal

LEVEL = Signal(address="PEW 0", type="int16", range=(0, 60), raw=(0, 27648))


@pytest.mark.parametrize(
    ("signal", "raw", "value", "quality"),
    [
        (LEVEL, 13824, 30.0, Quality.GOOD),
        (LEVEL, 27648, 60.0, Quality.GOOD),
        (LEVEL, -200, -0.434, Quality.GOOD),
        (LEVEL, -700, -1.519, Quality.OUT_OF_RANGE),  # below 3.6 mA
        (LEVEL, 29400, 63.802, Quality.OUT_OF_RANGE),  # above 21 mA
        (LEVEL, 32767, 71.109, Quality.OVERFLOW),
        (LEVEL, -32768, -71.111, Quality.UNDERFLOW),
        (LEVEL.model_copy(update={"valid": (-99, 99)}), 32767, 71.109, Quality.OVERFLOW),
        (LEVEL.model_copy(update={"raw": (27648, 0)}), 6912, 45.0, Quality.GOOD),
        (LEVEL.model_copy(update={"raw": (0, 32767)}), 32767, 60.0, Quality.GOOD),
        (Signal(address="MW 0", type="int16"), 32767, 32767, Quality.GOOD),
        (Signal(address="MD 0", type="float32"), math.inf, math.inf, Quality.DEVICE_BAD),
        (Signal(address="MD 0", type="float32"), 3.4e38, 3.4e38, Quality.OUT_OF_RANGE),
        (Signal(address="MD 0", type="float32"), -1e30, -1e30, Quality.OUT_OF_RANGE),
        (Signal(address="MD 0", type="float32"), 1e15, 1e15, Quality.GOOD),
        (Signal(address="MD 0", type="float32", valid=(0, 1e31)), 1e30, 1e30, Quality.GOOD),
    ],
)
def test_scale_and_grade_returns_value_and_quality(signal, raw, value, quality):
    assert scale_and_grade(signal, float(raw)) == (pytest.approx(value, abs=1e-3), quality)


def test_bad_value_is_nan_and_affects_no_other_signal(make_harness):
    harness = make_harness(control=False)
    harness.raw[harness.index["tanks.level2"]] = 32767
    harness.run(3)
    value, quality = harness.value("tanks.level2")
    assert math.isnan(value) and quality is Quality.OVERFLOW
    assert harness.value("tanks.level1") == (pytest.approx(15.8, abs=0.01), Quality.GOOD)
    assert harness.get_active_alarms() == {"tanks.level2_bad"}


def test_constant_value_is_frozen_after_frozen_s(make_harness):
    harness = make_harness({"units.tanks.signals.level2.frozen_s": 30}, control=False)
    harness.run(25)
    assert harness.value("tanks.level2")[1] is Quality.GOOD
    harness.run(5)
    assert harness.value("tanks.level2")[1] is Quality.FROZEN
    harness.set("tanks.level2", 12.01)
    harness.scan()
    assert harness.value("tanks.level2")[1] is Quality.GOOD


def test_late_scan_keeps_value_with_late_quality(make_harness):
    harness = make_harness(control=False)
    harness.raw[harness.index["tanks.level1"]] = 32767
    harness.scan()
    harness.links[0] = Quality.LATE
    harness.scan()
    assert harness.value("tanks.level2") == (pytest.approx(12, abs=0.01), Quality.LATE)
    assert harness.value("tanks.level1")[1] is Quality.OVERFLOW


def test_stopped_cpu_is_never_good(make_harness):
    harness = make_harness(control=False)
    harness.running = False
    qualities = [(harness.scan(), harness.value("tanks.level2")[1])[1] for _ in range(4)]
    assert qualities == [Quality.LATE, Quality.LATE, Quality.CPU_STOPPED, Quality.CPU_STOPPED]
    assert harness.get_active_alarms() == {"Service.main_stopped"}


def test_stopped_cpu_is_never_good_after_reconnection(make_harness):
    harness = make_harness(control=False)
    harness.links[0] = Quality.NO_LINK
    harness.run(2)
    harness.running, harness.links[0] = False, Quality.GOOD
    for _ in range(5):
        harness.scan()
        assert harness.value("tanks.level2")[1] > Quality.LATE


def test_link_loss_affects_only_signals_of_that_plc(make_harness):
    harness = make_harness(
        {
            "plcs.aux": {"protocol": "s7", "host": "127.0.0.1"},
            "units.tanks.plc": "main",
            "units.tanks.signals.air": {"address": "MW 0", "plc": "aux"},
        }
    )
    harness.links[1] = Quality.NO_LINK
    harness.run(10)
    assert harness.value("tanks.air")[1] is Quality.NO_LINK
    assert harness.value("tanks.level2")[1] is Quality.GOOD
    assert harness.get_written_value("tanks.pump") is not None
    assert harness.get_active_alarms() == {"Service.aux_link"}


def test_reconnection_between_long_scans_is_not_stopped_cpu(make_harness):
    harness = make_harness(control=False)
    harness.links[0] = Quality.NO_LINK
    harness.scan(dt=60)
    harness.links[0] = Quality.GOOD
    harness.run(2, dt=60)
    assert harness.value("tanks.level2")[1] is Quality.GOOD
    assert not harness.alarm("Service", "main_stopped")
