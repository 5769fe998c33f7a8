import tomllib
from datetime import datetime, timedelta

import pytest

from edge_diag.settings.controllers import Pid, Scheduled
from tests.support.control import CONFIG

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def steps_file(run_cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("tune") / "<steps>.csv"
    run_cli("simulate", "coupled-tanks", "--scenario", "steps", "-o", path)
    return path


def test_tune_with_config_prints_controller_table_and_report(run_cli, steps_file, tmp_path):
    files = ["-o", tmp_path / "gains.toml", "--report", tmp_path / "tune.html"]
    result = run_cli("tune", steps_file, "--config", CONFIG / "coupled_tanks.toml", *files)
    assert result.stdout == (tmp_path / "gains.toml").read_text()
    table = tomllib.loads(result.stdout)["units"]["tanks"]["loops"]["level"]["controller"]
    assert [zone.up_to for zone in Scheduled(**table).zones] == [8, 17.5, 27, None]
    assert "Phase margin" in result.stderr
    page = (tmp_path / "tune.html").read_text("utf-8")
    assert page.count("Predicted response") == 3
    assert "<steps>" not in page


def test_tune_without_config_proposes_single_pid(run_cli, steps_file):
    result = run_cli("tune", steps_file, "--measurement", "level2", "--actuator", "pump")
    table = tomllib.loads(result.stdout)["units"]["UNIT"]["loops"]["LOOP"]["controller"]
    assert 3 < Pid(**table).gain < 15


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        ("", 1, "has 'level1'"),
        ("--measurement level3 --actuator pump", 1, "no signal 'level3'"),
        ("--measurement pump --actuator pump", 1, "same column"),
        ("--measurement level2 --actuator pump --zones 9,8", 2, "increasing"),
        ("--measurement level2 --actuator pump --scan nan", 2, "above zero"),
        ("--loop level", 1, "Add --config"),
    ],
)
def test_tune_error_names_cause(run_cli, steps_file, options, exit_code, message):
    assert message in run_cli("tune", steps_file, *options.split(), exit_code=exit_code).stderr


def test_tune_accepts_remote_set_point_and_other_normal_state_name(run_cli, steps_file, tmp_path):
    shipped = CONFIG / "coupled_tanks.toml"
    config, renamed = tmp_path / "remote.toml", tmp_path / "renamed.csv"
    config.write_text(
        shipped.read_text("utf-8").replace(
            'setpoint_name = "setpoint"', 'remote_setpoint = "remote"'
        )
        + '[units.tanks.signals.remote]\naddress = "MW 10"\nrange = [0, 40]\n',
        "utf-8",
    )
    text = steps_file.read_text().replace("setpoint", "remote").replace("normal", "OK")
    last = datetime.fromisoformat(text.splitlines()[-1].split(",")[0])
    for second in range(1, 600):
        time = (last + timedelta(seconds=second)).isoformat()
        text += f"{time},9,{second % 7},{second % 10},{second // 100},stuck\n"
    renamed.write_text(text)
    result = run_cli("tune", renamed, "--config", config)
    assert "'OK' is taken as normal" in result.stderr
    assert result.stdout == run_cli("tune", steps_file, "--config", shipped).stdout != ""
