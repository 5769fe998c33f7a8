import sqlite3
from contextlib import closing

import pytest

from edge_diag.errors import UserError
from edge_diag.history import journal
from edge_diag.history.reader import HistoryReader
from edge_diag.replay.verification import replay_history
from edge_diag.store.audit import AuditRecord
from tests.support.history import (
    START_S,
    SyncRecorder,
    build_diagnosis_harness,
    generate_noisy_scans,
    get_history_bytes,
    take_control,
)

pytestmark = pytest.mark.slow

MB = 2**20
AUDIT = AuditRecord(START_S, "op", "web", "setpoint", "tanks", "level", "12", "14", "")


@pytest.fixture
def harness(tmp_path):
    return build_diagnosis_harness(tmp_path, {"units.tanks.count": 100, "units.tanks.stride": 8})


def record_and_measure(recorder, flush_count):
    """Flush 20 scans `flush_count` times, and return the peak size of the files in bytes."""
    sizes = []
    for _ in range(flush_count):
        recorder.flush(generate_noisy_scans(recorder.harness, 20, recorder.harness.number))
        sizes.append(get_history_bytes(recorder.state_dir))
    return max(sizes)


def test_size_cap_includes_log_and_purges_scans_before_audit_trail(harness):
    with closing(SyncRecorder(harness, max_size_mb=2)) as recorder:
        recorder.flush(take_control(harness), [AUDIT])
        assert MB < record_and_measure(recorder, 140) <= 2 * MB
    reader = HistoryReader(recorder.state_dir)
    first_scan_s = reader.read_raw("tanks1", "level1", 0, 2e9, 1).time_s[0]
    assert reader.read_trend("tanks1", START_S, START_S + 4000, 4000).time_s[0] < first_scan_s
    assert AUDIT in reader.list_audit_records()
    result = replay_history(reader)
    assert result.identical > 300 and not result.different


def test_lowered_size_cap_purges_summaries_and_shrinks_file(harness):
    with closing(SyncRecorder(harness)) as recorder:
        recorder.flush(take_control(harness), [AUDIT])
        record_and_measure(recorder, 150)
    assert get_history_bytes(recorder.state_dir) > 1.5 * MB
    with closing(SyncRecorder(harness, max_size_mb=1)) as recorder:
        recorder.flush([])
        assert record_and_measure(recorder, 40) <= MB
    reader = HistoryReader(recorder.state_dir)
    assert reader.get_time_range()[0] > START_S + 1000 and AUDIT in reader.list_audit_records()
    assert (
        reader.read_raw("tanks1", "level1", 0, 2e9, 1, True).time_s[0] == harness.last.frame.time_s
    )


def test_size_cap_holds_under_many_audit_records(tmp_path):
    with closing(
        SyncRecorder(harness := build_diagnosis_harness(tmp_path), max_size_mb=1)
    ) as recorder:
        for number in range(200):
            recorder.flush(harness.run(1), [AUDIT._replace(new=str(number))] * 100)
            assert get_history_bytes(recorder.state_dir) <= MB
    reader = HistoryReader(recorder.state_dir)
    retained_values = {record.new for record in reader.list_audit_records()}
    assert (
        "199" in retained_values
        and "0" not in retained_values
        and replay_history(reader).identical == 200
    )


def test_audit_retention_evicts_rejected_commands_before_executed_commands(tmp_path):
    rejected_record = AUDIT._replace(user="anonymous", refusal="this needs the operator role")
    with closing(
        SyncRecorder(harness := build_diagnosis_harness(tmp_path), max_size_mb=1)
    ) as recorder:
        for number in range(100):
            recorder.flush(
                harness.run(1), [AUDIT] + [rejected_record._replace(new=str(number))] * 100
            )
            assert get_history_bytes(recorder.state_dir) <= MB
    records = HistoryReader(recorder.state_dir).list_audit_records()
    assert records.count(AUDIT) == 100
    rejected_values = {record.new for record in records if record.refusal}
    assert "99" in rejected_values and "0" not in rejected_values


def test_size_cap_holds_while_other_connection_keeps_transaction_open(harness):
    with closing(SyncRecorder(harness, max_size_mb=2)) as recorder:
        recorder.flush(take_control(harness))
        with closing(sqlite3.connect(recorder.state_dir / "history.db")) as blocking_db:
            blocking_db.execute("BEGIN")
            blocking_db.execute("SELECT * FROM segments").fetchall()
            with pytest.raises(UserError, match="Close that program"):
                record_and_measure(recorder, 200)
            assert get_history_bytes(recorder.state_dir) <= 2 * MB
        assert record_and_measure(recorder, 20) <= 2 * MB


def test_age_cap_purges_expired_scans_audit_and_plants(tmp_path):
    old_harness = build_diagnosis_harness(tmp_path, {"units.tanks.description": "before"})
    with closing(SyncRecorder(old_harness)) as recorder:
        recorder.flush(old_harness.run(50), [AUDIT])
    harness = build_diagnosis_harness(tmp_path, start_s=START_S + 50)
    with closing(SyncRecorder(harness, max_age_days=500 / journal.DAY_S)) as recorder:
        for _ in range(100):
            recorder.flush(harness.run(10))
    reader = HistoryReader(recorder.state_dir)
    first_s, end_s = reader.get_time_range()
    assert 500 <= end_s - first_s <= 550 and AUDIT not in reader.list_audit_records()
    assert [episode.state for episode in reader.list_episodes()] == ["normal"]
    with reader.open_session() as session:
        assert len(session.list_layouts()) == 1
        assert session.db.execute("SELECT count(*) FROM model_texts").fetchone() == (1,)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("years", [-30, 30])
def test_age_cap_purges_nothing_when_wall_clock_is_wrong(tmp_path, restart, years):
    harness = build_diagnosis_harness(tmp_path)
    recorder = SyncRecorder(harness)
    recorder.flush(harness.run(250))
    if restart:
        recorder.close()
        recorder = SyncRecorder(harness := build_diagnosis_harness(tmp_path))
    harness.start_s += years * 365 * journal.DAY_S
    recorder.flush(harness.run(250))
    recorder.close()
    assert replay_history(HistoryReader(recorder.state_dir)).identical == 500
