import asyncio
import socket
import time
from multiprocessing.connection import Connection
from unittest.mock import Mock

import pytest

from edge_diag.publish.live_state import LiveState
from edge_diag.scan.messages import Action, Command
from edge_diag.scan.quality import Quality
from edge_diag.service.channel import ScanMessage
from edge_diag.service.scan_client import ScanClient
from tests.support.engine_harness import EngineHarness, load_tank_plant


async def test_scan_client_records_but_does_not_publish_expired_scans(tmp_path):
    engine = EngineHarness(load_tank_plant(tmp_path))
    client_end, scan_end = (Connection(end.detach()) for end in socket.socketpair())
    view, sink, updates = LiveState(engine.layout), Mock(), []
    view.add_listener(lambda events: updates.append((view.stale, view.scan.number, events)))
    with client_end, scan_end:
        client = ScanClient(client_end, view, sink)
        with pytest.raises(TimeoutError):
            await client.send_command(Command(Action.CONTROL, "tanks"))
        engine.links[0] = Quality.NO_LINK
        for scan in engine.run(3):
            scan_end.send(ScanMessage(scan, time.monotonic() - 60, []))
        scan_end.send(ScanMessage(engine.scan(), time.monotonic() + 60, []))
        scan_end.close()
        await asyncio.wait_for(client.receive_messages(), 20)
    assert [call.args[1].number for call in sink.record_scan.call_args_list] == [0, 1, 2, 3]
    assert [(is_stale, number) for is_stale, number, _ in updates] == [(False, 3), (True, 3)]
    assert len(updates[0][2]) == 1  # the link alarm, from a scan that was not published
