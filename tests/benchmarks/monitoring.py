"""Detection after training without labels, beside five general-purpose detectors.

    python -m tests.benchmarks.monitoring DATA_DIR [--ablate]

The figure is Youden's J: the fraction of fault rows in alarm minus that of normal rows. `--ablate`
scores variants of the trainer in place of the peers.
"""

import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from edge_diag.diagnosis.interface import STATE, UNKNOWN
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.training import parameters, run_training
from edge_diag.recordings.reader import read_table
from edge_diag.recordings.recording import ReadOptions
from tests.benchmarks.diagnosis_data import load_pronto, load_tep
from tests.benchmarks.monitoring_peers import DETECTORS, flag_rows
from tests.benchmarks.timing import print_table

PLANTS = {
    "SKAB": "skab",
    "3W wells": "wells_3w",
    "MetroPT-3": "metropt3",
    "EDP wind turbine": "edp_wind",
    "PV plant": "pv_plant",
}
MIN_SEGMENT_ROWS = 21


def drop_statistic(kind):
    statistics = {**parameters.STATISTICS, kind: (0.0, 1.0)}
    total = sum(weight for weight, _ in statistics.values())
    return {"STATISTICS": {name: (w / total, n) for name, (w, n) in statistics.items()}}


# Each variant is without balances, like "No balances", since fitting those takes most of the time.
ABLATIONS = {
    "No balances": {},
    "and one mode": {"MAX_MODE_COUNT": 1},
    "and no widening for drift": {"MIN_DEGREES_OF_FREEDOM": 1e6},
    "and no scale for drifting signals": {"DRIFT_SCALE": 1e-6},
    **{f"and no {kind}": drop_statistic(kind) for kind in parameters.STATISTICS},
}


def load_plant(data_directory, name):
    """Return one `(training, test)` pair of recording lists for each model."""
    splits, options = [], ReadOptions(keep_duplicates=True)
    for _, group in pd.read_parquet(data_directory / f"plants/{name}.parquet").groupby("group"):
        group = group.drop(columns="group").dropna(axis="columns", how="all")
        splits.append(
            [
                [
                    read_table(run.drop(columns=["split", "run"]).reset_index(drop=True), options)
                    for _, run in group[group.split == split].groupby("run")
                ]
                for split in ("train", "test")
            ]
        )
    return splits


def get_state_names(run):
    return np.array([state.casefold() for state in (*run.states, "")])[run.labels]


def select_normal_segments(runs):
    """Return the segments labelled normal, for the sets whose training data has staged faults."""
    segments = []
    for run in runs:
        states, edges = get_state_names(run), np.flatnonzero(np.diff(run.labels)) + 1
        for start, stop in pairwise([0, *edges, len(run)]):
            if states[start] == "normal" and stop - start >= MIN_SEGMENT_ROWS:
                segments.append(run.select_rows(slice(start, stop)))
    return segments


def load_sets(data_directory):
    sets = {title: load_plant(data_directory, name) for title, name in PLANTS.items()}
    sets |= {
        "PRONTO": [load_pronto(data_directory)],
        "Tennessee Eastman": [load_tep(data_directory)],
    }
    for title in ("PV plant", "PRONTO", "Tennessee Eastman"):
        sets[title] = [(select_normal_segments(training), test) for training, test in sets[title]]
    return sets


def flag_with_product(training, test):
    model, _ = run_training([replace(run, labels=None, states=()) for run in training])
    return np.concatenate([compute_diagnoses(model, run)[:, STATE] == UNKNOWN for run in test])


def score_splits(flag, splits):
    """Return Youden's J and the false rate over all test rows."""
    is_alarm = np.concatenate([flag(training, test) for training, test in splits])
    states = np.concatenate([get_state_names(run) for _, test in splits for run in test])
    false_rate = is_alarm[states == "normal"].mean()
    return is_alarm[~np.isin(states, ("normal", ""))].mean() - false_rate, false_rate


def format_row(title, flag, sets):
    scores = np.array([score_splits(flag, splits) for splits in sets.values()])
    summary = scores[:, 0].mean(), np.median(scores[:, 1])
    return title, *(f"{j:.2f} ({100 * rate:.0f} %)" for j, rate in (*scores, summary))


def generate_rows(sets, is_ablation):
    yield format_row("edge-diag", flag_with_product, sets)
    if not is_ablation:
        for title, fit in DETECTORS.items():
            yield format_row(title, lambda *split, fit=fit: flag_rows(fit, *split), sets)
        return
    for title, values in ABLATIONS.items():
        no_balances = patch(
            "edge_diag.learning.training.descriptor_candidates.learn_balances", return_value=[]
        )
        with no_balances, patch.dict(vars(parameters), values):
            yield format_row(title, flag_with_product, sets)


def main(data_directory, *arguments):
    sets = load_sets(Path(data_directory))
    header = ("J (false rate)", *sets, "Mean (median)")
    print_table(header, generate_rows(sets, "--ablate" in arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
