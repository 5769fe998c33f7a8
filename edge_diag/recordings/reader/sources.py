"""Conversion of the public API's recording arguments to `Recording` objects."""

from collections.abc import Sequence
from pathlib import Path

from edge_diag.errors import UserError
from edge_diag.recordings.reader.memory_table import ArrowStreamExportable
from edge_diag.recordings.reader.pipeline import read_recording, read_table
from edge_diag.recordings.recording import ReadOptions, Recording

RecordingSource = Path | str | Recording | ArrowStreamExportable


def load_recordings(
    sources: RecordingSource | Sequence[RecordingSource], options: ReadOptions | None = None
) -> list[Recording]:
    """Read each path or table in `sources` with `options`. A `Recording` is returned unchanged."""
    items = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not items:
        raise UserError("The list of recordings is empty. Give at least one path or table.")
    recordings = []
    for number, item in enumerate(items, 1):
        if isinstance(item, Recording):
            recordings.append(item)
        elif isinstance(item, Path | str):
            recordings.append(read_recording(item, options))
        elif hasattr(item, "__arrow_c_stream__"):
            name = f"table {number}" if len(items) > 1 else "table"
            recordings.append(read_table(item, options, source=name))
        else:
            raise UserError(
                f"Cannot read a recording from an object of type {type(item).__name__}. Give a "
                "path, a Recording, or a pandas (2.2 or later), polars or Arrow table."
            )
    return recordings
