"""Reads the engine's recorded inputs, for replay."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.history.column_layout import TIME
from edge_diag.history.read_session import HistorySession
from edge_diag.history.schema import Segment, Stage
from edge_diag.scan.messages import Action, Command


@dataclass(frozen=True)
class RecordedInputs:
    blocks: list[Floats]  # as `encode_scans` returned them
    commands: dict[int, list[Command]]  # by scan index
    checkpoints: dict[int, bytes]  # by scan index


def read_recorded_inputs(session: HistorySession, segment: Segment) -> RecordedInputs | None:
    """Return the inputs of `segment`, or None if its scans have been purged."""
    # The series are read last: if they still exist, the rows read before them were complete.
    commands = {
        index: [Command(Action(action), *arguments) for action, *arguments in json.loads(text)]
        for index, text in _select_rows(session, "commands", segment)
    }
    checkpoints = {
        index: session.codec.decompress(blob)
        for index, blob in _select_rows(session, "checkpoints", segment)
    }
    columns = session.get_column_layout(segment)
    blocks = {
        group.name: np.empty((segment.scans, len(group.units), group.width))
        for group in columns.groups
    }
    for batch in columns.batches:
        if (series := session.read_series(segment, batch)) is None:
            return None
        block = series.transpose(2, 0, 1)
        if batch.group:
            blocks[batch.group.name][:, batch.rows] = block
    return RecordedInputs([*blocks.values(), block], commands, checkpoints)


def iterate_replay_segments(
    session: HistorySession, start_s: float, end_s: float
) -> Iterator[Segment]:
    """Yield the segments of the range, each preceded by those back to its last checkpoint."""
    last_yielded_id = 0
    for segment in session.list_segments(start_s, end_s):
        chain = [segment]
        while chain[-1].follows and chain[-1].id - 1 > last_yielded_id:
            previous = session.get_segment(chain[-1].id - 1)
            if previous is None or previous.stage == Stage.SUMMARIES:
                break
            if _has_checkpoint(session, chain[-1], start_s if len(chain) == 1 else math.inf):
                break
            chain.append(previous)
        yield from reversed(chain)
        last_yielded_id = segment.id


def _has_checkpoint(session: HistorySession, segment: Segment, latest_s: float) -> bool:
    """Return whether `segment` has a checkpoint at its first scan or no later than `latest_s`."""
    query = "SELECT min(id) - ?1 FROM checkpoints WHERE id BETWEEN ?1 AND ?2"
    row_ids = (segment.get_row_id(0), segment.get_row_id(segment.scans - 1))
    (index,) = session.db.execute(query, row_ids).fetchone()
    if not index:
        return index is not None
    service_series = session.read_service_series(segment)
    return service_series is not None and bool(service_series[TIME, index] <= latest_s)


def _select_rows(session: HistorySession, table: str, segment: Segment) -> list[tuple[int, bytes]]:
    query = f"SELECT id - ?1, data FROM {table} WHERE id BETWEEN ?1 AND ?2"
    return session.db.execute(query, segment.row_id_range).fetchall()
