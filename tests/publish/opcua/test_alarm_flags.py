"""Shelved and suppressed alarms keep their true states (Part 9, 4.8)."""

from asyncua import ua

from edge_diag.scan.messages import Action, Command
from tests.publish.opcua.alarm_client import HIGH_ALARM, AlarmClient, acknowledge_event, get_states
from tests.support.history import record_history
from tests.support.opcua import (
    ALLOW_ANONYMOUS,
    DISTANT_FUTURE,
    DISTANT_PAST,
    make_level_model,
    read_tag,
    start_server,
)

SHELVE = Command(Action.SHELVE, "tanks", "tank2_high", 3600.0)
UNSHELVE = SHELVE._replace(value=0.0)


async def test_shelved_alarm_follows_its_condition_and_is_refreshed(server, operator):
    server.set_level2(38)
    alarms = await AlarmClient().start(operator)
    server.run_scans(SHELVE)
    shelved = await alarms.pop_event()
    assert get_states(shelved) == (True, False, True) and shelved.SuppressedOrShelved
    assert await read_tag(operator, f"{HIGH_ALARM}.Active") == (False, "Good")
    server.activate_model(make_level_model("spill"))
    server.run_scans()
    assert [event.EventId for event in await alarms.refresh()] == [shelved.EventId]

    await acknowledge_event(operator, shelved)
    assert get_states(await alarms.pop_event()) == (True, True, True)
    for level, is_active in ((15, False), (38, True), (15, False)):
        server.set_level2(level)
        assert get_states(await alarms.pop_event()) == (is_active, True, True)
    assert [event.ConditionName for event in await alarms.refresh()] == ["tank2_high"]
    server.run_scans(UNSHELVE)
    assert get_states(await alarms.pop_event()) == (False, True, False)
    assert await alarms.refresh() == []


async def test_suppressed_alarm_activates_after_on_delay(tmp_path):
    changes = ALLOW_ANONYMOUS | {
        "units.tanks.alarms.tank2_high.suppress_when": "level1 > 10",
        "units.tanks.alarms.tank2_high.on_delay_s": 8,
    }
    async with start_server(tmp_path, changes) as server, await server.make_client() as client:
        server.run_scans(count=3)
        alarms = await AlarmClient().start(client)
        server.set_level2(38)
        assert await alarms.refresh() == []
        server.set_level2(38)
        event = await alarms.pop_event()
        assert get_states(event) == (True, True, True) and event.SuppressedOrShelved


async def test_event_history_shows_shelved_alarm_as_active(server, client):
    server.plant.set("tanks.level2", 38)
    record_history(server.plant, [*server.plant.run(6), server.plant.scan(SHELVE)])
    events = await client.nodes.server.read_event_history(
        DISTANT_PAST, DISTANT_FUTURE, evtypes=ua.ObjectIds.AlarmConditionType
    )
    states = [(get_states(event), event.SuppressedOrShelved) for event in events]
    assert states == [((True, False, True), False), ((True, False, True), True)]
