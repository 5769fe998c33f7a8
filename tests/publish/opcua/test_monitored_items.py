import pytest
from asyncua import ua
from asyncua.ua import MonitoringMode

from tests.publish.opcua.alarm_client import AlarmClient, get_states
from tests.support.opcua import ALLOW_ANONYMOUS, get_node, read_tag, start_server
from tests.support.waiting import wait_until_async

LEVEL, STATE = "tanks.Signals.level2", "tanks.Diagnosis.State"
HEARTBEAT = "Service.Heartbeat"


async def set_monitoring_mode(alarms, mode, item_ids):
    parameters = ua.SetMonitoringModeParameters(alarms.subscription.subscription_id, mode, item_ids)
    for status in await alarms.client.uaclient.set_monitoring_mode(parameters):
        status.check()


async def wait_for_notifications(server, collector):
    heartbeat = (server.run_scans().number, "Good")
    await wait_until_async(lambda: collector.list_values(HEARTBEAT)[-1:] == [heartbeat])


@pytest.mark.parametrize(
    ("mode", "expected_levels", "expected_states", "expected_active"),
    [
        (MonitoringMode.Sampling, [38, 20], ["leak", "normal"], [True, False]),
        (MonitoringMode.Disabled, [20], ["normal"], []),
    ],
)
async def test_monitoring_mode_determines_what_is_queued(
    server, client, mode, expected_levels, expected_states, expected_active
):
    alarms = await AlarmClient().start(client)
    nodes = [get_node(client, name) for name in (LEVEL, STATE, HEARTBEAT)]
    *item_ids, _ = await alarms.subscription.subscribe_data_change(nodes, queuesize=2)
    await wait_until_async(lambda: len(alarms.values) == len(nodes))
    await set_monitoring_mode(alarms, mode, [alarms.item_id, *item_ids])
    for level1, level2 in ((15, 30), (2, 38), (15, 20)):
        server.plant.set("tanks.level1", level1)
        server.set_level2(level2)
    await wait_for_notifications(server, alarms)
    assert (len(alarms.values[LEVEL]), len(alarms.values[STATE]), alarms.events) == (1, 1, [])

    await set_monitoring_mode(alarms, MonitoringMode.Reporting, [alarms.item_id, *item_ids])
    for _ in range(2):
        await wait_for_notifications(server, alarms)
    assert [round(level) for level, _ in alarms.list_values(LEVEL)[1:]] == expected_levels
    assert [state for state, _ in alarms.list_values(STATE)[1:]] == expected_states
    events = [event for event in alarms.events if event.ConditionName == "tank2_high"]
    assert [get_states(event)[0] for event in events] == expected_active


async def test_percent_deadband_is_rejected_without_configured_range(tmp_path):
    changes = ALLOW_ANONYMOUS | {
        "units.tanks.signals.flow": {"address": "DB9.DBD0", "unit": "l/min"},
        "units.tanks.signals.count": {"address": "DB9.DBW4"},
    }
    async with start_server(tmp_path, changes) as server, await server.make_client() as client:
        subscription = (await AlarmClient().start(client)).subscription
        for path in ("Signals.flow", "Signals.count"):
            assert await read_tag(client, f"tanks.{path}.EURange") == (None, "BadNodeIdUnknown")
            tag = get_node(client, f"tanks.{path}")
            with pytest.raises(ua.uaerrors.BadDeadbandFilterInvalid):
                await subscription.deadband_monitor(tag, 1.0, ua.DeadbandType.Percent)
            await subscription.deadband_monitor(tag, 1.0, ua.DeadbandType.Absolute)
