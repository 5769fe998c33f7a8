"""Files written by commit 18e0706 must open whole in every later release. Never regenerate them.

`history.db`, `models.db` and `labels.db` have their own samples in `tests/history/`.
"""

import csv
import gzip
import shutil
from pathlib import Path

import pytest

from edge_diag.diagnosis.interface import STATE
from edge_diag.diagnosis.loader import parse_model
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.history.reader import HistoryReader
from edge_diag.recordings.reader import read_recording
from edge_diag.scan.messages import AlarmFlag, Mode
from edge_diag.security.accounts import Accounts
from edge_diag.security.roles import Role
from edge_diag.service.config_loader import load_validated_config
from edge_diag.service.operator_state_file import read_operator_state
from edge_diag.store.labels import LabelStore
from edge_diag.store.model_registry import ModelRegistry
from tests.support.history import START_S

SAMPLES = Path(__file__).with_name("samples")
MAX_WARMUP_ROWS = 40
EXPECTED_ROLES = {"operator1": Role.OPERATOR, "engineer1": Role.ENGINEER}


def read_sample(name):
    return gzip.decompress((SAMPLES / name).read_bytes()).decode()


def assert_operator_state(state_directory):
    unit = read_operator_state(state_directory).units["tanks"]
    assert (unit.released, unit.setpoints) == (True, {"level": 9})
    assert unit.modes == {"level": Mode.MANUAL}
    assert unit.alarms["tank2_high"].flags == AlarmFlag.SHELVED


@pytest.mark.parametrize("kind", ["labelled", "normal"])
def test_model_gives_its_original_diagnoses(kind, tmp_path, run_cli):
    model_path, output_path = tmp_path / "model.json", tmp_path / "output.csv"
    model_path.write_text(read_sample(f"v1-{kind}.model.json.gz"))
    run_cli("diagnose", model_path, SAMPLES / "tanks.csv.gz", "-o", output_path)
    expected_rows = list(csv.DictReader(read_sample(f"v1-{kind}.diagnoses.csv.gz").splitlines()))
    rows = list(csv.DictReader(output_path.read_text().splitlines()))
    columns = list(expected_rows[0])
    assert list(rows[0])[: len(columns)] == columns
    assert [row["nearest"] for row in rows] == [row["nearest"] for row in expected_rows]
    # Version 0.1.0 announced a state while its filters were still warming up.
    assert rows[0]["state"] == ""
    warm_rows = [{name: row[name] for name in columns} for row in rows[MAX_WARMUP_ROWS:]]
    assert warm_rows == expected_rows[MAX_WARMUP_ROWS:]


@pytest.mark.parametrize("kind", ["labelled", "normal"])
def test_model_started_during_fault_is_never_normal(kind):
    model = parse_model(read_sample(f"v1-{kind}.model.json.gz"))
    recording = read_recording(SAMPLES / "tanks.csv.gz")
    is_abnormal = compute_diagnoses(model, recording)[:, STATE] != 0
    starts = [
        row
        for row in range(100, len(recording) - 100, 20)
        if is_abnormal[row - 50 : row + 100].all()
    ]
    assert len(starts) > 50
    for start in starts:
        states = compute_diagnoses(model, recording.select_rows(slice(start, start + 70)))[:, STATE]
        assert 0 not in states, start


def test_operator_state_keeps_release_setpoint_mode_and_shelving(tmp_path):
    shutil.copy(SAMPLES / "v1-operator.json", tmp_path / "operator.json")
    assert_operator_state(tmp_path)


async def test_accounts_keep_roles_and_passwords(tmp_path):
    (tmp_path / "accounts").mkdir(mode=0o700)
    shutil.copy(SAMPLES / "v1-accounts.json", tmp_path / "accounts" / "accounts.json")
    accounts = Accounts(tmp_path)
    assert accounts.get_roles() == EXPECTED_ROLES
    assert await accounts.verify("operator1", "sample password 1")
    assert not await accounts.verify("engineer1", "sample password 1")


def test_backup_restores_config_and_all_state(tmp_path, run_cli):
    config_path = tmp_path / "edge-diag.toml"
    run_cli("restore", config_path, SAMPLES / "v1-backup.zip")
    state_directory = load_validated_config(config_path, models=True).service.state_dir
    assert_operator_state(state_directory)
    assert Accounts(state_directory).get_roles() == EXPECTED_ROLES
    assert HistoryReader(state_directory).get_time_range() == (START_S + 1, START_S + 19)
    (label,) = LabelStore(state_directory).list()
    assert (label.start_s, label.end_s, label.state) == (START_S + 6, START_S + 12, "high")
    assert [model.states for model in ModelRegistry(state_directory).list()] == [("normal", "low")]
