"""`backup` and `history` on a state directory that cannot be written, as after a disk error."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.store.labels import Label, LabelStore
from tests.support.history import SyncRecorder, build_diagnosis_harness
from tests.support.read_only import make_read_only, run_without_write_override

pytestmark = pytest.mark.slow

SCRIPT = """
import os, sys
from edge_diag.cli.main import main
os.chdir(sys.argv[1])
assert not os.access("state", os.W_OK) and not os.access("state/history.db", os.W_OK)
for line in ("history info", "history export -o out.csv", "history labels", "backup -o out.zip"):
    main([*line.split(), "edge-diag.toml"], standalone_mode=False)
"""


@pytest.mark.parametrize("shutdown", ["clean", "killed", "killed, no log index"])
def test_history_and_backup_read_all_data_from_read_only_directory(tmp_path, run_cli, shutdown):
    (source := tmp_path / "source").mkdir()
    harness, directory = build_diagnosis_harness(source), tmp_path / "plant"
    LabelStore(source / "state").add("tanks", 1, 2, "leak")
    with (
        closing(SyncRecorder(harness)) as recorder,
        closing(sqlite3.connect(source / "state" / "labels.db")) as labels_db,
    ):
        recorder.flush(harness.run(30))
        labels_db.execute("PRAGMA cache_size = 1")  # uncommitted pages spill into the file
        rows = [("tanks", start_s, start_s + 1, "uncommitted") for start_s in range(10, 5000)]
        labels_db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)
        if shutdown != "clean":  # a copy of open files is what a kill leaves
            shutil.copytree(source, directory)
            assert (directory / "state" / "history.db-wal").stat().st_size
            assert (directory / "state" / "labels.db-journal").stat().st_size
    if shutdown == "clean":
        shutil.copytree(source, directory)
    if shutdown == "killed, no log index":
        (directory / "state" / "history.db-shm").unlink()

    with make_read_only(directory / "state"):
        process = run_without_write_override(SCRIPT, directory)
    assert process.returncode == 0, process.stderr
    assert "Wrote 30 rows" in process.stderr
    assert "leak" in process.stdout and "uncommitted" not in process.stdout
    run_cli("restore", tmp_path / "new" / "edge-diag.toml", directory / "out.zip")
    reader = HistoryReader(tmp_path / "new" / "state")
    assert len(reader.read_recording("tanks")) == 30
    assert reader.labels.list() == [Label("tanks", 1, 2, "leak")]
