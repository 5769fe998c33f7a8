import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_diag.backup import state_validation
from edge_diag.backup.state_validation import find_state_problems
from edge_diag.errors import UserError
from edge_diag.history.label_archive import get_archive_database
from edge_diag.history.reader import HistoryReader
from edge_diag.history.writer import HistoryWriter
from edge_diag.security.accounts import Accounts
from edge_diag.security.certificates import load_or_create_identity
from edge_diag.security.roles import Role
from edge_diag.service.config_loader import load_plant, load_validated_config
from edge_diag.settings.history import HistorySettings
from edge_diag.store.labels import LabelStore
from tests.support.history import build_diagnosis_harness, record_history
from tests.support.waiting import wait_until

DATABASES = ["history.db", "models.db", "labels.db", "labelled_scans.db"]
OTHER_FILES = ["operator.json", "accounts/accounts.json", "certificates/own.pem"]
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
}


@pytest.fixture(scope="module")
def source_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    harness = build_diagnosis_harness(directory)
    state_dir = record_history(harness, harness.run(20))
    LabelStore(state_dir).add("tanks", 1, 2, "leak")
    get_archive_database(state_dir).connect().close()
    Accounts(state_dir).add("anna", Role.ENGINEER, "long enough")
    load_or_create_identity(state_dir)
    (state_dir / "operator.json").write_text('{"units": {}}')
    return directory


@pytest.fixture
def state_dir(source_directory, tmp_path):
    return shutil.copytree(source_directory, tmp_path / "plant") / "state"


def test_state_check_accepts_intact_and_missing_state(state_dir, tmp_path):
    assert find_state_problems(state_dir) == find_state_problems(tmp_path / "missing") == []
    assert not (tmp_path / "missing").exists()


@pytest.mark.slow
@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", DATABASES + OTHER_FILES)
def test_state_check_reports_corrupt_file_without_changing_it(state_dir, name, corruption):
    path = state_dir / name
    path.write_bytes(content := CORRUPTIONS[corruption](path.read_bytes()))
    (problem,) = find_state_problems(state_dir)
    assert str(path) in problem and "Restore it" in problem
    assert path.read_bytes() == content


@pytest.mark.parametrize("max_bytes", [0, 2**30], ids=["large", "small"])
def test_state_check_reports_zeroed_pages_after_header(state_dir, monkeypatch, max_bytes):
    monkeypatch.setattr(state_validation, "MAX_FULLY_CHECKED_BYTES", max_bytes)
    with (state_dir / "history.db").open("r+b") as file:
        file.seek(-8 * 4096, 2)
        file.write(bytes(8 * 4096))
    (problem,) = find_state_problems(state_dir)
    assert "history.db" in problem


@pytest.mark.parametrize("sql", ["", "CREATE TABLE other (x)"], ids=["empty", "foreign"])
def test_service_start_rejects_models_db_without_tables(state_dir, sql):
    (state_dir / "models.db").unlink()
    with closing(sqlite3.connect(state_dir / "models.db")) as db:
        db.execute(sql)
    with pytest.raises(UserError, match=r"models\.db.*Restore it"):
        load_plant(load_validated_config(state_dir.parent / "edge-diag.toml"))


def test_writer_reports_empty_history_and_preserves_its_log(state_dir):
    (state_dir / "history.db").write_bytes(b"")
    (state_dir / "history.db-wal").write_bytes(b"transactions")
    with pytest.raises(UserError, match="is empty"):
        HistoryReader(state_dir).get_time_range()
    with closing(HistoryWriter(state_dir, HistorySettings())) as writer:
        wait_until(lambda: any(state_dir.glob("history-damaged-*.db")) and not writer.pending_count)
        assert writer.error
    (log_path,) = state_dir.glob("history-damaged-*.db-wal")
    assert log_path.read_bytes() == b"transactions"
    assert "history_gap" in [
        entry.action for entry in HistoryReader(state_dir).list_audit_records()
    ]


@pytest.mark.parametrize("name", DATABASES)
def test_backup_rejects_empty_database(state_dir, tmp_path, run_cli, name):
    (state_dir / name).write_bytes(b"")
    config_path = state_dir.parent / "edge-diag.toml"
    result = run_cli("backup", config_path, "-o", tmp_path / "backup.zip", exit_code=1)
    assert f"{name}: the file is empty" in result.output


@pytest.mark.parametrize("name", DATABASES + OTHER_FILES)
def test_check_command_fails_for_empty_state_file(state_dir, run_cli, name):
    config_path = state_dir.parent / "edge-diag.toml"
    run_cli("check", config_path)
    (state_dir / name).write_bytes(b"")
    assert name in run_cli("check", config_path, exit_code=1).output
