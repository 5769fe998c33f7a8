"""The summary of rule learning, and the HTML report of a rule base."""

from typing import Final

import numpy as np

from edge_diag.arrays import Floats
from edge_diag.common.formatting import format_number, format_percent
from edge_diag.control.rules.inference import InferenceEngine
from edge_diag.control.rules.rule_base import FuzzyVariable, RuleBase
from edge_diag.learning.fuzzy_rules.wang_mendel import LearningResult
from edge_diag.reports.html import (
    Html,
    render_bullets,
    render_heading,
    render_page,
    render_paragraph,
)
from edge_diag.reports.svg.axes import AxisScale
from edge_diag.reports.svg.charts import render_heat_map, render_line_chart

SURFACE_STEPS: Final = 17


def format_learning_summary(result: LearningResult) -> list[str]:
    grid = (
        f"{result.grid_size:,}"
        if result.grid_size < 10**15
        else f"10^{len(str(result.grid_size)) - 1} or more"
    )
    lines = [
        f"{len(result.rule_base.rules):,} rules from {result.example_count:,} examples.",
        f"Coverage: examples for {result.antecedent_count:,} of {grid} antecedents "
        f"({format_percent(result.antecedent_count / result.grid_size)}).",
        f"Conflicts: {result.conflict_count:,} antecedents had several conclusions; "
        f"{result.discarded_count:,} examples lost to a higher degree.",
    ]
    if expert_count := sum(rule.note == "expert" for rule in result.rule_base.rules):
        lines.append(
            f"Expert: {expert_count:,} rules replaced {result.overridden_count:,} learned "
            "conclusions."
        )
    lines += [
        f"Held-out error of {score.name}: mean {format_number(score.mean_error)}, RMS "
        f"{format_number(score.rms_error)} (a constant answer: mean "
        f"{format_number(score.baseline_error)}); {format_percent(score.conclusion_fraction)} of "
        f"{score.example_count:,} examples got a conclusion."
        for score in result.scores
    ]
    return (
        lines if result.scores else [*lines, "Held-out error: too few examples to set any aside."]
    )


def _plot_sets(variable: FuzzyVariable) -> Html:
    low, high = variable.span
    corners = np.array([x for term in variable.terms for x, _ in term.clip_points(low, high)])
    epsilon = 1e-6 * (high - low)  # makes vertical edges and singletons visible
    x = np.unique(np.clip([corners - epsilon, corners, corners + epsilon], low, high))
    series = {}
    for term in variable.terms:
        xs, ys = np.array(term.points).T
        series[term.name] = (x == xs[0]) * 1.0 if term.is_singleton else np.interp(x, xs, ys)
    return render_line_chart(x, series, title=variable.name, y_range=(0, 1), height=130)


def _plot_surfaces(rule_base: RuleBase, fixed_inputs: Floats) -> list[Html]:
    """Plot each output over the first two inputs, with the other inputs at `fixed_inputs`."""
    inference, x_input = InferenceEngine(rule_base), rule_base.inputs[0]
    if len(rule_base.inputs) == 1:
        x = np.linspace(*x_input.span, 400)
        return [
            render_line_chart(x, {output.name: y}, x_label=x_input.name, height=260)
            for output, y in zip(rule_base.outputs, inference.infer_rows(x[:, None]).T, strict=True)
        ]
    y_input = rule_base.inputs[1]
    x, y = (
        np.linspace(*x_input.span, SURFACE_STEPS),
        np.linspace(*y_input.span, SURFACE_STEPS)[::-1],
    )
    rows = np.tile(fixed_inputs, (SURFACE_STEPS**2, 1))
    rows[:, 0], rows[:, 1] = np.tile(x, SURFACE_STEPS), np.repeat(y, SURFACE_STEPS)
    fixed_texts = [
        f"{variable.name} = {format_number(value)}"
        for variable, value in zip(rule_base.inputs, fixed_inputs, strict=True)
    ][2:]
    blocks = [
        render_paragraph(f"With {', '.join(fixed_texts)}." if fixed_texts else "", muted=True)
    ]
    for output, results in zip(rule_base.outputs, inference.infer_rows(rows).T, strict=True):
        grid = results.reshape(SURFACE_STEPS, SURFACE_STEPS)
        blocks.append(
            render_heat_map(
                grid,
                list(map(format_number, y)),
                list(map(format_number, x)),
                title=f"{output.name}, by {x_input.name} (across) and {y_input.name} (up)",
                texts=[["–" if np.isnan(z) else f"{z:.3g}" for z in row] for row in grid],
                shades=AxisScale.from_values(np.array(output.span), 0, 1).to_pixels(grid),
            )
        )
    return [*blocks, render_paragraph("A dash is no conclusion.", muted=True)]


def render_rules_page(
    rule_base: RuleBase, lines: list[str], fixed_inputs: Floats, source: str
) -> str:
    blocks = [
        render_bullets(lines),
        render_heading("Control surface"),
        *_plot_surfaces(rule_base, fixed_inputs),
    ]
    blocks += [render_heading("Sets"), *map(_plot_sets, (*rule_base.inputs, *rule_base.outputs))]
    return render_page(f"Rules of {rule_base.name}", blocks, source)
