"""Durability of commands under injected disk failures, with the real files and engine."""

import asyncio
import errno
import shutil
import threading
from contextlib import ExitStack, closing

import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.history.recorder import HistoryRecorder
from edge_diag.history.writer import HistoryWriter
from edge_diag.publish.commands import (
    UNKNOWN_OUTCOME,
    Actor,
    CommandDispatcher,
    RequestRejectedError,
)
from edge_diag.publish.live_state import LiveState
from edge_diag.scan.messages import Action, Control, Mode
from edge_diag.scan.operator_state import restore_operator_state
from edge_diag.security.roles import Role
from edge_diag.service import command_store, operator_state_file
from edge_diag.service.channel import StartMessage
from edge_diag.service.command_store import CommandStore
from edge_diag.service.operator_state_file import OperatorStateWriter, read_operator_state
from edge_diag.service.pending_commands import (
    SLOT_BYTES,
    PendingCommand,
    PendingCommandLog,
    apply_pending_commands,
)
from edge_diag.service.scan_recorder import ScanRecorder
from edge_diag.settings.history import HistorySettings
from edge_diag.store.audit import AuditRecord
from tests.support.engine_harness import EngineHarness, load_tank_plant
from tests.support.waiting import wait_until_async

OPERATOR = Actor("anna", Role.OPERATOR, "web")
SETTINGS = {"service.control": True, "service.resume": True}
SETTINGS |= {"units.tanks.count": 2, "units.tanks.stride": 8}
WRITE_FUNCTIONS = {
    "state": (operator_state_file, "write_text"),
    "history": (HistoryRecorder, "write"),
    "log": (PendingCommandLog, "_write_slot"),
}


class FaultyDisk:
    """Writes to the files in `full_files` fail, and all writes block until `is_responsive`."""

    def __init__(self, monkeypatch):
        self.full_files, self.is_responsive = set(), threading.Event()
        self.is_responsive.set()
        for name, (owner, attribute) in WRITE_FUNCTIONS.items():
            monkeypatch.setattr(owner, attribute, self._wrap(name, getattr(owner, attribute)))

    def _wrap(self, name, write):
        def write_or_fail(*arguments):
            self.is_responsive.wait()
            if name in self.full_files:
                raise OSError(errno.ENOSPC, "No space left on device")
            write(*arguments)

        return write_or_fail


class StoreHarness:
    """An engine and the publishing process's storage, started from the files in `directory`."""

    def __init__(self, stack, directory):
        self._stack, self._directory, self.state_dir = stack, directory, directory / "state"
        self.engine = EngineHarness(load_tank_plant(directory, SETTINGS))
        restore_operator_state(
            self.engine.engine, read_operator_state(self.state_dir), self.engine.start_s
        )
        apply_pending_commands(self.engine.engine, self.state_dir)
        self.view, self.scans = LiveState(self.engine.layout), []
        self.after_execution = asyncio.Event()  # the outcome is returned while this is set
        self.after_execution.set()
        self.start_publisher()
        for unit in ("tanks1", "tanks2"):
            self.engine.set(f"{unit}.level1", 10)
            self.engine.set(f"{unit}.level2", 5)
        for _ in range(5):
            self.run_scan()

    def start_publisher(self):
        self.history = HistoryWriter(self.state_dir, HistorySettings(), str(self._directory))
        self.operator_state = OperatorStateWriter(self.state_dir)
        self.store = CommandStore(self.state_dir, self.operator_state, self.history)
        for resource in (self.history, self.operator_state, self.store):
            self._stack.enter_context(closing(resource))
        start = StartMessage(self.engine.layout.plant, "", self.engine.number, -1)
        self.recorder = ScanRecorder(start, self.history, self.operator_state)
        self._commands = CommandDispatcher(
            self.view,
            self._send_command,
            self.history.append_audit_record,
            self.store.begin_transaction,
        )

    def run_scan(self, *commands):
        self.scans.append(scan := self.engine.scan(*commands))
        self.recorder.record_scan(self.engine.layout, scan)
        self.view.update(self.engine.layout, scan)
        return scan

    async def submit(self, action, target, value):
        await self._commands.submit(OPERATOR, Action(action), "tanks1", target, value)

    def restart_from_copy(self):
        """Return a harness that starts from the files as they are now, as after a kill."""
        directory = self._directory / "restarted"
        (directory / "state").mkdir(parents=True)
        for pattern in ("operator.*", "commands.pending", "history.db-wal", "history.db"):
            for path in self.state_dir.glob(pattern):
                shutil.copy(path, directory / "state")
        return StoreHarness(self._stack, directory)

    def get_control_states(self):
        return [self.engine.get_cell(unit, "control") for unit in ("tanks1", "tanks2")]

    async def list_audited_commands(self):
        assert await asyncio.wrap_future(self.history.sync_records()) is None
        records = HistoryReader(self.state_dir).list_audit_records()
        return sorted((r.action, r.new, r.refusal) for r in records if r.user == OPERATOR.name)

    async def _send_command(self, command):
        outcome = self.run_scan(command).result.outcomes[0]
        await self.after_execution.wait()
        return outcome


@pytest.fixture
def disk(monkeypatch):
    monkeypatch.setattr(command_store, "DISK_TIMEOUT_S", 60)
    return FaultyDisk(monkeypatch)


@pytest.fixture
async def harness(tmp_path, disk):
    with ExitStack() as stack:
        stack.callback(disk.full_files.clear)
        harness = StoreHarness(stack, tmp_path)
        await harness.submit("setpoint", "level", 14)
        yield harness
        disk.is_responsive.set()


SETPOINT_RECORD = ("setpoint", "14", "")


async def test_command_is_stored_and_audited_when_confirmed(harness):
    assert read_operator_state(harness.state_dir).units["tanks1"].setpoints == {"level": 14}
    assert "setpoint" in [
        record.action for record in HistoryReader(harness.state_dir).list_audit_records()
    ]
    restarted = harness.restart_from_copy()
    assert restarted.get_control_states() == [Control.TAKEN] * 2
    assert await restarted.list_audited_commands() == [SETPOINT_RECORD]


@pytest.mark.parametrize("file", WRITE_FUNCTIONS)
async def test_command_is_not_executed_when_a_file_is_unwritable(harness, disk, file):
    disk.full_files.add(file)
    harness.run_scan()
    with pytest.raises(RequestRejectedError, match=r"cannot be stored.*No space left"):
        await harness.submit("setpoint", "level", 16)
    assert harness.engine.get_cell("tanks1", "setpoint", 0) == 14


async def test_release_survives_restart_and_is_audited_when_disk_is_full(harness, disk):
    disk.full_files |= {"state", "history"}
    await harness.submit("mode", "level", Mode.MANUAL.value)
    await harness.submit("output", "level", 0)
    with pytest.raises(RequestRejectedError, match="cannot be stored"):
        await harness.submit("output", "level", 10)
    await harness.submit("control", "", False)
    restarted = harness.restart_from_copy().restart_from_copy()
    assert restarted.get_control_states() == [Control.RELEASED, Control.TAKEN]
    assert restarted.engine.get_cell("tanks1", "mode", 0) == Mode.MANUAL

    disk.full_files.clear()
    expected = [("control", "0", ""), ("mode", "0", ""), ("output", "0", ""), SETPOINT_RECORD]
    assert await restarted.list_audited_commands() == expected
    await restarted.submit("control", "", True)
    assert restarted.restart_from_copy().get_control_states() == [Control.TAKEN] * 2


async def test_restart_releases_all_units_when_log_was_unwritable(harness, disk, monkeypatch):
    monkeypatch.setattr(command_store, "RETRY_INTERVAL_S", 0.01)
    disk.full_files |= {"state", "history", "log"}
    await harness.submit("control", "", False)
    restarted = harness.restart_from_copy()
    assert restarted.get_control_states() == [Control.RELEASED] * 2

    disk.full_files.clear()
    retry_task = asyncio.create_task(restarted.store.retry_finished_entries())
    await wait_until_async(lambda: not (restarted.state_dir / "operator.unsaved").exists())
    retry_task.cancel()
    assert read_operator_state(restarted.state_dir).units["tanks1"].released


async def test_release_is_executed_but_not_confirmed_when_disk_stalls(harness, disk, monkeypatch):
    monkeypatch.setattr(command_store, "DISK_TIMEOUT_S", 0.05)
    disk.is_responsive.clear()
    with pytest.raises(RequestRejectedError, match="in effect, but a restart may undo it"):
        await harness.submit("control", "", False)
    assert harness.get_control_states() == [Control.RELEASED, Control.TAKEN]


async def test_release_does_not_overtake_earlier_command(harness):
    await asyncio.gather(harness.submit("control", "", True), harness.submit("control", "", False))
    assert harness.get_control_states() == [Control.RELEASED, Control.TAKEN]


async def test_command_is_audited_when_killed_before_confirmation(harness):
    harness.after_execution.clear()
    task = asyncio.create_task(harness.submit("setpoint", "level", 16))
    await wait_until_async(lambda: harness.engine.get_cell("tanks1", "setpoint", 0) == 16)
    expected = [SETPOINT_RECORD, ("setpoint", "16", UNKNOWN_OUTCOME)]
    assert await harness.restart_from_copy().list_audited_commands() == expected
    harness.after_execution.set()
    await task


async def test_resent_scans_do_not_overwrite_later_operator_state(harness):
    await harness.submit("control", "", False)
    harness.start_publisher()
    harness.recorder.record_scan(harness.engine.layout, harness.scans[0])
    harness.operator_state.close()
    assert read_operator_state(harness.state_dir).units["tanks1"].released


def test_command_log_returns_previous_content_after_torn_write(tmp_path):
    record = AuditRecord(1.0, "anna", "web", "control", "tanks", "", "1", "0", "")
    command_log = PendingCommandLog(tmp_path)
    for count in (1, 2):
        command_log.write([PendingCommand(record, True)] * count, keep_marker=False)
    assert PendingCommandLog(tmp_path).initial_commands == [(record, True)] * 2
    assert command_log.path.stat().st_size == 2 * SLOT_BYTES
    with command_log.path.open("r+b") as file:
        file.seek(30)
        file.write(bytes(20))
    assert PendingCommandLog(tmp_path).initial_commands == [(record, True)]
