"""Counts process alarms as downtime where the model calls the state normal.

A process alarm is an interlock, or a configured `when` alarm, of priority high or urgent. A model
may treat an upset, such as the phases of an anode effect, as normal and leave it to such an alarm.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.intervals import TimeInterval
from edge_diag.history.reader import HistoryReader
from edge_diag.history.records import StateEpisode
from edge_diag.kpi.coverage import Coverage
from edge_diag.kpi.totals import UNKNOWN_STATE, Totals
from edge_diag.scan.alarm_definitions import AlarmCause, list_unit_alarms
from edge_diag.scan.messages import AlarmFlag
from edge_diag.settings.config import Config

PROCESS_PRIORITIES = ("high", "urgent")
MAX_EARLIER_EVENTS = 100_000
"""The number of journal entries before the report that are searched for alarms still active."""
MIN_RESTART_GAP_S = 1.0  # a reload also starts a new run of segments, but leaves no gap


def find_process_alarm_spans(
    reader: HistoryReader, config: Config, start_s: float, end_s: float
) -> dict[str, list[TimeInterval]]:
    """Return, for each unit, the intervals in which one of its process alarms was active."""
    alarm_names = _list_process_alarms(config)
    if not any(alarm_names.values()):
        return {}
    events = reader.list_alarms(end_s=start_s, limit=MAX_EARLIER_EVENTS) + reader.list_alarms(
        start_s, end_s
    )
    events = [event for event in events if event.alarm in alarm_names.get(event.unit, ())]
    if not events:
        return {}
    # The journal has no entry for an alarm that is active when the service stops.
    stop_times_s = [*_list_stop_times(reader, events[0].time_s, end_s), math.inf]
    next_event_s: dict[tuple[str, str], float] = {}
    spans = defaultdict(list)
    for event in reversed(events):
        key = event.unit, event.alarm
        if AlarmFlag.ACTIVE in event.after:
            stop_s = stop_times_s[bisect_right(stop_times_s, event.time_s)]
            spans[event.unit].append((event.time_s, min(next_event_s.get(key, end_s), stop_s)))
        next_event_s[key] = event.time_s
    return spans


def add_process_alarm_totals(
    period_totals: Sequence[Totals],
    alarm_spans: list[TimeInterval],
    episodes: list[StateEpisode],
    recorded: Coverage,
    edges_s: Floats,
) -> None:
    """Add the part of `alarm_spans` that no diagnosed fault accounts for to `period_totals`."""
    active = Coverage(alarm_spans)
    normal = Coverage((episode.start_s, episode.end_s) for episode in episodes if episode.normal)
    faulty = Coverage(
        (episode.start_s, episode.end_s)
        for episode in episodes
        if not episode.normal and episode.state not in ("", UNKNOWN_STATE)
    )
    downtime = active.intersect(normal).intersect(recorded)
    durations_s = downtime.measure_ranges(edges_s[:-1], edges_s[1:])
    for totals, duration_s in zip(period_totals, durations_s, strict=True):
        totals.process_alarm_s = duration_s

    onsets_s, ends_s = np.array(active.spans).reshape(-1, 2).T
    for onset_s, normal_s, faulty_s in zip(
        onsets_s,
        downtime.measure_ranges(onsets_s, ends_s),
        faulty.measure_ranges(onsets_s, ends_s),
        strict=True,
    ):
        if normal_s > 0 and faulty_s == 0 and onset_s >= edges_s[0]:
            period_totals[int(edges_s.searchsorted(onset_s, "right")) - 1].process_alarm_count += 1


def _list_process_alarms(config: Config) -> Mapping[str, set[str]]:
    """Return the names of each unit's process alarms."""
    names_by_unit: dict[str, set[str]] = {}
    for template_name, unit in config.units.items():
        names = {
            alarm.name
            for alarm in list_unit_alarms(unit, None)
            if alarm.cause in (AlarmCause.FORMULA, AlarmCause.INTERLOCK)
            and alarm.priority in PROCESS_PRIORITIES
        }
        names_by_unit |= dict.fromkeys(unit.list_unit_names(template_name), names)
    return names_by_unit


def _list_stop_times(reader: HistoryReader, start_s: float, end_s: float) -> list[float]:
    """Return the sorted times at which the service stopped and was later restarted."""
    with reader.open_session() as session:
        segments = session.list_segments(start_s, end_s)
    return sorted(
        previous.end_s
        for previous, segment in pairwise(segments)
        if not (segment.follows or segment.lost)
        and abs(segment.start_s - previous.end_s) > MIN_RESTART_GAP_S
    )
