from edge_diag.scan.quality import Quality
from tests.publish.opcua.alarm_client import HIGH_ALARM, AlarmClient, acknowledge_event, get_states
from tests.support.opcua import ALLOW_ANONYMOUS, read_tag, start_server

HELD_ACTIVE = (True, "UncertainLastUsableValue")


async def read_active(client, alarm, unit="tanks"):
    return await read_tag(client, f"{unit}.Alarms.{alarm}.Active")


async def test_inactive_alarm_has_status_of_its_inputs(server, client):
    server.break_wire("tanks.level2")
    server.run_scans(count=5)
    assert await read_active(client, "tank2_high") == (None, "BadSensorFailure")
    assert await read_tag(client, f"{HIGH_ALARM}.ActiveState.Id") == (None, "BadSensorFailure")
    quality, status = await read_tag(client, f"{HIGH_ALARM}.Quality")
    assert (quality.name, status) == ("BadSensorFailure", "Good")
    assert await read_active(client, "level2_bad") == (True, "Good")
    assert await read_active(client, "leak") == (False, "Good")
    server.break_wire("tanks.level1")
    server.run_scans()
    assert await read_active(client, "leak") == (None, "BadSensorFailure")
    assert (await read_active(client, "no_diagnosis"))[1] == "Good"


async def test_alarms_follow_link_quality(server, client):
    for quality, expected in (
        (Quality.LATE, (False, "UncertainLastUsableValue")),
        (Quality.NO_LINK, (None, "BadNoCommunication")),
    ):
        server.plant.links[:] = quality
        server.run_scans()
        for alarm in ("tank2_high", "leak", "level1_bad"):
            assert await read_active(client, alarm) == expected, alarm
    assert await read_active(client, "main_link", "Service") == (True, "Good")


async def test_active_alarm_stays_visible_and_acknowledgeable_with_bad_input(server, operator):
    server.set_level2(38)
    alarms = await AlarmClient().start(operator)
    server.break_wire("tanks.level2")
    server.run_scans()
    event = await alarms.pop_event("tank2_high")
    assert (get_states(event), event.Quality.name) == ((True, False, True), "BadSensorFailure")
    assert await read_active(operator, "tank2_high") == HELD_ACTIVE
    assert await read_tag(operator, f"{HIGH_ALARM}.ActiveState.Id") == HELD_ACTIVE
    await acknowledge_event(operator, event)
    assert get_states(await alarms.pop_event("tank2_high")) == (True, True, True)
    server.set_level2(38)
    assert (await alarms.pop_event("tank2_high")).Quality.is_good()


async def test_formula_alarm_is_bad_only_if_result_is_undefined(tmp_path):
    changes = ALLOW_ANONYMOUS | {
        "units.tanks.alarms.both_high.when": "level1 > 35 and level2 > 35",
        "units.tanks.alarms.undefined.when": "sqrt(level1 - 20) > 1",
        "units.tanks.interlocks.overflow": {"when": "level2 > 39", "output": "pump", "value": 0},
    }
    async with start_server(tmp_path, changes) as server, await server.make_client() as client:
        server.break_wire("tanks.level2")
        server.run_scans(count=3)
        assert await read_active(client, "both_high") == (False, "Good")
        assert await read_active(client, "undefined") == (None, "BadNoData")
        assert await read_active(client, "overflow") == HELD_ACTIVE
