"""Adds a unit's diagnosed states to its totals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.history.records import StateEpisode
from edge_diag.kpi.coverage import Coverage
from edge_diag.kpi.totals import StateTotals, Totals


class _EpisodePart(NamedTuple):
    """The part of an episode that lies within one period."""

    episode: StateEpisode
    occurrence_number: int
    period_index: int
    is_onset: bool


def add_state_totals(
    period_totals: Sequence[Totals],
    episodes: list[StateEpisode],
    recorded: Coverage,
    edges_s: Floats,
) -> None:
    """Distribute `episodes` over the periods between `edges_s`, counting only `recorded` time.

    A state that resumes after a gap, a restart or a bad signal is the same occurrence.
    """
    parts, spans = [], []
    occurrence_number, previous_state, end_s = 0, "", -math.inf
    for episode in episodes:
        start_s, end_s = max(episode.start_s, end_s), max(episode.end_s, end_s)
        if not episode.state or start_s >= end_s:
            continue
        is_new, previous_state = episode.state != previous_state, episode.state
        occurrence_number += is_new
        first_index = max(int(edges_s.searchsorted(start_s, "right")) - 1, 0)
        for index in range(first_index, min(int(edges_s.searchsorted(end_s)), len(period_totals))):
            is_onset = is_new and start_s >= edges_s[index]
            parts.append(_EpisodePart(episode, occurrence_number, index, is_onset))
            spans.append((max(start_s, edges_s[index]), min(end_s, edges_s[index + 1])))

    durations_s = recorded.measure_ranges(*np.array(spans).reshape(-1, 2).T)
    occurrence_durations_s: dict[int, float] = defaultdict(float)
    for part, duration_s in zip(parts, durations_s, strict=True):
        occurrence_durations_s[part.occurrence_number] += duration_s
    for part, duration_s in zip(parts, durations_s, strict=True):
        if duration_s > 0:
            states = period_totals[part.period_index].states
            state = states.setdefault(part.episode.state, StateTotals(part.episode.normal))
            state.duration_s += duration_s
            state.onset_count += int(part.is_onset)
            state.longest_s = max(state.longest_s, occurrence_durations_s[part.occurrence_number])
