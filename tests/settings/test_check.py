import random
import re

import pytest

from edge_diag.errors import UserError
from edge_diag.scan.engine import Engine
from edge_diag.service.config_loader import load_plant, load_validated_config
from tests.support.engine_harness import TANKS_CONFIG_PATH, write_config

SIGNALS, LOOP = "units.tanks.signals", "units.tanks.loops.level"


@pytest.fixture
def list_problem_keys(tmp_path, run_cli):
    """Run `check` on the shipped config with `changes`, and return the keys that it reports."""

    def run_check(changes):
        output = run_cli("check", write_config(tmp_path, changes), exit_code=1).output
        return re.findall(r"^  (\S+): ", output, re.MULTILINE)

    return run_check


def list_shipped_configs():
    return [
        path
        for path in TANKS_CONFIG_PATH.parent.glob("*.toml")
        if "[plcs." in path.read_text("utf-8")
    ]


@pytest.mark.parametrize("path", list_shipped_configs(), ids=lambda path: path.name)
def test_shipped_config_is_valid_and_check_creates_no_state(run_cli, path):
    run_cli("check", path)
    assert not (path.parent / "state").exists()


def test_check_reports_each_problem_exactly_once(tmp_path, run_cli, list_problem_keys):
    changes = {
        "service.scan_s": "fast",
        "service.contrl": True,
        "plcs.main.rack": 99,
        "plcs.main.host": None,
        f"{SIGNALS}.level1.address": "PEX 128",
        f"{SIGNALS}.level1.unit": 3,
        f"{SIGNALS}.level2.range": [40, 0],
        f"{SIGNALS}.pump.safe": 11,
        f"{LOOP}.controller": {"gain": -1},
        f"{LOOP}.measurement": "levl2",
        f"{LOOP}.setpoint": None,
        "units.tanks.interlocks.tank1_full.when": "level3 > 55",
        "units.tanks.model": "absent.json",
        "opcua.port": 70000,
        "histroy": {},
    }
    expected = {*changes, f"{LOOP}.controller.gain"} - {f"{LOOP}.controller"}
    assert sorted(list_problem_keys(changes)) == sorted(expected)
    assert (
        "did you mean `control`"
        in run_cli("check", tmp_path / "edge-diag.toml", exit_code=1).output
    )


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"service.control": True, "plcs.main.heartbeat": None}, "plcs.main.heartbeat"),
        (
            {"service.control": True, "plcs.main.heartbeat.to_plc": None},
            "plcs.main.heartbeat.to_plc",
        ),
        ({"service.scan_s": 2}, "plcs.main.heartbeat.timeout_s"),
        ({"service.scan_s": True}, "service.scan_s"),
        ({"service.scan_s": float("nan")}, "service.scan_s"),
        ({"plcs.main.timeout_s": 5}, "plcs.main.timeout_s"),
        ({"plcs.main.protocol": "profinet"}, "plcs.main.protocol"),
        ({"plcs.main.protocol": None}, "plcs.main.protocol"),
        ({"units.tanks.plc": "mian"}, "units.tanks.plc"),
        ({f"{SIGNALS}.pump.safe": None}, f"{SIGNALS}.pump.safe"),
        ({f"{SIGNALS}.pump.raw": [0, 65535]}, f"{SIGNALS}.pump.raw"),
        ({f"{SIGNALS}.pump.raw": [0]}, f"{SIGNALS}.pump.raw"),
        ({f"{SIGNALS}.pump.range": None, f"{SIGNALS}.pump.raw": None}, f"{SIGNALS}.pump.range"),
        ({f"{SIGNALS}.leak1.safe": False}, f"{SIGNALS}.leak1.output"),
        ({f"{SIGNALS}.leak1.range": [0, 5]}, f"{SIGNALS}.leak1.range"),
        ({f"{SIGNALS}.x": "MW 0"}, f"{SIGNALS}.x"),
        ({f"{SIGNALS}.2x": {"address": "MW 0"}}, f"{SIGNALS}.2x"),
        ({f"{LOOP}.setpoint": 39}, f"{LOOP}.setpoint"),
        ({f"{LOOP}.setpoint_range": [2, 260]}, f"{LOOP}.setpoint_range"),
        ({f"{SIGNALS}.pump.raw": [0.4, 9.6]}, f"{SIGNALS}.pump.raw"),
        ({f"{LOOP}.output": "pmup"}, f"{LOOP}.output"),
        ({f"{LOOP}.mode": "cascade"}, f"{LOOP}.mode"),
        ({f"{LOOP}.setpoint_name": "pump"}, f"{LOOP}.setpoint_name"),
        (
            {"units.tanks.interlocks.tank1_full.when": "level1 + 5"},
            "units.tanks.interlocks.tank1_full.when",
        ),
        (
            {"units.tanks.interlocks.tank1_full.value": 12},
            "units.tanks.interlocks.tank1_full.value",
        ),
        (
            {"units.tanks.alarms.level_bad": {"priority": "low"}},
            "units.tanks.alarms.level_bad.when",
        ),
        ({"units.tanks.alarms.level1_bad": {"when": "leak1"}}, "units.tanks.alarms.level1_bad"),
        ({"units.tanks.inputs": ["pump", "pmup"]}, "units.tanks.inputs"),
        ({"units.tanks.inputs": ["pump", "pump"]}, "units.tanks.inputs"),
        ({"units.tanks.sensitivity": 11}, "units.tanks.sensitivity"),
        ({"service.lockstep": True, "service.control": True}, "service.lockstep"),
        ({"web.port": 4840}, "web.port"),
    ],
)
def test_check_reports_one_key_per_problem(list_problem_keys, changes, key):
    assert list_problem_keys(changes) == [key]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"[service\n", "line 1"),
        (b"", "plcs: is missing"),
        ("a = 1".encode("utf-16"), "save it as UTF-8"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        (b"#" * 9_000_000, "too large"),
    ],
    ids=["syntax", "empty", "utf-16", "deep", "huge"],
)
def test_check_rejects_invalid_file(tmp_path, run_cli, content, expected_message):
    (tmp_path / "c.toml").write_bytes(content)
    assert expected_message in run_cli("check", tmp_path / "c.toml", exit_code=1).output


def test_check_accepts_bom_and_crlf(tmp_path, run_cli):
    text = "\ufeff" + TANKS_CONFIG_PATH.read_text("utf-8").replace("\n", "\r\n")
    (tmp_path / "c.toml").write_bytes(text.encode())
    run_cli("check", tmp_path / "c.toml")


@pytest.mark.slow
def test_mutated_config_is_rejected_or_runs(tmp_path):
    rng = random.Random(1)
    section, config_keys = "", []
    for line in TANKS_CONFIG_PATH.read_text("utf-8").splitlines():
        if header := re.match(r"\[([\w.]+)\]", line):
            section = header[1]
            config_keys.append(section)
        elif key := re.match(r"(\w+) =", line):
            config_keys.append(f"{section}.{key[1]}")
    replacements = [
        None,
        None,
        "",
        "level",
        "pump",
        "leak1",
        0,
        -1,
        1e9,
        True,
        [],
        [1, 2],
        {},
        {"a": 1},
    ]
    accepted_count = 0
    for _ in range(250):
        mutated_keys = sorted(rng.sample(config_keys, rng.randint(1, 3)), key=len, reverse=True)
        path = write_config(tmp_path, {key: rng.choice(replacements) for key in mutated_keys})
        try:
            config = load_validated_config(path, models=True)
        except UserError:
            continue
        Engine(load_plant(config)).warm_up()
        accepted_count += 1
    assert accepted_count > 5


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("scan_s = 0,5", "decimal point"),
        ("control = True", "small letters"),
        ("state_dir = “secret”", "straight quotes"),
        ('state_dir = "C:\\Users\\secret"', "with /"),
        ("state_dir = secret", "in quotes"),
        ("scan_s =\xa01", "no-break"),
    ],
)
def test_toml_syntax_error_suggests_fix_without_quoting_line(tmp_path, run_cli, line, fix):
    (tmp_path / "a.toml").write_text(f"[service]\r\n{line}\r\n", "utf-8")
    output = run_cli("check", tmp_path / "a.toml", exit_code=1).output
    assert "line 2" in output and fix in output and "secret" not in output


AUXILIARY_PLC = {
    "service.control": True,
    "plcs.aux": {"protocol": "s7", "host": "127.0.0.1", "port": 1102},
    "units.tanks.plc": "main",
    f"{SIGNALS}.humidity": {"address": "MW 0", "plc": "aux", "range": [0, 100]},
}
FUZZY_CONTROLLER = {
    "rules": str(TANKS_CONFIG_PATH.with_name("air_conditioner.fcl")),
    "inputs": {"temperature": "level2"},
}


@pytest.mark.parametrize(
    "reader",
    [
        {f"{LOOP}.measurement": "humidity"},
        {f"{LOOP}.remote_setpoint": "humidity"},
        {f"{LOOP}.controller.schedule": "humidity"},
        {f"{LOOP}.controller.feedforward": {"signal": "humidity", "gain": 1}},
        {f"{LOOP}.controller": FUZZY_CONTROLLER},
        {"units.tanks.interlocks.tank1_full.when": "level1 > 55 or mean(humidity, 60) > 90"},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_control_input_needs_heartbeat(tmp_path, list_problem_keys, reader):
    changes = AUXILIARY_PLC | reader
    assert list_problem_keys(changes) == ["plcs.aux.heartbeat"]
    load_validated_config(write_config(tmp_path, changes | {"service.control": False}))
    load_validated_config(write_config(tmp_path, changes | {"plcs.aux.heartbeat.from_plc": "MW 2"}))


def test_alarm_input_needs_no_heartbeat(tmp_path, run_cli):
    changes = AUXILIARY_PLC | {"units.tanks.alarms.tank2_high.when": "humidity > 90"}
    run_cli("check", write_config(tmp_path, changes))
