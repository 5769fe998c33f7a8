"""The report of `edge-diag train`: every signal, operating mode and balance of the model."""

from collections.abc import Iterator

import numpy as np

from edge_diag.common.formatting import format_number, format_percent
from edge_diag.diagnosis.monitor.attribution import BAND_SIGMAS
from edge_diag.diagnosis.monitor.schema import MonitorSpec
from edge_diag.diagnosis.monitor.tables import expand_covariance
from edge_diag.diagnosis.schema import ModelSpec
from edge_diag.learning.training import TrainingSummary
from edge_diag.learning.training.novelty.monitor_fitting import MonitorFit
from edge_diag.reports import html
from edge_diag.reports.html import Html
from edge_diag.reports.svg.charts import render_heat_map, render_line_chart

_MAX_PLOTTED_SCORE = 3.0


def render_training_report(spec: ModelSpec, summary: TrainingSummary, model_name: str) -> str:
    blocks: list[Html] = []
    if fit := summary.monitor_fit:
        blocks += _render_scores(fit)
        blocks += _render_suspect_ranges(summary)
        blocks += _render_signals(fit.spec, spec.eng_units)
        blocks += _render_modes(fit.spec)
    blocks += _render_balances(spec, summary)
    blocks += [
        html.render_heading("Summary"),
        html.render_preformatted("\n".join(summary.format_lines())),
    ]
    return html.render_page("Training report", blocks, model_name)


def _render_scores(fit: MonitorFit) -> Iterator[Html]:
    yield html.render_key_figures(
        {
            "normal time expected in alarm": format_percent(fit.false_alarm_fraction),
            "false alarms on held-out data": fit.false_alarm_count,
            "held-out samples": len(fit.scores),
            "operating modes": len(fit.spec.modes),
        }
    )
    yield render_line_chart(
        fit.rows.astype(np.float64),
        {"score": np.minimum(fit.scores, _MAX_PLOTTED_SCORE), "threshold": np.ones(len(fit.rows))},
        title=f"Anomaly score of held-out normal data, up to {_MAX_PLOTTED_SCORE:g}",
        x_label="sample",
        dashed=["threshold"],
    )


def _render_suspect_ranges(summary: TrainingSummary) -> Iterator[Html]:
    if summary.suspect_ranges:
        yield html.render_heading("Suspect intervals")
        yield html.render_paragraph(
            "If one is normal operation, train again with --keep and its number."
        )
        yield html.render_table(
            ("Number", "Start", "End", "Deviating signals", "Left out"),
            (
                (number, item.start, item.end, ", ".join(item.signals), item.is_excluded)
                for number, item in enumerate(summary.suspect_ranges, 1)
            ),
        )


def _render_signals(monitor: MonitorSpec, eng_units: dict[str, str]) -> Iterator[Html]:
    precisions = [np.diag(np.linalg.inv(expand_covariance(mode))) for mode in monitor.modes]
    weights = [mode.samples for mode in monitor.modes]
    sigmas = np.average(np.power(precisions, -0.5), axis=0, weights=weights)
    (deviation,) = (statistic for statistic in monitor.statistics if statistic.kind == "deviation")
    limits = np.multiply(deviation.limits, deviation.spreads)
    rows = []
    for variable, sigma, limit in zip(monitor.variables, sigmas, limits, strict=False):
        role = "monitored" if variable.spread else "constant"
        band: float | None = max(BAND_SIGMAS * sigma, limit) * variable.scale
        if variable.input_range:
            role, band = (
                "input, from {} to {}".format(*map(format_number, variable.input_range)),
                None,
            )
        rows.append(
            (
                *(variable.descriptor, eng_units.get(variable.descriptor, ""), role),
                *(variable.origin, variable.spread * variable.scale, band),
                ", ".join(variable.predictors),
            )
        )
    yield html.render_heading("Signals")
    yield html.render_paragraph(
        "The band is the typical distance from the expected value that counts as normal. A band "
        "wider than the standard deviation means that the signal drifted, or follows no other."
    )
    header = ("Signal", "Unit", "Role", "Mean", "Standard deviation", "Band (±)", "Follows mainly")
    yield html.render_table(header, rows)


def _render_modes(monitor: MonitorSpec) -> Iterator[Html]:
    variables, total = monitor.variables, sum(mode.samples for mode in monitor.modes)
    modes = sorted(monitor.modes, key=lambda mode: -mode.samples)
    centres = np.array([mode.centre[: len(variables)] for mode in modes]).T
    values = [
        row * variable.scale + variable.origin
        for row, variable in zip(centres, variables, strict=True)
    ]
    spans = np.maximum(np.ptp(centres, axis=1, keepdims=True), 1.0)
    yield html.render_heading("Operating modes")
    yield render_heat_map(
        np.array(values),
        [variable.descriptor for variable in variables],
        [f"{mode.samples / total:.0%}" for mode in modes],
        title="Mean of each signal in each mode, under the mode's share of the time",
        texts=[
            [f"{value:z.3g}" if abs(value) < 1e3 else f"{value:.0f}" for value in row.round(3)]
            for row in values
        ],
        shades=(centres - centres.min(axis=1, keepdims=True)) / spans,
    )


def _render_balances(spec: ModelSpec, summary: TrainingSummary) -> Iterator[Html]:
    if not summary.balances:
        return
    sources = {descriptor.name: descriptor.source for descriptor in spec.descriptors}
    limits = {}
    for limit in spec.monitor.balances if spec.monitor else ():
        name = limit.descriptor
        while name in sources:
            limits[name], name = limit.limit, sources[name]
    yield html.render_heading("Balances")
    yield html.render_table(
        ("Balance of", "Follows from", "Explained", "Alarm limit (±)"),
        (
            (
                f"change of {balance.signal} per sample" if balance.is_rate else balance.signal,
                ", ".join(balance.inputs),
                format_percent(balance.explained),
                limits.get(balance.name),
            )
            for balance in summary.balances
        ),
    )
