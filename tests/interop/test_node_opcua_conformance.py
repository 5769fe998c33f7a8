"""Behaviour that the specification requires, as node-opcua observes it."""

import asyncio
import json
from collections import defaultdict
from pathlib import Path

import pytest

from edge_diag.publish.opcua.browse_pagination import MAX_CONTINUATION_POINTS
from edge_diag.scan.messages import Action, Command
from tests.support.history import record_history
from tests.support.opcua import ALLOW_ANONYMOUS, start_server
from tests.support.ports import allocate_port
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("conformance_client.js")
LEVEL = "tanks.Signals.level2"
ACTIVE = "tanks.Alarms.tank2_high.Active"


class NodeClient:
    """The process that runs `SCRIPT`, and its output by topic."""

    def __init__(self, process):
        self._process, self._output = process, defaultdict(list)

    async def read_output(self):
        async for line in self._process.stdout:
            if line.startswith(b'{"topic"'):
                message = json.loads(line)
                self._output[message["topic"]].append(message["content"])

    async def pop_output(self, topic):
        await wait_until_async(lambda: self._output[topic] or self._output["error"], 120)
        assert not self._output["error"]
        return self._output[topic].pop(0)

    async def pop_alarm_event(self):
        """Return active, acknowledged, shelved, retained and quality of `tank2_high`."""
        while (event := await self.pop_output("events"))[0] != "tank2_high":
            pass
        return event[1:]

    async def run_command(self, *arguments):
        self._process.stdin.write(json.dumps(arguments).encode() + b"\n")
        return await self.pop_output("result")


async def check_session_survives_disconnect(client, proxy):
    session_id = await client.run_command("getSessionId")
    proxy.reset_connections()
    await client.pop_output("restored")
    assert await client.run_command("readTag", LEVEL) == [15, "Good"]
    assert await client.run_command("getSessionId") == session_id


async def check_continuation_points(client, server):
    statuses = await client.run_command("abandonBrowses", "tanks", MAX_CONTINUATION_POINTS + 1)
    assert statuses == ["Good", "Good"]
    scans = []
    for level in (11, 12, 13, 14, 15):
        server.plant.set("tanks.level2", level)
        scans.append(server.run_scans())
    record_history(server.plant, scans)
    page = await client.run_command("readLastValues", LEVEL, 3)
    assert page == {"values": [15, 14, 13], "hasContinuationPoint": False}


async def check_monitored_items(client, server):
    flow = "tanks.Signals.flow"
    assert await client.run_command("readTag", f"{flow}.EURange") == [None, "BadNodeIdUnknown"]
    status = await client.run_command("monitorTag", flow, "Reporting", 1)
    assert "BadDeadbandFilterInvalid" in status
    assert await client.run_command("monitorTag", LEVEL, "Sampling") == "Good"
    for level in (15, 20, 25):
        server.set_level2(level)
    assert await client.run_command("startReporting", LEVEL) == "Good"
    assert [(await client.pop_output(LEVEL))[0] for _ in range(3)] == [15, 20, 25]


async def check_conditions(client, server):
    assert await client.run_command("monitorEvents") == "Good"
    server.break_wire("tanks.level2")
    server.run_scans()
    assert await client.run_command("readTag", ACTIVE) == [None, "BadSensorFailure"]
    server.set_level2(38)
    assert await client.pop_alarm_event() == [True, False, False, True, "Good"]
    server.break_wire("tanks.level2")
    server.run_scans()
    assert await client.pop_alarm_event() == [True, False, False, True, "BadSensorFailure"]
    assert await client.run_command("readTag", ACTIVE) == [True, "UncertainLastUsableValue"]
    server.set_level2(38)
    assert await client.pop_alarm_event() == [True, False, False, True, "Good"]

    server.run_scans(Command(Action.SHELVE, "tanks", "tank2_high", 3600.0))
    assert await client.pop_alarm_event() == [True, False, True, True, "Good"]
    assert await client.run_command("refreshConditions") == "Good"
    assert await client.pop_alarm_event() == [True, False, True, True, "Good"]


async def test_node_opcua_observes_specified_behaviour(tmp_path):
    """All checks share one client process, because node-opcua takes seconds to start."""
    port = allocate_port()
    changes = {"opcua.port": port, "units.tanks.signals.flow": {"address": "DB9.DBD0"}}
    with Proxy(port) as proxy:
        async with start_server(tmp_path, ALLOW_ANONYMOUS | changes) as server:
            server.run_scans(count=2)
            arguments = SCRIPT, f"opc.tcp://127.0.0.1:{proxy.port}", tmp_path / "pki"
            pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
            process = await asyncio.create_subprocess_exec("node", *arguments, **pipes)
            client = NodeClient(process)
            reader_task = asyncio.create_task(client.read_output())
            try:
                await check_session_survives_disconnect(client, proxy)
                await check_continuation_points(client, server)
                await client.run_command("subscribe")
                await check_monitored_items(client, server)
                await check_conditions(client, server)
            finally:
                if process.returncode is None:
                    process.kill()
                process.stdin.close()
                await asyncio.gather(reader_task, process.wait())
