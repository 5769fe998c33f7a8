"""The HTML report of the discovered classes."""

from collections.abc import Iterator

import numpy as np

from edge_diag.common.formatting import format_duration, format_number, format_percent
from edge_diag.common.timestamps import format_clock_time
from edge_diag.learning.discovery.results import ClassVisit, DiscoveredClass, DiscoveryResult
from edge_diag.reports.automaton_diagram import render_automaton_section
from edge_diag.reports.html import (
    Html,
    render_heading,
    render_page,
    render_paragraph,
    render_table,
)
from edge_diag.reports.svg.charts import render_heat_map, render_line_chart, render_state_bands

_MAX_VISITS, _MAX_CHARTS, _MAX_FILES, _MAX_DEVIATIONS = 20, 8, 6, 16
_MIN_NOTABLE_DEVIATION = 2.0  # spreads


def render_discovery_report(result: DiscoveryResult) -> str:
    sources = [recording.source for recording in result.recordings]
    blocks = [
        render_heading("Classes"),
        render_paragraph(
            "Find each class's times in the logbook, and give it the name of what was going on. "
            "Several classes may get one name."
        ),
        render_table(*build_class_table(result)),
        *(render_paragraph(note, muted=True) for note in result.notes),
        *_render_timelines(result),
        *_render_deviations(result),
        *render_automaton_section(result.automaton),
        *_render_details(result),
    ]
    suffix = f" and {len(sources) - 5} more" if len(sources) > 5 else ""
    return render_page("Discovered classes", blocks, ", ".join(sources[:5]) + suffix)


def build_class_table(result: DiscoveryResult) -> tuple[list[str], list[list[object]]]:
    rows: list[list[object]] = [
        [
            discovered_class.name,
            discovered_class.state,
            format_percent(discovered_class.fraction),
            discovered_class.visit_count,
            first,
            discovered_class.description,
        ]
        for discovered_class, first in zip(
            result.classes, list_first_occurrences(result), strict=True
        )
    ]
    return ["Class", "State", "Share", "Times", "First", "What sets it apart"], rows


def list_first_occurrences(result: DiscoveryResult) -> list[str]:
    first_visits = {visit.class_index: visit for visit in reversed(result.visits)}
    return [_format_visit(result, first_visits[n])[0] for n in range(len(result.classes))]


def _format_visit(result: DiscoveryResult, visit: ClassVisit) -> tuple[str, str, str]:
    """Return the start, end and duration of `visit` as text."""
    recording, length = result.recordings[visit.recording_index], visit.end_s - visit.start_s
    if recording.time_s is None:
        return f"row {visit.start_s + 1:,.0f}", f"row {visit.end_s:,.0f}", f"{length:,.0f} rows"
    start, end = (
        format_clock_time(time_s, recording.clock) for time_s in (visit.start_s, visit.end_s)
    )
    return start, end, format_duration(length)


def _render_timelines(result: DiscoveryResult) -> Iterator[Html]:
    yield render_heading("When they occurred")
    names = [discovered_class.name for discovered_class in result.classes]
    normal_classes = [
        discovered_class.name
        for discovered_class in result.classes
        if discovered_class.state in result.automaton.normal
    ]
    ranked_descriptors = _rank_by_deviation(result)
    signals = sorted(
        (name for name in result.signals if name in result.classes[0].profile),
        key=lambda name: next(
            (n for n, text in enumerate(ranked_descriptors) if text.endswith(name)), 10**6
        ),
    )[:_MAX_CHARTS]
    for recording, rows in list(zip(result.recordings, result.row_classes, strict=True))[
        :_MAX_FILES
    ]:
        has_times = recording.time_s is not None
        x = np.arange(1.0, len(recording) + 1) if recording.time_s is None else recording.time_s
        clock, codes = recording.clock if has_times else None, np.where(rows < 0, -2, rows)
        yield render_state_bands(
            x, {"class": codes}, names, normal=normal_classes, title=recording.source, clock=clock
        )
        for name in (name for name in result.signals if name in signals):
            series = {_format_heading(result, name): recording.values[:, recording.index(name)]}
            yield render_line_chart(x, series, clock=clock, height=110)
    if len(result.recordings) > _MAX_FILES:
        yield render_paragraph(f"Only the first {_MAX_FILES} recordings are drawn.", muted=True)


def _rank_by_deviation(result: DiscoveryResult) -> list[str]:
    """Return the clustered descriptors in descending order of their largest class deviation."""
    names = result.classes[0].deviations
    return sorted(
        names,
        key=lambda name: (
            -max(abs(discovered_class.deviations[name]) for discovered_class in result.classes)
        ),
    )


def _format_heading(result: DiscoveryResult, name: str) -> str:
    return f"{name} [{unit}]" if (unit := result.eng_units.get(name)) else name


def _render_deviations(result: DiscoveryResult) -> Iterator[Html]:
    yield render_heading("Departures")
    names, ranked_descriptors = (
        [discovered_class.name for discovered_class in result.classes],
        _rank_by_deviation(result)[:_MAX_DEVIATIONS],
    )
    z_scores = np.array(
        [
            [discovered_class.deviations[name] for name in ranked_descriptors]
            for discovered_class in result.classes
        ]
    ).T
    yield render_heat_map(
        z_scores,
        ranked_descriptors,
        names,
        title="From usual, in spreads. An excess is what the other signals do not explain.",
        texts=[
            [f"{x:+.0f}" if abs(x) >= _MIN_NOTABLE_DEVIATION else "" for x in row]
            for row in z_scores
        ],
        shades=np.log1p(np.maximum(np.abs(z_scores) - 1, 0)) / np.log(60),
    )


def _render_profile(result: DiscoveryResult, discovered_class: DiscoveredClass) -> Html:
    """Render a class's percentiles beside the median of the baseline class."""
    first, rows = result.classes[0], list[list[str]]()
    for name, percentiles in discovered_class.profile.items():
        is_deviating = abs(discovered_class.deviations.get(name, 0)) >= _MIN_NOTABLE_DEVIATION
        if is_deviating or name in result.signals or name in result.formulas:
            low, median, high = map(format_number, _round_range(percentiles))
            baseline_median = format_number(_round_range(first.profile[name])[1])
            rows.append([_format_heading(result, name), low, median, high, baseline_median])
    rows += [
        [
            f"{name} = {category}",
            "",
            format_percent(fraction),
            "",
            format_percent(first.modalities[name][category]),
        ]
        for name, frequencies in discovered_class.modalities.items()
        for category, fraction in frequencies.items()
    ]
    return render_table(["", "Low", "Typical", "High", f"In {first.name}"], rows)


def _round_range(values: tuple[float, float, float]) -> list[float]:
    """Round the percentiles to three significant digits of their range."""
    width = values[2] - values[0]
    return [round(x, 2 - int(np.floor(np.log10(width)))) if width > 0 else x for x in values]


def _render_details(result: DiscoveryResult) -> Iterator[Html]:
    yield render_heading("Profiles and times")
    yield render_paragraph("80 % of a class lies between low and high.", muted=True)
    has_several_files = len(result.recordings) > 1
    for n, discovered_class in enumerate(result.classes):
        visits = [visit for visit in result.visits if visit.class_index == n]
        longest_visits = set(
            sorted(visits, key=lambda visit: visit.start_s - visit.end_s)[:_MAX_VISITS]
        )
        yield render_heading(f"{discovered_class.name}: {discovered_class.description}", 3)
        yield _render_profile(result, discovered_class)
        yield render_table(
            [*["File"] * has_several_files, "From", "To", "For"],
            [
                [
                    *[result.recordings[visit.recording_index].source] * has_several_files,
                    *_format_visit(result, visit),
                ]
                for visit in visits
                if visit in longest_visits
            ],
        )
        if len(visits) > _MAX_VISITS:
            yield render_paragraph(f"The {_MAX_VISITS} longest of {len(visits):,}.", muted=True)
