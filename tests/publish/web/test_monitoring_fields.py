"""Anomaly score, suspect, contributions and expected values in the API and the metrics."""

import pytest

from tests.history.monitoring_model import BAND, EXPECTED_LEVELS, MonitoringModel
from tests.support.web import ALLOW_ANONYMOUS, replicate_unit, serve_console

EXPECTED_LEVEL1 = EXPECTED_LEVELS[1]
LEVEL1_LABELS = '{unit="tanks",signal="level1"}'


@pytest.fixture
def _monitoring_model(monkeypatch):
    monkeypatch.setattr("edge_diag.scan.layout.parse_model", lambda text: MonitoringModel())


async def test_monitoring_fields_are_null_without_model_of_normal_behaviour(server):
    client = await server.create_client()
    unit = await client.get("/api/units/tanks")
    assert [unit[key] for key in ("anomaly_score", "suspect", "extrapolating")] == [None] * 3
    assert unit["contributions"] == [] and "expected" not in unit["signals"]["level1"]
    assert 'anomaly_score{unit="tanks"}' not in await client.get_metrics()


async def test_deviation_reaches_api_metrics_and_history(_monitoring_model, server):
    client = await server.create_client()
    server.scan(count=50)
    assert (await client.get("/api/units/tanks"))["suspect"] is None
    interval = server.hold_value("tanks.level1", EXPECTED_LEVEL1 + 12 * BAND, 20)
    score = pytest.approx(12, rel=0.01)

    unit = await client.get("/api/units/tanks")
    assert (unit["anomaly_score"], unit["suspect"], unit["extrapolating"]) == (
        score,
        "level1",
        True,
    )
    assert [entry["signal"] for entry in unit["contributions"]] == ["level1", "level2"]
    level1 = unit["signals"]["level1"]
    assert (level1["expected"], level1["band"]) == (EXPECTED_LEVEL1, BAND)

    samples = await client.get_metrics()
    assert samples['anomaly_score{unit="tanks"}'] == score
    assert samples['extrapolating{unit="tanks"}'] == samples[f"suspect{LEVEL1_LABELS}"] == 1
    assert samples[f"expected{LEVEL1_LABELS}"] == EXPECTED_LEVEL1
    assert samples[f"band{LEVEL1_LABELS}"] == BAND
    assert samples[f"contribution{LEVEL1_LABELS}"] > 0.99

    await server.flush_history()
    columns = "level1.expected,level1.band,diagnosis.anomaly_score"
    trend = await client.get("/api/units/tanks/trend", **interval, buckets=1, columns=columns)
    maxima = [column["high"][0] for column in trend["columns"].values()]
    assert maxima == pytest.approx([EXPECTED_LEVEL1, BAND, 12], rel=0.01)
    [episode] = (await client.get("/api/review"))["episodes"]
    assert (episode["suspect"], episode["peak_score"]) == ("level1", score)
    deviation = (await client.get("/api/units/tanks/deviations", **interval))["signals"][0]
    assert deviation["signal"] == "level1" and deviation["contribution"] > 0.99
    assert deviation["expected"] == pytest.approx(EXPECTED_LEVEL1, rel=0.01)


async def test_units_of_equal_priority_sort_by_anomaly_score(_monitoring_model, tmp_path):
    async with serve_console(tmp_path, ALLOW_ANONYMOUS | replicate_unit(4)) as server:
        for unit, score in (("tanks1", 1.5), ("tanks2", 3), ("tanks4", 7)):
            server.hold_value(f"{unit}.level1", EXPECTED_LEVEL1 + score * BAND, 10)
        units = (await (await server.create_client()).get("/api/units"))["units"]
    assert [unit["name"] for unit in units] == ["tanks4", "tanks2", "tanks1", "tanks3"]
