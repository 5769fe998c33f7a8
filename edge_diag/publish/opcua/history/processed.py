"""Values at given times (Part 11, 6.5.5) and aggregates over intervals (Part 13).

Interpolation is stepped: a value holds until the next scan, and never across a Bad value or a gap.
"""

import math

import numpy as np
from asyncua import ua
from asyncua.ua import StatusCodes, VariantType

from edge_diag.arrays import Floats
from edge_diag.publish.opcua.history.pagination import (
    TIME_TOLERANCE_S,
    PageRequest,
    ReadCursor,
    ResultPage,
    to_optional_seconds,
    to_seconds,
)
from edge_diag.publish.opcua.history.raw import (
    SEARCH_WINDOW_SCANS,
    Samples,
    TagHistory,
    encode_samples,
    make_empty_samples,
)
from edge_diag.publish.opcua.standard_nodes import AGGREGATE_CONFIGURATION, AGGREGATE_NAMES
from edge_diag.publish.opcua.status_codes import MIN_BAD_STATUS

MIN_INTERVAL_MS = 1.0
SCANS_PER_QUERY = 100_000

_CALCULATED, _INTERPOLATED, _PARTIAL = 0x401, 0x402, 0x404  # status bits (Part 4, 7.39.1)
_RESULT_TYPES = {"Average": VariantType.Double, "Count": VariantType.Int32}


def read_values_at_times(
    history: TagHistory, details: ua.ReadAtTimeDetails, request: PageRequest
) -> ResultPage:
    timestamps = details.ReqTimes or []
    first_index = request.cursor.position if request.cursor else 0
    page_timestamps = timestamps[first_index:][: history.compute_page_size(request)]
    samples = _interpolate_values(history, np.array([*map(to_seconds, page_timestamps)]), request)
    next_cursor = _make_next_cursor(first_index + len(samples), len(timestamps))
    return encode_samples(samples, history.tag.variant_type, next_cursor)


def read_aggregates(
    history: TagHistory,
    details: ua.ReadProcessedDetails,
    aggregate_id: ua.NodeId,
    request: PageRequest,
) -> ResultPage:
    aggregate, variant_type = AGGREGATE_NAMES.get(aggregate_id), history.tag.variant_type
    is_numeric = variant_type in (VariantType.Double, VariantType.Int32)
    if aggregate is None or not (is_numeric or aggregate in ("Interpolative", "Count")):
        raise ua.UaStatusCodeError(StatusCodes.BadAggregateNotSupported)
    configuration = details.AggregateConfiguration
    if not configuration.UseServerCapabilitiesDefaults and any(
        getattr(configuration, key) != value.Value for key, value in AGGREGATE_CONFIGURATION.items()
    ):
        raise ua.UaStatusCodeError(StatusCodes.BadAggregateConfigurationRejected)
    start_s, end_s = to_optional_seconds(details.StartTime), to_optional_seconds(details.EndTime)
    interval_ms = details.ProcessingInterval
    is_valid_interval = interval_ms == 0 or MIN_INTERVAL_MS <= interval_ms < math.inf
    if start_s is None or end_s is None or start_s == end_s or not is_valid_interval:
        raise ua.UaStatusCodeError(StatusCodes.BadInvalidArgument)

    duration_s = abs(end_s - start_s)
    interval_s = interval_ms / 1000 or duration_s
    interval_count = max(math.ceil((duration_s - TIME_TOLERANCE_S) / interval_s), 1)
    first_index = min(request.cursor.position if request.cursor else 0, interval_count - 1)
    end_index = min(first_index + history.compute_page_size(request), interval_count)
    offsets_s = np.minimum(np.arange(first_index, end_index + 1) * interval_s, duration_s)
    edges_s = start_s + np.copysign(offsets_s, end_s - start_s)
    if aggregate == "Interpolative":
        samples = _interpolate_values(history, edges_s[:-1], request)
    else:
        samples = _aggregate_intervals(history, aggregate, edges_s, interval_s, request)
    next_cursor = _make_next_cursor(first_index + len(samples), interval_count)
    return encode_samples(samples, _RESULT_TYPES.get(aggregate, variant_type), next_cursor)


def _make_next_cursor(position: int, total_count: int) -> ReadCursor | None:
    return ReadCursor(position=position) if position < total_count else None


def _interpolate_values(history: TagHistory, times_s: Floats, request: PageRequest) -> Samples:
    """Return the values at `times_s`, or at a prefix of them if the deadline passes."""
    results = make_empty_samples(times_s, StatusCodes.BadNoData)
    pending = np.arange(len(times_s))
    while len(pending) and not request.is_past_deadline(pending[0]):
        search_times_s = times_s[pending] + TIME_TOLERANCE_S
        window = _read_window(history, search_times_s[0])
        indices = np.searchsorted(window["time_s"], search_times_s) - 1
        is_covered = (indices >= 0) & (indices < len(window) - 1)
        is_covered[0] = True
        rows, samples = pending[is_covered], window[indices[is_covered]]
        is_exact = times_s[rows] - samples["time_s"] <= TIME_TOLERANCE_S
        # The newest sample is not extrapolated: a following sample must exist.
        has_successor = np.isfinite(window["time_s"][indices[is_covered] + 1])
        is_valid = is_exact | ((samples["status"] < MIN_BAD_STATUS) & has_successor)
        samples["status"][~is_exact] |= _INTERPOLATED
        results[rows[is_valid]] = samples[is_valid]
        pending = pending[~is_covered]
    results["time_s"] = times_s
    return results[: pending[0]] if len(pending) else results


def _read_window(history: TagHistory, time_s: float) -> Samples:
    """Return consecutive samples that enclose `time_s`. A missing end has an infinite time."""
    radius_s = SEARCH_WINDOW_SCANS * history.period_s
    cursor = ReadCursor(time_s - radius_s, time_s + radius_s)
    window, next_cursor = history.read_samples(cursor, SCANS_PER_QUERY)
    if next_cursor:  # recorded with a much shorter scan period than the current one
        window = window[:0]
    if not len(window) or window["time_s"][0] >= time_s:
        sample = history.find_adjacent_sample(time_s, before=True)
        sentinel = make_empty_samples([-math.inf], MIN_BAD_STATUS)
        window = np.append(sample if len(sample) else sentinel, window)
    if window["time_s"][-1] < time_s:
        sample = history.find_adjacent_sample(time_s, before=False)
        sentinel = make_empty_samples([math.inf], MIN_BAD_STATUS)
        window = np.append(window, sample if len(sample) else sentinel)
    return window


def _aggregate_intervals(
    history: TagHistory, aggregate: str, edges_s: Floats, interval_s: float, request: PageRequest
) -> Samples:
    """Aggregate the Good values between `edges_s`, which may be ascending or descending.

    Only the completed intervals are returned if the deadline passes.
    """
    interval_count, direction = len(edges_s) - 1, 1.0 if edges_s[1] >= edges_s[0] else -1.0
    sort_keys = direction * edges_s - TIME_TOLERANCE_S
    total_counts, good_counts = np.zeros((2, interval_count))
    reducer = {"Minimum": np.minimum, "Maximum": np.maximum}.get(aggregate, np.add)
    initial_value = {"Minimum": math.inf, "Maximum": -math.inf}.get(aggregate, 0.0)
    reduced = np.full(interval_count, initial_value)
    start_s, end_s = sorted(direction * sort_keys[[0, -1]])
    cursor: ReadCursor | None = ReadCursor(start_s, end_s, direction < 0)
    completed_count = 0
    while cursor and not request.is_past_deadline(completed_count):
        samples, cursor = history.read_samples(cursor, SCANS_PER_QUERY)
        indices = np.searchsorted(sort_keys, direction * samples["time_s"]) - 1
        indices = indices.clip(0, interval_count - 1)
        is_good = samples["status"] == StatusCodes.Good
        total_counts += np.bincount(indices, minlength=interval_count)
        good_counts += np.bincount(indices[is_good], minlength=interval_count)
        reducer.at(reduced, indices[is_good], samples["value"][is_good])
        completed_count = int(indices[-1]) if cursor else interval_count

    results = make_empty_samples(edges_s[:-1], StatusCodes.UncertainDataSubNormal | _CALCULATED)
    averages = reduced / good_counts.clip(1)
    results["value"] = {"Average": averages, "Count": good_counts}.get(aggregate, reduced)
    results["status"][good_counts == total_counts] = _CALCULATED
    recorded_edges_s = np.clip(edges_s, *(history.reader.get_time_range() or (0.0, 0.0)))
    is_partial = np.abs(np.diff(recorded_edges_s)) < interval_s - 2 * TIME_TOLERANCE_S
    results["status"][is_partial] |= _PARTIAL
    results["status"][good_counts == 0] = StatusCodes.BadNoData
    return results[:completed_count]
