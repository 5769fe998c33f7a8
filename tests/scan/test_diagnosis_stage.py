"""A trained model in the engine: warm-up, missing signals, and their alarms."""

from functools import cache

import numpy as np
import pytest

from edge_diag.learning.training import TrainingOptions, run_training
from edge_diag.recordings.recording import Recording
from edge_diag.scan.engine import Engine
from edge_diag.scan.quality import Quality
from tests.support.engine_harness import EngineHarness, load_tank_plant, write_config

pytestmark = pytest.mark.slow
MODEL_KEY = {"units.tanks.model": "model.json"}


@cache
def train_model_text(seed=0):
    """level1 is 8 cm above level2, and the set point is an input that was always 12."""
    rng = np.random.default_rng(seed)
    level2 = 11 + rng.normal(0, 1, 600)
    values = np.column_stack([level2 + 8 + rng.normal(0, 0.1, 600), level2, np.full(600, 12.0)])
    recording = Recording("tanks", np.arange(600.0), ("level1", "level2", "setpoint"), values)
    options = TrainingOptions(eng_units={"level1": "cm", "level2": "cm"})
    return run_training([recording], options)[0].to_json()


def start_harness(directory, changes=None):
    (directory / "model.json").write_text(train_model_text())
    harness = EngineHarness(load_tank_plant(directory, MODEL_KEY | (changes or {})))
    harness.set("tanks.level1", 19)
    harness.set("tanks.level2", 11)
    return harness


def get_quality(harness):
    return Quality(int(harness.get_cell("tanks", "diagnosis_quality")))


def explain_diagnosis(harness):
    return harness.layout.templates[0].explain(harness.last.result.tables[0][0])


def set_quality(harness, quality, *signals):
    harness.quality[[harness.index[f"tanks.{signal}"] for signal in signals]] = quality


def test_warmup_raises_no_alarm(tmp_path):
    harness = start_harness(tmp_path)
    harness.run(20)
    assert (get_quality(harness), explain_diagnosis(harness)) == (Quality.WARMING_UP, "warming up")
    scans = harness.run(40)
    assert get_quality(harness) == Quality.GOOD
    assert not harness.get_active_alarms() and not any(scan.result.events for scan in scans)


@pytest.mark.parametrize("interruption", ["gap", "activation"])
def test_standing_alarm_outlasts_warmup(interruption, tmp_path):
    harness = start_harness(tmp_path)
    harness.set("tanks.level1", 30)
    harness.run(60)
    assert harness.get_active_alarms() == {"tanks.unknown"}
    if interruption == "activation":
        (tmp_path / "model.json").write_text(train_model_text(seed=1))
        engine = Engine(load_tank_plant(tmp_path, MODEL_KEY))
        engine.adopt_state(harness.engine)
        harness.engine = engine
    scans = [harness.scan(dt=30.0 if interruption == "gap" else 1.0)]
    assert get_quality(harness) == Quality.WARMING_UP
    scans += harness.run(80)
    assert not any(scan.result.events for scan in scans)
    assert harness.get_active_alarms() == {"tanks.unknown"}


def test_bad_signal_makes_diagnosis_uncertain_and_late_scan_keeps_it(tmp_path):
    harness = start_harness(tmp_path)
    harness.run(60)
    set_quality(harness, Quality.DEVICE_BAD, "level1")
    harness.run(20)
    assert get_quality(harness) == Quality.INCOMPLETE
    assert explain_diagnosis(harness).endswith("(diagnosed without level1)")
    set_quality(harness, Quality.LATE, "level2")
    harness.scan()
    assert get_quality(harness) == Quality.LATE
    assert "tanks.no_diagnosis" not in harness.get_active_alarms()


def test_lost_diagnosis_has_alarm_and_reason(tmp_path):
    harness = start_harness(tmp_path)
    harness.run(60)
    set_quality(harness, Quality.NOT_READABLE, "level1", "level2")
    harness.run(15)
    assert "tanks.no_diagnosis" in harness.get_active_alarms()
    assert explain_diagnosis(harness) == "the model lacks level1 and level2: cannot be read back"
    set_quality(harness, Quality.GOOD, "level1", "level2")
    harness.run(60)
    assert not harness.get_active_alarms()


def test_new_setpoint_gives_only_advice_to_retrain(tmp_path):
    harness = start_harness(tmp_path, {"units.tanks.loops.level.setpoint": 20.0})
    harness.set("tanks.level1", 28)
    harness.set("tanks.level2", 20)
    harness.run(700)
    assert harness.get_active_alarms() == {"tanks.extrapolating"}


def test_sensitivity_scales_score(tmp_path):
    scores = []
    for sensitivity in (1.0, 0.25):
        harness = start_harness(tmp_path, {"units.tanks.sensitivity": sensitivity})
        harness.set("tanks.level1", 30)
        harness.run(60)
        scores.append(harness.get_cell("tanks", "anomaly_score"))
    assert scores[1] == pytest.approx(scores[0] / 4)


def test_model_in_other_engineering_unit_is_rejected(tmp_path, run_cli):
    (model_path := tmp_path / "model.json").write_text(train_model_text())
    millimetres = {"units.tanks.signals.level1.unit": "mm"}
    result = run_cli("check", write_config(tmp_path, MODEL_KEY | millimetres), exit_code=1)
    assert "level1 in 'cm', and the config has it in 'mm'" in result.output
    config_path = write_config(tmp_path, millimetres)
    result = run_cli("model", "activate", config_path, model_path, exit_code=1)
    assert "level1 in 'cm'" in result.output
