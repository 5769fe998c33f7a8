"""Inline SVG charts whose size is independent of the number of samples.

Line charts and state bands over the same times share their horizontal scale.
"""

from collections.abc import Collection, Mapping, Sequence
from html import escape
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_diag.arrays import Floats, Ints
from edge_diag.common.formatting import format_number
from edge_diag.common.timestamps import Clock
from edge_diag.diagnosis.interface import UNKNOWN
from edge_diag.recordings.recording import find_gap_rows
from edge_diag.reports.html import Html
from edge_diag.reports.svg.axes import AxisScale, compute_number_ticks, compute_time_ticks
from edge_diag.reports.svg.primitives import (
    CHARACTER_WIDTH,
    MAX_LABEL_LENGTH,
    render_figure,
    render_text,
)

WIDTH = 1000
_LEFT_MARGIN, _RIGHT_MARGIN, _TOP_MARGIN, _AXIS_HEIGHT = 96, 24, 6, 22
_ROW_HEIGHT = 26
_MAX_CELL_TEXT_LENGTH = 14
_BLANK = UNKNOWN - 1

_LINE_COLOURS = ("#30363b", "#2f6fb0", "#c4762a", "#4e9a74", "#8d62a8", "#8c949b")
# As on an operator's screen, normal states are grey and colour is reserved for faults.
_NORMAL_COLOURS = ("#dde1e4", "#c5cbd0", "#adb4ba")
_FAULT_COLOURS = (
    *("#3f7cb8", "#e09a3e", "#4e9a74", "#c8574f", "#8d62a8", "#62b8c7", "#96683f", "#dc8fb8"),
    *("#a9b23c", "#27497a", "#f0cf6a", "#2c6147", "#f0a692", "#bba9dc", "#a3c8ec", "#7c2f45"),
    *("#9ad3a6", "#6a6524", "#d2b794", "#c13c96", "#1f8f96", "#d9621c"),
)
_UNKNOWN_COLOUR = "#22262a"
_HEAT_MAP_CHANNELS = ((244, 44), (246, 62), (247, 80))  # (light, dark) of red, green and blue


def render_line_chart(
    x: Floats,
    series: Mapping[str, Floats],
    *,
    title: str = "",
    clock: Clock | None = None,
    x_label: str = "",
    dashed: Collection[str] = (),
    dots: bool = False,
    y_range: tuple[float, float] | None = None,
    width: int = WIDTH,
    height: int = 170,
) -> Html:
    """Draw each of `series` over an ascending `x`. A line is interrupted at NaN.

    With a `clock`, `x` is time, and gaps in it interrupt the lines too.
    """
    x_scale = AxisScale.from_values(x, _LEFT_MARGIN, width - _RIGHT_MARGIN)
    bottom = height - _AXIS_HEIGHT - (16 if x_label else 0)
    if y_range is None:
        all_values = np.concatenate([[], *series.values()])
        y_scale = AxisScale.from_values(all_values, bottom, _TOP_MARGIN, margin=0.05)
    else:
        y_scale = AxisScale.from_values(np.array(y_range, float), bottom, _TOP_MARGIN)
    elements = [_render_x_axis(x_scale, clock, _TOP_MARGIN, bottom)]
    elements += _render_y_axis(y_scale, x_scale.end, height)
    elements.append(render_text((_LEFT_MARGIN + x_scale.end) / 2, height - 4, x_label, "middle"))
    x_pixels = x_scale.to_pixels(x)
    legend = []
    for (name, values), colour in zip(series.items(), cycle(_LINE_COLOURS)):
        style = f'fill="none" stroke="{colour}"'
        style += ' stroke-dasharray="5 4"' if name in dashed else ' stroke-linecap="round"'
        is_visible = np.isfinite(values) & np.isfinite(x)
        stroke_ids = np.cumsum(~is_visible, dtype=np.int64) * int(not dots)
        if clock is not None:
            stroke_ids += np.searchsorted(find_gap_rows(x), np.arange(len(x)), side="right")
        points = _decimate_points(
            x_pixels[is_visible], y_scale.to_pixels(values[is_visible]), stroke_ids[is_visible]
        )
        path = "".join(
            f"M{left:.1f} {top:.1f}h0" if starts_stroke else f"L{left:.1f} {top:.1f}"
            for left, top, starts_stroke in points
        )
        elements.append(f'<path d="{path}" {style} stroke-width="1.2" stroke-linejoin="round"/>')
        if dots and name not in dashed:
            markers = "".join(f"M{left:.1f} {top:.1f}h0" for left, top, _ in points)
            elements.append(f'<path d="{markers}" {style} stroke-width="7"/>')
        legend.append((name, f'<path d="M0 5H18" {style} stroke-width="2"/>'))
    if len(legend) == 1:
        title, legend = title or legend[0][0], []
    return render_figure(title, width, height, elements, legend)


def render_trajectory_chart(x: Floats, y: Floats, *, x_label: str, size: int = 420) -> Html:
    """Draw a path through the finite points (`x`, `y`) in their order; `x` need not ascend."""
    bottom = size - _AXIS_HEIGHT - 16
    x_scale = AxisScale.from_values(x, _LEFT_MARGIN, size - _RIGHT_MARGIN, margin=0.05)
    y_scale = AxisScale.from_values(y, bottom, _TOP_MARGIN, margin=0.05)
    points = zip(x_scale.to_pixels(x), y_scale.to_pixels(y), strict=True)
    path = "L".join(f"{left:.1f} {top:.1f}" for left, top in points)
    elements = [
        _render_x_axis(x_scale, None, _TOP_MARGIN, bottom),
        *_render_y_axis(y_scale, x_scale.end, size),
        render_text((_LEFT_MARGIN + x_scale.end) / 2, size - 4, x_label, "middle"),
        f'<path d="M{path}" fill="none" stroke="{_LINE_COLOURS[0]}"/>',
    ]
    return render_figure("", size, size, elements, [])


def _render_y_axis(scale: AxisScale, right: float, height: int) -> list[str]:
    elements = []
    for value, label in compute_number_ticks(scale, max(5, height // 36)):
        y = scale.to_pixel(value)
        elements.append(f'<path d="M{_LEFT_MARGIN} {y:.1f}H{right}" stroke="#e4e7e9"/>')
        elements.append(render_text(_LEFT_MARGIN - 8, y + 4, label, "end"))
    return elements


def _decimate_points(x: Floats, y: Floats, stroke_ids: Ints) -> list[tuple[float, float, bool]]:
    """Return (x, y, starts a stroke) for both extremes of each pixel column, preserving spikes."""
    if not len(x):
        return []
    first_indices = np.flatnonzero(np.diff(np.floor(x), prepend=-np.inf))
    last_indices = np.append(first_indices[1:], len(x)) - 1
    minima, maxima = np.minimum.reduceat(y, first_indices), np.maximum.reduceat(y, first_indices)
    points = []
    for first, last, low, high in zip(first_indices, last_indices, minima, maxima, strict=True):
        first_y, last_y = (low, high) if y[first] <= y[last] else (high, low)
        points.append((x[first], first_y, first == 0 or stroke_ids[first] != stroke_ids[first - 1]))
        if last > first:
            points.append((x[last], last_y, False))
    return points


def render_state_bands(
    time_s: Floats,
    bands: Mapping[str, Ints],
    states: Sequence[str],
    *,
    normal: Collection[str] = (),
    title: str = "",
    clock: Clock | None = "utc",
) -> Html:
    """Draw a coloured strip for each of `bands`, whose values are indices into `states`.

    UNKNOWN is black. Any other negative index, and a gap in `time_s`, is blank. A pixel that covers
    several states shows the rarest, so that a short alarm in a long recording remains visible.
    """
    x_scale = AxisScale.from_values(time_s, _LEFT_MARGIN, WIDTH - _RIGHT_MARGIN)
    starts = x_scale.to_pixels(time_s)
    ends = np.append(starts[1:], x_scale.end)[: len(starts)]
    before_gap = find_gap_rows(time_s) - 1
    ends[before_gap] = starts[before_gap]
    start_pixels = np.minimum(starts, x_scale.end - 1).astype(np.int64)
    end_pixels = np.maximum(ends.astype(np.int64), start_pixels + 1)
    colours = assign_state_colours(states, normal)
    bottom = _ROW_HEIGHT * len(bands) + 2
    elements = [_render_x_axis(x_scale, clock, 0, bottom)]
    drawn_codes: set[int] = set()
    for row, (band_name, codes) in enumerate(bands.items()):
        strip, top = np.full(WIDTH, _BLANK), _ROW_HEIGHT * row
        band_codes, counts = np.unique(codes[codes >= UNKNOWN], return_counts=True)
        for code in band_codes[np.argsort(-counts, kind="stable")]:
            start_counts = np.bincount(start_pixels[codes == code], minlength=WIDTH)
            end_counts = np.bincount(end_pixels[codes == code], minlength=WIDTH)
            strip[np.cumsum(start_counts - end_counts) > 0] = code
        drawn_codes.update(band_codes.tolist())
        elements.append(render_text(_LEFT_MARGIN - 8, top + 17, band_name, "end", max_length=13))
        for left, right in pairwise(np.flatnonzero(np.diff(strip, prepend=_BLANK))):
            if strip[left] != _BLANK:
                name, colour = colours[strip[left]]
                elements.append(
                    f'<rect x="{left}" y="{top + 2}" width="{right - left}" height="22" '
                    f'fill="{colour}"><title>{escape(name)}</title></rect>'
                )
    legend = [
        (name, f'<rect width="18" height="10" fill="{colour}"/>')
        for code, (name, colour) in colours.items()
        if code in drawn_codes
    ]
    return render_figure(title, WIDTH, bottom + _AXIS_HEIGHT, elements, legend)


def assign_state_colours(
    states: Sequence[str], normal: Collection[str]
) -> dict[int, tuple[str, str]]:
    """Return the name and the colour of each index into `states`, and of UNKNOWN."""
    normal_colours, fault_colours = cycle(_NORMAL_COLOURS), cycle(_FAULT_COLOURS)
    colours = {
        code: (name, next(normal_colours if name in normal else fault_colours))
        for code, name in enumerate(states)
    }
    return {**colours, UNKNOWN: ("unknown", _UNKNOWN_COLOUR)}


def render_heat_map(
    values: NDArray[Any],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    title: str = "",
    texts: Sequence[Sequence[str]] | None = None,
    shades: Floats | None = None,
) -> Html:
    """Draw `values[row, column]` as a grid in which larger values are darker.

    `texts` overrides the printed numbers, and `shades`, from 0 to 1, overrides the darkness.
    """
    if texts is None:
        texts = [[format_number(float(value)) for value in row] for row in values]
    if shades is None:
        shades = AxisScale.from_values(np.append(values, 0.0), 0, 1).to_pixels(values.astype(float))
    text_length = max((len(text) for row in texts for text in row), default=1)
    cell_width = max(34, round(CHARACTER_WIDTH * min(text_length, _MAX_CELL_TEXT_LENGTH)) + 10)
    label_width = round(_measure_label_width(rows)) + 14
    header_height = round(0.71 * _measure_label_width(columns)) + 18  # rotated by 45°
    elements = []
    for column, name in enumerate(columns):
        x = label_width + cell_width * (column + 0.5)
        transform = f"translate({x:.0f} {header_height - 6}) rotate(-45)"
        elements.append(f'<g transform="{transform}">{render_text(0, 0, name, "start")}</g>')
    for row, name in enumerate(rows):
        top = header_height + _ROW_HEIGHT * row
        elements.append(render_text(label_width - 8, top + 17, name, "end"))
        for column, text in enumerate(texts[row]):
            shade = float(np.clip(np.nan_to_num(shades[row, column]), 0, 1))
            left = label_width + cell_width * column
            elements.append(_render_heat_map_cell(left, top, cell_width, text, shade))
    width = label_width + cell_width * len(columns) + header_height
    return render_figure(title, width, header_height + _ROW_HEIGHT * len(rows), elements, [])


def _measure_label_width(labels: Sequence[str]) -> float:
    return CHARACTER_WIDTH * min(max(map(len, labels), default=0), MAX_LABEL_LENGTH)


def _render_heat_map_cell(left: int, top: int, width: int, text: str, shade: float) -> str:
    red, green, blue = (round(light + (dark - light) * shade) for light, dark in _HEAT_MAP_CHANNELS)
    return (
        f'<rect x="{left}" y="{top}" width="{width - 1}" height="25" '
        f'fill="rgb({red},{green},{blue})"/>'
    ) + render_text(left + width / 2, top + 17, text, "middle", _MAX_CELL_TEXT_LENGTH, shade > 0.55)


def _render_x_axis(scale: AxisScale, clock: Clock | None, top: float, bottom: float) -> str:
    max_count = max(5, int(scale.end - scale.start) // 100)
    if clock:
        ticks = compute_time_ticks(scale, clock, max_count)
    else:
        ticks = compute_number_ticks(scale, max_count)
    elements = [f'<path d="M{scale.start} {bottom}H{scale.end}" stroke="#8c949b"/>']
    for value, label in ticks:
        x = scale.to_pixel(value)
        elements.append(f'<path d="M{x:.1f} {top}V{bottom + 4}" stroke="#e4e7e9"/>')
        label_x = min(x, scale.end + _RIGHT_MARGIN - CHARACTER_WIDTH * len(label) / 2)
        elements.append(render_text(label_x, bottom + 16, label, "middle"))
    return "".join(elements)
