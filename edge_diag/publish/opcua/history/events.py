"""The alarm journal as condition events (Part 11, 6.5.2)."""

import math
import struct

from asyncua import ua
from asyncua.ua.ua_binary import struct_to_binary

from edge_diag.history.reader import HistoryReader
from edge_diag.history.records import AlarmRecord
from edge_diag.publish.opcua import encoding
from edge_diag.publish.opcua.alarm_flags import INHIBITED
from edge_diag.publish.opcua.condition_event import ConditionEvent, ConditionState
from edge_diag.publish.opcua.history.pagination import (
    PageRequest,
    ReadCursor,
    ResultPage,
    make_cursor,
)
from edge_diag.publish.opcua.subscriptions.event_filter import EventSelector
from edge_diag.scan.messages import AlarmFlag

ROWS_PER_QUERY = 500


def read_events(
    reader: HistoryReader, unit: str | None, details: ua.ReadEventDetails, request: PageRequest
) -> ResultPage:
    """Return a page of the events of `unit`, or of all units if it is None."""
    selector = EventSelector(details.Filter)
    cursor = request.cursor or make_cursor(details.StartTime, details.EndTime)
    events: list[bytes] = []
    capacity_bytes, processed_count = request.capacity_bytes, 0

    def make_page(next_cursor: ReadCursor | None) -> ResultPage:
        return ResultPage(encoding.wrap_history_events(events), len(events), next_cursor)

    while not request.is_past_deadline(processed_count):
        rows = reader.read_alarm_page(unit, *cursor, limit=ROWS_PER_QUERY)
        for row_id, record in rows:
            fields = ConditionEvent(_make_condition_state(row_id, record)).fields
            if selector.matches_event(fields):
                body = struct_to_binary(ua.HistoryEventFieldList(selector.select_fields(fields)))
                capacity_bytes -= len(body)
                if len(events) == request.max_count or (events and capacity_bytes < 0):
                    return make_page(cursor)
                events.append(body)
            cursor = _advance_cursor(cursor, row_id, record.time_s)
            processed_count += 1
        if len(rows) < ROWS_PER_QUERY:
            return make_page(None)
    return make_page(cursor)


def _advance_cursor(cursor: ReadCursor, row_id: int, time_s: float) -> ReadCursor:
    """Move past `row_id`. `time_s` stays in the range, since one scan can have many events."""
    if cursor.is_reverse:
        return cursor._replace(end_s=math.nextafter(time_s, math.inf), position=row_id)
    return cursor._replace(start_s=time_s, position=row_id)


def _make_condition_state(row_id: int, record: AlarmRecord) -> ConditionState:
    is_activation = AlarmFlag.ACTIVE in record.after & ~record.before
    flags = record.after
    if flags & INHIBITED:  # shelving neither clears nor acknowledges an alarm (Part 9, 4.8)
        flags |= record.before & ~INHIBITED
    return ConditionState(
        record.unit,
        record.alarm,
        record.priority,
        record.message,
        flags,
        since_s=record.time_s if is_activation else 0.0,
        status=ua.StatusCodes.Good,
        time_s=record.time_s,
        nonce=struct.pack("<q", row_id),
    )
