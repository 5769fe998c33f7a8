"""Timing and table printing for the benchmarks."""

import time


def measure_best_time(call, *, repeats=5, number=1, clock=time.perf_counter):
    """Return the seconds per call in the fastest of `repeats` rounds, after one warm-up call."""
    call()
    rounds = []
    for _ in range(repeats):
        start = clock()
        for _ in range(number):
            call()
        rounds.append((clock() - start) / number)
    return min(rounds)


def format_seconds(seconds):
    for unit, scale in (("s", 1), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_table(header, rows):
    print("| " + " | ".join(header) + " |")
    print("|" + "---|" * len(header))
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
