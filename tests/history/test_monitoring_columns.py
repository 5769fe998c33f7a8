import math

import numpy as np
import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.replay.verification import replay_history
from edge_diag.scan.quality import Quality
from tests.history.monitoring_model import BAND, EXPECTED_LEVELS, MonitoringModel
from tests.support.history import (
    START_S,
    build_diagnosis_harness,
    generate_noisy_scans,
    record_history,
)

ALL_TIME = (-math.inf, math.inf)


@pytest.fixture
def harness(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_diag.scan.layout.parse_model", lambda text: MonitoringModel())
    return build_diagnosis_harness(tmp_path)


@pytest.fixture
def scans(harness):
    """A fault from 61 s to 151 s: level2 deviates first, and level1 most, from 91 s to 121 s."""
    scans = list(generate_noisy_scans(harness, 60))
    for level1, level2 in ((20, 14), (40, 14), (20, 14), (20, 11)):
        harness.set("tanks.level1", level1)
        harness.set("tanks.level2", level2)
        scans += harness.run(30)
    return scans


def read_published(scans, column):
    return np.array([scan.result.tables[0][0, column] for scan in scans])


def test_raw_returns_monitoring_columns_within_stored_precision(harness, scans):
    reader, template = HistoryReader(record_history(harness, scans)), harness.layout.templates[0]
    for name, column, tolerance in (
        ("diagnosis.anomaly_score", template.anomaly_score, {"rel": 0.001}),
        ("diagnosis.extrapolating", template.extrapolating, {"abs": 0}),
        ("level1.expected", template.expected["level1"], {"abs": BAND / 64}),
        ("level2.expected", template.expected["level2"], {"abs": BAND / 64}),
        ("level1.band", template.band["level1"], {"rel": 0.008}),
        ("level2.contribution", template.contribution["level2"], {"abs": 1 / 256}),
    ):
        values = reader.read_raw("tanks", name, *ALL_TIME, 1000).values
        assert np.isfinite(values[5:]).all(), name
        assert values == pytest.approx(read_published(scans, column), nan_ok=True, **tolerance)
    texts = reader.read_raw("tanks", "diagnosis.suspect", *ALL_TIME, 1000).texts
    assert texts == [""] * 60 + ["level2"] * 30 + ["level1"] * 30 + ["level2"] * 30 + [""] * 30


@pytest.mark.parametrize("bucket_count", [1, 180], ids=["summaries", "scans"])
def test_trend_returns_monitoring_columns(harness, scans, bucket_count):
    reader = HistoryReader(record_history(harness, scans))
    trend = reader.read_trend("tanks", START_S + 1, START_S + 181, bucket_count)
    assert np.nanmax(trend.high["diagnosis.anomaly_score"]) == pytest.approx(20 / BAND, rel=0.01)
    assert np.nanmin(trend.low["level1.expected"]) == pytest.approx(EXPECTED_LEVELS[1], abs=0.02)
    assert trend.texts["diagnosis.suspect"][bucket_count * 100 // 180] in ("level1", "level2")
    assert len(trend.texts["diagnosis.suspect"]) == len(trend.time_s)


def test_episode_stores_peak_score_with_its_suspect_and_explanation(harness, scans):
    reader = HistoryReader(record_history(harness, scans))
    *_, before, fault, after = reader.list_episodes()
    assert (fault.start_s - START_S, fault.end_s - START_S) == (61, 151)
    assert (fault.suspect, fault.explanation) == ("level1", "score 16")
    assert fault.peak_score == pytest.approx(20 / BAND, rel=0.01)
    assert before.suspect == after.suspect == ""
    assert after.peak_score < 0.1 and before.peak_score < 1


def test_replay_reports_monitoring_difference_by_column_name(harness, scans):
    template = harness.layout.templates[0]
    scans[30].result.tables[0][0, template.expected["level1"]] += 1
    scans[40].result.tables[0][0, template.anomaly_score] *= 1 + 1e-12  # below stored precision
    result = replay_history(HistoryReader(record_history(harness, scans)))
    assert (result.identical, result.different) == (178, 2)
    assert [difference.column for difference in result.differences] == ["level1.expected", ""]


@pytest.mark.parametrize("bucket_count", [1, 5], ids=["summaries", "scans"])
def test_trend_quality_ranks_bad_above_uncertain(harness, bucket_count):
    scans, column = harness.run(20), harness.layout.templates[0].diagnosis_quality
    for scan in scans:
        scan.result.tables[0][0, column] = Quality.INCOMPLETE
    scans[10].result.tables[0][0, column] = Quality.NO_LINK
    trend = HistoryReader(record_history(harness, scans)).read_trend(
        "tanks", START_S, START_S + 200, bucket_count
    )
    assert trend.quality["diagnosis.anomaly_score"].tolist() == [Quality.NO_LINK]
