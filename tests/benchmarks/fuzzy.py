"""Mamdani inference beside scikit-fuzzy, and Wang–Mendel on a million examples. CPU time."""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from edge_diag.control.rules.fcl_parser import parse_fcl
from edge_diag.control.rules.inference import InferenceEngine
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table
from tests.support.control import AIR_CONDITIONER, build_scikit_fuzzy_reference

EXAMPLES = 1_000_000


def benchmark_inference():
    rule_base = parse_fcl(AIR_CONDITIONER.read_text("utf-8"), AIR_CONDITIONER.name)
    rows = np.random.default_rng(0).uniform([12, 10], [35, 90], (100_000, 2))
    sample_rows = rows[:100].tolist()
    engine, reference = (
        InferenceEngine(rule_base),
        build_scikit_fuzzy_reference(rule_base, sample_count=101),
    )
    exact = engine.infer_rows(rows[:100])

    def measure_per_item(call, count, number=1):
        return measure_best_time(call, repeats=3, number=number, clock=time.process_time) / count

    reference_time_s = measure_per_item(lambda: list(map(reference, sample_rows)), 100)
    difference = np.abs(exact - list(map(reference, sample_rows))).max()
    yield (
        f"scikit-fuzzy, 101 samples a set (off by up to {difference:.1g})",
        format_seconds(reference_time_s),
        "1",
    )
    for name, seconds in (
        (
            "edge-diag, called singly",
            measure_per_item(lambda: list(map(engine, sample_rows)), 100, 50),
        ),
        (
            "edge-diag, 100,000 rows at once",
            measure_per_item(lambda: engine.infer_rows(rows), len(rows)),
        ),
    ):
        yield name, format_seconds(seconds), f"{reference_time_s / seconds:,.0f}"


def benchmark_learning(directory, inputs, sets):
    """Time the entire command: reading, learning, validation and writing."""
    x = np.random.default_rng(0).random((EXAMPLES, inputs))
    examples = np.column_stack([x, np.sin(3 * x).mean(axis=1)])
    header = "A " * inputs + "C"
    np.savetxt(
        directory / "examples.txt", examples, "%.4f", newline=" ;\n", header=header, comments=""
    )
    command = [sys.executable, "-m", "edge_diag", "rules", "learn", "examples.txt", "-o", "r.fcl"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output([*command, "--sets", str(sets)], cwd=directory, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    peak = f"{after.ru_maxrss / 1024:,.0f} MB"  # of any run so far, so they go from small to large
    return inputs, f"{sets**inputs:,}", output.split()[0], format_seconds(seconds), peak


if __name__ == "__main__":
    warnings.filterwarnings("ignore", category=DeprecationWarning, module="skfuzzy")
    print_table(
        ["2 inputs, 16 rules, centroid", "An inference", "Times as fast"], benchmark_inference()
    )
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            ["Inputs of a million examples", "Grid", "Rules", "`rules learn`", "Peak memory"],
            (benchmark_learning(Path(scratch), *size) for size in ((2, 7), (6, 5), (12, 7))),
        )
