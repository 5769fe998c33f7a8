"""The `steps` benchmark and the cost of a call, beside simple-pid.

Everything is tuned on one seed and scored on others.
"""

import time

import numpy as np
from scipy.optimize import minimize
from simple_pid import PID

from edge_diag.control import interface as field
from edge_diag.control.factory import make_controller
from edge_diag.settings.controllers import Pid
from edge_diag.tuning.proposal import TuningOptions, propose_tuning
from edge_diag.tuning.windows import LoopColumns, prepare_loop_data
from edge_diag_sim.tanks.loop import build_rig_unit
from edge_diag_sim.tanks.recording import record_scenario
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table
from tests.support.control import PUMP_LIMIT_IAE, score_step_run

TUNING_SEED = 100
SCORING_SEEDS = range(5)


class SimplePid:
    """simple-pid behind our controller interface."""

    def __init__(self, gains):
        self._gains, self._pid = gains, None

    def run(self, io, values):
        dt, measured, setpoint, applied, low, high = io[0, 0, : field.ACTIVE].tolist()
        if self._pid is None:
            limits = {"output_limits": (low, high), "starting_output": applied}
            self._pid = PID(*self._gains, sample_time=None, **limits)
        self._pid.setpoint = setpoint
        io[0, 0, field.DEMAND] = self._pid(measured, dt=dt or 1.0)


def optimize_simple_pid():
    """Return the gains with minimum IAE within the limit on pump movement, at any overshoot."""

    def compute_cost(logs):
        iae, _, move = score_step_run(
            record_scenario("steps", None, TUNING_SEED, SimplePid(np.exp(logs)))
        )
        return iae + 1e5 * max(move - 0.1, 0)

    start = np.log([4.5, 0.05, 0.01])
    options = {"initial_simplex": start + np.eye(4, 3, -1) * [0.03, 0.5, 2], "maxfev": 120}
    return np.exp(minimize(compute_cost, start, method="Nelder-Mead", options=options).x)


def score_controller(name, make_candidate):
    scores = np.array(
        [
            score_step_run(record_scenario("steps", None, seed, make_candidate()))
            for seed in SCORING_SEEDS
        ]
    )
    iae, overshoot, move = scores[:, 0].mean(), scores[:, 1].max(), scores[:, 2].mean()
    return name, f"{iae:,.0f}", f"{iae / PUMP_LIMIT_IAE:.3f}", f"{overshoot:.2f}", f"{move:.3f}"


def benchmark_quality():
    yield score_controller("Shipped: four zones", lambda: None)
    recording = record_scenario("steps", None, TUNING_SEED, Pid(gain=1.5, integral_s=120)).recording
    data = prepare_loop_data([recording], LoopColumns("level2", "pump", "setpoint"))
    for name, boundaries in (("four zones", (8.0, 17.5, 27.0)), ("one PID", ())):
        controller = propose_tuning(data, TuningOptions(boundaries=boundaries)).controller
        yield score_controller(
            f"`tune`, from a sluggish PI's recording: {name}", lambda c=controller: c
        )
    gains = optimize_simple_pid()
    name = "simple-pid at its best (Kp {:.3g}, Ki {:.3g}, Kd {:.3g})".format(*gains)
    yield score_controller(name, lambda: SimplePid(gains))


def benchmark_speed(unit_count):
    unit = build_rig_unit()
    controller = make_controller(unit.loops["level"], unit, unit_count, {})
    io, values = (
        np.tile([1.0, 11.9, 12, 6, 0, 10, 1, 0], (1, unit_count, 1)),
        np.zeros((1, unit_count, 4)),
    )
    references = [
        PID(4, 0.02, 1, 12, sample_time=None, output_limits=(0, 10)) for _ in range(unit_count)
    ]

    def run_references():
        for reference in references:
            reference(11.9, dt=1.0)

    timing = {"number": 20_000 // unit_count, "clock": time.process_time}
    product_time_s, reference_time_s = (
        measure_best_time(lambda: controller.run(io, values), **timing),
        measure_best_time(run_references, **timing),
    )
    return (
        f"{unit_count:,}",
        format_seconds(product_time_s),
        format_seconds(reference_time_s),
        f"{reference_time_s / product_time_s:.1f}",
    )


if __name__ == "__main__":
    header = ["Controller", "IAE (cm·s)", "Times the limit", "Overshoot (cm)", "Pump move (V)"]
    print_table(header, benchmark_quality())
    print_table(
        ["Loops in a scan", "edge-diag", "simple-pid", "Ratio"], map(benchmark_speed, (1, 1000))
    )
