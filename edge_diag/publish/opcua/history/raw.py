"""The recorded values of a tag, with bounding values (Part 11, 4.4 and 6.5.3)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from asyncua import ua
from asyncua.ua import StatusCodes
from asyncua.ua.ua_binary import struct_to_binary
from numpy.typing import NDArray

from edge_diag.arrays import Floats
from edge_diag.history.column_layout import ANOMALY_SCORE, STATE, SUSPECT
from edge_diag.history.reader import HistoryReader
from edge_diag.publish.opcua import encoding
from edge_diag.publish.opcua.history.pagination import (
    TIME_TOLERANCE_S,
    PageRequest,
    ReadCursor,
    ResultPage,
    make_cursor,
    to_optional_seconds,
)
from edge_diag.publish.opcua.status_codes import compute_statuses, map_diagnosis_statuses
from edge_diag.publish.opcua.tag import StatusSource, TagDefinition
from edge_diag.publish.opcua.tag_values import make_data_value
from edge_diag.scan.plant import NO_DIAGNOSIS_CODE

SEARCH_WINDOW_SCANS = 100  # searched first, which avoids listing all segments
_MAX_TEXT_VALUE_BYTES = 300  # of a DataValue that holds the name of a state or a signal

_SAMPLE_DTYPE = np.dtype([("time_s", "f8"), ("value", "f8"), ("status", "u4"), ("text", "O")])
Samples = NDArray[Any]


def make_empty_samples(times_s: Any, status: int) -> Samples:
    """Return a sample without a value, and with `status`, for each of `times_s`."""
    samples = np.zeros(len(times_s), _SAMPLE_DTYPE)
    samples["time_s"], samples["status"] = times_s, status
    return samples


@dataclass(frozen=True)
class TagHistory:
    """The history of one tag of one unit. Its methods block on the database."""

    reader: HistoryReader
    unit: str
    tag: TagDefinition
    period_s: float

    def read_samples(self, cursor: ReadCursor, max_count: int) -> tuple[Samples, ReadCursor | None]:
        """Return samples in the direction of `cursor`, and the cursor of any remainder."""
        column = self.tag.history_column or ""
        page = self.reader.read_raw(
            self.unit,
            column,
            cursor.start_s,
            cursor.end_s,
            max_count,
            cursor.is_reverse,
            via=self.tag.link_signal,
            gaps=True,
        )
        values = np.asarray(page.values, float)
        if column == STATE:
            values = np.where(values == NO_DIAGNOSIS_CODE, np.nan, values)
        elif column == SUSPECT and len(values):  # an empty suspect is Good if there was a score
            values = np.where(self._has_anomaly_score(page.time_s), 0.0, np.nan)
        statuses = compute_statuses(page.quality, values)
        if self.tag.status_source is StatusSource.DIAGNOSIS:
            statuses = map_diagnosis_statuses(statuses)
        samples = np.empty(len(values), _SAMPLE_DTYPE)
        samples["time_s"], samples["status"] = page.time_s, statuses
        samples["value"], samples["text"] = values, page.texts
        return samples, ReadCursor(*page.next_range, cursor.is_reverse) if page.next_range else None

    def find_adjacent_sample(self, time_s: float, before: bool) -> Samples:
        """Return zero or one sample: the last before `time_s`, or else the first from it on."""
        for window_s in (SEARCH_WINDOW_SCANS * self.period_s, math.inf):
            interval = (time_s - window_s, time_s) if before else (time_s, time_s + window_s)
            if len(samples := self.read_samples(ReadCursor(*interval, before), 1)[0][:1]):
                break
        return samples

    def compute_page_size(self, request: PageRequest) -> int:
        """Return the number of values that fit the limits of `request`, but at least 1."""
        value_bytes = _MAX_TEXT_VALUE_BYTES if self.tag.render_text else encoding.MAX_PACKED_BYTES
        return max(min(request.max_count, request.capacity_bytes // value_bytes), 1)

    def _has_anomaly_score(self, times_s: Floats) -> NDArray[np.bool_]:
        start_s, end_s = float(times_s.min()), math.nextafter(times_s.max(), math.inf)
        scores = self.reader.read_raw(self.unit, ANOMALY_SCORE, start_s, end_s, len(times_s))
        return np.isin(times_s, scores.time_s[~np.isnan(scores.values)])


def encode_samples(
    samples: Samples, variant_type: ua.VariantType, next_cursor: ReadCursor | None
) -> ResultPage:
    if variant_type in encoding.PACKED_WIDTHS:
        types, times_s = np.full(len(samples), variant_type, np.uint8), samples["time_s"]
        body = encoding.pack_values(types, samples["value"], samples["status"], times_s, times_s)
    else:
        body = b"".join(
            struct_to_binary(make_data_value(variant_type, text, status, time_s, time_s))
            for time_s, _, status, text in samples.tolist()
        )
    return ResultPage(encoding.wrap_history_data(len(samples), body), len(samples), next_cursor)


def read_raw_values(
    history: TagHistory, details: ua.ReadRawModifiedDetails, request: PageRequest
) -> ResultPage:
    cursor = request.cursor or make_cursor(details.StartTime, details.EndTime)
    page_size, is_reverse = history.compute_page_size(request), cursor.is_reverse
    times_s = map(to_optional_seconds, (details.StartTime, details.EndTime))
    bound_times_s = [time_s for time_s in times_s if time_s is not None and details.ReturnBounds]
    chunks: list[Samples] = []
    if bound_times_s and request.cursor is None:
        search_s = bound_times_s[0] + (-TIME_TOLERANCE_S if is_reverse else TIME_TOLERANCE_S)
        bound = history.find_adjacent_sample(search_s, before=not is_reverse)
        is_in_range = len(bound) and cursor.start_s <= bound["time_s"][0] < cursor.end_s
        if not is_in_range:
            chunks.append(_fill_missing_bound(bound, bound_times_s[0]))
    next_cursor: ReadCursor | None = cursor
    if len(chunks) < page_size:
        samples, next_cursor = history.read_samples(cursor, page_size - len(chunks))
        chunks.append(samples)
    if next_cursor is None and len(bound_times_s) == 2:
        edge_s = cursor.start_s if is_reverse else cursor.end_s
        if sum(map(len, chunks)) < page_size:
            bound = history.find_adjacent_sample(edge_s, before=is_reverse)
            chunks.append(_fill_missing_bound(bound, bound_times_s[1]))
        else:
            next_cursor = ReadCursor(edge_s, edge_s, is_reverse)
    return encode_samples(np.concatenate(chunks), history.tag.variant_type, next_cursor)


def _fill_missing_bound(bound: Samples, time_s: float) -> Samples:
    return bound if len(bound) else make_empty_samples([time_s], StatusCodes.BadBoundNotFound)
