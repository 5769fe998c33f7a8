"""The Prometheus endpoint."""

import pytest

from tests.support.history import build_level_model
from tests.support.web import ALLOW_ANONYMOUS, serve_console

LEVEL_SAMPLE = 'signal{unit="tanks",signal="level1"}'


async def test_metrics_escape_state_name(tmp_path):
    model = build_level_model(r"a \"b\" \\")
    async with serve_console(tmp_path, ALLOW_ANONYMOUS, model=model) as server:
        server.hold_value("tanks.level1", 4, 10)
        samples = await (await server.create_client()).get_metrics()
    assert samples[r'state{unit="tanks",state="a \"b\" \\"}'] == 1
    assert samples[LEVEL_SAMPLE] == pytest.approx(4, abs=0.01)
    assert (samples['plc_up{plc="main"}'], samples["scans_total"], samples["health"]) == (1, 15, 0)


async def test_metrics_omit_late_values_and_their_diagnosis(server):
    client = await server.create_client()
    names = {LEVEL_SAMPLE, 'state{unit="tanks",state="normal"}', 'confidence{unit="tanks"}'}
    assert not (await client.get("/api/units/tanks"))["late"]
    assert names <= (await client.get_metrics()).keys()

    server.rig.running = False
    server.scan()
    [unit] = (await client.get("/api/units"))["units"]
    assert (unit["late"], unit["state"], unit["diagnosis_quality"]) == (True, "normal", "late")
    assert not names & (await client.get_metrics()).keys()

    server.rig.running = True
    server.scan()
    assert names <= (await client.get_metrics()).keys()
