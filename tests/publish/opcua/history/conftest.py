from datetime import UTC, datetime

import pytest

from edge_diag.history.writer import HistoryWriter
from edge_diag.publish.opcua.history import events as history_events
from edge_diag.publish.opcua.history import processed as history_processed
from edge_diag.publish.opcua.history import service
from edge_diag.scan.quality import Quality
from tests.support.opcua import (
    ALLOW_ANONYMOUS,
    make_level_model,
    start_server,
)


@pytest.fixture
async def recorded_client(tmp_path):
    """A client and 35 scan times. The level falls from 30 to 1, then the link is down."""
    async with (
        start_server(tmp_path, ALLOW_ANONYMOUS, make_level_model()) as server,
        await server.make_client() as client,
    ):
        server.plant.start_s = datetime.now(UTC).timestamp() - 100.0000004
        writer = HistoryWriter(server.state_dir, server.view.layout.config.history)
        server.run_scans()  # no value is good until the PLC's counter has moved
        times = []
        for level in range(30, -5, -1):
            server.plant.set("tanks.level1", max(level, 1))
            server.plant.links[:] = Quality.GOOD if level > 0 else Quality.NO_LINK
            writer.append(server.plant.layout, server.run_scans())
            times.append(datetime.fromtimestamp(server.plant.last.frame.time_s, UTC))
        writer.close()
        yield client, times


@pytest.fixture(params=["single page", "past deadline"])
def paging_mode(request, monkeypatch):
    if request.param == "past deadline":
        monkeypatch.setattr(service, "TIME_LIMIT_S", -1)
        monkeypatch.setattr(history_processed, "SCANS_PER_QUERY", 3)
        monkeypatch.setattr(history_events, "ROWS_PER_QUERY", 2)
