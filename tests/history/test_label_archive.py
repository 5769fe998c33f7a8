from contextlib import closing

import numpy as np
import pytest

from edge_diag.diagnosis.loader import parse_model
from edge_diag.errors import UserError
from edge_diag.history import journal, label_archive, retention
from edge_diag.history.reader import HistoryReader
from edge_diag.replay.model_comparison import compare_model
from tests.support.history import (
    START_S,
    SyncRecorder,
    build_diagnosis_harness,
    build_level_model,
    generate_noisy_scans,
)

pytestmark = pytest.mark.slow

LABEL_RANGE = (START_S + 201, START_S + 301)
CONTEXT_S = 100
LIMITS = {"size": {"max_size_mb": 1}, "age": {"max_age_days": 1600 / journal.DAY_S}}


@pytest.fixture(autouse=True)
def short_context(monkeypatch):
    monkeypatch.setattr(label_archive, "CONTEXT_S", CONTEXT_S)


@pytest.fixture
def harness(tmp_path):
    changes = {"units.tanks.count": 100, "units.tanks.stride": 8, "history.max_size_mb": 1}
    return build_diagnosis_harness(tmp_path, changes)


@pytest.fixture
def reader(harness):
    return HistoryReader(harness.layout.config.service.state_dir)


def record_scans(recorder, scan_count):
    for _ in range(scan_count // 50):
        recorder.flush(generate_noisy_scans(recorder.harness, 50, recorder.harness.number + 1))


def get_first_scan_time(reader):
    return reader.read_raw("tanks7", "level1", 0, 2e9, 1).time_s[0]


@pytest.mark.parametrize("limit", LIMITS)
def test_retention_keeps_labelled_scans_with_context(harness, reader, limit):
    context_range = (LABEL_RANGE[0] - CONTEXT_S, LABEL_RANGE[1] + CONTEXT_S)
    with closing(SyncRecorder(harness, **LIMITS[limit])) as recorder:
        record_scans(recorder, 450)
        reader.labels.add("tanks7", *LABEL_RANGE, "leak")
        expected = reader.read_recording("tanks7", *context_range)
        record_scans(recorder, 1900)
    assert get_first_scan_time(reader) > context_range[1]
    actual = reader.read_recording("tanks7", *context_range)
    assert len(actual) == reader.count_scans("tanks7", *context_range) == 300
    for field in ("time_s", "values", "labels"):
        np.testing.assert_array_equal(getattr(actual, field), getattr(expected, field))
    assert reader.read_scan_times("tanks7", *context_range).tolist() == expected.time_s.tolist()

    whole_history = reader.read_recording("tanks7")
    assert (np.diff(whole_history.time_s) > 0).all() and not whole_history.notes
    assert (whole_history.labels == 0).sum() == 100
    with pytest.raises(UserError, match="no scans of tanks8"):
        reader.read_recording("tanks8", *context_range)
    comparison = compare_model(
        reader, parse_model(build_level_model()), ["tanks7", "tanks8"], *context_range
    )
    assert (comparison.labelled_s, comparison.total_s) == (100, 300)


def test_recording_has_no_duplicates_after_crash_between_archive_and_purge(
    harness, reader, monkeypatch
):
    def archive_then_crash(*arguments):
        label_archive.archive_labelled_scans(*arguments)
        raise KeyboardInterrupt

    reader.labels.add("tanks7", START_S, START_S + 50, "leak")
    with monkeypatch.context() as patch, closing(SyncRecorder(harness, max_size_mb=1)) as recorder:
        patch.setattr(retention, "archive_labelled_scans", archive_then_crash)
        with pytest.raises(KeyboardInterrupt):
            record_scans(recorder, 2000)
    assert len(reader.read_recording("tanks7", START_S, START_S + 50)) == 49
    with closing(SyncRecorder(harness, max_size_mb=1)) as recorder:
        record_scans(recorder, 200)
    assert get_first_scan_time(reader) > START_S + 1
    assert len(reader.read_recording("tanks7", START_S, START_S + 50)) == 49


def test_label_budget_rejects_only_labels_that_need_more_space(harness, reader):
    with closing(SyncRecorder(harness)) as recorder:
        record_scans(recorder, 1000)
    with pytest.raises(UserError, match=r"budget is 0\.2 MB.*max_size_mb"):
        reader.labels.add("tanks1", START_S, START_S + 10**6, "normal")  # mostly in the future
    assert reader.labels.list() == []
    with pytest.raises(UserError, match="budget"):
        for number in range(1, 101):
            reader.labels.add(f"tanks{number}", START_S, START_S + 1000, "normal")
    assert 5 < len(reader.labels.list()) < 100
    reader.labels.add("tanks1", *LABEL_RANGE, "leak")
    reader.labels.remove("tanks2", START_S, START_S + 1000)
    reader.labels.remove("tanks3", START_S, START_S + 1000)
    reader.labels.add("tanks100", START_S, START_S + 1000, "normal")


def test_archive_deletes_unlabelled_scans_only_over_budget(harness, reader, monkeypatch):
    with closing(SyncRecorder(harness, max_size_mb=1)) as recorder:
        reader.labels.add("tanks7", *LABEL_RANGE, "leak")
        reader.labels.add("tanks8", START_S, START_S + 3000, "normal")
        record_scans(recorder, 1800)
        assert get_first_scan_time(reader) > LABEL_RANGE[1]
        reader.labels.remove("tanks7", *LABEL_RANGE)
        record_scans(recorder, 200)
        assert reader.count_scans("tanks7", *LABEL_RANGE) == 100
        monkeypatch.setattr(label_archive, "BUDGET_FRACTION", 0)
        record_scans(recorder, 200)
    assert reader.count_scans("tanks7", *LABEL_RANGE) == 0
    assert len(reader.read_recording("tanks8")) == 2200
