"""Recordings and scoring helpers for the discovery tests and benchmark."""

from dataclasses import replace

import numpy as np

from edge_diag.diagnosis.interface import STATE
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.training.folds import find_episodes
from edge_diag.recordings.recording import UNLABELLED, Recording


def _format_jet_velocity(height):
    return f"sign({height}) * sqrt(1962 * abs({height}))"


_AREA2 = "table(level2, (8, 110.25), (8, 225.75), (17.5, 435.75), (27, 225.75))"
_PIPE = f"0.307 * {_format_jet_velocity('level1 - level2')}"
MASS_BALANCES = {
    "balance1": f"110.25 * rate(level1) - 4 * pump + {_PIPE}",
    "balance2": f"{_AREA2} * rate(level2) - {_PIPE} + 0.173 * {_format_jet_velocity('level2')}",
}


def remove_labels(recording):
    return replace(recording, labels=None, states=())


def keep_label(recording, state):
    """Return `recording` with every label except `state` removed."""
    is_state = recording.labels == recording.states.index(state)
    return replace(recording, labels=np.where(is_state, 0, UNLABELLED), states=(state,))


def split_first_episode(recording, state, lead_in=100):
    """Return the first episode of `state` with `lead_in` preceding rows, and the rows after it."""
    starts, lengths = find_episodes(recording.labels, np.arange(len(recording)))
    first = np.flatnonzero(recording.labels[starts] == recording.states.index(state))[0]
    start, end = starts[first], starts[first] + lengths[first]
    episode = keep_label(recording.select_rows(slice(max(0, start - lead_in), end)), state)
    return episode, recording.select_rows(slice(end, None))


def find_majority_states(truth, classes, count):
    """Return the most frequent true state of each class."""
    return np.array([np.bincount(truth[classes == n], minlength=1).argmax() for n in range(count)])


def predict_states(model, recording):
    """Return the diagnosed states as indices into `recording.states`; unknown is −1, others −2."""
    codes = [recording.states.index(s) if s in recording.states else -2 for s in model.states]
    return np.array([*codes, -2, -1])[compute_diagnoses(model, recording)[:, STATE].astype(int)]


def make_recording(rows, labels=None):
    """Return a recording without timestamps. A string column is qualitative; None is unlabelled."""
    names, columns, modalities = [], [], {}
    for number, column in enumerate(zip(*rows, strict=True), 1):
        names.append(f"x{number}")
        if isinstance(column[0], str):
            categories = modalities[names[-1]] = tuple(sorted(set(column)))
            column = [categories.index(category) for category in column]
        columns.append(column)
    states = tuple(dict.fromkeys(filter(None, labels or ())))
    codes = labels and np.array([states.index(x) if x else UNLABELLED for x in labels])
    values = np.array(columns, float).T.copy()
    return Recording("population", None, tuple(names), values, modalities, codes, states)


FAULTS = {"leak": (-1, 0), "fouling": (0, -1), "inrush": (1, 0), "bypass": (0.1, 1)}


def simulate_mixer(episodes, seed=0, length=300):
    """Simulate flow and heat driven by a varying feed. `episodes` lists (fault, size) pairs."""
    rng, states = np.random.default_rng(seed), ("normal", *dict.fromkeys(f for f, _ in episodes))
    labels, shifts = [0] * 2 * length, [(0, 0)] * 2 * length
    for fault, size in episodes:
        labels += [states.index(fault)] * length + [0] * 2 * length
        shifts += [size * np.array(FAULTS[fault])] * length + [(0, 0)] * 2 * length
    t = np.arange(len(labels), dtype=float)
    feed = 20 + 6 * np.sin(t / 83 + seed) + 3 * np.sin(t / 37)
    values = np.column_stack([feed, np.outer(feed, (0.8, 2.5)) + shifts])
    values += rng.normal(0, 1, values.shape) * (0.01, 0.1, 0.1)
    return Recording(
        "mixer", 1.8e9 + t, ("feed", "flow", "heat"), values, {}, np.array(labels), states
    )
