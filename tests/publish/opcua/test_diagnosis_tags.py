import pytest
from asyncua import ua

from edge_diag.diagnosis.loader import parse_model
from edge_diag.publish.opcua.address_space import NodeCatalog
from edge_diag.publish.opcua.export import export_csv
from edge_diag.scan.quality import Quality
from tests.history.monitoring_model import BAND, EXPECTED_LEVELS, MonitoringModel
from tests.support.history import record_history
from tests.support.opcua import (
    DISTANT_FUTURE,
    DISTANT_PAST,
    NotificationCollector,
    get_node,
    make_level_model,
    read_tag,
)
from tests.support.waiting import wait_until_async

SCORE_TAGS = ("AnomalyScore", "Suspect", "Contributions", "Extrapolating")
EXPECTED_LEVEL2, EXPECTED_LEVEL1 = EXPECTED_LEVELS


@pytest.fixture
def activate_monitoring(server, monkeypatch):
    """A function that activates MonitoringModel, and returns the first scan with normal levels."""
    model = make_level_model().model_copy(update={"id": "monitoring", "text": "monitoring"})
    monkeypatch.setattr(
        "edge_diag.scan.layout.parse_model",
        lambda text: MonitoringModel() if text == model.text else parse_model(text),
    )

    def activate_model():
        server.activate_model(model)
        return scan_deviations(server, 0.5, 0)

    return activate_model


def scan_deviations(server, level1_bands, level2_bands):
    server.plant.set("tanks.level1", EXPECTED_LEVEL1 + level1_bands * BAND)
    server.plant.set("tanks.level2", EXPECTED_LEVEL2 + level2_bands * BAND)
    return server.run_scans()


def publish_quality(server, quality):
    """Publish a scan whose diagnosis has `quality`."""
    scan = server.plant.scan()
    scan.result.tables[0][:, server.plant.layout.templates[0].diagnosis_quality] = quality
    server.view.update(server.plant.layout, scan)


async def test_anomaly_tags_show_deviation(server, client, activate_monitoring):
    activate_monitoring()
    assert await read_tag(client, "tanks.Diagnosis.Suspect") == ("", "Good")
    scan_deviations(server, 3, 12)
    for name, expected in {
        "Diagnosis.AnomalyScore": pytest.approx(12, abs=0.01),
        "Diagnosis.Suspect": "level2",
        "Diagnosis.Contributions": "level2 80 %, level1 20 %",
        "Diagnosis.Extrapolating": True,
        "Diagnosis.MissingSignals": "",
        "Expected.level1": EXPECTED_LEVEL1,
        "NormalBand.level1": BAND,
        "Contribution.level1": pytest.approx(0.2, abs=0.01),
    }.items():
        assert await read_tag(client, f"tanks.{name}") == (expected, "Good"), name
    for name in ("Expected", "NormalBand"):
        eng_unit, _ = await read_tag(client, f"tanks.{name}.level1.EngineeringUnits")
        assert eng_unit.DisplayName.Text == "cm"


async def test_anomaly_tags_follow_model_activation(server, client, activate_monitoring):
    for name in SCORE_TAGS:
        assert await read_tag(client, f"tanks.Diagnosis.{name}") == (None, "BadNoData"), name
    collector, suspect = NotificationCollector(), "tanks.Diagnosis.Suspect"
    subscription = await client.create_subscription(10, collector)
    await subscription.subscribe_data_change(get_node(client, suspect), queuesize=10)
    await wait_until_async(lambda: collector.values)
    activate_monitoring()
    scan_deviations(server, 2, 0)
    scan_deviations(server, 0, 2)
    server.activate_model(make_level_model())
    server.run_scans()
    await wait_until_async(lambda: len(collector.values[suspect]) == 5)
    suspects = [(name, "Good") for name in ("", "level1", "level2")]
    assert collector.list_values(suspect)[:4] == [(None, "BadNoData"), *suspects]
    assert collector.values[suspect][4].StatusCode.is_bad()
    assert await read_tag(client, "tanks.Expected.level1") == (None, "BadNodeIdUnknown")


async def test_anomaly_tags_have_status_of_diagnosis(server, client, activate_monitoring):
    activate_monitoring()
    for quality, expected in (
        (Quality.INCOMPLETE, (EXPECTED_LEVEL1, "UncertainSubNormal")),
        (Quality.STANDSTILL, (EXPECTED_LEVEL1, "UncertainLastUsableValue")),
        (Quality.WARMING_UP, (None, "BadWaitingForInitialData")),
    ):
        publish_quality(server, quality)
        assert await read_tag(client, "tanks.Expected.level1") == expected
        assert (await read_tag(client, "tanks.Alarms.extrapolating.Active"))[1] == expected[1]
        for name in ("State", *SCORE_TAGS):
            assert (await read_tag(client, f"tanks.Diagnosis.{name}"))[1] == expected[1], name


async def test_missing_signal_is_listed_and_has_no_contribution(
    server, client, activate_monitoring
):
    activate_monitoring()
    server.break_wire("tanks.level2")
    publish_quality(server, Quality.INCOMPLETE)
    assert await read_tag(client, "tanks.Diagnosis.MissingSignals") == ("level2", "Good")
    assert await read_tag(client, "tanks.Contribution.level2") == (None, "BadNoData")


async def test_explanation_gives_reason_without_diagnosis(server, client):
    server.break_wire("tanks.level1")
    server.run_scans()
    assert await read_tag(client, "tanks.Diagnosis.State") == (None, "BadSensorFailure")
    explanation, status = await read_tag(client, "tanks.Diagnosis.Explanation")
    assert status == "Good" and "level1" in explanation and "wire break" in explanation


async def test_anomaly_tags_have_history(server, client, activate_monitoring):
    record_history(server.plant, [server.run_scans()])
    record_history(server.plant, [activate_monitoring(), scan_deviations(server, 3, 12)])
    for name, expected in {
        "Diagnosis.AnomalyScore": [None, 0.5, 12],
        "Diagnosis.Suspect": [None, "", "level2"],
        "Diagnosis.Extrapolating": [None, False, True],
        "Expected.level1": [EXPECTED_LEVEL1] * 2,
        "NormalBand.level1": [BAND] * 2,
        "Contribution.level1": [1, 0.2],
    }.items():
        details = ua.ReadRawModifiedDetails(False, DISTANT_PAST, DISTANT_FUTURE, 0, False)
        history = (await get_node(client, f"tanks.{name}").history_read(details)).HistoryData
        values = [value.Value.Value for value in history.DataValues]
        assert values == pytest.approx(expected, abs=0.03), name
        is_good = [value.StatusCode.is_good() for value in history.DataValues]
        assert is_good == [value is not None for value in expected], name


async def test_csv_export_lists_anomaly_tags(server, activate_monitoring, tmp_path):
    activate_monitoring()
    export_csv(NodeCatalog(server.view.layout), tmp_path / "tags.csv")
    text = (tmp_path / "tags.csv").read_text("utf-8").replace('"', "")
    assert "tanks.Expected.level2,Double,read,cm,0,40,,yes," in text
    for name, data_type in zip(SCORE_TAGS, ("Double", "String", "String", "Boolean"), strict=True):
        assert f"tanks.Diagnosis.{name},{data_type},read," in text
