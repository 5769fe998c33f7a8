"""node-opcua subscribes once, and must reach the current state after each kind of failure."""

import asyncio
import json
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest

from edge_diag.publish.opcua import sessions
from edge_diag.security.roles import Role
from edge_diag.security.trust_list import TrustList
from tests.support.opcua import PASSWORD, start_server
from tests.support.ports import allocate_port
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until_async

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("subscriber_client.js")
TIMEOUT_S = 120


class ClientState(dict):
    """The last value that the client reported under each name."""

    async def read_updates(self, lines):
        async for line in lines:
            if line.startswith(b'["'):
                name, *content = json.loads(line)
                self[name] = content[0] if content else True

    async def wait_for_state(self, **expected):
        await wait_until_async(
            lambda: expected.items() <= self.items() or "error" in self, TIMEOUT_S
        )
        assert "error" not in self

    async def wait_for_recovery(self, **expected):
        await self.wait_for_state(restored=True, **expected)
        del self["restored"]


@asynccontextmanager
async def start_client(server, port, pki, token_ms=3_600_000):
    server.accounts.add("anna", Role.VIEWER, PASSWORD)
    server.run_scans(count=2)
    arguments = (SCRIPT, f"opc.tcp://127.0.0.1:{port}", "anna", PASSWORD, pki, str(token_ms))
    process, client = (
        await asyncio.create_subprocess_exec("node", *arguments, stdout=-1),
        ClientState(),
    )
    reader_task = asyncio.create_task(client.read_updates(process.stdout))
    try:
        await client.wait_for_state(level=15)
        yield client
    finally:
        if process.returncode is None:
            process.kill()
        await asyncio.gather(reader_task, process.wait())


@pytest.fixture(autouse=True)
def trust_all_certificates(monkeypatch):
    """The client creates its certificate at start-up. Another test covers the trust list."""
    monkeypatch.setattr(TrustList, "check", lambda *_: None)


async def test_client_recovers_from_lost_messages_timeout_and_restart(tmp_path, monkeypatch):
    changes = {"opcua.port": (port := allocate_port())}
    with Proxy(port) as proxy:
        async with AsyncExitStack() as service:
            server = await service.enter_async_context(start_server(tmp_path, changes))
            async with start_client(server, proxy.port, tmp_path / "pki") as client:
                proxy.reset_connections()
                server.set_level2(38)
                await client.wait_for_recovery(level=38, tank2_high=True)

                proxy.drop_responses()
                for level in range(30, 20, -1):  # more messages than it has Publish requests
                    server.set_level2(level)
                    await asyncio.sleep(0.1)
                proxy.refuse_connections()
                proxy.clear_faults()
                await client.wait_for_recovery(level=21, tank2_high=False)

                proxy.refuse_connections()
                with monkeypatch.context() as patch:
                    closed_sessions, close = [], sessions.SessionManager.close_session
                    patch.setattr(
                        sessions.SessionManager,
                        "close_session",
                        lambda *a: closed_sessions.append(close(*a)),
                    )
                    patch.setattr(sessions.ServerSession, "timeout_s", property(lambda _: 0), False)
                    await wait_until_async(lambda: closed_sessions)
                server.set_level2(22)
                proxy.clear_faults()
                await client.wait_for_recovery(level=22)

                with monkeypatch.context() as patch:
                    patch.setattr("edge_diag.publish.opcua.server.SHUTDOWN_TIMEOUT_S", TIMEOUT_S)
                    await service.aclose()
                await client.wait_for_state(level="BadWaitingForInitialData")
                server = await service.enter_async_context(start_server(tmp_path, changes))
                server.run_scans(count=2)
                await client.wait_for_recovery(level=15)
                server.set_level2(38)
                await client.wait_for_state(level=38, tank2_high=True)


async def test_idle_client_outlives_first_security_token(tmp_path):
    async with (
        start_server(tmp_path, {"opcua.port": (port := allocate_port())}) as server,
        start_client(server, port, tmp_path / "pki", token_ms=8000) as client,
    ):
        client.pop("security_token_renewed", None)
        await client.wait_for_state(security_token_renewed=True)
        await asyncio.sleep(4.5)  # the client accepts the old token for another half lifetime
        server.set_level2(20)
        await client.wait_for_state(level=20)
        assert "connection_lost" not in client
