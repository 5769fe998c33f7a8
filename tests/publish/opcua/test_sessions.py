import pytest
from asyncua import ua

from edge_diag.publish.opcua import sessions
from tests.support.opcua import TIMEOUT_S, NotificationCollector, read_tag
from tests.support.waiting import wait_until_async


@pytest.fixture
def disconnect_client(monkeypatch):
    """A function that aborts a client's socket, and waits until the server has handled that."""
    closed_channels, handle_disconnect = [], sessions.SessionManager.handle_disconnect

    def record_disconnect(manager, channel):
        handle_disconnect(manager, channel)
        closed_channels.append(channel)

    async def abort_connection(client):
        token = client.uaclient.protocol.authentication_token
        closed_channels.clear()
        client.uaclient.protocol.transport.abort()
        await wait_until_async(lambda: closed_channels)
        return token

    monkeypatch.setattr(sessions.SessionManager, "handle_disconnect", record_disconnect)
    return abort_connection


async def resume_session(server, token):
    """Activate the session of `token` on a new connection, and read a tag through it."""
    client = await server.make_client()
    await client.connect_sessionless()
    try:
        client.uaclient.protocol.authentication_token = token
        await client.uaclient.protocol.send_request(ua.ActivateSessionRequest(), TIMEOUT_S)
        return await read_tag(client, "Service.Health")
    finally:
        await client.disconnect_sessionless()


async def test_session_without_subscriptions_survives_disconnect(server, client, disconnect_client):
    assert await resume_session(server, await disconnect_client(client)) == (0, "Good")


async def test_session_limit_evicts_disconnected_session_without_subscriptions_first(
    server, client, disconnect_client, monkeypatch
):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    await client.create_subscription(1000, NotificationCollector())
    subscriber_token = await disconnect_client(client)
    async with await server.make_client() as polling_client:
        polling_token = await disconnect_client(polling_client)
    async with await server.make_client():
        with pytest.raises(ua.uaerrors.BadSessionIdInvalid):
            await resume_session(server, polling_token)
        assert await resume_session(server, subscriber_token) == (0, "Good")
