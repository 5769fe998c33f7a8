"""The time range, limits and continuation point of one node's page in a HistoryRead."""

import math
import struct
import time
from datetime import UTC, datetime
from typing import NamedTuple

from asyncua import ua

TIME_TOLERANCE_S = 1e-6  # transmitted timestamps are rounded to the microsecond

_MAX_DATETIME = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)
_CONTINUATION_POINT = struct.Struct("<dd?qq")


class ReadCursor(NamedTuple):
    """The part of a query that remains to be read."""

    start_s: float = -math.inf
    end_s: float = math.inf  # exclusive
    is_reverse: bool = False
    position: int = 0  # the index of the next interval or requested time, or the last event's row


class PageRequest(NamedTuple):
    """The start and the limits of one node's page."""

    cursor: ReadCursor | None  # None for the first page
    max_count: int  # of values or events
    capacity_bytes: int
    deadline_s: float
    must_progress: bool  # true for the first node, so that every request makes progress

    def is_past_deadline(self, processed_count: int) -> bool:
        can_stop = processed_count > 0 or not self.must_progress
        return can_stop and time.monotonic() > self.deadline_s


class ResultPage(NamedTuple):
    history_data: ua.ExtensionObject
    item_count: int
    next_cursor: ReadCursor | None  # None after the last page


def encode_continuation_point(cursor: ReadCursor, returned_count: int) -> bytes:
    """Encode the whole state of a query, so that the server stores none (Part 4, 7.9)."""
    return _CONTINUATION_POINT.pack(*cursor, returned_count)


def decode_continuation_point(point: bytes | None) -> tuple[ReadCursor | None, int]:
    """Return the cursor and the number of items that the earlier pages returned."""
    if not point:
        return None, 0
    if len(point) == _CONTINUATION_POINT.size:
        *fields, returned_count = _CONTINUATION_POINT.unpack(point)
        cursor = ReadCursor(*fields)
        if cursor.start_s <= cursor.end_s and cursor.position >= 0 and 0 <= returned_count < 2**62:
            return cursor, returned_count
    raise ua.UaStatusCodeError(ua.StatusCodes.BadContinuationPointInvalid)


def make_cursor(start: datetime | None, end: datetime | None) -> ReadCursor:
    """Return the cursor that reads from `start`, or in reverse from `end` if `start` is unset.

    The time at which reading begins is inclusive. The other is exclusive, unless they are equal.
    """
    start_s, end_s = to_optional_seconds(start), to_optional_seconds(end)
    if start_s is None:
        return ReadCursor(-math.inf, math.inf if end_s is None else end_s + TIME_TOLERANCE_S, True)
    if end_s is None:
        return ReadCursor(start_s - TIME_TOLERANCE_S)
    if start_s > end_s:
        return ReadCursor(end_s + TIME_TOLERANCE_S, start_s + TIME_TOLERANCE_S, True)
    end_s = max(end_s - TIME_TOLERANCE_S, start_s + TIME_TOLERANCE_S)
    return ReadCursor(start_s - TIME_TOLERANCE_S, end_s)


def to_optional_seconds(timestamp: datetime | None) -> float | None:
    """Return the Unix time, or None for DateTime.MinValue, which means unspecified."""
    return None if timestamp is None or timestamp <= ua.get_win_epoch() else to_seconds(timestamp)


def to_seconds(timestamp: datetime) -> float:
    """Return the Unix time. DateTime.MaxValue is clipped, as it would round to the year 10000."""
    return min(timestamp, _MAX_DATETIME).timestamp()
