import re

import pytest

from edge_diag.cli.config_template import PROTOCOLS
from edge_diag.service.config_loader import load_validated_config
from edge_diag.store import install_paths
from tests.support.config_reference import list_tables


def test_init_offers_every_protocol():
    kinds = [table["properties"]["protocol"] for path, table in list_tables() if path == "plcs.PLC"]
    assert {kind["const"] for kind in kinds} == set(PROTOCOLS)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_init_output_is_valid_with_and_without_options(tmp_path, run_cli, protocol):
    path = tmp_path / "plant.toml"
    run_cli("init", path, "--protocol", protocol.upper())
    run_cli("check", path)
    config = load_validated_config(path)
    assert config.plcs["main"].protocol == protocol
    assert not config.service.control and not config.opcua.allow_anonymous

    text = re.sub(r"^#(?=\S)", "", path.read_text("utf-8"), flags=re.MULTILINE)
    path.write_text(text.replace("control = false", "control = true"), "utf-8")
    assert load_validated_config(path).units["oven"].loops


def test_init_never_overwrites(tmp_path, run_cli):
    (tmp_path / "plant.toml").write_text("mine")
    (tmp_path / "link.toml").symlink_to("elsewhere")
    for name in ("plant.toml", "link.toml"):
        assert "exists already" in run_cli("init", tmp_path / name, exit_code=1).output
    assert (tmp_path / "plant.toml").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


def test_init_gives_each_config_its_own_state_directory(tmp_path, run_cli):
    names = ("a.toml", "b.toml", 'línea "2" {x}.toml')
    for name in names:
        run_cli("init", tmp_path / name)
    assert len({load_validated_config(tmp_path / name).service.state_dir for name in names}) == 3


def test_init_uses_systemd_state_directory_for_installed_instance(tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr(install_paths, "INSTALLED_CONFIGS", tmp_path)
    assert "edge-diag@line-2" in run_cli("init", tmp_path / "line-2.toml").output
    state_dir = load_validated_config(tmp_path / "line-2.toml").service.state_dir
    assert str(state_dir) == "/var/lib/edge-diag/line-2"
    assert "NAME.toml" in run_cli("init", tmp_path / "line 3.toml", exit_code=1).output
    assert not (tmp_path / "line 3.toml").exists()


def test_init_reports_missing_directory(tmp_path, run_cli):
    assert "does not exist" in run_cli("init", tmp_path / "no" / "plant.toml", exit_code=1).output
