import pytest

from edge_diag.publish.opcua import sessions
from tests.support.opcua import ALLOW_ANONYMOUS, ENABLE_CONTROL, make_level_model, start_server


@pytest.fixture
async def server(tmp_path):
    """A server that is in control, diagnoses `normal` and allows anonymous readers."""
    async with start_server(
        tmp_path, ALLOW_ANONYMOUS | ENABLE_CONTROL, make_level_model()
    ) as server:
        server.run_scans(count=5)
        yield server


@pytest.fixture
async def client(server):
    async with await server.make_client() as client:
        yield client


@pytest.fixture
async def operator(server):
    async with await server.make_secure_client() as client:
        yield client


@pytest.fixture
async def default_server(tmp_path, monkeypatch):
    """A server with the default security settings."""
    monkeypatch.setattr(sessions, "CHECK_INTERVAL_S", 0.02)
    async with start_server(tmp_path) as server:
        server.run_scans()
        yield server
