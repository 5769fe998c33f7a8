"""The discrete HMM beside hmmlearn's faster implementation, in CPU time."""

import logging
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from edge_diag.diagnosis.hmm.algorithms import SymbolSequence, find_most_likely_path, run_forward
from edge_diag.diagnosis.hmm.toml_format import format_hmm_toml
from edge_diag.learning.hmm.estimation import fit_by_baum_welch
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table
from tests.support.hmms import make_random_hmm, to_hmmlearn

ITERATIONS = 3
FIT_ITERATIONS = 10
PEER_SCRIPT = """
import json, sys, tomllib
import numpy as np
from hmmlearn.hmm import CategoricalHMM
with open(sys.argv[1], "rb") as file:
    m = tomllib.load(file)
words = open(sys.argv[3]).read().split() if sys.argv[2] == "--file" else sys.argv[2:]
codes = {symbol: code for code, symbol in enumerate(m["symbols"])}
x = np.array([codes[word] for word in words])[:, None]
h = CategoricalHMM(len(m["states"]), implementation="scaling")
h.startprob_, h.transmat_ = np.array(m["start"]), np.array(m["transition"])
h.emissionprob_ = np.array(m["emission"])
"""
PEER_DECODE = """
score, path = h.decode(x)
print(json.dumps({"path": np.array(m["states"], object)[path].tolist(), "log": h.score(x)}))
"""
PEER_FIT = f"""
h.set_params(init_params="", n_iter={FIT_ITERATIONS}, tol=-np.inf).fit(x)
print(h.startprob_, h.transmat_, h.emissionprob_)
"""


def compare_timing(task, size, product, references, *, number=1, clock=time.process_time):
    product_time_s = measure_best_time(product, repeats=3, number=number, clock=clock)
    reference_time_s = min(
        measure_best_time(reference, repeats=2, number=number, clock=clock)
        for reference in references
    )
    return (
        task,
        size,
        format_seconds(product_time_s),
        format_seconds(reference_time_s),
        f"{reference_time_s / product_time_s:.1f}×",
    )


def benchmark_library(states, length, sequences=1, kinds=("scaling", "log"), one_way=False):
    model = make_random_hmm(states, states, 4)
    if one_way:
        upper_triangle = np.triu(model.transition)
        model = replace(
            model, transition=upper_triangle / upper_triangle.sum(axis=1, keepdims=True)
        )
    symbols = np.random.default_rng(0).integers(4, size=length * sequences)
    column, runs = (
        symbols[:, None],
        [SymbolSequence("", part) for part in symbols.reshape(sequences, -1)],
    )
    size = f"{states} states{' one way' * one_way}, {sequences:,} × {length:,}"
    compare = partial(compare_timing, number=100 if len(symbols) < 10_000 else 1)
    if sequences == 1:
        references = [to_hmmlearn(model, implementation=kind) for kind in kinds]
        scores = [partial(reference.score, column) for reference in references]
        yield compare("Forward", size, partial(run_forward, model, symbols), scores)
        product = partial(find_most_likely_path, model, symbols)
        yield compare("Viterbi", size, product, [partial(references[0].decode, column)])

    def fit_reference(kind):
        reference = to_hmmlearn(model, implementation=kind, n_iter=ITERATIONS, tol=-np.inf)
        reference.fit(column, [length] * sequences)

    product = partial(fit_by_baum_welch, model, runs, iterations=ITERATIONS, tolerance=0)
    fits = [partial(fit_reference, kind) for kind in kinds]
    yield compare(f"Baum–Welch, {ITERATIONS} iterations", size, product, fits)


def get_children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def benchmark_commands(directory):
    model = make_random_hmm(3, 3, 4)
    toml, file = directory / "model.toml", directory / "symbols.txt"
    toml.write_text(format_hmm_toml(model, None))
    symbols = np.random.default_rng(0).choice(model.symbols, 1_000_000).tolist()
    file.write_text("\n".join(symbols))

    def make_process_runner(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, capture_output=True)

    for size, command_arguments in [("1 × 5", symbols[:5]), ("1 × 1,000,000", ["--file", file])]:
        product = make_process_runner(
            "-m", "edge_diag", "hmm", "decode", toml, "--json", *command_arguments
        )
        reference = make_process_runner("-c", PEER_SCRIPT + PEER_DECODE, toml, *command_arguments)
        yield compare_timing(
            "`hmm decode`, start to exit",
            f"3 states, {size}",
            product,
            [reference],
            clock=get_children_cpu_s,
        )
    for count in (1000, len(symbols)):
        file.write_text("\n".join(symbols[:count]))
        command_arguments = (
            toml,
            file,
            "-o",
            directory / "fitted.toml",
            "--iterations",
            FIT_ITERATIONS,
        )
        product = make_process_runner("-m", "edge_diag", "hmm", "fit", *command_arguments)
        reference = make_process_runner("-c", PEER_SCRIPT + PEER_FIT, toml, "--file", file)
        task = f"`hmm fit`, {FIT_ITERATIONS} iterations, start to exit"
        yield compare_timing(
            task, f"3 states, 1 × {count:,}", product, [reference], clock=get_children_cpu_s
        )


def run_benchmarks(directory):
    yield from benchmark_library(3, 5)
    yield from benchmark_library(3, 1_000_000)
    # With more states, hmmlearn's "log" implementation falls only further behind "scaling".
    yield from benchmark_library(8, 1_000_000, kinds=["scaling"])
    yield from benchmark_library(24, 100_000, kinds=["scaling"])
    yield from benchmark_library(3, 20, 2000, kinds=["scaling"])
    yield from benchmark_library(3, 1_000_000, kinds=["scaling"], one_way=True)
    yield from benchmark_library(8, 300_000, kinds=["scaling"], one_way=True)
    yield from benchmark_commands(directory)


if __name__ == "__main__":
    logging.disable()  # hmmlearn warns that five symbols are too few to fit
    with tempfile.TemporaryDirectory() as name:
        header = ["Task", "Sequences × symbols", "edge-diag", "hmmlearn", "Speed-up"]
        print_table(header, run_benchmarks(Path(name)))
