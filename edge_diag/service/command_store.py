"""Makes each command durable before it is confirmed.

1. The command is added to the write-ahead log, and operator.json and history.db are flushed. If any
   of these fails, the command is rejected. A move to safety does not wait for this step.
2. The scan executes it.
3. operator.json and the audit record are flushed, and the log entry is removed. If a flush fails,
   the entry stays, so that the next start audits the command and releases its unit.
"""

import asyncio
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from edge_diag.history.writer import HistoryWriter
from edge_diag.publish.commands import UNKNOWN_OUTCOME
from edge_diag.scan.messages import Action
from edge_diag.service.background_writer import BackgroundWriter
from edge_diag.service.operator_state_file import OperatorStateWriter
from edge_diag.service.pending_commands import PendingCommand, PendingCommandLog
from edge_diag.store.audit import AuditRecord

DISK_TIMEOUT_S = 4.0
RETRY_INTERVAL_S = 1.0
_CONTROL_ACTIONS = frozenset({Action.CONTROL, Action.MODE, Action.OUTPUT, Action.SETPOINT})


@dataclass(eq=False)
class _LogEntry:
    record: AuditRecord
    releases_on_restart: bool
    is_finished: bool  # its record is queued for history, and a scan has shown any effect


class CommandStore:
    """Use it only on the event loop. It takes over the log entries of the previous process."""

    def __init__(
        self, state_dir: Path, operator_state: OperatorStateWriter, history: HistoryWriter
    ) -> None:
        self._operator_state, self._history = operator_state, history
        self._log = PendingCommandLog(state_dir)
        self._log_writer = BackgroundWriter(self._log.path)
        self._keep_marker = self._log.has_marker
        self._entries = [_LogEntry(*command, True) for command in self._log.initial_commands]
        for entry in self._entries:
            history.append_audit_record(entry.record)
        self._write_log()  # reserves the space while the disk has some

    def begin_transaction(self, record: AuditRecord, is_move_to_safety: bool) -> "_Transaction":
        releases_on_restart = is_move_to_safety and record.action in _CONTROL_ACTIONS
        entry = _LogEntry(record._replace(refusal=UNKNOWN_OUTCOME), releases_on_restart, False)
        self._entries.append(entry)
        writes = [self._write_log()]
        if is_move_to_safety:
            return _Transaction(self, entry, None)
        writes += [self._operator_state.save(), self._history.sync_records()]
        return _Transaction(self, entry, asyncio.create_task(_wait_for_writes(*writes)))

    async def commit_entry(self, entry: _LogEntry, is_move_to_safety: bool) -> str | None:
        """Store an executed command. Return an error message if a restart could lose it."""
        entry.is_finished = True
        entry.releases_on_restart = entry.record.action in _CONTROL_ACTIONS
        state_error, history_error = await self._flush_finished_entries()
        (log_error,) = await _wait_for_writes(self._write_log())
        if entry.record.action == Action.WRITE:  # it has no operator state
            state_error = None
        if is_move_to_safety:
            return state_error if log_error and not self._log.has_marker else None
        return state_error or (history_error if log_error else None)

    def remove_entry(self, entry: _LogEntry) -> None:
        self._entries.remove(entry)
        self._write_log()

    async def retry_finished_entries(self) -> None:
        """Run until cancelled, and empty the log whenever the disk accepts writes again."""
        while True:
            await asyncio.sleep(RETRY_INTERVAL_S)
            if self._keep_marker or any(entry.is_finished for entry in self._entries):
                state_error, _ = await self._flush_finished_entries()
                if not state_error:
                    self._write_log()

    def close(self) -> None:
        self._log_writer.close()

    async def _flush_finished_entries(self) -> tuple[str | None, str | None]:
        """Return the error messages of operator.json and history.db, and update the entries."""
        finished_entries = {entry for entry in self._entries if entry.is_finished}
        writes = self._operator_state.save(), self._history.sync_records()
        state_error, history_error = await _wait_for_writes(*writes)
        if not state_error:
            self._keep_marker = False
            for entry in finished_entries:
                entry.releases_on_restart = False
            if not history_error:
                self._entries = [entry for entry in self._entries if entry not in finished_entries]
        return state_error, history_error

    def _write_log(self) -> Future[str | None]:
        commands = [PendingCommand(e.record, e.releases_on_restart) for e in self._entries]
        write = partial(self._log.write, commands, keep_marker=self._keep_marker)
        return self._log_writer.submit(write)


@dataclass
class _Transaction:
    """Implements `CommandTransaction`. A move to safety has no `preparation` to wait for."""

    store: CommandStore
    entry: _LogEntry
    preparation: asyncio.Task[list[str | None]] | None

    async def prepare(self) -> str | None:
        errors = await self.preparation if self.preparation else []
        return next(filter(None, errors), None)

    async def commit(self, record: AuditRecord) -> str | None:
        self.entry.record = record
        return await self.store.commit_entry(self.entry, self.preparation is None)

    def abort(self, *, may_have_executed: bool) -> None:
        if may_have_executed:
            self.entry.is_finished = True
        else:
            self.store.remove_entry(self.entry)


async def _wait_for_writes(*writes: Future[str | None]) -> list[str | None]:
    """Return the error message of each of `writes`, or None, within `DISK_TIMEOUT_S`."""
    waiters = [asyncio.wrap_future(write) for write in writes]
    try:
        await asyncio.wait(waiters, timeout=DISK_TIMEOUT_S)
    finally:
        for waiter in waiters:
            waiter.cancel()
    timeout_message = f"The disk did not answer within {DISK_TIMEOUT_S:g} s. Check the disk."
    return [write.result() if write.done() else timeout_message for write in writes]
