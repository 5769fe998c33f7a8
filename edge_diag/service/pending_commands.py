"""The write-ahead log of commands that are not yet in both operator.json and history.db.

`commands.pending` is preallocated and overwritten in place, so it can be written on a full disk. It
has two slots that are written alternately, so a torn write leaves the previous content readable. A
slot is a header (format version, sequence number, length, CRC-32) and zlib-compressed JSON.

A copy-on-write file system needs free space even to overwrite. If the log cannot take a move to
safety, the empty file `operator.unsaved` is created instead, and a restart releases every unit.
"""

import errno
import json
import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import structlog

from edge_diag.common.files import inherit_owner, sync_directory
from edge_diag.common.private_files import write_private_file
from edge_diag.errors import UserError
from edge_diag.scan.engine import Engine
from edge_diag.scan.layout import SERVICE, TemplateLayout
from edge_diag.scan.messages import Action, Mode
from edge_diag.store.audit import AuditRecord

log = structlog.get_logger()

LOG_FILE_NAME = "commands.pending"
MARKER_FILE_NAME = "operator.unsaved"
FORMAT_VERSION = 1
SLOT_BYTES = 128 * 1024  # several thousand commands
_HEADER = struct.Struct("<IQII")


class PendingCommand(NamedTuple):
    record: AuditRecord
    releases_on_restart: bool  # operator.json may lack it, so its unit must not resume control


class PendingCommandLog:
    """Blocking access to the log in `state_dir`. The constructor reads it."""

    def __init__(self, state_dir: Path) -> None:
        self.path, self._marker_path = state_dir / LOG_FILE_NAME, state_dir / MARKER_FILE_NAME
        self.has_marker = self._marker_path.exists()
        self._sequence_number, payload = max(self._read_slots(), default=(0, b""))
        rows = json.loads(zlib.decompress(payload)) if payload else []
        self.initial_commands = [PendingCommand(AuditRecord(*row), flag) for row, flag in rows]

    def write(self, commands: Sequence[PendingCommand], *, keep_marker: bool) -> None:
        """Replace the log's content durably. If that fails, create the marker where needed."""
        needs_release = keep_marker or any(command.releases_on_restart for command in commands)
        if self.has_marker and not needs_release:
            self._marker_path.unlink(missing_ok=True)
            self.has_marker = False
            sync_directory(self.path.parent)
        try:
            self._write_slot(zlib.compress(json.dumps(commands).encode()))
        except (OSError, UserError):
            if needs_release and not self.has_marker:
                self._marker_path.touch()
                inherit_owner(self._marker_path, self.path.parent)
                sync_directory(self.path.parent)
                self.has_marker = True
            raise

    def _read_slots(self) -> list[tuple[int, bytes]]:
        """Return the sequence number and payload of each intact slot."""
        try:
            content = self.path.read_bytes().ljust(2 * SLOT_BYTES, b"\0")
        except FileNotFoundError:
            return []
        slots = []
        for offset in (0, SLOT_BYTES):
            version, sequence_number, length, checksum = _HEADER.unpack_from(content, offset)
            payload = content[offset + _HEADER.size :][:length]
            if payload and zlib.crc32(payload) == checksum:
                if version > FORMAT_VERSION:
                    raise UserError(
                        f"{self.path} has format {version}, from a newer release; this one reads "
                        f"up to {FORMAT_VERSION}. Upgrade edge-diag, or remove the file."
                    )
                slots.append((sequence_number, payload))
        return slots

    def _write_slot(self, payload: bytes) -> None:
        if _HEADER.size + len(payload) > SLOT_BYTES:
            raise OSError(errno.ENOSPC, "too many commands are pending")
        if not self.path.exists():
            write_private_file(self.path, bytes(2 * SLOT_BYTES))
        sequence_number = self._sequence_number + 1
        header = _HEADER.pack(FORMAT_VERSION, sequence_number, len(payload), zlib.crc32(payload))
        with self.path.open("r+b") as file:
            file.seek(sequence_number % 2 * SLOT_BYTES)
            file.write(header + payload)
            file.flush()
            os.fdatasync(file.fileno())
        self._sequence_number = sequence_number


def apply_pending_commands(engine: Engine, state_dir: Path) -> None:
    """Release the units whose last commands may be missing from operator.json.

    Call this after the operator state is restored and before the first scan. A loop that was put
    in manual is put in manual again.
    """
    command_log, layout = PendingCommandLog(state_dir), engine.layout
    records = [record for record, releases in command_log.initial_commands if releases]
    units = {record.unit for record in records}
    # A release of a whole PLC, or a unit that has been renamed, could concern any unit.
    if command_log.has_marker or SERVICE in units or not units <= layout.units.keys():
        units = set(layout.units)
    manual_loops = {
        (record.unit, record.target)
        for record in records
        if record.action == Action.OUTPUT
        or (record.action == Action.MODE and record.new == str(Mode.MANUAL.value))
    }
    for unit in units:
        block_index, row_index = layout.units[unit]
        template, row = layout.blocks[block_index], engine.tables[block_index][row_index]
        if isinstance(template, TemplateLayout):
            row[template.released] = 1
            for loop, mode_column in zip(template.loops, template.mode, strict=True):
                if (unit, loop) in manual_loops:
                    row[mode_column] = Mode.MANUAL
    if units:
        log.warning("units start released: commands were not saved", count=len(units - {SERVICE}))
