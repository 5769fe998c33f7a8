import os
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from edge_diag.errors import UserError
from edge_diag.history import write_queue
from edge_diag.history import writer as writer_module
from edge_diag.history.reader import HistoryReader
from edge_diag.history.recorder import HistoryRecorder
from edge_diag.history.writer import HistoryWriter
from edge_diag.replay.verification import replay_history
from edge_diag.settings.history import HistorySettings
from edge_diag.store.audit import AuditRecord
from edge_diag.store.database import Database
from tests.support.history import (
    START_S,
    SyncRecorder,
    build_diagnosis_harness,
    generate_noisy_scans,
    record_history,
)
from tests.support.waiting import wait_until

AUDIT_RECORD = AuditRecord(START_S, "op", "web", "setpoint", "tanks", "level", "12", "14", "")

# Prints each scan's number 2 s after it was queued. The duration of writes is excluded, because it
# is unbounded on a loaded machine.
RECORDING_SCRIPT = """
import collections, pathlib, sys, time
from edge_diag.history import journal
from tests.support.history import *
from tests.support.waiting import wait_until
journal.MAX_SCANS = 40
changes = {"units.tanks.count": 40, "units.tanks.stride": 8}
engine = build_diagnosis_harness(pathlib.Path(sys.argv[1]), changes)
writer = HistoryWriter(engine.layout.config.service.state_dir, HistorySettings())
queued, clock_s = collections.deque(), 0.0
for scan in generate_noisy_scans(engine, 10**6):
    writer.append(engine.layout, scan)
    queued.append((clock_s, scan.number))
    while clock_s - queued[0][0] > 2:
        print(queued.popleft()[1], flush=True)
    time.sleep(0.01)
    clock_s += 0.01 * (writer._step_start_s is None)
"""

# RLIMIT_FSIZE makes writes fail as they do on a full disk.
FULL_DISK_SCRIPT = """
import pathlib, resource, signal, sys
from tests.support.history import *
from tests.support.waiting import wait_until
engine = build_diagnosis_harness(pathlib.Path(sys.argv[1]))
scans = list(generate_noisy_scans(engine, 400))
writer = HistoryWriter(engine.layout.config.service.state_dir, HistorySettings())
writer.append(engine.layout, scans[0])
wait_until(lambda: not writer.pending_count)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, limits[1]))
for scan in scans[1:]:
    writer.append(engine.layout, scan)
wait_until(lambda: "Cannot write" in (writer.error or ""))
print("error:", writer.error)
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
wait_until(lambda: not writer.error)
writer.close()
"""


@pytest.fixture
def engine(tmp_path):
    return build_diagnosis_harness(tmp_path)


@pytest.fixture
def writer(engine, tmp_path):
    with closing(HistoryWriter(tmp_path / "state", HistorySettings())) as writer:
        yield writer


def wait_until_error(writer, text):
    wait_until(lambda: text in (writer.error or ""))


@pytest.mark.slow
def test_writer_loses_at_most_2_s_when_killed(tmp_path, pytestconfig):
    command = [sys.executable, "-c", RECORDING_SCRIPT, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=pytestconfig.rootpath) as process:
        first_lines = [process.stdout.readline() for _ in range(60)]
        os.kill(process.pid, signal.SIGKILL)
        last_due_number = int([*first_lines, *process.stdout][-1])
    with closing(sqlite3.connect(tmp_path / "state" / "history.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    reader = HistoryReader(tmp_path / "state")
    result = replay_history(reader)
    assert result.identical > last_due_number and result.different == result.skipped == 0
    engine = build_diagnosis_harness(tmp_path, start_s=START_S + 10**6)
    record_history(engine, engine.run(10))
    assert replay_history(reader).identical == result.identical + 10


def test_recorder_loses_nothing_when_compaction_is_interrupted(tmp_path):
    engine = build_diagnosis_harness(tmp_path, {"units.tanks.count": 70, "units.tanks.stride": 8})
    with closing(SyncRecorder(engine)) as tape:
        tape.flush(generate_noisy_scans(engine, 120), run_maintenance=False)
        assert tape.recorder.run_maintenance_step() and tape.recorder.run_maintenance_step()
    reader = HistoryReader(tape.state_dir)
    assert replay_history(reader).identical == 120
    with closing(SyncRecorder(engine)) as tape:
        tape.flush([])
    assert replay_history(reader).identical == 120


@pytest.mark.slow
def test_writer_reports_full_disk_and_loses_nothing(tmp_path, pytestconfig):
    command = [sys.executable, "-c", FULL_DISK_SCRIPT, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert result.returncode == 0, result.stderr
    assert "error: Cannot write" in result.stdout and "free space" in result.stdout
    assert replay_history(HistoryReader(tmp_path / "state")).identical == 400


def test_writer_error_names_fix_on_sqlite_full(engine, tmp_path, monkeypatch):
    record_history(engine, engine.run(1))
    connect = Database.connect

    def connect_to_full(*args):
        db = connect(*args)
        db.execute("PRAGMA max_page_count = 1")  # SQLite raises this to the current size
        return db

    monkeypatch.setattr(Database, "connect", connect_to_full)
    with closing(HistoryWriter(tmp_path / "state", HistorySettings())) as writer:
        for scan in [engine.scan(checkpoint=True), *generate_noisy_scans(engine, 998)]:
            writer.append(engine.layout, scan)
        wait_until_error(writer, "is full. Free space")
        monkeypatch.setattr(Database, "connect", connect)
        wait_until(lambda: not writer.error)
    assert replay_history(HistoryReader(tmp_path / "state")).identical == 1000


def test_writer_drops_scans_but_no_records_when_disk_stalls(engine, writer, tmp_path, monkeypatch):
    monkeypatch.setattr(writer_module, "STALL_TIMEOUT_S", 0.05)
    monkeypatch.setattr(write_queue, "MAX_SCAN_BYTES", 100_000)
    is_responsive, write = threading.Event(), HistoryRecorder.write
    monkeypatch.setattr(
        HistoryRecorder, "write", lambda *args: is_responsive.wait() and write(*args)
    )
    for scan in engine.run(200):
        writer.append(engine.layout, scan)
    engine.set("tanks.level1", 5)
    for scan in engine.run(20):
        writer.append(engine.layout, scan)
    writer.append_audit_record(AUDIT_RECORD)
    wait_until_error(writer, "does not answer")
    assert writer.pending_count < 60

    monkeypatch.setattr(writer_module, "GAP_NOTICE_S", 0)
    is_responsive.set()
    wait_until(lambda: not writer.pending_count and not writer.error)
    for scan in [*engine.run(5), engine.scan(checkpoint=True), *engine.run(9)]:
        writer.append(engine.layout, scan)
    writer.close()
    reader = HistoryReader(tmp_path / "state")
    assert AUDIT_RECORD in reader.list_audit_records() and "history_gap" in [
        r.action for r in reader.list_audit_records()
    ]
    assert "low" in [event.alarm for event in reader.list_alarms()]
    result = replay_history(reader)
    assert (result.different, result.skipped) == (0, 5)
    assert result.lost > 150 and result.identical + result.lost == 230
    assert len(reader.read_trend("tanks", *reader.get_time_range()).gaps) == 1


def test_writer_renames_corrupt_file_and_continues(engine, tmp_path):
    state_dir = tmp_path / "state"
    (state_dir / "history.db").write_bytes(b"not a database" * 1000)
    with pytest.raises(UserError, match="backup"):
        HistoryReader(state_dir).get_time_range()
    with closing(HistoryWriter(state_dir, HistorySettings())) as writer:
        for scan in engine.run(10):
            writer.append(engine.layout, scan)
        wait_until_error(writer, "was damaged")
    (corrupt_file,) = state_dir.glob("history-damaged-*.db")
    assert corrupt_file.read_bytes().startswith(b"not a database")
    assert replay_history(HistoryReader(state_dir)).identical == 10


@pytest.mark.parametrize("pattern", ["history.db", "history.db*"])
def test_writer_recreates_deleted_file(engine, writer, tmp_path, pattern):
    writer.append(engine.layout, engine.scan())
    wait_until(lambda: not writer.pending_count)
    for file in (tmp_path / "state").glob(pattern):
        file.unlink()
    for scan in engine.run(10):
        writer.append(engine.layout, scan)
    wait_until(lambda: not writer.pending_count and not writer.error)
    assert HistoryReader(tmp_path / "state").get_time_range() == (START_S + 2, START_S + 12)


@pytest.mark.slow
def test_writer_skips_invalid_scan(engine, writer, tmp_path):
    invalid_scan = engine.scan()
    invalid_scan.result.tables[0] = invalid_scan.result.tables[0][:, :3]
    writer.append(engine.layout, invalid_scan)
    writer.append_audit_record(AUDIT_RECORD)
    wait_until(lambda: writer.error and not writer.pending_count)
    for scan in engine.run(10):
        writer.append(engine.layout, scan)
    writer.close()
    reader = HistoryReader(tmp_path / "state")
    assert (
        reader.get_time_range() == (START_S + 2, START_S + 12)
        and AUDIT_RECORD in reader.list_audit_records()
    )


def test_writer_rejects_newer_format_without_modifying_it(tmp_path):
    with closing(sqlite3.connect(tmp_path / "history.db")) as db:
        db.execute("PRAGMA user_version = 99")
    original_content = (tmp_path / "history.db").read_bytes()
    with closing(HistoryWriter(tmp_path, HistorySettings())) as writer:
        wait_until_error(writer, "newer edge-diag")
    with pytest.raises(UserError, match="newer edge-diag"):
        HistoryReader(tmp_path).get_time_range()
    assert (tmp_path / "history.db").read_bytes() == original_content


def test_writer_replaces_lone_surrogates(writer, tmp_path):
    writer.append_audit_record(AUDIT_RECORD._replace(user="half \ud800 a pair"))
    writer.close()
    assert "half ? a pair" in [
        record.user for record in HistoryReader(tmp_path / "state").list_audit_records()
    ]


@pytest.mark.slow
def test_reader_sees_contiguous_prefix_during_writes(engine, writer, tmp_path):
    reader = HistoryReader(tmp_path / "state")
    for _ in range(60):
        for scan in generate_noisy_scans(engine, 25):
            writer.append(engine.layout, scan)
        time_s = reader.read_raw("tanks", "level1", 0, 2e9, 10_000).time_s
        assert (time_s - START_S).tolist() == list(range(1, len(time_s) + 1))
    wait_until(lambda: not writer.pending_count)
    assert writer.error is None and reader.get_time_range() == (START_S + 1, START_S + 1501)
