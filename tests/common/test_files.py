import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from edge_diag.common import temporary_files
from edge_diag.common.files import atomic_write, write_text
from edge_diag.common.temporary_files import make_temporary_directory

KILLED_WRITER_SCRIPT = """
import os, pathlib, signal, sys
from edge_diag.common import files, temporary_files
directory, kind = pathlib.Path(sys.argv[1]), sys.argv[2]
if kind == "directory":
    with temporary_files.make_temporary_directory(directory) as path:
        (path / "own.pem").write_bytes(b"PRIVATE KEY")
        os.kill(os.getpid(), signal.SIGKILL)
if kind == "named":
    temporary_files._open_unnamed = lambda *_: None
with files.atomic_write(directory / "own.pem") as file:
    file.write(b"PRIVATE KEY")
    file.flush()
    os.kill(os.getpid(), signal.SIGKILL)
"""


def run_killed_writer(directory, kind):
    command = [sys.executable, "-c", KILLED_WRITER_SCRIPT, directory, kind]
    assert subprocess.run(command).returncode == -9


@pytest.mark.slow
def test_atomic_write_leaves_no_file_when_killed(tmp_path):
    run_killed_writer(tmp_path, "unnamed")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["named", "directory"])
def test_atomic_write_removes_temporaries_of_killed_process(tmp_path, kind):
    run_killed_writer(tmp_path, kind)
    assert len(list(tmp_path.iterdir())) == 1
    write_text(tmp_path / "other.txt", "text")
    assert [path.name for path in tmp_path.iterdir()] == ["other.txt"]


def test_atomic_write_keeps_temporaries_in_use_and_unrelated_files(tmp_path, monkeypatch):
    monkeypatch.setattr(temporary_files, "_open_unnamed", lambda *_: None)
    (tmp_path / ".notes.tmp").touch()
    with make_temporary_directory(tmp_path) as directory, atomic_write(tmp_path / "a") as file:
        write_text(tmp_path / "b", "second")
        file.write(b"first")
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.tmp", "a", "b"]
    assert (tmp_path / "a").read_bytes() == b"first"


def test_atomic_write_syncs_file_before_rename_and_directory_after(tmp_path, monkeypatch):
    path, calls = tmp_path / "operator.json", []

    def record_fsync(fd):
        is_directory = Path(f"/proc/self/fd/{fd}").is_dir()
        calls.append(("directory" if is_directory else os.fstat(fd).st_size, path.exists()))

    monkeypatch.setattr(os, "fsync", record_fsync)
    write_text(path, "{}")
    assert calls == [(2, False), ("directory", True)]
