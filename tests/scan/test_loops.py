import numpy as np
import pytest

from edge_diag.control.interface import DEMAND
from edge_diag.scan.messages import Action, Command, LoopStatus, Mode
from edge_diag.scan.quality import Quality

LOOP = "units.tanks.loops.level"


def get_pump_volts(harness):
    return harness.get_written_value("tanks.pump")


def test_mode_change_is_bumpless(make_running_harness):
    harness = make_running_harness()
    harness.set("tanks.level2", 11)
    harness.run(10)
    before = get_pump_volts(harness)
    harness.send("mode", "tanks", "level", Mode.MANUAL)
    harness.set("tanks.level2", 8)
    harness.run(20)
    assert get_pump_volts(harness) == before
    harness.send("mode", "tanks", "level", Mode.AUTO)
    assert get_pump_volts(harness) == pytest.approx(before, abs=0.06)


def test_output_command_is_rejected_in_auto(make_running_harness):
    harness = make_running_harness()
    assert "manual" in harness.send("output", "tanks", "level", 9).refusal
    assert get_pump_volts(harness) == pytest.approx(6, abs=0.01)


def test_manual_output_obeys_rate_limit(make_running_harness):
    harness = make_running_harness({"units.tanks.signals.pump.max_rate": 1.0})
    harness.send("mode", "tanks", "level", Mode.MANUAL)
    harness.send("output", "tanks", "level", 2.5)
    samples = [get_pump_volts(harness)] + [
        (harness.scan(), get_pump_volts(harness))[1] for _ in range(4)
    ]
    assert samples == pytest.approx([5, 4, 3, 2.5, 2.5], abs=0.01)


@pytest.mark.parametrize(("on_bad", "volts"), [("safe", 0), ("hold", 6)])
def test_bad_measurement_applies_on_bad(make_running_harness, on_bad, volts):
    harness = make_running_harness(
        {f"{LOOP}.on_bad": on_bad, "units.tanks.signals.pump.max_rate": 1.0}
    )
    harness.raw[harness.index["tanks.level2"]] = 32767
    harness.scan()
    assert get_pump_volts(harness) == pytest.approx(volts, abs=0.01)
    harness.set("tanks.level2", 10)
    harness.run(2)
    assert get_pump_volts(harness) == pytest.approx(volts, abs=0.05)


@pytest.mark.parametrize("mode", [Mode.MANUAL, Mode.AUTO])
@pytest.mark.parametrize("raw", [26000, 32767])
def test_interlock_trips_in_every_mode_and_on_bad_signal(make_running_harness, mode, raw):
    harness = make_running_harness({"units.tanks.signals.pump.max_rate": 1.0})
    harness.send("mode", "tanks", "level", mode)
    harness.raw[harness.index["tanks.level1"]] = raw
    harness.scan()
    assert get_pump_volts(harness) == 0
    assert harness.send("output", "tanks", "level", 5).refusal
    assert "tanks.tank1_full" in harness.get_active_alarms()
    harness.set("tanks.level1", 40)
    harness.run(4)
    assert harness.get_cell("tanks", "loop_status", 0) == LoopStatus.INTERLOCKED
    harness.run(2)
    assert harness.get_cell("tanks", "loop_status", 0) <= LoopStatus.LIMITED
    assert get_pump_volts(harness) < 0.1  # the old manual value is not restored


def test_interlock_causes_no_windup(make_running_harness):
    harness = make_running_harness()
    harness.set("tanks.level1", 58)
    harness.set("tanks.level2", 5)
    harness.run(500)
    harness.set("tanks.level1", 40)
    harness.run(7)
    assert get_pump_volts(harness) < 0.5


def test_setpoint_follows_ramp(make_running_harness):
    harness = make_running_harness({f"{LOOP}.setpoint_ramp": 0.5})
    assert harness.send("setpoint", "tanks", "level", 14).old == 12
    samples = [harness.value("tanks.setpoint")[0]]
    samples += [(harness.scan(), harness.value("tanks.setpoint")[0])[1] for _ in range(4)]
    assert samples == pytest.approx([12.5, 13, 13.5, 14, 14], abs=0.01)


def test_remote_setpoint_is_clamped_and_fails_safe(make_running_harness):
    target_level = {"address": "MW 30", "range": [0, 100]}
    harness = make_running_harness(
        {
            "units.tanks.signals.target_level": target_level,
            f"{LOOP}.remote_setpoint": "target_level",
        }
    )
    harness.set("tanks.target_level", 90)
    harness.send("mode", "tanks", "level", Mode.CASCADE)
    assert harness.value("tanks.setpoint")[0] == 26
    assert harness.send("setpoint", "tanks", "level", 10).refusal
    harness.quality[harness.index["tanks.target_level"]] = Quality.REFUSED
    harness.scan()
    assert get_pump_volts(harness) == 0


@pytest.fixture
def cascade(make_harness):
    return make_harness(
        {
            f"{LOOP}.output": "upper",
            f"{LOOP}.controller": {"gain": 2.0, "integral_s": 100},
            "units.tanks.loops.upper": {
                "measurement": "level1",
                "output": "pump",
                "setpoint": 15.8,
                "mode": "cascade",
                "controller": {"gain": 3.0, "integral_s": 40},
            },
        }
    )


def run_tanks(harness, scan_count, levels, late_every=0):
    """Simulate two first-order lags in series."""
    for scan in range(1, scan_count + 1):
        harness.running = not (late_every and scan % late_every == 0)
        levels[0] += (3 * get_pump_volts(harness) - levels[0]) / 30
        levels[1] += (0.75 * levels[0] - levels[1]) / 60
        harness.set("tanks.level1", levels[0])
        harness.set("tanks.level2", levels[1])
        harness.scan()


@pytest.mark.slow
def test_cascade_reaches_setpoint_without_windup(cascade):
    levels = [15.8, 12.0]
    cascade.send("setpoint", "tanks", "level", 26)  # saturates the pump
    run_tanks(cascade, 3000, levels)
    assert get_pump_volts(cascade) == 10 and cascade.get_cell("tanks", "setpoint", 1) < 50
    cascade.send("setpoint", "tanks", "level", 15)
    run_tanks(cascade, 1500, levels)
    assert levels[1] == pytest.approx(15, abs=0.05)


@pytest.mark.parametrize("fixture", ["make_running_harness", "cascade"])
def test_loop_converges_with_alternate_scans_late(request, fixture):
    harness, levels = request.getfixturevalue(fixture), [15.8, 12.0]
    harness = harness() if callable(harness) else harness
    harness.send("setpoint", "tanks", "level", 15)
    run_tanks(harness, 1500, levels, late_every=2)
    assert levels[1] == pytest.approx(15, abs=0.05)


def test_setpoint_ramp_starts_from_measurement_on_resume(make_harness):
    changes = {"service.resume": True, f"{LOOP}.setpoint": 20, f"{LOOP}.setpoint_ramp": 0.1}
    harness = make_harness(changes, take=False)
    assert harness.value("tanks.setpoint")[0] == pytest.approx(12.1, abs=0.01)


def test_open_cascade_tracks_and_closes_bumplessly(cascade):
    cascade.send("mode", "tanks", "upper", Mode.AUTO)
    cascade.send("setpoint", "tanks", "upper", 25)
    cascade.run(20)
    assert cascade.get_cell("tanks", "loop_status", 0) == LoopStatus.TRACKING
    cascade.send("mode", "tanks", "upper", Mode.CASCADE)
    assert cascade.get_cell("tanks", "setpoint", 1) == pytest.approx(25, abs=0.05)


def test_cascade_is_safe_while_outer_measurement_is_bad(cascade):
    levels = [15.8, 12.0]
    run_tanks(cascade, 300, levels)
    cascade.raw[cascade.index["tanks.level2"]] = 32767
    cascade.run(2)
    assert get_pump_volts(cascade) == 0
    run_tanks(cascade, 2000, levels)
    assert levels[1] == pytest.approx(12, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_writes_obey_limits_under_random_inputs(make_harness, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    harness = make_harness({"units.tanks.signals.pump.max_rate": 0.5, "service.resume": True})

    def demand_invalid_output(io, values):
        io[..., DEMAND] = rng.choice([np.nan, np.inf, -np.inf, 1e300, rng.normal(5, 20)])

    if seed % 2:
        monkeypatch.setattr(
            harness.engine.unit_groups[0]._loops["level"]._controller, "run", demand_invalid_output
        )
    writable_points = {harness.index["tanks.pump"], harness.index["main.heartbeat.to_plc"]}
    command_factories = [
        lambda: Command(Action.MODE, "tanks", "level", rng.integers(2)),
        lambda: Command(Action.OUTPUT, "tanks", "level", rng.uniform(0, 10)),
        lambda: Command(Action.SETPOINT, "tanks", "level", rng.uniform(2, 26)),
        lambda: Command(Action.CONTROL, "tanks", "", float(rng.random() < 0.9)),
    ]
    previous_volts, move_count = 0.0, 0
    for _ in range(3000):
        for name in ("tanks.level1", "tanks.level2"):
            invalid_raw = rng.choice([np.nan, 32767, -32768, 27000])
            harness.raw[harness.index[name]] = (
                invalid_raw if rng.random() < 0.01 else rng.integers(3000, 9000)
            )
        if rng.random() < 0.1:
            harness.links[0] = rng.choice([0, 0, 0, 0, 0, 0, 1, 2])
        dt = rng.choice([1e-6, 0.5, 1.0, 1.0, 1.0, 2.0])
        scan = harness.scan(
            *[command_factories[rng.integers(4)]() for _ in range(rng.poisson(0.1))], dt=dt
        )
        assert set(np.flatnonzero(~np.isnan(scan.result.writes))) <= writable_points
        if (volts := get_pump_volts(harness)) is not None:
            assert 0 <= volts <= 10
            assert volts == 0 or abs(volts - previous_volts) <= 0.5 * dt + 1e-3
            move_count += volts != previous_volts
            previous_volts = volts
    assert move_count > 100
