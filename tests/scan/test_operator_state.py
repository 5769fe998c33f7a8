import json
import tomllib

import pytest

from edge_diag.errors import UserError
from edge_diag.scan.messages import AlarmFlag, Control, Mode
from edge_diag.scan.operator_state import (
    OperatorState,
    extract_operator_state,
    restore_operator_state,
)
from edge_diag.service.operator_state_file import OPERATOR_STATE_FILE_NAME, read_operator_state
from tests.support.engine_harness import TANKS_CONFIG_PATH, EngineHarness, load_tank_plant
from tests.support.history import build_diagnosis_harness, take_control

RESUME = {"service.control": True, "service.resume": True}
LOOP = "units.tanks.loops.level"
LEVEL2 = "units.tanks.signals.level2"
YEAR_S = 365 * 86400


def rename_unit():
    return {
        "units.tanks": None,
        "units.rig": tomllib.loads(TANKS_CONFIG_PATH.read_text())["units"]["tanks"],
    }


def rename_loop():
    loops = tomllib.loads(TANKS_CONFIG_PATH.read_text())["units"]["tanks"]["loops"]
    return {LOOP: None, "units.tanks.loops.height": loops["level"]}


def serialize_state(harness, as_first_release=False):
    state = extract_operator_state(
        harness.layout, harness.last.result.tables, harness.last.frame.time_s
    )
    data = json.loads(state.model_dump_json())
    if as_first_release:
        del data["templates"]
        for unit in data["units"].values():
            for alarm in unit["alarms"].values():
                del alarm["shelved_s"]
    return json.dumps(data)


def restart(harness, plant, downtime_s=0.0, startup_s=0.0, as_first_release=False):
    """Return a harness whose first scan is `startup_s` after the restore, and the reasons."""
    restore_time_s = harness.last.frame.time_s + downtime_s
    restarted = EngineHarness(plant, start_s=restore_time_s + startup_s - 1)
    for unit in restarted.layout.templates[0].units:
        restarted.set(f"{unit}.level1", 5)
    state = OperatorState.model_validate_json(serialize_state(harness, as_first_release))
    return restarted, restore_operator_state(restarted.engine, state, restore_time_s)


def get_shelved_s(harness):
    return harness.get_cell(
        "tanks", "shelved_s", harness.layout.blocks[0].alarm_index["tank2_high"]
    )


def test_serialized_keys_are_stable(make_running_harness):
    harness = make_running_harness()
    harness.send("shelve", "tanks", "tank2_high", 600)
    data = json.loads(serialize_state(harness))
    unit, template = data["units"]["tanks"], data["templates"]["tanks"]
    assert list(data) == ["version", "units", "templates"]
    assert list(unit) == ["released", "setpoints", "modes", "alarms"]
    assert list(unit["alarms"]["tank2_high"]) == [
        "flags",
        "since_s",
        "shelved_until_s",
        "shelved_s",
    ]
    assert list(template) == ["count", "first", "stride", "loops"]
    assert list(template["loops"]["level"]) == ["measurement", "eng_unit", "range", "output"]


def test_restart_keeps_setpoint_mode_and_alarms(tmp_path):
    harness = build_diagnosis_harness(tmp_path)
    take_control(harness)
    harness.set("tanks.level1", 5)
    harness.send("setpoint", "tanks", "level", 17)
    harness.send("mode", "tanks", "level", Mode.MANUAL)
    harness.send("shelve", "tanks", "tank2_high", 600)
    harness.run(10)
    harness.send("acknowledge", "tanks", "low")
    restarted, _ = restart(harness, harness.layout.plant, downtime_s=100)
    assert not any(scan.result.events for scan in restarted.run(20))
    assert restarted.get_cell("tanks", "setpoint", 0) == 17
    assert restarted.get_cell("tanks", "mode", 0) == Mode.MANUAL
    assert restarted.get_cell("tanks", "control") == Control.RELEASED
    assert restarted.alarm("tanks", "low") == AlarmFlag.ACTIVE
    assert get_shelved_s(restarted) == pytest.approx(600 - 12 - 100 - 19)


def test_restart_keeps_release_and_clamps_setpoint_to_new_range(make_running_harness, tmp_path):
    harness = make_running_harness()
    harness.send("setpoint", "tanks", "level", 25)
    harness.send("control", "tanks", value=0)
    plant = load_tank_plant(tmp_path, RESUME | {f"{LOOP}.setpoint_range": [2, 20]})
    restarted, _ = restart(harness, plant)
    restarted.run(5)
    assert restarted.get_cell("tanks", "control") == Control.RELEASED
    assert restarted.get_cell("tanks", "setpoint", 0) == 20


@pytest.mark.parametrize("as_first_release", [False, True])
@pytest.mark.parametrize("command", [("mode", "tanks", "level", 0), ("control", "tanks", "", 0)])
@pytest.mark.parametrize(
    "changes",
    [rename_unit(), rename_loop(), {"units.tanks.count": 2, "units.tanks.stride": 8}],
    ids=["unit", "loop", "count"],
)
def test_rename_leaves_unit_released(
    make_running_harness, tmp_path, changes, command, as_first_release
):
    harness = make_running_harness()
    harness.send(*command)
    plant = load_tank_plant(tmp_path, RESUME | changes)
    assert not plant.can_replace(load_tank_plant(tmp_path, RESUME))
    restarted, _ = restart(harness, plant, as_first_release=as_first_release)
    for _ in range(2):  # the release must survive the next restart too
        restarted.run(5)
        for unit in restarted.layout.templates[0].units:
            assert restarted.get_cell(unit, "control") == Control.RELEASED
            assert restarted.get_written_value(f"{unit}.pump") is None
        restarted, _ = restart(restarted, plant)


@pytest.mark.parametrize(
    ("changes", "expected_reason", "expected_setpoint"),
    [
        ({f"{LEVEL2}.unit": "mm"}, "from level2 (cm) to level2 (mm)", 12),
        ({f"{LEVEL2}.unit": "", f"{LEVEL2}.range": [0, 400]}, "to level2 (0 to 400)", 12),
        ({f"{LOOP}.measurement": "level1"}, "from level2 (cm) to level1 (cm)", 12),
        ({"units.tanks.signals.pump.address": "PAW 130"}, "from PAW 128 to PAW 130", 17),
    ],
)
def test_changed_loop_leaves_unit_released(
    make_running_harness, tmp_path, changes, expected_reason, expected_setpoint
):
    harness = make_running_harness(RESUME)
    harness.send("setpoint", "tanks", "level", 17)
    plant = load_tank_plant(tmp_path, RESUME | changes)
    assert not plant.can_replace(harness.layout.plant)
    restarted, reasons = restart(harness, plant)
    restarted.run(5)
    assert expected_reason in reasons["tanks"]
    assert restarted.get_cell("tanks", "control") == Control.RELEASED
    assert restarted.get_cell("tanks", "setpoint", 0) == expected_setpoint
    restarted.send("control", "tanks")
    assert restarted.get_cell("tanks", "control") == Control.TAKEN


def test_removed_remote_setpoint_leaves_cascade_released(make_running_harness, tmp_path):
    harness = make_running_harness({f"{LOOP}.remote_setpoint": "level1"})
    harness.send("mode", "tanks", "level", Mode.CASCADE)
    restarted, reasons = restart(harness, load_tank_plant(tmp_path, RESUME))
    restarted.run(5)
    assert (
        "cascade" in reasons["tanks"] and restarted.get_cell("tanks", "control") == Control.RELEASED
    )


@pytest.mark.parametrize(
    "changes",
    [
        {f"{LEVEL2}.range": [0, 50]},
        {f"{LEVEL2}.unit": ""},
        {"units.tanks.signals.spare": {"address": "MW 0"}},
        {"units.tanks.count": 2},
        {"units.tanks.count": 4},
    ],
)
def test_compatible_change_resumes_at_saved_setpoint(make_harness, tmp_path, changes):
    three_units = RESUME | {"units.tanks.count": 3, "units.tanks.stride": 8}
    harness = make_harness(three_units)
    for unit in ("tanks1", "tanks3"):
        harness.send("setpoint", unit, "level", 17)
    restarted, reasons = restart(harness, load_tank_plant(tmp_path, three_units | changes))
    restarted.run(5)
    assert not reasons and restarted.get_cell("tanks1", "setpoint", 0) == 17
    for unit in restarted.layout.templates[0].units:
        assert restarted.get_cell(unit, "control") == Control.TAKEN


def test_renumbered_template_leaves_all_units_released(make_harness, tmp_path):
    three_units = RESUME | {"units.tanks.count": 3, "units.tanks.stride": 8}
    plant = load_tank_plant(tmp_path, three_units | {"units.tanks.first": 2})
    assert set(restart(make_harness(three_units), plant)[1]) == {"tanks2", "tanks3", "tanks4"}


@pytest.mark.parametrize(
    ("restart_options", "expected_s"),
    [
        ({"downtime_s": 100, "startup_s": 34}, 3465),
        ({"downtime_s": 4000}, 0),
        ({"downtime_s": -YEAR_S}, 3599),
        ({"startup_s": -YEAR_S}, 3599),
        ({"downtime_s": -YEAR_S, "as_first_release": True}, 0),
        ({"downtime_s": 100, "as_first_release": True}, 3499),
    ],
)
def test_restart_never_extends_shelving(make_running_harness, restart_options, expected_s):
    harness = make_running_harness()
    harness.send("shelve", "tanks", "tank2_high", 3600)
    restarted, _ = restart(harness, harness.layout.plant, **restart_options)
    restarted.scan()
    assert get_shelved_s(restarted) == pytest.approx(expected_s)
    assert (restarted.alarm("tanks", "tank2_high") == AlarmFlag.SHELVED) == (expected_s > 0)


@pytest.mark.parametrize(
    ("text", "cause"), [('{"version":2}', "newer"), ('{"uni', "damaged|corrupt")]
)
def test_unreadable_file_is_rejected_and_not_modified(tmp_path, text, cause):
    (tmp_path / OPERATOR_STATE_FILE_NAME).write_text(text)
    with pytest.raises(UserError, match=cause):
        read_operator_state(tmp_path)
    assert (tmp_path / OPERATOR_STATE_FILE_NAME).read_text() == text
