"""`diagnose`, file to file, beside pandas + MLP + hmmlearn; and one scan beside a batched MLP."""

import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import psutil

from edge_diag.learning.training import run_training
from edge_diag.recordings.csv_writer import write_recording
from edge_diag_sim.tanks.recording import record_scenario
from tests.benchmarks import diagnosis_peers as peers
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table


def measure_module(*arguments):
    """Seconds, CPU seconds and peak memory of a Python module's run."""
    started, peak, cpu_s = time.perf_counter(), 0, 0
    child = psutil.Popen([sys.executable, "-m", *map(str, arguments)], stderr=subprocess.DEVNULL)
    while child.poll() is None:
        with suppress(psutil.Error):
            peak, cpu_s = max(peak, child.memory_info().rss), sum(child.cpu_times()[:2])
        time.sleep(0.02)
    assert child.returncode == 0, arguments
    return (
        format_seconds(time.perf_counter() - started),
        format_seconds(cpu_s),
        f"{peak / 2**20:.0f} MB",
    )


def build_file_rows(directory, day):
    source, output = directory / "in.csv", directory / "out.csv"
    for days in (1, 7, 30):
        shifted_days = (replace(day, time_s=day.time_s + n * len(day)) for n in range(days))
        write_recording(source, shifted_days)
        product_command = ("edge_diag", "diagnose", directory / "model.json", source, "-o", output)
        if days == 1:
            measure_module(*product_command)  # compiles the kernels, if they are not cached yet
        baseline_figures = measure_module(peers.__name__, directory / "peer.pkl", source, output)
        yield (days, *measure_module(*product_command), *baseline_figures)


def build_scan_rows(model, classifier, day):
    """The peer is handed its features ready made, and runs no filter."""
    values, features = day.select(model.signals), peers.compute_window_features(day.values)
    for units in (1, 1_000):
        diagnoser, scans = model.create_diagnoser(units), count()
        rows = values[np.arange(units) * 80 + np.arange(2_000)[:, None]][:, None]
        clock_s, batch = np.arange(2_000.0)[:, None], features[::80][:units].copy()
        calls = (
            lambda d=diagnoser, s=scans, r=rows, c=clock_s: d.run(c[n := next(s)], r[n]),
            lambda batch=batch: classifier.predict_proba(batch),
        )
        yield (
            units,
            *(
                format_seconds(measure_best_time(c, number=200, clock=time.process_time))
                for c in calls
            ),
        )


def main():
    training, day = (
        record_scenario("faults", 12, seed=1).recording,
        record_scenario("faults", 24, seed=2).recording,
    )
    model, _ = run_training([training])
    features = peers.compute_window_features(training.values)
    classifier = peers.fit_classifier(peers.build_classifiers()["MLP"], features, training.labels)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "model.json").write_text(model.to_json())
        (directory / "peer.pkl").write_bytes(
            pickle.dumps((classifier, list(day.names), day.states))
        )
        header = ("Days at 1 Hz", "diagnose", "CPU", "Memory", "Usual script", "CPU", "Memory")
        print_table(header, build_file_rows(directory, day))
    print_table(("Units", "One scan", "MLP alone"), build_scan_rows(model, classifier, day))


if __name__ == "__main__":
    main()
