"""Loops, plants and scores for the tests and benchmarks of control."""

import re
from functools import reduce
from operator import and_, or_
from pathlib import Path
from random import Random

import numpy as np

from edge_diag.control import interface as field
from edge_diag.control.factory import make_controller
from edge_diag.control.rules.rule_base import Clause
from edge_diag.recordings.recording import Recording
from edge_diag.settings.units import Unit
from edge_diag_sim.tanks import scenarios

CONFIG = Path(__file__).parents[2] / "config"
AIR_CONDITIONER = CONFIG / "air_conditioner.fcl"
PUMP_LIMIT_IAE = 2825


def make_unit(controller, action="reverse", **overrides):
    """Return a unit with one loop, whose values are y, u, load and the set point."""
    signals = {name: {"address": name, "range": [0, 100]} for name in ("y", "u", "load")}
    loop = {"measurement": "y", "output": "u", "setpoint": 0, "action": action}
    loops = {"main": loop | {"controller": controller}}
    return Unit.model_validate({"signals": signals, "loops": loops, **overrides})


class ControllerHarness:
    """Steps one controller, and applies its clamped output as the engine does."""

    def __init__(self, controller, action="reverse", rules=None, applied=50.0):
        unit = make_unit(controller, action)
        self.controller = make_controller(unit.loops["main"], unit, 1, rules or {})
        self.applied = applied

    def step(self, y, setpoint, *, dt=1.0, active=True, load=0.0, low=0.0, high=100.0):
        io = np.array([[[dt, y, setpoint, self.applied, low, high, active, np.nan]]], dtype=float)
        self.controller.run(io, np.array([[[y, self.applied, load, setpoint]]], dtype=float))
        demand = float(io[0, 0, field.DEMAND])
        if active and not np.isnan(demand):
            self.applied = min(max(demand, low), high)
        return demand


def score_step_run(run):
    """IAE of the true level, worst overshoot and mean pump move of a `steps` run."""
    pump, setpoint = run.recording.select(["pump", "setpoint"]).T
    error = run.true_levels[:, 1] - setpoint
    directions = np.sign(np.diff([scenarios.STEPS_START_CM, *scenarios.STEPS_CM]))
    overshoot = np.max(error * np.repeat(directions, scenarios.STEP_S))
    return np.abs(error).sum(), overshoot, np.abs(np.diff(pump)).mean()


def simulate_linear_plant(
    slope, decay, dead_rows, drive, *, row_count=3000, noise=0.02, drift=0.0, seed=0
):
    """A recording of dy/dt = slope·(u(t − dead) − 50) − decay·(y − 50) + load, a row a second.

    `drive(row, measured)` returns the output and the set point.
    """
    rng = np.random.default_rng(seed)
    load = np.cumsum(rng.normal(0, drift, row_count))
    values, y = np.empty((row_count, 3)), 50.0
    for k in range(row_count):
        measured = y + rng.normal(0, noise)
        values[k] = measured, *drive(k, measured)
        u = values[k - dead_rows, 1] if k >= dead_rows else 50.0
        for _ in range(10):
            y += 0.1 * (slope * (u - 50) - decay * (y - 50) + load[k])
    return Recording("plant", np.arange(float(row_count)), ("y", "u", "setpoint"), values)


def make_fcl(inputs, outputs, rules, operators=""):
    """A function block from `{variable: the body of its block}` and the text of its rules."""
    parts = ["FUNCTION_BLOCK test"]
    for block, variables in (("VAR_INPUT", inputs), ("VAR_OUTPUT", outputs)):
        parts.append(f"{block} {' '.join(f'{name} : REAL;' for name in variables)} END_VAR")
    for block, variables in (("FUZZIFY", inputs), ("DEFUZZIFY", outputs)):
        parts += [f"{block} {name} {body} END_{block}" for name, body in variables.items()]
    parts += [f"RULEBLOCK main {operators}", rules, "END_RULEBLOCK", "END_FUNCTION_BLOCK"]
    return "\n".join(parts)


def build_scikit_fuzzy_reference(rule_base, method="centroid", sample_count=1001):
    """Return a function from inputs to outputs that evaluates `rule_base` in scikit-fuzzy."""
    from skfuzzy import control

    def convert_variable(kind, variable, **options):
        converted = kind(np.linspace(*variable.span, sample_count), variable.name, **options)
        for term in variable.terms:
            converted[term.name] = np.interp(converted.universe, *np.array(term.points).T)
        return converted

    inputs = [convert_variable(control.Antecedent, variable) for variable in rule_base.inputs]
    outputs = [
        convert_variable(control.Consequent, variable, defuzzify_method=method)
        for variable in rule_base.outputs
    ]

    def get_term(converted_variables, variables, v, t):
        return converted_variables[v][variables[v].terms[t].name]

    def convert_condition(part):
        if isinstance(part, Clause):
            return get_term(inputs, rule_base.inputs, *part)
        parts = [convert_condition(inner) for inner in part.parts]
        if part.operator == "NOT":
            return ~parts[0]
        return reduce(and_ if part.operator == "AND" else or_, parts)

    rules = [
        control.Rule(
            convert_condition(antecedent),
            [get_term(outputs, rule_base.outputs, v, t) % w for v, t, w in consequent],
        )
        for antecedent, consequent, _ in rule_base.rules
    ]
    simulation = control.ControlSystemSimulation(control.ControlSystem(rules), cache=False)

    def infer(values):
        simulation.inputs(
            dict(zip((variable.name for variable in rule_base.inputs), values, strict=True))
        )
        simulation.compute()
        return [simulation.output.get(variable.name, np.nan) for variable in rule_base.outputs]

    return infer


def generate_mutations(text, count, seed=0):
    """Yield `count` copies of `text` with tokens deleted, doubled or replaced, or truncated."""
    rng = Random(seed)
    tokens = re.findall(r"\w+|\s+|.", text)
    invalid_tokens = [
        "(*",
        "(",
        "NOT",
        ";",
        "1e999",
        "-1",
        "0",
        "nan",
        "\0",
        "ñ",
        "²",
        "٣",
        ",",
        "..",
        "#",
    ]
    for _ in range(count):
        changed = list(tokens)
        for _ in range(rng.randint(1, 3)):
            index = rng.randrange(len(changed))
            replacement = rng.choice(
                [rng.choice(tokens), rng.choice(invalid_tokens), "", changed[index] * 2]
            )
            changed[index] = replacement
        yield "".join(changed[: rng.choice([None, None, None, index])])
