"""The unit, as systemd reads it. deploy/proof/run.sh runs it for real."""

import subprocess
import sys
from pathlib import Path

import pytest

from edge_diag.store.install_paths import INSTALLED_CONFIGS, INSTALLED_STATES

DEPLOY = Path(__file__).parents[2] / "deploy"
UNIT = (DEPLOY / "edge-diag@.service").read_text()
VERIFY = ("verify", "--recursive-errors=no", "--man=no")  # else a misspelt key is only a warning
SECURITY = ("security", "--offline=true", "--threshold=30")  # an exposure of 3.0


def run_systemd_analyze(directory, text, *command):
    path = directory / "edge-diag@plant.service"
    path.write_text(text.replace("/opt/edge-diag/current/bin", str(Path(sys.executable).parent)))
    return subprocess.run(["systemd-analyze", *command, path], capture_output=True, text=True)


@pytest.mark.parametrize("command", [VERIFY, SECURITY])
def test_systemd_accepts_unit(tmp_path, command):
    result = run_systemd_analyze(tmp_path, UNIT, *command)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("command", "original", "replacement"),
    [(VERIFY, "WatchdogSec=", "WatchdogSecs="), (SECURITY, "CapabilityBoundingSet=\n", "")],
)
def test_systemd_rejects_modified_unit(tmp_path, command, original, replacement):
    assert (
        run_systemd_analyze(tmp_path, UNIT.replace(original, replacement), *command).returncode != 0
    )


def test_unit_and_init_use_same_directories():
    assert f" run {INSTALLED_CONFIGS}/%i.toml\n" in UNIT
    assert f"\nStateDirectory={INSTALLED_STATES.relative_to('/var/lib')}/%i\n" in UNIT


def test_warm_up_script_succeeds():
    subprocess.run([sys.executable, DEPLOY / "warm_up.py"], check=True)
