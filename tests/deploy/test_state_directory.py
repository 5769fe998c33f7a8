"""The files that a running service and root's commands leave in a state directory."""

import os
from contextlib import suppress
from pathlib import Path

import pytest

from edge_diag.backup.manifest import SQLITE_SUFFIXES, STATE_NAMES
from tests.support.history import build_level_model
from tests.support.ports import allocate_port
from tests.support.processes import run_command, start_service_process, write_service_config
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MANUAL = Path(__file__).parents[2] / "docs/how-to/operations.md"
NOT_SAVED = {"lock", "status.sock", "cache", "commands.pending"}
SERVICE_ID = 54321
IS_ROOT = os.geteuid() == 0


def run_with_strict_umask(*arguments):
    result = run_command(*arguments, umask=0o077)
    assert result.returncode == 0, result.stderr


def collect_owners(directory):
    owners = {}
    for path in directory.rglob("*"):
        if path.suffix != ".tmp":  # one that is being written
            with suppress(FileNotFoundError):  # a database's log goes when it is closed
                file_status = path.stat()
                owners[path.relative_to(directory).as_posix()] = (
                    file_status.st_uid,
                    file_status.st_gid,
                )
    return owners


@pytest.fixture(scope="module")
def ownership_snapshots(tmp_path_factory):
    """The file owners while the service runs and after a restore, and the config's group."""
    directory = tmp_path_factory.mktemp("deploy")
    states, model = directory / "states", directory / "model.toml"
    states.mkdir()
    model.write_text(build_level_model())
    config, port = write_service_config(
        directory, allocate_port(), {"service.state_dir": "states/a"}
    )
    if IS_ROOT:
        os.chown(states, SERVICE_ID, SERVICE_ID)
        os.chown(config, 0, SERVICE_ID)
    run_with_strict_umask("user", "add", config, "anna", "--role", "viewer", "--generate")
    run_with_strict_umask("model", "activate", config, model)
    with start_service_process(config, port):
        wait_until(
            lambda: all(
                (states / "a" / name).exists() for name in ("history.db-wal", STATE_NAMES[3])
            )
        )
        run_with_strict_umask("history", "label", config, "low", "--from", "2h", "--to", "1h")
        run_with_strict_umask("history", "audit", config, "-o", states / "audit.csv")
        run_with_strict_umask("backup", config, "-o", states / "backup.zip")
        running = collect_owners(states)
    table = directory / "symbols.asc"
    table.write_text(f"126,{'flow':24}{'PEW   140':12}{'INT':10}{'Flow':80}\r\n")
    run_with_strict_umask("tags", "import", config, table)
    config_group = config.stat().st_gid
    run_with_strict_umask("restore", config, states / "backup.zip")
    return running, collect_owners(states), config_group


def test_state_files_are_backed_up_or_excluded_and_documented(ownership_snapshots):
    names = {name.split("/")[1] for name in ownership_snapshots[0] if name.startswith("a/")}
    saved = {name + ending for name in STATE_NAMES for ending in SQLITE_SUFFIXES}
    assert set(STATE_NAMES) <= names <= saved | NOT_SAVED
    manual = MANUAL.read_text("utf-8")
    assert not [name for name in (*STATE_NAMES, *NOT_SAVED) if f"| `{name}" not in manual]


@pytest.mark.skipif(not IS_ROOT, reason="only root can make a file for another user")
def test_root_commands_leave_files_owned_by_service(ownership_snapshots):
    *snapshots, config_group = ownership_snapshots
    assert {"a/history.db-wal", "a/history.db-shm", "a/lock"} <= snapshots[0].keys()
    for owners in snapshots:
        foreign = {name for name, owner in owners.items() if owner != (SERVICE_ID, SERVICE_ID)}
        assert foreign == {"backup.zip"}
    assert config_group == SERVICE_ID
