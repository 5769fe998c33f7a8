"""Small models for the tests of diagnosis: one written by hand, and one trained."""

from functools import cache

import numpy as np

from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import ModelSpec
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.evaluation.events import DiagnosedRun
from edge_diag.evaluation.metrics import compute_scores
from edge_diag.learning.training import run_training
from tests.support.simulated_plants import simulate_reactor


def make_sump_model(**changes):
    """A level that rises by its inflow. `leak` loses 0.5 a sample; a gain is unknown."""
    classes = [
        {"state": "normal", "centre": [0], "spread": [0.1]},
        {"state": "leak", "centre": [-0.5], "spread": [0.1]},
    ]
    view = {"descriptors": ["loss"], "origin": [0], "scale": [1], "classes": classes}
    nic = {"log_adequacy": -8, "samples": 2, "clip_limit": 2}
    spec = {
        "period_s": 1.0,
        "signals": ["level", "inflow"],
        "states": ["normal", "leak"],
        "normal": ["normal"],
        "descriptors": [
            {"kind": "change", "name": "rise", "source": "level"},
            {"kind": "balance", "name": "rest", "source": "rise", "terms": [[1, ["inflow"]]]},
            {"kind": "smooth", "name": "loss", "source": "rest", "samples": 3, "start": 0},
        ],
        "reasons": [{"descriptor": "loss", "normal": 0, "spread": 0.1, "signature": {"leak": -1}}],
        "hmm": {
            "start": [0.99, 0.01],
            "transition": [[0.999, 0.001], [0.001, 0.999]],
            "warmup_samples": 4,
            "switch_threshold": 0.05,
            "confirm_samples": 2,
        },
        "views": [{**view, "max_penalty": 5}, {**view, "weight": 0, "density": False, "nic": nic}],
    }
    return LamdaModel(ModelSpec.model_validate(spec | changes))


def make_sump_rows(losses, seed=0):
    """Return `[row, signal]` for the sump model, with the loss `losses[row]` at each row."""
    inflow = np.random.default_rng(seed).normal(0, 0.2, len(losses))
    return np.column_stack([np.cumsum(inflow - np.array(losses)), inflow])


@cache
def train_reactor_model():
    return run_training([simulate_reactor(1, episodes=3, length=200)])


def score_model(model, recordings, diagnose=compute_diagnoses):
    """Return the scores of `model` on labelled `recordings`, which may have untrained states."""
    runs, states = [], list(model.states)
    for recording in recordings:
        states += [state for state in recording.states if state not in states]
        true_labels = np.array([*map(states.index, recording.states), -1])[recording.labels]
        state, nearest, confidence = diagnose(model, recording)[:, :3].T
        runs.append(
            DiagnosedRun(
                recording.time_s, true_labels, state.astype(int), nearest.astype(int), confidence
            )
        )
    return compute_scores(runs, states, model.normal, len(model.states))
