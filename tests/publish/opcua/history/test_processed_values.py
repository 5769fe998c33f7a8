from datetime import UTC, datetime

from asyncua import ua

from tests.publish.opcua.history.queries import (
    LEVEL,
    SECOND,
    read_values,
    round_values,
)
from tests.support.history import record_history
from tests.support.opcua import (
    get_node,
)

CALCULATED, INTERPOLATED, PARTIAL = 0x401, 0x402, 0x404
NO_DATA = (None, ua.StatusCodes.BadNoData)


def make_aggregate_details(name, start, end, interval_s):
    aggregate = ua.NodeId(getattr(ua.ObjectIds, f"AggregateFunction_{name}"))
    return ua.ReadProcessedDetails(start, end, interval_s * 1000, [aggregate])


async def test_read_at_time_returns_stepped_values(recorded_client, paging_mode):
    client, times = recorded_client
    timestamps = [
        times[0] + offset_s * SECOND for offset_s in (7, 2.9, -500, 0, 31.5, 900, 29.5, -1)
    ]
    values = await read_values(get_node(client, LEVEL), ua.ReadAtTimeDetails(timestamps))
    assert [value.SourceTimestamp for value in values] == timestamps
    interpolated, last = (28, INTERPOLATED), (1, INTERPOLATED)
    assert round_values(values) == [
        (23, 0),
        interpolated,
        NO_DATA,
        (30, 0),
        NO_DATA,
        NO_DATA,
        last,
        NO_DATA,
    ]
    state = get_node(client, "tanks.Diagnosis.State")
    assert round_values(await read_values(state, ua.ReadAtTimeDetails([times[29]]))) == [
        ("leak", 0)
    ]


async def test_read_at_time_does_not_extrapolate(server, client):
    plant = server.plant
    scans = [*plant.run(3), plant.scan(dt=3600), *plant.run(1)]
    record_history(plant, scans)
    start = datetime.fromtimestamp(scans[0].frame.time_s, UTC)
    timestamps = [start + offset_s * SECOND for offset_s in (2.5, 4, 2000, 3602.5, 3603, 3700)]
    values = await read_values(get_node(client, LEVEL), ua.ReadAtTimeDetails(timestamps))
    interpolated = (15, INTERPOLATED)
    assert round_values(values) == [interpolated, NO_DATA, NO_DATA, interpolated, (15, 0), NO_DATA]


async def test_aggregates_use_good_values_and_flag_others(recorded_client, paging_mode):
    client, times = recorded_client
    start, end = times[0] - 12 * SECOND, times[0] + 44 * SECOND
    uncertain = ua.StatusCodes.UncertainDataSubNormal | CALCULATED
    statuses = [CALCULATED | PARTIAL, CALCULATED, CALCULATED, CALCULATED, uncertain | PARTIAL]
    for name, numbers in {
        "Average": [28.5, 22.5, 14.5, 6.5, 1.5],
        "Minimum": [27, 19, 11, 3, 1],
        "Maximum": [30, 26, 18, 10, 2],
        "Count": [4, 8, 8, 8, 2],
    }.items():
        values = await read_values(
            get_node(client, LEVEL), make_aggregate_details(name, start, end, 8)
        )
        assert round_values(values) == [NO_DATA, *zip(numbers, statuses, strict=True), NO_DATA], (
            name
        )
        assert [value.SourceTimestamp for value in values] == [
            start + 8 * i * SECOND for i in range(7)
        ]

    async def read_aggregate(*parameters):
        return round_values(
            await read_values(get_node(client, LEVEL), make_aggregate_details(*parameters))
        )

    assert await read_aggregate("Average", times[1], times[10], 0) == [(25, CALCULATED)]
    reverse = [(20, CALCULATED), (25, CALCULATED | PARTIAL)]
    assert await read_aggregate("Minimum", times[10], times[2], 5) == reverse
    assert await read_aggregate("Interpolative", times[1], times[4], 1.5) == [
        (29, 0),
        (28, INTERPOLATED),
    ]


async def test_unsupported_history_requests_return_specific_status(recorded_client):
    client, times = recorded_client
    start, end = times[0], times[9]
    lenient = make_aggregate_details("Average", start, end, 1)
    lenient.AggregateConfiguration = ua.AggregateConfiguration(False, False, 50, 50, False)
    for name, details, status in [
        (LEVEL, make_aggregate_details("Total", start, end, 1), "BadAggregateNotSupported"),
        (
            "tanks.Diagnosis.State",
            make_aggregate_details("Average", start, end, 1),
            "BadAggregateNotSupported",
        ),
        (LEVEL, lenient, "BadAggregateConfigurationRejected"),
        (LEVEL, ua.ReadProcessedDetails(start, end), "BadAggregateListMismatch"),
        (LEVEL, make_aggregate_details("Average", start, start, 1), "BadInvalidArgument"),
        (LEVEL, make_aggregate_details("Average", start, end, float("nan")), "BadInvalidArgument"),
        (LEVEL, ua.ReadRawModifiedDetails(True, start, end), "BadHistoryOperationUnsupported"),
        (LEVEL, ua.ReadEventDetails(), "BadHistoryOperationUnsupported"),
        ("tanks", ua.ReadEventDetails(), "BadEventFilterInvalid"),
    ]:
        assert (await get_node(client, name).history_read(details)).StatusCode.name == status
