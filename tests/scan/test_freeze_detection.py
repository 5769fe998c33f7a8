"""Frozen values and PLC standstill. Random signals are seeded, with one unit per realisation."""

import numpy as np
import pytest

from edge_diag.scan.engine import Engine
from edge_diag.scan.quality import Quality
from tests.support.engine_harness import EngineHarness, load_tank_plant

UNIT_COUNT = 40
SCAN_COUNT = 1200
SHAPE = (SCAN_COUNT, UNIT_COUNT)
SCAN_INDICES = np.arange(SCAN_COUNT)[:, None]
NO_HEARTBEAT = {"plcs.main.heartbeat": None}


def play_values(directory, values, changes=None, value_range=(0, 100)):
    """Feed `values[scan, unit]` to a float signal, and return the qualities in the same shape."""
    signal = {"address": "MD 1000"} | ({"range": list(value_range)} if value_range else {})
    units = {"cell": {"count": values.shape[1], "stride": 4, "signals": {"value": signal}}}
    harness = EngineHarness(load_tank_plant(directory, {"units": units} | (changes or {})))
    harness.raw[: values.shape[1]] = values[0]
    harness.run(2)
    qualities = []
    for row in values:
        harness.raw[: len(row)] = row
        qualities.append(harness.scan().result.tables[0][:, harness.layout.templates[0].quality[0]])
    return np.array(qualities)


def generate_noise(rng):
    """Return white noise whose standard deviation differs between units."""
    return rng.normal(0, rng.uniform(0.01, 1, UNIT_COUNT), SHAPE)


def generate_on_off(rng):
    """Return true for a few hundred scans, and then false."""
    return rng.integers(200, 500, UNIT_COUNT) > SCAN_INDICES


def hold_rows(values, scans_per_row):
    return values[np.arange(len(values)) // scans_per_row]


def generate_coarse(rng):
    """The last digit flickers at each boundary, and is constant in between."""
    trend = 50 + 3 * np.sin(SCAN_INDICES / rng.uniform(100, 2000, UNIT_COUNT))
    return np.rint(trend + rng.normal(0, rng.uniform(0.02, 0.6, UNIT_COUNT), SHAPE))


def generate_steps(rng):
    is_step = rng.random(SHAPE) < 1 / rng.uniform(30, 300, UNIT_COUNT)
    return 50 + np.cumsum(is_step * rng.normal(0, 2, SHAPE), axis=0)


def generate_settling(rng):
    """Noise, followed by a filtered approach to a constant value."""
    decay = 0.5 ** np.maximum(SCAN_INDICES - 300, 0)
    return (50 + np.where(SCAN_INDICES < 300, generate_noise(rng), decay)).astype(np.float32)


def generate_filling(rng):
    return 80 + SCAN_INDICES * rng.uniform(0.03, 1, UNIT_COUNT) + generate_noise(rng)


HEALTHY_SIGNALS = {
    "noisy": lambda rng: 50 + generate_noise(rng),
    "constant": lambda rng: np.full(SHAPE, 50.0),
    "coarse": generate_coarse,
    "stepping": generate_steps,
    "settling": generate_settling,
    "ramped_setpoint": lambda rng: 20 + 0.1 * np.cumsum(generate_on_off(rng), axis=0),
    "on_off": lambda rng: 20 + 50 * (generate_on_off(rng) & (rng.random(SHAPE) < 0.5)),
    "standby_at_zero": lambda rng: generate_on_off(rng) * (50 + generate_noise(rng)),
    "standby_at_offset": lambda rng: 4 + generate_on_off(rng) * (50 + generate_noise(rng)),
    "full_tank": lambda rng: np.minimum(generate_filling(rng), 100),
    "empty_tank": lambda rng: np.maximum(100 - generate_filling(rng), 0),
    "rows_held_3": lambda rng: hold_rows(50 + generate_noise(rng), 3),
    "rows_held_15": lambda rng: hold_rows(50 + generate_noise(rng), 15),
    "rows_held_25": lambda rng: hold_rows(50 + generate_noise(rng), 25),
}


@pytest.mark.slow
@pytest.mark.parametrize("value_range", [(0, 100), None], ids=["range", "no_range"])
@pytest.mark.parametrize("kind", HEALTHY_SIGNALS)
def test_healthy_signal_stays_good(tmp_path, kind, value_range):
    values = HEALTHY_SIGNALS[kind](np.random.default_rng(0))
    assert (play_values(tmp_path, values, value_range=value_range) == Quality.GOOD).all()


@pytest.mark.parametrize(("scans_per_row", "max_delay_scans"), [(1, 20), (5, 50)])
def test_noisy_signal_is_frozen_until_it_changes(tmp_path, scans_per_row, max_delay_scans):
    values = hold_rows(50 + generate_noise(np.random.default_rng(1)), scans_per_row)
    values[600:900] = values[600]
    qualities = play_values(tmp_path, values)
    assert (qualities[:620] == Quality.GOOD).all() and (qualities[900:] == Quality.GOOD).all()
    assert (qualities[600 + max_delay_scans : 900] == Quality.FROZEN).all()


def test_second_freeze_is_detected_as_quickly_as_the_first(tmp_path):
    values = 50 + generate_noise(np.random.default_rng(2))
    values[200:700], values[800:] = values[200], values[800]
    assert (play_values(tmp_path, values)[[220, 820]] == Quality.FROZEN).all()


def test_frozen_s_replaces_automatic_detection(tmp_path):
    values = 50 + generate_noise(np.random.default_rng(3))
    values[200:] = values[200]
    qualities = play_values(tmp_path, values, {"units.cell.signals.value.frozen_s": 500})
    assert (qualities[:700] == Quality.GOOD).all() and (qualities[700:] == Quality.FROZEN).all()


def run_noisy(harness, scan_count, names=("level1", "level2")):
    rng = np.random.default_rng(harness.number)
    for _ in range(scan_count):
        for name in names:
            harness.set(f"tanks.{name}", 12 + rng.normal(0, 0.05))
        harness.scan()


def get_qualities(harness):
    return [harness.value(f"tanks.{name}")[1] for name in ("level1", "level2", "leak1")]


def test_frozen_measurement_makes_loop_output_safe(make_running_harness):
    harness = make_running_harness()
    run_noisy(harness, 60)
    harness.send("setpoint", "tanks", "level", 13)
    run_noisy(harness, 25, ["level1"])
    assert harness.get_written_value("tanks.pump") == 0
    assert harness.get_active_alarms() == {"tanks.level2_bad"}


def test_remote_setpoint_is_not_frozen_when_its_source_goes_to_manual(make_harness):
    harness = make_harness({"units.tanks.loops.level.remote_setpoint": "level1"}, control=False)
    run_noisy(harness, 100)
    run_noisy(harness, 100, ["level2"])
    assert get_qualities(harness) == [Quality.GOOD] * 3


def test_standstill_makes_all_values_uncertain_without_heartbeat(make_harness):
    harness = make_harness(NO_HEARTBEAT, control=False)
    run_noisy(harness, 100)
    last_level = harness.value("tanks.level2")[0]
    harness.run(20)
    assert get_qualities(harness) == [Quality.STANDSTILL] * 3
    harness.run(300)
    assert harness.value("tanks.level2") == (last_level, Quality.STANDSTILL)
    assert harness.get_active_alarms() == {"Service.main_stopped"}
    run_noisy(harness, 1)
    assert get_qualities(harness) == [Quality.GOOD] * 3


def test_signal_that_stays_unchanged_after_standstill_is_never_good(make_harness):
    harness = make_harness(NO_HEARTBEAT, control=False)
    run_noisy(harness, 100)
    harness.run(50)
    run_noisy(harness, 1, ["level1"])
    assert get_qualities(harness) == [Quality.GOOD, Quality.STANDSTILL, Quality.GOOD]
    run_noisy(harness, 30, ["level1"])
    assert get_qualities(harness) == [Quality.GOOD, Quality.FROZEN, Quality.GOOD]


def test_one_frozen_signal_is_no_standstill(make_harness):
    harness = make_harness(NO_HEARTBEAT, control=False)
    run_noisy(harness, 100)
    run_noisy(harness, 30, ["level1"])
    assert get_qualities(harness) == [Quality.GOOD, Quality.FROZEN, Quality.GOOD]


def test_link_outage_does_not_count_as_hold(make_harness):
    harness = make_harness(NO_HEARTBEAT, control=False)
    run_noisy(harness, 100)
    harness.links[0] = Quality.NO_LINK
    harness.run(100)
    harness.links[0] = Quality.GOOD
    harness.scan()
    assert get_qualities(harness) == [Quality.GOOD] * 3


def test_frozen_signal_stays_frozen_across_reload(make_harness):
    harness = make_harness(control=False)
    run_noisy(harness, 100)
    run_noisy(harness, 30, ["level1"])
    previous, harness.engine = harness.engine, Engine(harness.layout.plant)
    harness.engine.adopt_state(previous)
    harness.scan()
    assert harness.value("tanks.level2")[1] is Quality.FROZEN
