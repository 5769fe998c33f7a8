"""The HTML report of a model's classes."""

from collections.abc import Iterator, Sequence

import numpy as np

from edge_diag.common.formatting import format_number, format_percent
from edge_diag.diagnosis.interface import NO_DIAGNOSIS
from edge_diag.diagnosis.model import LamdaModel
from edge_diag.diagnosis.schema import View
from edge_diag.learning.classes.automaton import Automaton
from edge_diag.learning.classes.membership import Membership
from edge_diag.learning.classes.profiles import POINT_COUNT, ProfileAxis, list_class_names
from edge_diag.reports.automaton_diagram import render_automaton_section
from edge_diag.reports.html import (
    Html,
    render_heading,
    render_page,
    render_paragraph,
    render_table,
)
from edge_diag.reports.svg.charts import render_heat_map, render_line_chart, render_state_bands

_MAX_CLASSES, _MAX_AXES, _MAX_FILES, _MAX_LINES = 24, 24, 6, 6


def render_model_report(
    title: str,
    model: LamdaModel,
    view: View,
    axes: Sequence[ProfileAxis],
    runs: Sequence[Membership],
    automaton: Automaton | None,
) -> str:
    names = list_class_names(view)
    class_titles = [
        n if n == lamda_class.state else f"{n} {lamda_class.state}"
        for n, lamda_class in zip(names, view.classes, strict=True)
    ]
    shown_classes = sorted(
        np.argsort([-lamda_class.samples for lamda_class in view.classes], kind="stable")[
            :_MAX_CLASSES
        ]
    )
    rows = [
        [
            names[n],
            lamda_class.state,
            round(lamda_class.samples),
            *([format_percent(automaton.fractions[n])] if automaton else []),
        ]
        for n, lamda_class in enumerate(view.classes)
    ]
    header = ["Class", "State", "Samples learned", *["Share of the recordings"] * bool(automaton)]
    blocks = [
        render_heading("Classes"),
        render_table(header, rows),
        *_render_timelines(model, names, runs),
    ]
    if automaton:
        blocks += render_automaton_section(automaton)
    if len(names) > _MAX_CLASSES or len(axes) > _MAX_AXES:
        limit_note = f"At most {_MAX_CLASSES} classes and {_MAX_AXES} descriptors are drawn below."
        blocks.append(render_paragraph(f"{limit_note} The CSV files have all.", muted=True))
    blocks += _render_profiles(axes[:_MAX_AXES], class_titles, shown_classes)
    blocks += _render_possibilities(axes[:_MAX_AXES], view, class_titles, shown_classes)
    description = f"{view.mad} MAD, {view.connective} connective, exigency {view.exigency:g}"
    return render_page(f"Classes of {title}", blocks, f"{view.name} ({description})")


def _render_timelines(
    model: LamdaModel, names: list[str], runs: Sequence[Membership]
) -> Iterator[Html]:
    if runs:
        yield render_heading("When they occurred")
    for run in [run for run in runs if len(run.class_indices)][:_MAX_FILES]:
        recording, rows = run.recording, run.descriptor_values.rows
        x = (rows + 1).astype(np.float64) if recording.time_s is None else recording.time_s[rows]
        clock = None if recording.time_s is None else recording.clock
        title, classes = recording.source, run.view.classes
        if list(model.states) != names:
            bands = {"state": run.states}
            yield render_state_bands(
                x, bands, model.states, normal=model.normal, title=title, clock=clock
            )
            title = ""
        normal_classes = [
            name
            for name, lamda_class in zip(names, classes, strict=True)
            if lamda_class.state in model.normal
        ]
        class_indices = np.where(run.states == NO_DIAGNOSIS, NO_DIAGNOSIS, run.class_indices)
        yield render_state_bands(
            x, {"class": class_indices}, names, normal=normal_classes, title=title, clock=clock
        )


def _render_profiles(
    axes: Sequence[ProfileAxis], names: list[str], shown_classes: list[int]
) -> Iterator[Html]:
    yield render_heading("Profiles")
    yield render_paragraph(
        "The most typical sample of each class; for words, how often each came. Darker is higher.",
        muted=True,
    )
    labels, values, shades = [], [], []
    for axis in axes:
        labels += [f"{axis.name} = {category}" for category in axis.categories] or [str(axis.label)]
        if axis.centre is None:
            values += list(axis.adequacy[:, shown_classes])
            shades += list(axis.adequacy[:, shown_classes])
        else:
            values.append(axis.centre[shown_classes])
            shades.append((axis.centre[shown_classes] - axis.values[0]) / np.ptp(axis.values))
    texts = [[format_number(float(f"{x:.3g}")) for x in row] for row in values]
    columns = [names[n] for n in shown_classes]
    yield render_heat_map(np.array(values), labels, columns, texts=texts, shades=np.array(shades))


def _render_possibilities(
    axes: Sequence[ProfileAxis], view: View, names: list[str], shown_classes: list[int]
) -> Iterator[Html]:
    yield render_heading("Possibility distributions")
    states = list(dict.fromkeys(lamda_class.state for lamda_class in view.classes))
    lines = {names[n]: [n] for n in shown_classes}
    if len(lines) > _MAX_LINES >= len(states):
        lines = {
            s: [n for n, lamda_class in enumerate(view.classes) if lamda_class.state == s]
            for s in states
        }
    yield render_paragraph(
        "How possible each is, judging by one descriptor alone: 1 where none fits better.",
        muted=True,
    )
    for axis in axes:
        possibility, title = axis.possibility, str(axis.label)
        curves = {name: possibility[:, members].max(axis=1) for name, members in lines.items()}
        if not axis.categories and len(curves) <= _MAX_LINES:
            yield render_line_chart(axis.values, curves, title=title, y_range=(0, 1), height=130)
            continue
        # A line chart has only `_MAX_LINES` distinct colours.
        points = slice(None) if axis.categories else slice(None, None, POINT_COUNT // 10)
        grid = np.array(list(curves.values()))[:, points]
        columns = axis.categories or [format_number(float(f"{x:.3g}")) for x in axis.values[points]]
        texts = [[f"{x:.2f}" for x in row] for row in grid]
        yield render_heat_map(grid, list(curves), columns, title=title, texts=texts, shades=grid)
