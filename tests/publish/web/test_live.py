"""Current values, the event stream, commands, alarms and health."""

import asyncio
import re
import socket
import time
from pathlib import Path

import pytest

from edge_diag.publish.web import event_stream, metrics
from edge_diag.publish.web.alarms import MAX_LISTED_ALARMS
from edge_diag.publish.web.server import API_ROUTES
from edge_diag.scan.engine import Engine
from edge_diag.scan.quality import Quality
from tests.support.web import ALLOW_ANONYMOUS, TIMEOUT_S, replicate_unit, serve_console


async def test_stream_carries_fault_with_explanation_and_alarm(server):
    client = await server.create_client()
    async with client.open_stream(unit="tanks", topics="units,alarms") as read_event:
        first_event = await read_event()
        assert first_event["unit"]["condition"] == "normal" and not first_event["alarms"]["count"]
        interval = server.hold_value("tanks.level1", 4, 10)
        event = await read_event(lambda event: event["alarms"]["count"])
    unit = event["unit"]
    assert (unit["state"], unit["condition"], unit["priority"]) == ("low", "fault", "high")
    assert unit["since_s"] == interval["start_s"] and unit["confidence"] > 0.9
    assert "level1 < 8" in unit["explanation"]
    assert unit["signals"]["level1"]["value"] == pytest.approx(4, abs=0.01)
    assert event["units"]["units"][0]["state"] == "low"
    assert event["status"]["alarms"]["first"] == unit["alarms"][0]


async def test_stale_view_publishes_no_value(server):
    client = await server.create_client("operator")
    async with client.open_stream(unit="tanks") as read_event:
        await read_event()
        server.view.mark_stale()
        unit = (await read_event(lambda event: event["status"]["stale"]))["unit"]
    readings = {(signal["value"], signal["quality"]) for signal in unit["signals"].values()}
    assert readings == {(None, "stale")}
    assert [unit[key] for key in ("state", "confidence", "since_s", "control")] == [None] * 4
    assert unit["loops"] == {"level": None} and unit["condition"] == "bad_data"
    assert await client.request("GET", "/health") == (503, {"well": False})
    assert not [name for name in await client.get_metrics() if "unit=" in name]
    assert (await client.get("/api/alarms"))["stale"]
    assert (await client.send_command("setpoint", "level", 14))[0] == 503


async def test_stream_skips_events_for_slow_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(event_stream, "WRITE_TIMEOUT_S", TIMEOUT_S)
    async with serve_console(tmp_path, ALLOW_ANONYMOUS | replicate_unit(100)) as server:
        loop, client = asyncio.get_running_loop(), await server.create_client()
        with socket.socket() as slow_socket:
            slow_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)  # under one event
            slow_socket.setblocking(False)
            await loop.sock_connect(slow_socket, ("127.0.0.1", server.config.web.port))
            slow_socket.send(b"GET /api/events?topics=units HTTP/1.0\r\nHost: localhost\r\n\r\n")
            received = await loop.sock_recv(slow_socket, 1)
            async with client.open_stream() as read_event:
                for _ in range(5):
                    server.scan()
                    await read_event(lambda event: event["status"]["scan_time_s"] == server.now_s)
            while len(scan_times := re.findall(rb'"scan_time_s":([\d.]+),', received)) < 2:
                received += await loop.sock_recv(slow_socket, 4096)
    assert float(scan_times[1]) == server.now_s


async def test_wire_break_and_link_loss_are_reported_with_cause(server):
    client = await server.create_client()
    server.rig.raw[server.rig.index["tanks.level2"]] = 32767
    server.scan()
    unit = await client.get("/api/units/tanks")
    assert unit["signals"]["level2"]["value"] is None and unit["loops"]["level"]["status"] == "safe"
    assert unit["condition"] == "bad_data" and "wire break" in unit["explanation"]
    assert await client.get("/health") == {"well": True}
    server.rig.links[0] = Quality.NO_LINK
    server.scan()
    [plc] = (await client.get("/api/status"))["plcs"]
    assert (plc["quality"], plc["error"]) == ("no_link", "unplugged")
    assert await client.request("GET", "/health") == (503, {"well": False})


async def test_commands_reach_plant_and_audit_trail(server):
    client = await server.create_client("operator")
    assert await client.send_command("setpoint", "level", 14.5) == (200, {})
    expected_record = "operator", "web", "setpoint", "tanks", "level", "12", "14.5", ""
    assert server.audit[-1][1:] == expected_record
    status, body = await client.send_command("output", "level", 3)
    assert status == 409 and "manual" in body["error"]
    assert (await client.send_command("setpoint", "level", 99))[0] == 400
    assert (await client.send_command("setpoint", "level", "auto"))[0] == 400
    assert (await client.send_command("write", "pump", 1))[0] == 404
    for command in (("mode", "level", "manual"), ("output", "level", 3), ("write", "leak1", True)):
        assert await client.send_command(*command) == (200, {})
    assert server.rig.get_written_value("tanks.leak1") == 1
    assert server.rig.get_written_value("tanks.pump") == pytest.approx(3, abs=0.01)
    await client.send_command("control", "", False)
    unit = await client.get("/api/units/tanks")
    assert unit["control"] == "released" and unit["loops"]["level"]["mode"] == "manual"


async def test_expired_command_is_not_executed(server):
    client = await server.create_client("operator")
    command = {"action": "setpoint", "unit": "tanks", "target": "level", "value": 14}
    assert (await client.post("/api/commands", **command, expires_s=time.time() - 1))[0] == 409
    assert (
        "expired" in server.audit[-1].refusal and server.rig.get_cell("tanks", "setpoint", 0) == 12
    )
    assert (await client.post("/api/commands", **command, expires_s=time.time() + 600))[0] == 200


async def test_alarm_list_keeps_highest_priorities_in_flood(tmp_path):
    async with serve_console(tmp_path, ALLOW_ANONYMOUS | replicate_unit(300)) as server:
        client = await server.create_client()
        server.hold_value("tanks200.level1", 4, 10)
        unit_alarms = (await client.get("/api/units/tanks200"))["alarms"]
        assert [(alarm["unit"], alarm["name"]) for alarm in unit_alarms] == [("tanks200", "low")]
        for unit in server.rig.layout.templates[0].units:
            server.rig.set(f"{unit}.level1", 57)
        server.scan(count=10)
        flood = await client.get("/api/alarms")
    assert flood["count"] > 600 and len(flood["alarms"]) == MAX_LISTED_ALARMS
    assert {alarm["priority"] for alarm in flood["alarms"][:300]} == {"urgent"}


async def test_acknowledge_and_shelve_affect_only_named_alarm(server):
    client = await server.create_client("operator")
    server.rig.set("tanks.level2", 37)
    server.hold_value("tanks.level1", 4, 10)
    assert await client.post("/api/acknowledge", alarms=[["tanks", "low"]]) == (200, {})
    alarms = {alarm["name"]: alarm for alarm in (await client.get("/api/alarms"))["alarms"]}
    assert not alarms["low"]["unacknowledged"] and alarms["tank2_high"]["unacknowledged"]
    await client.send_command("shelve", "tank2_high", 900)
    last_alarm = (await client.get("/api/alarms"))["alarms"][-1]
    assert last_alarm["name"] == "tank2_high"
    assert last_alarm["shelved_s"] == pytest.approx(900, abs=2)
    counts = (await client.get("/api/status"))["alarms"]
    assert (counts["active"]["high"], counts["unacknowledged"], counts["shelved"]) == (1, 0, 1)


async def test_revision_changes_with_model(server):
    client = await server.create_client()
    description = await client.get("/api/plant")
    assert description["templates"][0]["states"] == ["normal", "low"]
    assert (await client.get("/api/status"))["revision"] == description["revision"]
    server.rig.engine = Engine(server.rig.layout.plant.model_copy(update={"models": {}}))
    server.scan(count=2)
    assert (await client.get("/api/status"))["revision"] != description["revision"]
    assert (await client.get("/api/units/tanks"))["condition"] == "no_diagnosis"


async def test_stream_limit_counts_only_open_streams(server, monkeypatch):
    monkeypatch.setattr(event_stream, "MAX_STREAMS", 2)
    client = await server.create_client()
    async with client.open_stream() as read_event:
        async with client.open_stream():
            assert (await client.request("GET", "/api/events"))[0] == 503
        while (await client.get_metrics())["consoles"] == 2:
            server.scan()
            await read_event()
        async with client.open_stream() as read_other_event:
            assert await read_other_event()
    for query in ({"unit": "Service"}, {"topics": "secrets"}):
        assert (await client.request("GET", "/api/events", params=query))[0] == 404


async def test_manual_lists_every_route_metric_and_unit_field(server):
    manual = (Path(__file__).parents[3] / "docs/reference/api.md").read_text("utf-8")
    routes = set()
    for route in API_ROUTES:
        path = re.sub(r"\{(\w+)[^}]*\}", r"{\1}", route.path)
        topics = ("status", "units", "alarms", "jobs")
        routes |= {f"{route.method} {path.replace('{topic}', topic)}" for topic in topics}
    assert set(re.findall(r"`((?:GET|POST|DELETE) /\S+)`", manual)) == routes
    unit = await (await server.create_client()).get("/api/units/tanks")
    assert [name for name in (*metrics.HELP_TEXTS, *unit) if f"`{name}`" not in manual] == []
