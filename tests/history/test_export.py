import csv
import re

import numpy as np
import pytest

from edge_diag.common.timestamps import parse_time
from edge_diag.errors import UserError
from edge_diag.history.csv_export import write_export
from edge_diag.history.export import EngineeringUnitError
from edge_diag.history.reader import HistoryReader
from edge_diag.recordings.recording import UNLABELLED
from tests.history.monitoring_model import MonitoringModel
from tests.support.history import START_S, build_diagnosis_harness, record_history


def test_recording_has_labels_and_excludes_diagnosis_and_commands(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    scans = harness.run(100)
    harness.set("tanks.level1", 5)
    reader = HistoryReader(record_history(harness, scans + harness.run(200)))
    assert (reader.read_recording("tanks").labels == UNLABELLED).all()
    reader.labels.add("tanks", START_S + 101, START_S + 251, "leak")
    recording = reader.read_recording("tanks", START_S + 51, START_S + 301)
    assert recording.names == ("level1", "level2", "pump", "setpoint")
    assert recording.states == ("leak",)
    assert recording.labels.tolist() == [UNLABELLED] * 50 + [0] * 150 + [UNLABELLED] * 50
    assert recording.values[50:200, 0] == pytest.approx(5, abs=0.01)
    assert "leak1" in reader.read_recording("tanks", commands=True).names
    with pytest.raises(UserError, match="no scans of tanks"):
        reader.read_recording("tanks", 0, 1)


@pytest.mark.parametrize("speed", [1, 50])
def test_recording_keeps_plant_period_when_clock_steps_back(tmp_path, speed):
    harness = build_diagnosis_harness(tmp_path, {"service.speed": speed})
    scans = harness.run(150)
    harness.start_s -= 3600
    recording = HistoryReader(record_history(harness, scans + harness.run(150))).read_recording(
        "tanks"
    )
    assert np.diff(recording.time_s) == pytest.approx(np.ones(299), abs=1e-5)
    assert recording.time_s[0] == scans[0].frame.time_s and len(recording.notes) == 1


@pytest.mark.parametrize("speed", [1, 50])
def test_recording_has_nominal_period_after_late_and_missed_scans(tmp_path, speed):
    harness, rng = (
        build_diagnosis_harness(tmp_path, {"service.speed": speed}),
        np.random.default_rng(0),
    )
    ticks = np.cumsum(rng.choice([1, 2], 250, p=[0.7, 0.3]))
    clock_s = ticks + rng.uniform(0, 0.3, len(ticks))
    assert np.median(np.diff(clock_s)) > 1.04
    scans = [harness.scan(dt=step_s) for step_s in np.diff(clock_s, prepend=0)]
    recording = HistoryReader(record_history(harness, scans)).read_recording("tanks")
    assert recording.period_s == 1
    assert recording.time_s - recording.time_s[0] == pytest.approx(ticks - ticks[0], abs=1e-4)


def test_recording_rejects_range_with_changed_engineering_unit(tmp_path):
    for start_s, eng_unit in ((START_S, "cm"), (START_S + 100, ""), (START_S + 200.25, "mm")):
        harness = build_diagnosis_harness(
            tmp_path, {"units.tanks.signals.level1.unit": eng_unit}, start_s
        )
        reader = HistoryReader(record_history(harness, harness.run(20)))
    with pytest.raises(EngineeringUnitError, match=r"level1 was recorded in cm .* in mm") as error:
        reader.read_recording("tanks")
    change_s = parse_time(re.search(r"--to (\S+)", str(error.value))[1], None)
    assert len(reader.read_recording("tanks", end_s=change_s)) == 20
    assert len(reader.read_recording("tanks", change_s, eng_units={"level1": "mm"})) == 40
    with pytest.raises(EngineeringUnitError, match="after the change"):
        reader.read_recording("tanks", end_s=change_s, eng_units={"level1": "mm"})


def test_csv_export_appends_diagnosis_columns(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_diag.scan.layout.parse_model", lambda text: MonitoringModel())
    harness = build_diagnosis_harness(tmp_path)
    scans = harness.run(5)
    harness.set("tanks.level1", 25)
    reader = HistoryReader(record_history(harness, scans + harness.run(5)))
    with reader.open_export("tanks", 0, 2e9) as export:
        write_export(tmp_path / "export.csv", export, [], include_diagnosis=True)
    rows = list(csv.DictReader((tmp_path / "export.csv").read_text().splitlines()))
    assert ",".join(rows[0]) == (
        "time,level1,level2,pump,setpoint,state,anomaly_score,suspect,extrapolating,"
        "expected_level2,expected_level1,band_level2,band_level1,"
        "contribution_level2,contribution_level1"
    )
    assert [row["suspect"] for row in rows] == [""] * 5 + ["level1"] * 5
    assert float(rows[-1]["anomaly_score"]) == pytest.approx(4.04, abs=0.01)
    assert float(rows[-1]["expected_level1"]) == pytest.approx(20.01, abs=0.02)
