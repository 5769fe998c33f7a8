import pytest

from edge_diag.history import journal, writer


@pytest.fixture(autouse=True)
def short_segments(monkeypatch):
    """Make a few hundred scans span both compacted segments and the journal."""
    monkeypatch.setattr(journal, "MAX_SCANS", 100)
    monkeypatch.setattr(writer, "FLUSH_INTERVAL_S", 0.02)


@pytest.fixture(autouse=True)
def long_writer_timeouts(monkeypatch):
    """Keep a loaded machine from being reported as a stalled disk."""
    monkeypatch.setattr(writer, "STALL_TIMEOUT_S", 120)
    monkeypatch.setattr(writer, "CLOSE_TIMEOUT_S", 120)
