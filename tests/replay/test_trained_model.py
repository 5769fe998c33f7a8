"""History and replay with a trained model, which warms up and tolerates missing signals."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.learning.training import run_training
from edge_diag.recordings.reader import read_recording
from edge_diag.replay.model_comparison import compare_model
from edge_diag.replay.verification import replay_history
from edge_diag.scan.quality import Quality
from tests.support.history import build_diagnosis_harness, record_history

pytestmark = pytest.mark.slow

RECORDING_PATH = Path(__file__).parents[1] / "formats" / "samples" / "tanks.csv.gz"
SIGNALS = ("level1", "level2")


def test_comparison_and_replay_match_live_diagnosis_for_every_quality(tmp_path):
    recording = read_recording(RECORDING_PATH).select_rows(slice(1200))
    values = recording.select(SIGNALS)
    model, _ = run_training([replace(recording, names=SIGNALS, values=values)])
    harness = build_diagnosis_harness(
        tmp_path, {"units.tanks.sensitivity": 2.0}, model=model.to_json()
    )
    scans = []
    for index, (level1, level2) in enumerate(values[:400]):
        harness.set("tanks.level1", level1 + 10 * (index >= 300))
        harness.set("tanks.level2", 99 if 150 <= index < 160 else level2)  # out of range
        harness.links[:] = {100: Quality.LATE, 200: Quality.NO_LINK}.get(index, Quality.GOOD)
        scans.append(harness.scan())
    reader = HistoryReader(record_history(harness, scans))

    scores = reader.read_raw("tanks", "diagnosis.anomaly_score", 0, 2e9, 1000)
    assert {Quality.WARMING_UP, Quality.LATE, Quality.INCOMPLETE} <= set(scores.quality)
    assert np.isfinite(scores.values[scores.quality == Quality.INCOMPLETE]).all()
    fault = reader.list_episodes(state="unknown")[-1]
    assert fault.suspect in SIGNALS and fault.peak_score == np.nanmax(scores.values[300:]) > 1
    assert replay_history(reader).identical == 400

    chunks = []
    comparison = compare_model(reader, model, ["tanks"], sink=chunks.append)
    assert all((chunk.state == chunk.recorded).all() for chunk in chunks)
    warm_up_count = (scores.quality == Quality.WARMING_UP).sum()
    assert comparison.agreed_s == comparison.total_s == 400 - warm_up_count
