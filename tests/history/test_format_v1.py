"""Files of format 1 must open whole in every later release. Never regenerate these samples.

They hold 150 scans of two units, one a second from START_S: 100 in chunks and 50 in the journal.
Control is taken at 3 s, with level2 at 11 and its set point at 12. level1 of tanks2 is 20, but 5
from 60 s to 90 s, which is labelled `leak`. The link is lost from 120 s to 130 s.
"""

import csv
import gzip
import io
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from edge_diag.history.codec import Codec
from edge_diag.history.reader import HistoryReader
from edge_diag.kpi.aggregation import build_report
from edge_diag.replay.verification import replay_history
from edge_diag.reports.kpi_report import render_kpi_csv
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import AlarmFlag, Control, Mode
from edge_diag.scan.quality import Quality
from edge_diag.settings.loader import load_config
from edge_diag.store.model_registry import ModelRegistry
from tests.support.engine_harness import write_config
from tests.support.history import START_S, SyncRecorder, build_diagnosis_harness

SAMPLES = Path(__file__).with_name("samples")
SCAN_INDICES = [10, 70, 110, 125]


@pytest.fixture
def state_dir(tmp_path):
    """The samples, with a stored config that no release accepts."""
    (directory := tmp_path / "state").mkdir()
    for name in ("history.db", "labels.db", "models.db"):
        (directory / name).write_bytes(gzip.decompress((SAMPLES / f"v1-{name}.gz").read_bytes()))
    with closing(sqlite3.connect(directory / "history.db")) as db, db:
        invalid_plant = b'{"config": {"long_gone": 1}, "models": {}}'
        db.execute("UPDATE plants SET plant = ?", (Codec().compress(invalid_plant),))
    return directory


@pytest.fixture
def reader(state_dir, monkeypatch):
    """A reader that cannot build a `ScanLayout`, and so must rely on the stored columns."""
    monkeypatch.setattr(ScanLayout, "__init__", None)
    return HistoryReader(state_dir)


def check_scans(reader):
    nan = np.nan
    for column, expected in {
        "level1": [20, 5, 20, nan],
        "level2": [11, 11, 11, nan],
        "level.setpoint": [12] * 4,
        "level.mode": [Mode.AUTO] * 4,
        "diagnosis.state": [0, 2, 0, -1],
    }.items():
        page = reader.read_raw("tanks2", column, START_S, START_S + 150, 1000)
        assert (page.time_s - START_S).tolist() == list(range(150))
        assert page.values[SCAN_INDICES] == pytest.approx(expected, abs=0.01, nan_ok=True), column
    assert [page.texts[index] for index in SCAN_INDICES] == ["normal", "low", "normal", ""]
    assert page.quality[SCAN_INDICES].tolist() == [Quality.GOOD] * 3 + [Quality.NO_LINK]
    assert reader.read_raw("tanks2", "unit.control", START_S + 10, 2e9, 1).values == [Control.TAKEN]
    # An output that cannot be read back is stored as its raw count.
    assert reader.read_raw("tanks2", "pump", START_S + 70, 2e9, 1).values == pytest.approx(
        [5.78812211]
    )
    for buckets in (1, 150):  # from summaries, and from scans
        trend = reader.read_trend("tanks2", START_S, START_S + 150, buckets)
        extremes = np.nanmin(trend.low["level1"]), np.nanmax(trend.high["level1"])
        assert extremes == pytest.approx((5, 20), abs=0.01)


def test_v1_scans_and_trends_are_readable(reader):
    assert (reader.list_units(), reader.get_time_range()) == (
        ["tanks1", "tanks2"],
        (START_S, START_S + 150),
    )
    check_scans(reader)


def test_v1_episodes_alarms_audit_and_models_are_readable(reader, state_dir):
    (low,) = reader.list_episodes(state="low")
    assert low[:4] == ("tanks2", START_S + 60, START_S + 90, "low") and not low.normal
    changes = [
        (event.time_s - START_S, event.alarm, event.change)
        for event in reader.list_alarms(unit="tanks2")
    ]
    assert changes == [(65, "low", "came"), (100, "low", "went")]
    (command,) = reader.list_audit_records(unit="tanks2")
    assert command[:5] == (START_S + 3, "op", "opcua", "control", "tanks2")
    assert "activate_model" in [record.action for record in reader.list_audit_records()]
    (model,) = ModelRegistry(state_dir).list()
    assert (model.id, model.states, model.active) == ("tanks-1", ("normal", "low"), True)


def test_v1_export_has_values_and_labels(reader):
    recording = reader.read_recording("tanks2")
    assert (recording.names, len(recording)) == (("level1", "level2", "pump", "setpoint"), 150)
    assert recording.values[70] == pytest.approx([5, 11, 5.79, 12], abs=0.01)
    assert recording.states == ("leak",)
    assert np.flatnonzero(recording.labels == 0).tolist() == list(range(60, 90))


def test_v1_report_works_under_config_without_its_units(reader, tmp_path):
    config = load_config(write_config(tmp_path, {"history.timezone": "UTC"}))
    report = build_report(reader, config, "day", START_S, START_S + 200, ["tanks2"])
    row = next(csv.DictReader(io.StringIO(render_kpi_csv(report).decode())))
    names = ("recorded_s", "low.seconds", "faults", "alarms", "in_control_s")
    assert [float(row[name]) for name in names] == [150, 30, 1, 1, 119]
    assert float(row["tanks.level.mean_error"]) == pytest.approx(1, abs=0.01)


def test_v1_file_is_migrated_and_compacted_when_recording_continues(state_dir, tmp_path):
    harness = build_diagnosis_harness(tmp_path, start_s=START_S + 1000)
    with closing(SyncRecorder(harness)) as recorder:
        recorder.flush(harness.run(20))
    reader = HistoryReader(state_dir)
    with reader.open_session() as session:
        assert [segment.stage for segment in session.list_segments()] == [1, 1, 0]
    check_scans(reader)
    assert [episode.suspect for episode in reader.list_episodes(state="low")] == [""]
    with closing(sqlite3.connect(state_dir / "history.db")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)
    result = replay_history(reader)
    assert (result.foreign, result.identical, result.different) == (150, 20, 0)


def test_stored_enum_values_are_stable():
    for kind, names in (
        (Mode, "MANUAL AUTO CASCADE"),
        (Control, "SHADOW RELEASED TAKEN LOST"),
        (Quality, "GOOD LATE NO_LINK CPU_STOPPED REFUSED DEVICE_BAD OVERFLOW UNDERFLOW"),
    ):
        assert [kind[name] for name in names.split()] == list(range(len(names.split())))
    later_names = ("OUT_OF_RANGE", "FROZEN", "NOT_READABLE", "STALE")
    assert [Quality[name] for name in later_names] == [8, 9, 10, 11]
    flags = ("ACTIVE", "UNACKNOWLEDGED", "SHELVED", "SUPPRESSED")
    assert [AlarmFlag[name] for name in flags] == [1, 2, 4, 8]
