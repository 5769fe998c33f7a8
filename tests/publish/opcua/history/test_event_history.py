import pytest
from asyncua import ua

from edge_diag.scan.messages import Action, Command
from tests.support.history import record_history
from tests.support.opcua import (
    ALLOW_ANONYMOUS,
    DISTANT_FUTURE,
    DISTANT_PAST,
    NotificationCollector,
    get_node,
    start_server,
)
from tests.support.waiting import wait_until_async


@pytest.mark.slow
async def test_event_history_matches_live_events(tmp_path, paging_mode):
    changes = ALLOW_ANONYMOUS | {"units.tanks.count": 3, "units.tanks.stride": 8}
    async with start_server(tmp_path, changes) as server, await server.make_client() as client:
        collector, event_type = NotificationCollector(), ua.ObjectIds.AlarmConditionType
        scans = [server.run_scans() for _ in range(3)]
        subscription = await client.create_subscription(10, collector)
        await subscription.subscribe_alarms_and_conditions(evtypes=event_type)
        for level in (38, 15):
            for number in (1, 2, 3):
                server.plant.set(f"tanks{number}.level2", level)
            scans += [server.run_scans() for _ in range(6)]
        scans.append(server.run_scans(Command(Action.ACKNOWLEDGE, "tanks2", "tank2_high", 1.0)))
        record_history(server.plant, scans)
        await wait_until_async(lambda: len(collector.events) == 7)

        def select_fields(events):
            names = ("NodeId", "Time", "Message", "Severity", "ActiveState/Id", "AckedState/Id")
            return [[getattr(event, name) for name in names] for event in events]

        live_events, server_object = select_fields(collector.events), client.nodes.server
        past_events = await server_object.read_event_history(
            DISTANT_PAST, DISTANT_FUTURE, evtypes=event_type
        )
        assert (
            select_fields(past_events) == live_events
            and len({event.EventId for event in past_events}) == 7
        )
        assert (
            select_fields(
                await server_object.read_event_history(
                    DISTANT_FUTURE, DISTANT_PAST, evtypes=event_type
                )
            )
            == live_events[::-1]
        )
        assert (
            select_fields(await server_object.read_event_history(None, None, 1, event_type))
            == live_events[-1:]
        )
        unit_events = await get_node(client, "tanks2").read_event_history(
            DISTANT_PAST, DISTANT_FUTURE, evtypes=event_type
        )
        assert select_fields(unit_events) == [live_events[1], live_events[4], live_events[6]]
        other_type = ua.ObjectIds.AuditEventType
        assert (
            await server_object.read_event_history(DISTANT_PAST, DISTANT_FUTURE, evtypes=other_type)
            == []
        )
