import sqlite3
from contextlib import closing

import pytest

from edge_diag.history import online_backup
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

AUDIT = AuditRecord(START_S, "op", "web", "setpoint", "tanks", "level", "12", "14", "")


def dump_database(path):
    with closing(sqlite3.connect(path)) as db:
        names = ("user_version", "journal_mode", "auto_vacuum", "integrity_check")
        return [db.execute(f"PRAGMA {name}").fetchall() for name in names], list(db.iterdump())


@pytest.mark.slow
def test_copy_is_consistent_while_recording_continues_at_size_cap(tmp_path):
    harness = build_diagnosis_harness(tmp_path, {"units.tanks.count": 100, "units.tanks.stride": 8})
    path, copy = tmp_path / "state" / "history.db", tmp_path / "copy" / "history.db"
    copy.parent.mkdir()
    sizes = []

    def record_more(flush_count=1):
        for _ in range(flush_count):
            recorder.flush(generate_noisy_scans(harness, 20, harness.number), [AUDIT])
            sizes.append(get_history_bytes(recorder.state_dir))

    class SlowConnection(sqlite3.Connection):
        def execute(self, query, *arguments):
            if not self.in_transaction and "remaining_" not in query and len(sizes) < 140:
                record_more(3)
            return super().execute(query, *arguments)

    with closing(SyncRecorder(harness, max_size_mb=1)) as recorder:
        recorder.flush(take_control(harness))
        record_more(60)
        initial_start_s = HistoryReader(recorder.state_dir).get_time_range()[0]
        with closing(sqlite3.connect(path, factory=SlowConnection)) as source:
            online_backup.copy_history(source, copy)
    assert len(sizes) > 90 and max(sizes) <= 2**20
    assert (
        HistoryReader(copy.parent).get_time_range()[0] > initial_start_s
    )  # segments were purged during the copy
    assert dump_database(copy) == dump_database(path)
    result = replay_history(HistoryReader(copy.parent))
    assert not result.different and result.identical + result.expired > 20


@pytest.mark.parametrize("version", [0, 99])
def test_copy_preserves_file_of_other_format(tmp_path, version):
    with closing(sqlite3.connect(tmp_path / "history.db")) as source:
        source.executescript(f"CREATE TABLE other (x); PRAGMA user_version = {version}")
        online_backup.copy_history(source, tmp_path / "copy.db")
    assert dump_database(tmp_path / "copy.db") == dump_database(tmp_path / "history.db")
