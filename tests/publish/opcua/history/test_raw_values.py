from datetime import UTC, datetime

import pytest
from asyncua import ua

from edge_diag.publish.opcua.history import service
from tests.publish.opcua.history.queries import (
    LEVEL,
    MAX_DATETIME,
    SECOND,
    read_pages,
    read_values,
    round_values,
)
from tests.support.history import record_history
from tests.support.opcua import (
    DISTANT_FUTURE,
    DISTANT_PAST,
    get_node,
)


async def test_raw_read_includes_start_in_both_directions(recorded_client):
    client, times = recorded_client

    async def read_levels(start, end, count=0):
        values = await get_node(client, LEVEL).read_raw_history(start, end, count, False)
        return [round(value.Value.Value) for value in values]

    assert await read_levels(times[2], times[5]) == [28, 27, 26]
    assert await read_levels(times[5], times[2]) == [25, 26, 27]
    assert await read_levels(times[5], times[5]) == [25]
    assert await read_levels(times[5], None, 2) == [25, 24]
    assert await read_levels(None, times[5], 2) == [25, 26]
    assert await read_levels(datetime(2001, 1, 1, tzinfo=UTC), times[0]) == []


async def test_raw_pages_are_contiguous_and_keep_statuses(recorded_client):
    client, times = recorded_client
    details = ua.ReadRawModifiedDetails(False, times[0], datetime.now(UTC), 8, False)
    pages = [await get_node(client, LEVEL).history_read(details)]
    while point := pages[-1].ContinuationPoint:
        pages.append(await get_node(client, LEVEL).history_read(details, point))
    values = [value for page in pages for value in page.HistoryData.DataValues]
    assert len(pages) == 5 and [value.SourceTimestamp for value in values] == times
    assert (values[-1].Value.Value, values[-1].StatusCode.name) == (None, "BadNoCommunication")
    rejected = await get_node(client, LEVEL).history_read(details, b"invalid")
    assert rejected.StatusCode.name == "BadContinuationPointInvalid"


async def test_historizing_tags_return_values_of_their_type(recorded_client):
    client, times = recorded_client
    expected = {
        "Signals.leak1": False,
        "Diagnosis.State": "leak",
        "Diagnosis.StateCode": 2,
        "Diagnosis.Confidence": pytest.approx(1, abs=0.01),
        "Control.level.Setpoint": 12,
        "Control.level.WorkingSetpoint": 12,
        "Control.level.Mode": 1,
        "Control.level.Output": pytest.approx(0, abs=10),
        "ControlState": 0,
    }
    for name, content in expected.items():
        tag = get_node(client, f"tanks.{name}")
        assert (await tag.read_attribute(ua.AttributeIds.Historizing)).Value.Value
        [value] = await tag.read_raw_history(times[29], times[29], 1)
        assert value.Value.Value == content, name
        assert value.Value.VariantType == await tag.read_data_type_as_variant_type()
    for name in ("State", "StateCode"):
        [latest] = await get_node(client, f"tanks.Diagnosis.{name}").read_raw_history(None, None, 1)
        assert latest.StatusCode.is_bad()
        open_ended = await get_node(client, f"tanks.Diagnosis.{name}").read_raw_history(
            times[0], MAX_DATETIME
        )
        assert open_ended[-1].StatusCode.name == "BadBoundNotFound"
    with pytest.raises(ua.uaerrors.BadHistoryOperationUnsupported):
        await get_node(client, "Service.Heartbeat").read_raw_history(times[0], times[5])


async def test_output_history_is_bad_while_link_is_down(recorded_client):
    client, times = recorded_client
    values = await get_node(client, "tanks.Control.level.Output").read_raw_history(times[29], None)
    assert [value.StatusCode.name for value in values] == ["Good"] + ["BadNoCommunication"] * 5


@pytest.mark.parametrize("name", [LEVEL, "tanks.Diagnosis.State"])
async def test_raw_read_marks_recording_gap_with_bad_value(server, client, name):
    plant = server.plant
    record_history(plant, [*plant.run(3), plant.scan(dt=3600), *plant.run(1)])
    expected = ["Good"] * 3 + ["BadWaitingForInitialData"] + ["Good"] * 2
    for start, end, step in ((DISTANT_PAST, DISTANT_FUTURE, 1), (DISTANT_FUTURE, DISTANT_PAST, -1)):
        details = ua.ReadRawModifiedDetails(False, start, end, 1, False)
        values = await read_values(get_node(client, name), details)
        assert [value.StatusCode.name for value in values][::step] == expected


@pytest.mark.slow
@pytest.mark.parametrize("count", [0, 1, 2])
async def test_raw_read_returns_bounding_values(recorded_client, count):
    client, times = recorded_client
    for start_s, end_s, expected in [
        (2, 5, [28, 27, 26, 25]),
        (2.5, 4.5, [28, 27, 26, 25]),
        (5, 2, [25, 26, 27, 28]),
        (4.5, 2.5, [25, 26, 27, 28]),
        (2, 2, [28, 27]),
        (2.5, 2.5, [28, 27]),
        (-9, 1.5, ["BadBoundNotFound", 30, 29, 28]),
        (1.5, -9, [28, 29, 30, "BadBoundNotFound"]),
        (-900, -800, ["BadBoundNotFound", 30]),
        (800, 900, ["BadNoCommunication", "BadBoundNotFound"]),
    ]:
        start, end = times[0] + start_s * SECOND, times[0] + end_s * SECOND
        details = ua.ReadRawModifiedDetails(False, start, end, count, True)
        pages = [page.DataValues for page in await read_pages(get_node(client, LEVEL), details)]
        values = [value for page in pages for value in page]
        actual = [round(v.Value.Value) if v.Value.Value else v.StatusCode.name for v in values]
        assert actual == expected and max(map(len, pages)) <= (count or 99), (start_s, end_s)
        for value, time in ((values[0], start), (values[-1], end)):
            assert value.StatusCode.name != "BadBoundNotFound" or value.SourceTimestamp == time


@pytest.mark.parametrize("page_size", [2, 100])
async def test_read_with_one_time_ends_after_requested_count(
    recorded_client, monkeypatch, page_size
):
    client, times = recorded_client
    monkeypatch.setattr(service, "MAX_VALUES_PER_NODE", page_size)
    unspecified = ua.get_win_epoch()
    for start, end, expected in (
        (unspecified, times[10], [20, 21, 22, 23, 24]),
        (times[10], unspecified, [20, 19, 18, 17, 16]),
        (unspecified, times[1], [29, 30]),
    ):
        details = ua.ReadRawModifiedDetails(False, start, end, 5, False)
        values = await read_values(get_node(client, LEVEL), details)
        assert [level for level, _ in round_values(values)] == expected
