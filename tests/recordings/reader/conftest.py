import pytest

from edge_diag.recordings.reader import read_recording
from edge_diag.recordings.recording import ReadOptions


@pytest.fixture
def read_text(tmp_path):
    """Return a function that reads text, lines or bytes as a file, with `ReadOptions` keywords."""

    def read_text(content, **options):
        if not isinstance(content, str | bytes):
            content = "".join(f"{line}\n" for line in content)
        path = tmp_path / "export.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_recording(path, ReadOptions(**options))

    return read_text


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a file of a few hundred rows span many blocks."""
    monkeypatch.setattr("edge_diag.recordings.reader.csv_table._BLOCK_CHARACTERS", 600)
    monkeypatch.setattr("edge_diag.recordings.reader.csv_table._BLOCK_CHARACTERS_PER_COLUMN", 0)
