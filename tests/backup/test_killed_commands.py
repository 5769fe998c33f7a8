import signal
import subprocess
import sys

import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.security.certificates import load_or_create_identity
from edge_diag.service.config_loader import load_validated_config
from tests.support.history import build_diagnosis_harness, record_history

pytestmark = pytest.mark.slow

# Runs a command, and kills it just before it renames or archives a path that ends with argv[1].
SCRIPT = """
import os, pathlib, signal, sys, zipfile
from edge_diag.cli.main import main

def kill_before(function):
    def call(*arguments):
        if str(arguments[1]).endswith(sys.argv[1]):
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments)
    return call

pathlib.Path.rename = kill_before(pathlib.Path.rename)
zipfile.ZipFile.writestr = kill_before(zipfile.ZipFile.writestr)
main(sys.argv[2:])
"""


def run_until_killed(path_suffix, *arguments):
    command = [sys.executable, "-c", SCRIPT, path_suffix, *arguments]
    assert subprocess.run(command).returncode == -signal.SIGKILL


def find_private_keys(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return [path for path in files if b"PRIVATE KEY" in path.read_bytes()]


@pytest.fixture
def config_path(tmp_path):
    """A config whose state is outside its directory, where a restore would not choose to put it."""
    (tmp_path / "plant").mkdir()
    harness = build_diagnosis_harness(
        tmp_path / "plant", {"service.state_dir": str(tmp_path / "disk")}
    )
    load_or_create_identity(record_history(harness, harness.run(20)))
    return tmp_path / "plant" / "edge-diag.toml"


@pytest.mark.parametrize("path_suffix", ["history.db-wal", "plant/edge-diag.toml"])
def test_restore_resumes_in_same_state_dir_after_kill(config_path, tmp_path, run_cli, path_suffix):
    state_dir, backup_path = tmp_path / "disk", tmp_path / "backup.zip"
    run_cli("backup", config_path, "-o", backup_path)
    (state_dir / "history.db-wal").write_text("the log of the replaced history")
    run_until_killed(path_suffix, "restore", config_path, backup_path)
    assert not config_path.exists()

    output = run_cli("restore", config_path, backup_path).output
    assert load_validated_config(config_path).service.state_dir == state_dir
    assert len(HistoryReader(state_dir).read_recording("tanks")) == 20
    (log_path,) = state_dir.glob("before-restore-*/history.db-wal")
    assert log_path.with_name("history.db").exists() and str(log_path.parent) in output
    assert not [*tmp_path.rglob("*.tmp"), *tmp_path.rglob("*.restore-incomplete")]
    assert {path.parent.name for path in find_private_keys(tmp_path)} == {"certificates"}


def test_backup_leaves_no_private_key_after_kill(config_path, tmp_path, run_cli):
    (output_directory := tmp_path / "backups").mkdir()
    run_until_killed("backup.json", "backup", config_path, "-o", output_directory)
    assert {path.name for path in output_directory.rglob("*") if path.is_file()} <= {"copy.db"}
    run_cli("backup", config_path, "-o", output_directory)
    assert [path.suffix for path in output_directory.iterdir()] == [".zip"]
