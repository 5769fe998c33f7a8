"""The HistoryRead service: selecting the query of each node, and its limits (Part 11, 6.5)."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from asyncua import ua
from asyncua.ua import StatusCodes

from edge_diag.errors import UserError
from edge_diag.history.reader import HistoryReader
from edge_diag.publish.opcua.address_space import SERVER_NODE_ID
from edge_diag.publish.opcua.history.events import read_events
from edge_diag.publish.opcua.history.pagination import (
    PageRequest,
    ResultPage,
    decode_continuation_point,
    encode_continuation_point,
    to_optional_seconds,
)
from edge_diag.publish.opcua.history.processed import read_aggregates, read_values_at_times
from edge_diag.publish.opcua.history.raw import TagHistory, read_raw_values
from edge_diag.publish.opcua.read_service import NodeReader
from edge_diag.publish.opcua.status_codes import make_status_code

log = structlog.get_logger()

MAX_VALUES_PER_NODE = 10_000
MAX_VALUES_PER_RESPONSE = 100_000
TIME_LIMIT_S = 2.0  # after this, a request returns partial results with continuation points
_RESULT_OVERHEAD_BYTES = 64  # per node

_Query = Callable[[PageRequest], ResultPage]


class HistoryService:
    def __init__(self, node_reader: NodeReader, history_reader: HistoryReader) -> None:
        self._node_reader, self._history_reader = node_reader, history_reader
        self._query_lock = asyncio.Lock()  # leaves the other worker threads free for logins

    async def read_history(
        self, parameters: ua.HistoryReadParameters, capacity_bytes: int
    ) -> list[ua.HistoryReadResult]:
        """Return one page for each node, such that all pages fit `capacity_bytes`."""
        if parameters.ReleaseContinuationPoints:
            return [ua.HistoryReadResult() for _ in parameters.NodesToRead]
        node_count, deadline_s = len(parameters.NodesToRead), time.monotonic() + TIME_LIMIT_S
        page_size = min(max(1, MAX_VALUES_PER_RESPONSE // node_count), MAX_VALUES_PER_NODE)
        requested_size = getattr(parameters.HistoryReadDetails, "NumValuesPerNode", 0)
        page_size = min(requested_size or page_size, page_size)
        page_bytes = capacity_bytes // node_count - _RESULT_OVERHEAD_BYTES
        results = []
        for index in range(node_count):
            limits = PageRequest(None, page_size, page_bytes, deadline_s, must_progress=index == 0)
            try:
                result = await self._read_page(parameters, index, limits)
            except ua.UaStatusCodeError as error:
                result = ua.HistoryReadResult(make_status_code(error.code))
            except UserError as error:
                log.warning("history cannot be read", reason=str(error))
                result = ua.HistoryReadResult(make_status_code(StatusCodes.BadDataUnavailable))
            results.append(result)
        return results

    async def _read_page(
        self, parameters: ua.HistoryReadParameters, index: int, limits: PageRequest
    ) -> ua.HistoryReadResult:
        query, item = self._select_query(parameters, index), parameters.NodesToRead[index]
        cursor, returned_count = decode_continuation_point(item.ContinuationPoint)
        total_limit = _get_total_limit(parameters.HistoryReadDetails)
        if returned_count >= total_limit:
            raise ua.UaStatusCodeError(StatusCodes.BadContinuationPointInvalid)
        max_count = int(min(limits.max_count, total_limit - returned_count))
        request = limits._replace(cursor=cursor, max_count=max_count)
        async with self._query_lock:
            page = await asyncio.to_thread(query, request)
        returned_count += page.item_count
        point: Any = None
        if page.next_cursor and returned_count < total_limit:
            point = encode_continuation_point(page.next_cursor, returned_count)
        status = StatusCodes.Good if page.item_count or point else StatusCodes.GoodNoData
        return ua.HistoryReadResult(make_status_code(status), point, page.history_data)

    def _select_query(self, parameters: ua.HistoryReadParameters, index: int) -> _Query:
        details: object = parameters.HistoryReadDetails
        node_id, values = parameters.NodesToRead[index].NodeId, self._node_reader.values
        if not self._node_reader.has_node(node_id):
            raise ua.UaStatusCodeError(StatusCodes.BadNodeIdUnknown)
        ref = values.catalog.find_node(node_id)
        if isinstance(details, ua.ReadEventDetails):
            if node_id == SERVER_NODE_ID or (ref and not ref.node.parent):
                unit = ref.unit if ref else None
                return partial(read_events, self._history_reader, unit, details)
        elif ref and (tag := ref.node.tag) and tag.history_column:
            history = TagHistory(self._history_reader, ref.unit, tag, values.period_s)
            match details:
                case ua.ReadRawModifiedDetails() if not details.IsReadModified:
                    return partial(read_raw_values, history, details)
                case ua.ReadAtTimeDetails():
                    return partial(read_values_at_times, history, details)
                case ua.ReadProcessedDetails():
                    if len(details.AggregateType or ()) != len(parameters.NodesToRead):
                        raise ua.UaStatusCodeError(StatusCodes.BadAggregateListMismatch)
                    return partial(read_aggregates, history, details, details.AggregateType[index])
        raise ua.UaStatusCodeError(StatusCodes.BadHistoryOperationUnsupported)


def _get_total_limit(details: object) -> float:
    """Return the maximum number of items in all pages together.

    With both times, NumValuesPerNode is a page size. Otherwise it defines the extent of the time
    range, as in "the last 10 values" (Part 11, 6.5.3.1).
    """
    if isinstance(details, ua.ReadRawModifiedDetails | ua.ReadEventDetails):
        times_s = map(to_optional_seconds, (details.StartTime, details.EndTime))
        if details.NumValuesPerNode and None in times_s:
            return int(details.NumValuesPerNode)
    return math.inf
