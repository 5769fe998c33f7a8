import hashlib
import io

import numpy as np
import pytest

from edge_diag.diagnosis.interface import NO_DIAGNOSIS, STATE
from edge_diag.errors import UserError
from edge_diag.scan.engine import CHECKPOINT_VERSION, Engine
from edge_diag.scan.quality import Quality
from tests.support.engine_harness import load_tank_plant
from tests.support.history import (
    build_diagnosis_harness,
    build_level_model,
    generate_noisy_scans,
    take_control,
)

LOOP = "units.tanks.loops.level"


def get_state_name(harness):
    return harness.layout.templates[0].get_state_name(harness.get_cell("tanks", "diagnosis", STATE))


@pytest.fixture
def harness(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    take_control(harness)
    return harness


def assert_results_equal(result, expected):
    np.testing.assert_equal([*result.tables, result.writes], [*expected.tables, expected.writes])


def test_restored_checkpoint_reproduces_results(harness):
    scans = list(generate_noisy_scans(harness, 700))
    start = next(i for i, scan in enumerate(scans) if scan.checkpoint)
    engine = Engine(harness.layout.plant)
    engine.restore_checkpoint(scans[start].checkpoint)
    engine.warm_up()
    for scan in scans[start:]:
        assert_results_equal(engine.step(scan.frame), scan.result)


def test_checkpoint_keys_are_stable(make_harness):
    """History stores checkpoints, so a change here needs a new CHECKPOINT_VERSION."""
    with np.load(io.BytesIO(make_harness().engine.create_checkpoint())) as archive:
        dtypes = {name: archive[name].dtype.descr for name in archive if ".diagnosis." not in name}
    digest = hashlib.sha256(repr(sorted(dtypes.items())).encode()).hexdigest()[:16]
    assert (CHECKPOINT_VERSION, digest) == (2, "4677b0d985e78a85"), dtypes


def test_restore_rejects_checkpoint_of_other_plant(harness, tmp_path):
    other = load_tank_plant(tmp_path, {"units.tanks.signals.spare": {"address": "MW 0"}})
    with pytest.raises(UserError):
        Engine(other).restore_checkpoint(harness.engine.create_checkpoint())


def test_unit_in_template_matches_single_unit(harness, tmp_path):
    (tmp_path / "template_harness").mkdir()
    template_harness = build_diagnosis_harness(
        tmp_path / "template_harness", {"units.tanks.count": 5, "units.tanks.stride": 8}
    )
    take_control(template_harness)
    rng = np.random.default_rng(0)
    for _ in range(200):
        for n in range(1, 6):
            for name in ("level1", "level2"):
                template_harness.set(f"tanks{n}.{name}", level := rng.uniform(5, 58))
                if n == 3:
                    harness.set(f"tanks.{name}", level)
        np.testing.assert_equal(
            template_harness.scan().result.tables[0][2], harness.scan().result.tables[0][0]
        )


def test_fault_sets_state_start_time_and_alarm(harness):
    harness.set("tanks.level1", 5)
    first = harness.scan()
    harness.run(10)
    assert get_state_name(harness) == "low" and harness.get_active_alarms() == {"tanks.low"}
    assert harness.get_cell("tanks", "since") == first.frame.time_s


def test_diagnosis_quality_follows_input_quality(harness):
    harness.links[0] = Quality.LATE
    harness.scan()
    assert (get_state_name(harness), harness.get_cell("tanks", "diagnosis_quality")) == (
        "normal",
        Quality.LATE,
    )
    harness.links[0] = Quality.GOOD
    harness.raw[harness.index["tanks.level1"]] = 32767
    harness.scan()
    assert harness.get_cell("tanks", "diagnosis", STATE) == NO_DIAGNOSIS
    assert harness.get_cell("tanks", "diagnosis_quality") == Quality.OVERFLOW


def test_diagnosis_exception_does_not_stop_control(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(harness.engine.unit_groups[0]._diagnosis._diagnoser, "run", lambda *_: 1 / 0)
        errors = [error for scan in harness.run(20) for error in scan.result.errors]
    assert len(errors) == 1 and "ZeroDivisionError" in errors[0]
    assert harness.get_written_value("tanks.pump") > 0 and get_state_name(harness) == ""
    assert harness.get_active_alarms() == {"tanks.diagnosis_failed"}
    harness.run(20)
    assert get_state_name(harness) == "normal" and not harness.get_active_alarms()


def reload_plant(harness, plant):
    assert plant.can_replace(harness.layout.plant)
    engine = Engine(plant)
    engine.warm_up()
    engine.adopt_state(harness.engine)
    harness.engine = engine


def test_model_change_preserves_control_and_other_alarms(harness, tmp_path):
    (tmp_path / "reference").mkdir()
    reference = build_diagnosis_harness(tmp_path / "reference")
    take_control(reference)
    for current in (harness, reference):
        current.raw[current.index["tanks.leak1"]] = np.nan
        current.run(5)
    reload_plant(
        harness,
        build_diagnosis_harness(tmp_path, model=build_level_model("dry", below=30)).layout.plant,
    )
    for scan, expected_scan in zip(
        generate_noisy_scans(harness, 50), generate_noisy_scans(reference, 50), strict=True
    ):
        np.testing.assert_equal(scan.result.writes, expected_scan.result.writes)
    assert harness.get_active_alarms() == {"tanks.dry", "tanks.leak1_bad"}
    assert harness.send("acknowledge", "tanks", "low").refusal


def test_gain_change_is_bumpless(make_running_harness, tmp_path):
    harness = make_running_harness()
    harness.set("tanks.level2", 11)
    harness.run(5)
    before = harness.get_written_value("tanks.pump")
    controller = {"gain": 6.0, "integral_s": 300}
    reload_plant(
        harness,
        load_tank_plant(tmp_path, {"service.control": True, f"{LOOP}.controller": controller}),
    )
    harness.run(3)
    assert before < harness.get_written_value("tanks.pump") < before + 0.1


def test_unrelated_reload_keeps_interlock_window(make_running_harness, tmp_path):
    windowed_interlock = {"units.tanks.interlocks.tank1_full.when": "mean(level1, 600) > 50"}
    harness = make_running_harness(windowed_interlock)
    harness.set("tanks.level1", 58)
    harness.run(700)
    harness.set("tanks.level1", 40)
    other = {
        "units.tanks.alarms.tank2_high.when": "rate(level2) > 1",
        "units.tanks.signals.pump.unit": "volt",
    }
    reload_plant(
        harness, load_tank_plant(tmp_path, {"service.control": True} | windowed_interlock | other)
    )
    harness.run(60)
    assert harness.get_active_alarms() == {"tanks.tank1_full"}


def test_address_change_needs_restart(harness, tmp_path):
    moved = build_diagnosis_harness(tmp_path, {"units.tanks.signals.pump.address": "PAW 130"})
    assert not moved.layout.plant.can_replace(harness.layout.plant)
