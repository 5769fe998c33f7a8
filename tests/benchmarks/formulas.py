"""CPU time of formulas, compared with equivalent NumPy and pandas code."""

import itertools
import time

import numpy as np
import pandas as pd

from edge_diag.formulas.evaluator import FormulaEvaluator
from edge_diag.formulas.parser import parse_formula
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table

NAMES = ["level1", "level2", "pump"]
INTERLOCK = "level1 > 55 or level2 > 35 and pump > 1"
FLOW = "4 * pump - 0.307 * sign(level1 - level2) * sqrt(1962 * abs(level1 - level2))"
BALANCE = f"110.25 * rate(level1, 30) - mean({FLOW}, 30)"


def compute_interlock(level1, level2, pump):
    return (level1 > 55) | (level2 > 35) & (pump > 1)


def compute_flow(level1, level2, pump):
    head = level1 - level2
    return 4 * pump - 0.307 * np.sign(head) * np.sqrt(1962 * np.abs(head))


def compute_balance(level1, level2, pump):
    inflow = pd.Series(compute_flow(level1, level2, pump)[:, 0]).rolling(30, min_periods=1).mean()
    return 110.25 * pd.Series(level1[:, 0]).diff(30) / 30 - inflow


def benchmark_formula(name, text, baseline, row_count, unit_count):
    values = np.random.default_rng(0).uniform(0, 60, (row_count, unit_count, len(NAMES)))
    columns = [values[..., column] for column in range(len(NAMES))]
    evaluator = FormulaEvaluator([parse_formula(text, NAMES)], NAMES, unit_count)
    number = 1 if row_count > 1 else 1000
    clocks = itertools.cycle(np.arange(row_count * number * 7.0).reshape(-1, row_count))

    def measure_time(call):
        return format_seconds(measure_best_time(call, number=number, clock=time.process_time))

    product_time = measure_time(lambda: evaluator.run(next(clocks), values))
    baseline_time = (
        ""
        if baseline is compute_balance and row_count == 1
        else measure_time(lambda: baseline(*columns))
    )
    return name, f"{row_count:,} × {unit_count:,}", product_time, baseline_time


if __name__ == "__main__":
    cases = [
        ("Interlock", INTERLOCK, compute_interlock),
        ("Flow", FLOW, compute_flow),
        ("Balance", BALANCE, compute_balance),
    ]
    print_table(
        ["Formula", "Rows × units", "edge-diag", "NumPy and pandas, with no bad values"],
        (
            benchmark_formula(*case, *size)
            for case in cases
            for size in [(1, 1), (1, 1000), (1_000_000, 1)]
        ),
    )
