import re
from contextlib import closing

import numpy as np
import pytest

from edge_diag.diagnosis.loader import parse_model
from edge_diag.errors import UserError
from edge_diag.history import journal
from edge_diag.history.reader import HistoryReader
from edge_diag.replay.model_comparison import compare_model
from edge_diag.replay.verification import replay_history
from edge_diag.scan.engine import Engine
from edge_diag.scan.messages import Action, Command
from edge_diag.scan.quality import Quality
from edge_diag.service.config_loader import load_plant
from tests.support.history import (
    START_S,
    SyncRecorder,
    build_diagnosis_harness,
    build_level_model,
    generate_noisy_scans,
    record_history,
    take_control,
)

TWO_TEMPLATES = {
    "units.tanks.count": 35,
    "units.tanks.stride": 8,
    "units.air.signals.flow": {"address": "DB1.DBD0"},
}


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    monkeypatch.setattr(journal, "MAX_SCANS", 64)


def run_mixed_scenario(harness, unit="tanks"):
    """Commands, jitter, a fault, late values, a refused write, a lost link and a stepped clock."""
    scans = [*take_control(harness), *generate_noisy_scans(harness, 70)]
    scans.append(harness.scan(Command(Action.SETPOINT, unit, "level", 0.1 + 12.2), dt=1.0123456789))
    scans.append(harness.scan(Command(Action.WRITE, unit, "leak1", 1.0), dt=0.99))
    harness.set(f"{unit}.level1", 5)
    scans += generate_noisy_scans(harness, 40)
    scans.append(harness.scan(Command(Action.ACKNOWLEDGE, unit, "low"), checkpoint=True))
    for link in (Quality.LATE, Quality.GOOD, Quality.NO_LINK, Quality.GOOD):
        harness.links[:] = link
        scans += harness.run(2 if link == Quality.LATE else 20)
    harness.start_s -= 1000
    harness.history_failed, harness.refused[harness.index[f"{unit}.pump"]] = True, 1
    return [*scans, *generate_noisy_scans(harness, 30)]


def test_replay_reproduces_every_table_and_write(tmp_path):
    harness = build_diagnosis_harness(tmp_path, TWO_TEMPLATES)
    harness.raw[harness.index["air.flow"]] = np.float32(0.1)
    scans, results = run_mixed_scenario(harness, "tanks34"), []
    reader = HistoryReader(record_history(harness, scans))
    result = replay_history(
        reader, sink=lambda time_s, layout, scan_result, _: results.append(scan_result)
    )
    assert (result.identical, result.different, result.commands) == (len(scans), 0, 38)
    for scan, replayed in zip(scans, results, strict=True):
        for table, expected in zip(replayed.tables, scan.result.tables, strict=True):
            assert table.tobytes() == expected.tobytes()
        assert replayed.writes.tobytes() == scan.result.writes.tobytes()


@pytest.mark.parametrize("span", [(3, 20), (70, 100), (116, 130), (140, 170), (-815, -800)])
def test_replay_starts_range_from_preceding_checkpoint(tmp_path, span):
    harness = build_diagnosis_harness(tmp_path)
    scans = run_mixed_scenario(harness)
    result = replay_history(
        HistoryReader(record_history(harness, scans)), START_S + span[0], START_S + span[1]
    )
    expected_count = sum(span[0] <= scan.frame.time_s - START_S < span[1] for scan in scans)
    assert (result.identical, result.different, result.skipped) == (
        expected_count,
        0,
        0,
    ) and expected_count


def test_replay_uses_recorded_model_of_each_segment(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    with closing(SyncRecorder(harness)) as recorder:
        recorder.flush([*take_control(harness), *harness.run(96)])
        for model in (build_level_model("dry", below=30), build_level_model()):
            (tmp_path / "model.toml").write_text(model)
            harness.engine, old_engine = Engine(load_plant(harness.layout.config)), harness.engine
            harness.engine.adopt_state(old_engine)
            recorder.flush([harness.scan(checkpoint=True), *harness.run(49)])
    (tmp_path / "model.toml").unlink()
    result = replay_history(HistoryReader(recorder.state_dir))
    assert (result.identical, result.different) == (200, 0)


def test_replay_continues_after_segment_of_other_engine_version(tmp_path, monkeypatch):
    for start_s, count in ((START_S, 100), (START_S + 200, 30)):
        monkeypatch.setattr("edge_diag.scan.engine.CHECKPOINT_VERSION", count)
        harness = build_diagnosis_harness(tmp_path, start_s=start_s)
        reader = HistoryReader(record_history(harness, harness.run(count)))
    result = replay_history(reader)
    assert (result.foreign, result.identical, result.skipped) == (100, 30, 0)


def test_replay_reports_time_and_column_of_difference(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    scans, template = run_mixed_scenario(harness), harness.layout.templates[0]
    output = scans[30].result.tables[0][0, template.output[0]]
    scans[30].result.tables[0][0, template.output[0]] = np.nextafter(output, 99)
    scans[40].result.tables[0][0, template.alarm_flags[0]] = 1
    result = replay_history(HistoryReader(record_history(harness, scans)))
    assert result.different == 2
    assert [difference[:3] for difference in result.differences] == [
        (START_S + 31, "tanks", "level.output"),
        (START_S + 41, "", ""),
    ]


def test_comparison_with_recorded_model_agrees_completely(tmp_path):
    harness = build_diagnosis_harness(tmp_path, TWO_TEMPLATES)
    reader = HistoryReader(record_history(harness, run_mixed_scenario(harness, "tanks34")))
    comparison = compare_model(
        reader, parse_model(build_level_model()), ["tanks2", "tanks33", "tanks34"]
    )
    assert set(comparison.sum_by_state_pair()) == {("", ""), ("normal", "normal"), ("low", "low")}
    assert comparison.agreed_s == comparison.total_s == pytest.approx(3 * 209, abs=0.1)


def test_comparison_scores_model_against_labels(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    scans = harness.run(100)
    harness.set("tanks.level1", 10)
    reader = HistoryReader(record_history(harness, scans + harness.run(50)))
    reader.labels.add("tanks", START_S + 81, START_S + 101, "Normal")
    reader.labels.add("tanks", START_S + 101, START_S + 131, "leak")
    comparison = compare_model(
        reader, parse_model(build_level_model("leak", 15)), ["tanks"], START_S + 51
    )
    assert comparison.sum_by_state_pair() == {("normal", "normal"): 50, ("normal", "leak"): 50}
    assert (comparison.labelled_s, comparison.compute_correct_s()) == (50, (20, 50))
    with pytest.raises(UserError, match="flow"):
        compare_model(reader, parse_model(build_level_model(signal="flow")), ["tanks"])


def test_replay_command_fails_and_names_complete_range_after_skipped_scans(tmp_path, run_cli):
    harness = build_diagnosis_harness(tmp_path, {"history.timezone": "UTC"})
    scans = [*harness.run(100), harness.scan(checkpoint=True), *harness.run(9)]
    record_history(harness, scans[:10] + scans[15:])
    config_path = tmp_path / "edge-diag.toml"
    output = run_cli("replay", config_path, exit_code=1).output
    assert "Replayed 20 scans" in output and "90 more could not be verified" in output
    assert "85 scans were skipped" in output and "5 scans ran but were not recorded" in output
    start_text = re.search(r"--from (\S+)\.", output)[1]
    output = run_cli("replay", config_path, "--from", start_text).output
    assert "Replayed 10 scans (commands: 0): all are identical" in output


@pytest.mark.slow
def test_replay_counts_purged_scans_as_skipped_only_in_explicit_range(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    with closing(SyncRecorder(harness, max_age_days=400 / journal.DAY_S)) as recorder:
        for _ in range(70):
            recorder.flush(generate_noisy_scans(harness, 10))
    reader = HistoryReader(recorder.state_dir)
    result = replay_history(reader)
    assert (result.identical, result.unverified_count) == (100, 0) and result.expired > 250
    assert replay_history(reader, START_S).skipped == result.expired
