import numpy as np
import pytest

from edge_diag.scan.messages import Control
from edge_diag.scan.quality import Quality

TO_PLC = "main.heartbeat.to_plc"
READBACK = {"units.tanks.signals.pump.readback": "MW 20"}
TWO_UNITS = {"units.tanks.count": 2, "units.tanks.stride": 8}


def has_no_writes(scans):
    return all(np.isnan(scan.result.writes).all() for scan in scans)


def test_shadow_computes_output_without_writing(make_harness):
    harness = make_harness(control=False)
    harness.set("tanks.level2", 10)
    assert "shadow" in harness.send("control", "tanks").refusal
    assert "shadow" in harness.send("write", "tanks", "leak1").refusal
    assert has_no_writes([harness.last, *harness.run(20)])
    assert harness.get_cell("tanks", "output", 0) > 3
    assert np.isnan(harness.engine.build_safe_writes()).all()


def test_startup_writes_nothing_until_control_is_taken(make_harness):
    harness = make_harness(take=False)
    assert has_no_writes(harness.run(10))
    assert harness.get_cell("tanks", "control") == Control.RELEASED


def test_taking_control_starts_from_applied_output(make_harness):
    harness = make_harness(READBACK, take=False)
    harness.set("tanks.pump", 6.5)
    harness.set("tanks.level2", 9.0)  # an error that would bump a PID without tracking
    harness.run(30)
    harness.send("control", "tanks")
    assert harness.get_written_value("tanks.pump") == pytest.approx(6.5, abs=0.05)
    harness.run(5)
    assert 6.5 < harness.get_written_value("tanks.pump") < 6.8
    assert not harness.get_active_alarms()


@pytest.mark.slow
def test_heartbeat_counter_wraps_without_zero(make_harness):
    harness = make_harness()
    counts = np.array([scan.result.writes[harness.index[TO_PLC]] for scan in harness.run(32770)])
    assert counts.min() == 1 and counts.max() == 32767 and (np.diff(counts) != 0).all()


def test_release_writes_safe_value_then_resets_counter(make_running_harness):
    harness = make_running_harness()
    harness.send("control", "tanks", value=0)
    writes = [(harness.get_written_value("tanks.pump"), harness.get_written_value(TO_PLC))]
    for _ in range(4):
        harness.scan()
        writes.append((harness.get_written_value("tanks.pump"), harness.get_written_value(TO_PLC)))
    assert [pump for pump, _ in writes] == [0, 0, 0, 0, None]
    assert all(count > 0 for _, count in writes[:3]) and [count for _, count in writes[3:]] == [
        0,
        None,
    ]


def test_short_link_loss_keeps_control(make_running_harness):
    harness = make_running_harness()
    harness.links[0] = Quality.NO_LINK
    harness.scan()
    harness.links[0] = Quality.GOOD
    harness.run(3)
    assert harness.get_cell("tanks", "control") == Control.TAKEN
    assert harness.get_written_value("tanks.pump") == pytest.approx(6.0, abs=0.02)


def disconnect_link(harness):
    harness.links[0] = Quality.NO_LINK
    harness.run(5)
    assert harness.get_active_alarms() == {"Service.main_link"}
    harness.links[0] = Quality.GOOD


def drop_readings(harness):
    harness.links[0], harness.late_writes_arrive = Quality.LATE, True
    harness.run(5)
    assert harness.get_written_value(TO_PLC) is None
    harness.links[0] = Quality.GOOD


def stall_service(harness):
    harness.scan(dt=10)
    assert (
        harness.get_written_value("tanks.pump") == 0 and harness.get_written_value(TO_PLC) is None
    )


def stop_cpu(harness):
    harness.running = False
    harness.run(4)
    harness.running = True


def set_tripped_bit(harness):
    harness.scan()
    harness.raw[harness.index["main.heartbeat.tripped"]] = 1
    harness.scan()
    harness.raw[harness.index["main.heartbeat.tripped"]] = 0


TRIPS = [disconnect_link, drop_readings, stall_service, stop_cpu, set_tripped_bit]


@pytest.mark.parametrize("trip", TRIPS)
def test_trip_waits_for_operator(make_running_harness, trip):
    harness = make_running_harness()
    trip(harness)
    assert has_no_writes(harness.run(10))
    assert harness.get_cell("tanks", "control") == Control.LOST
    assert harness.get_active_alarms() == {"Service.main_watchdog"}
    harness.send("control", "tanks")
    assert harness.get_written_value("tanks.pump") == pytest.approx(
        0, abs=0.02
    )  # from safe, not from 6 V
    assert not harness.get_active_alarms()


@pytest.mark.parametrize("trip", TRIPS)
def test_resume_restarts_from_safe_value_after_trip(make_running_harness, trip):
    harness = make_running_harness({"service.resume": True})
    trip(harness)
    harness.run(4)
    assert harness.get_cell("tanks", "control") == Control.TAKEN
    assert harness.get_written_value("tanks.pump") < 0.1


def test_resume_respects_release(make_running_harness):
    harness = make_running_harness({"service.resume": True})
    harness.send("control", "tanks", value=0)
    harness.run(5)
    assert has_no_writes(harness.run(10))


@pytest.mark.parametrize("point", ["tanks.pump", TO_PLC])
def test_refused_write_ends_control_despite_resume(make_running_harness, point):
    harness = make_running_harness({"service.resume": True})
    harness.refused[harness.index[point]] = 1
    counts = [scan.result.writes[harness.index[TO_PLC]] for scan in harness.run(6)]
    assert np.isnan(counts).all()  # never 0, which would disarm the watchdog
    assert has_no_writes(harness.run(10))
    assert harness.get_cell("tanks", "control") == Control.LOST


def test_commands_are_rejected_without_link(make_harness):
    harness = make_harness(take=False)
    harness.links[0] = Quality.NO_LINK
    assert "no link" in harness.send("control", "tanks").refusal
    assert "no link" in harness.send("write", "tanks", "leak1").refusal


def test_units_are_taken_and_released_individually(make_harness):
    harness = make_harness(TWO_UNITS)
    harness.set("tanks2.level2", 11)
    harness.send("control", "tanks1", value=0)
    harness.run(5)
    assert harness.get_written_value("tanks1.pump") == 0
    assert harness.get_written_value("tanks2.pump") > 0 and harness.get_written_value(TO_PLC) > 0
    safe_writes = harness.engine.build_safe_writes()
    assert safe_writes[~np.isnan(safe_writes)].tolist() == [0, 0]


def test_released_unit_is_held_safe_while_another_is_taken(make_harness):
    harness = make_harness(TWO_UNITS | READBACK, take=False)
    harness.set("tanks2.pump", 6)
    harness.send("control", "tanks1")
    harness.scan()
    assert harness.get_written_value("tanks2.pump") == 0


def test_plc_control_takes_all_units_bumplessly(make_harness):
    harness = make_harness(TWO_UNITS | READBACK, take=False)
    harness.set("tanks1.pump", 5)
    harness.set("tanks2.pump", 6)
    harness.send("control", "Service", "main")
    harness.run(3)
    assert [harness.get_written_value(f"tanks{n}.pump") for n in (1, 2)] == pytest.approx(
        [5, 6], abs=0.01
    )
    harness.send("control", "Service", "main", 0)
    harness.run(5)
    assert harness.get_cell("Service", "in_control", 0) == 0


def test_plc_tripped_at_startup_raises_alarm_and_release_resets_it(make_harness):
    harness = make_harness(take=False)
    harness.raw[harness.index["main.heartbeat.tripped"]] = 1
    assert has_no_writes(harness.run(3))
    assert harness.get_active_alarms() == {"Service.main_watchdog"}
    harness.send("control", "tanks", value=0)
    assert harness.get_written_value(TO_PLC) == 0


def test_output_move_in_late_scan_is_not_second_writer(make_running_harness):
    harness = make_running_harness(READBACK)
    harness.send("mode", "tanks", "level", 0)
    harness.running = False
    harness.send("output", "tanks", "level", 8)
    harness.running = True
    harness.run(3)
    assert (
        harness.value("tanks.pump")[0] == pytest.approx(8, abs=0.01)
        and not harness.get_active_alarms()
    )


def test_command_output_is_written_once(make_harness):
    harness = make_harness(take=False)
    assert harness.send("write", "tanks", "leak2", 1).old == 0
    assert (
        harness.get_written_value("tanks.leak2") == 1
        and harness.get_written_value("tanks.leak1") is None
    )
    assert has_no_writes(harness.run(3))


def test_second_writer_raises_alarm(make_running_harness):
    harness = make_running_harness(READBACK)
    harness.set("tanks.level2", 11)
    harness.run(20)
    assert not harness.get_active_alarms()
    harness.set("tanks.pump", 2.0)
    harness.scan()
    assert harness.get_active_alarms() == {"tanks.pump_second_writer"}
    assert harness.value("tanks.pump")[0] == pytest.approx(2.0, abs=0.01)


def test_early_release_resets_counter_only_after_watchdog_time(make_running_harness):
    harness = make_running_harness()
    harness.refused[harness.index["tanks.pump"]] = 1
    harness.scan()
    harness.send("control", "tanks", value=0)
    assert (
        harness.get_written_value(TO_PLC) is None
    )  # the pump is still on, and only the PLC can stop it
    counts = [scan.result.writes[harness.index[TO_PLC]] for scan in harness.run(5)]
    np.testing.assert_equal(counts, [np.nan, np.nan, 0, np.nan, np.nan])
