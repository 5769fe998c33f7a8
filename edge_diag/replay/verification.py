"""Runs recorded frames and commands through the engine, and verifies every bit of the results."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Final, Literal, NamedTuple

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.progress import ProgressCallback, ignore_progress
from edge_diag.errors import UserError
from edge_diag.history.codec import CorruptHistoryError
from edge_diag.history.column_layout import DIGEST, TIME, ColumnLayout
from edge_diag.history.plant_snapshots import load_plant
from edge_diag.history.playback import RecordedInputs, iterate_replay_segments, read_recorded_inputs
from edge_diag.history.read_session import HistorySession
from edge_diag.history.reader import HistoryReader
from edge_diag.history.scan_encoding import (
    build_column_layout,
    compute_digest,
    decode_frames,
    encode_table,
)
from edge_diag.history.schema import Segment, Stage
from edge_diag.scan.engine import Engine
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Result

MAX_DIFFERENCES: Final = 20

ReplaySink = Callable[[float, ScanLayout, Result, bool], None]
"""Receives each replayed scan's time, layout and result, and whether that equals the record."""


class ReplayDifference(NamedTuple):
    time_s: float
    unit: str  # "" if only the digest differs: the value is not stored, or is stored rounded
    column: str
    recorded: float
    replayed: float


@dataclass
class ReplayResult:
    """The number of scans in the requested range with each outcome."""

    identical: int = 0
    different: int = 0
    skipped: int = 0  # not replayed, because the scan or its checkpoint is missing
    foreign: int = 0  # not replayed, because a version with another engine recorded it
    lost: int = 0  # ran, but was not recorded
    expired: int = 0  # precedes the oldest checkpoint that retention has kept, without `start_s`
    commands: int = 0  # the number of replayed commands
    differences: list[ReplayDifference] = field(default_factory=list)  # the first few
    complete_since_s: float | None = None  # no scan from this time on was left out

    @property
    def replayed_count(self) -> int:
        return self.identical + self.different

    @property
    def unverified_count(self) -> int:
        return self.skipped + self.foreign + self.lost


def replay_history(
    reader: HistoryReader,
    start_s: float = -math.inf,
    end_s: float = math.inf,
    sink: ReplaySink | None = None,
    progress: ProgressCallback = ignore_progress,
) -> ReplayResult:
    """Replay the range, each segment with the config, rules and models that recorded it.

    A checkpoint is restored only at the start, after a gap and after a difference, so an
    uninterrupted run is reproduced from its first scan alone. Without `start_s`, the range starts
    at the oldest checkpoint that retention has kept.
    """
    replayer = _Replayer(start_s, end_s, sink)
    with reader.open_session() as session:
        segments = list(iterate_replay_segments(session, start_s, end_s))
        done_count, total_count = 0, sum(segment.scans for segment in segments)
        for segment in segments:
            progress(done_count / total_count, "Replaying")
            replayer.replay_segment(session, segment)
            done_count += segment.scans
    return replayer.result


class _Replayer:
    def __init__(self, start_s: float, end_s: float, sink: ReplaySink | None) -> None:
        self.result = ReplayResult()
        self._start_s, self._end_s, self._sink = start_s, end_s, sink
        self._previous: Segment | None = None
        self._engine: Engine | None = None
        self._is_identical = True  # of the last replayed scan
        # Why scans cannot be replayed at present; None while the engine has the recorded state.
        self._skip_reason: Literal["skipped", "foreign", "expired"] | None = "skipped"

    def replay_segment(self, session: HistorySession, segment: Segment) -> None:
        previous, has_no_start = self._previous, self._start_s == -math.inf
        if segment.lost and segment.start_s > self._start_s and (previous or not has_no_start):
            self.result.lost += segment.lost
            self.result.complete_since_s = None
        if (inputs := read_recorded_inputs(session, segment)) is None:
            current = session.get_segment(segment.id)
            is_purged = current is None or current.stage == Stage.SUMMARIES
            if not (is_purged and has_no_start):
                scan_count = segment.estimate_scan_count(self._start_s, self._end_s)
                self.result.skipped += math.ceil(scan_count)
                self.result.complete_since_s = None
            return
        if previous is None and segment.follows and has_no_start:
            self._skip_reason = "expired"
        elif previous is None or not segment.follows or segment.id != previous.id + 1:
            self._skip_reason = "skipped"
        if previous is None or previous.plant != segment.plant:
            self._engine = _build_engine(session, segment.plant)
        self._previous = segment
        self._replay_inputs(session.get_column_layout(segment), inputs)

    def _replay_inputs(self, columns: ColumnLayout, inputs: RecordedInputs) -> None:
        result, engine, service_block = self.result, self._engine, inputs.blocks[-1][:, 0]
        start, end = np.searchsorted(service_block[:, TIME], [self._start_s, self._end_s]).tolist()
        if start == len(service_block) or end == 0:  # the segment only leads up to the range
            start = end = len(service_block)
        digests = service_block[:, DIGEST].tolist()
        for index, frame in enumerate(islice(decode_frames(columns, inputs.blocks), end)):
            if index in inputs.checkpoints and (self._skip_reason or not self._is_identical):
                is_restored = _try_restore(engine, inputs.checkpoints[index])
                self._skip_reason = None if is_restored else "foreign"
            if engine is None or self._skip_reason:
                if index >= start:
                    self._count_skipped_scan()
                continue
            commands = inputs.commands.get(index, ())
            scan_result = engine.step(frame, commands)
            self._is_identical = compute_digest(scan_result) == digests[index]
            if index < start:
                continue
            result.commands += len(commands)
            result.identical += self._is_identical
            result.different += not self._is_identical
            if result.complete_since_s is None:
                result.complete_since_s = frame.time_s
            if not self._is_identical and len(result.differences) < MAX_DIFFERENCES:
                recorded = [block[index] for block in inputs.blocks]
                result.differences += list(
                    _find_differences(engine.layout, columns, recorded, scan_result, frame.time_s)
                ) or [ReplayDifference(frame.time_s, "", "", math.nan, math.nan)]
                del result.differences[MAX_DIFFERENCES:]
            if self._sink:
                self._sink(frame.time_s, engine.layout, scan_result, self._is_identical)
        if end < len(service_block):
            self._skip_reason = "skipped"

    def _count_skipped_scan(self) -> None:
        self.result.complete_since_s = None
        if self._skip_reason == "expired":
            self.result.expired += 1
        elif self._skip_reason == "foreign":
            self.result.foreign += 1
        else:
            self.result.skipped += 1


def _build_engine(session: HistorySession, plant_id: int) -> Engine | None:
    """Return None for a plant that this version rejects, so that later segments still replay."""
    try:
        return Engine(load_plant(session.db, plant_id))
    except CorruptHistoryError:
        raise
    except UserError:
        return None


def _try_restore(engine: Engine | None, checkpoint: bytes) -> bool:
    if engine is None:
        return False
    try:
        engine.restore_checkpoint(checkpoint)
    except UserError:
        return False
    return True


def _find_differences(
    layout: ScanLayout, columns: ColumnLayout, recorded: list[Floats], result: Result, time_s: float
) -> Iterator[ReplayDifference]:
    """Compare the `[unit, column]` blocks `recorded` with `result` at the stored precision."""
    for index, new_group in enumerate(build_column_layout(layout).groups):
        old_group = columns.groups[index]
        replayed = encode_table(layout.templates[index], new_group, result.tables[index])
        for name in filter(new_group.columns.__contains__, old_group.columns):
            old = recorded[index][:, old_group.columns[name].value]
            new = replayed[:, new_group.columns[name].value]
            for row in np.flatnonzero((old != new) & ~(np.isnan(old) & np.isnan(new))):
                unit = old_group.units[row]
                yield ReplayDifference(time_s, unit, name, float(old[row]), float(new[row]))
