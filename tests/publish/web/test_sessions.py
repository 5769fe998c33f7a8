"""The lifetime of a login, within one run of the service and across restarts."""

import errno
import json
import stat

import pytest

from edge_diag.publish.web import session_file, sessions
from tests.support.waiting import wait_until_async
from tests.support.web import PASSWORD, serve_console


async def copy_session(server, client):
    """Return a client that keeps sending the cookie of `client`, even after its logout."""
    [cookie] = client.http.cookie_jar
    return await server.create_client(headers={"Cookie": f"{cookie.key}={cookie.value}"})


async def end_session(cause, server, client, monkeypatch):
    match cause:
        case "logout":
            assert await client.delete("/api/session") == (200, {})
        case "password":
            server.accounts.set_password("operator", "another one")
        case "removal":
            server.accounts.remove("operator")
            server.add_account("operator")  # the same name and password
        case "idle":
            monkeypatch.setattr(sessions, "IDLE_TIMEOUT_S", 0)


async def get_user(client):
    return (await client.get("/api/session"))["user"]


def get_file_path(server):
    return server.state_dir / session_file.FILE_NAME


def shift_last_use(server, offset_s):
    content = json.loads(get_file_path(server).read_bytes())
    for session in content["sessions"].values():
        session["last_used_s"] += offset_s
    get_file_path(server).write_text(json.dumps(content))


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("cause", ["logout", "password", "removal", "idle"])
async def test_ended_session_closes_stream_and_stays_ended(private_server, cause, monkeypatch):
    client = await private_server.create_client("operator")
    [cookie] = client.http.cookie_jar
    assert cookie["httponly"] and cookie["samesite"] == "Strict"
    copy = await copy_session(private_server, client)
    async with copy.open_stream() as read_event:
        assert await read_event()
        await end_session(cause, private_server, client, monkeypatch)
        private_server.scan()
        assert await read_event(lambda _: False) is None
    assert (await copy.request("GET", "/api/status"))[0] == 401
    monkeypatch.undo()
    await private_server.restart()
    assert await get_user(copy) is None


async def test_session_survives_restart_without_clean_shutdown(private_server):
    client = await private_server.create_client("operator")
    content_at_login = get_file_path(private_server).read_bytes()
    await private_server.stop()
    get_file_path(private_server).write_bytes(content_at_login)
    await private_server.start()
    assert await client.send_command("setpoint", "level", 14) == (200, {})
    assert private_server.audit[-1].user == "operator"


@pytest.mark.parametrize("cause", ["password", "removal"])
async def test_session_ends_if_account_changes_while_stopped(private_server, cause):
    client = await private_server.create_client("operator")
    await private_server.stop()
    await end_session(cause, private_server, client, None)
    await private_server.start()
    assert await get_user(client) is None


@pytest.mark.parametrize(
    ("offset_s", "expected_user"),
    [(-11 * 3600, "viewer"), (-13 * 3600, None), (365 * 86_400, "viewer")],
    ids=["recent", "expired", "clock set back"],
)
async def test_idle_timeout_includes_downtime(private_server, offset_s, expected_user):
    client = await private_server.create_client("viewer")
    await private_server.stop()
    shift_last_use(private_server, offset_s)
    await private_server.start()
    assert await get_user(client) == expected_user


async def test_session_activity_is_saved_periodically(tmp_path, monkeypatch):
    monkeypatch.setattr(sessions, "SAVE_INTERVAL_S", 0.01)
    async with serve_console(tmp_path) as server:
        client = await server.create_client("viewer")

        def read_last_use():
            [session] = session_file.load_sessions(get_file_path(server)).values()
            return session.last_used_s

        login_time_s = read_last_use()
        await client.get("/api/status")
        await wait_until_async(lambda: read_last_use() > login_time_s)


async def test_session_file_is_private_and_holds_no_credential(private_server):
    client = await private_server.create_client("operator")
    [cookie] = client.http.cookie_jar
    text = get_file_path(private_server).read_text()
    assert stat.S_IMODE(get_file_path(private_server).stat().st_mode) == 0o600
    assert not any(secret in text for secret in (cookie.value, PASSWORD, "argon2"))
    content = json.loads(text)
    [(key, session)] = content["sessions"].items()
    assert content["version"] == 1
    assert list(session) == ["user", "credential_digest", "last_used_s"]
    other = await private_server.create_client(headers={"Cookie": f"{cookie.key}={key}"})
    assert await get_user(other) is None


@pytest.mark.parametrize("content", [b"", b"\xff{", b'{"version": 2, "sessions": {}}'])
async def test_unreadable_session_file_only_requires_new_login(private_server, content):
    client = await private_server.create_client("viewer")
    await private_server.stop()
    get_file_path(private_server).write_bytes(content)
    await private_server.start()
    assert await get_user(client) is None
    assert await get_user(await private_server.create_client("viewer")) == "viewer"


async def test_full_disk_blocks_no_login_and_undoes_no_logout(private_server, monkeypatch):
    client = await private_server.create_client("operator")
    copy = await copy_session(private_server, client)
    monkeypatch.setattr(session_file, "write_private_file", raise_disk_full)
    assert await get_user(await private_server.create_client("viewer")) == "viewer"
    assert await client.delete("/api/session") == (200, {})
    await private_server.restart()
    assert await get_user(copy) is None
