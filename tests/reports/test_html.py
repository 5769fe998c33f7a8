from xml.etree import ElementTree

import numpy as np
import pytest

from edge_diag.reports import html
from edge_diag.reports.svg import charts

MARKUP_TEXT = '<script>"&</script>'
TIME_S = 1.8e9 + np.arange(200_000.0)


def parse_line(figure):
    """Return the y coordinates of the chart's first line, and its number of strokes."""
    path = ElementTree.fromstring(figure.markup).findall(".//path[@fill='none']")[0].get("d")
    points = path.replace("h0", "").replace("M", "L").split("L")[1:]
    return [float(point.split()[1]) for point in points], path.count("M")


def test_blocks_escape_user_text():
    x = np.arange(3.0)
    blocks = [
        *(
            render(MARKUP_TEXT)
            for render in (html.render_heading, html.render_paragraph, html.render_preformatted)
        ),
        html.render_bullets([MARKUP_TEXT]),
        html.render_key_figures({MARKUP_TEXT: MARKUP_TEXT}),
        html.render_table([MARKUP_TEXT], [[MARKUP_TEXT]]),
        charts.render_line_chart(
            x, {MARKUP_TEXT: x, "b": x}, title=MARKUP_TEXT, x_label=MARKUP_TEXT
        ),
        charts.render_state_bands(
            x, {MARKUP_TEXT: np.zeros(3, int)}, [MARKUP_TEXT], title=MARKUP_TEXT
        ),
        charts.render_heat_map(
            np.ones((1, 1)), [MARKUP_TEXT], [MARKUP_TEXT], texts=[[MARKUP_TEXT]]
        ),
    ]
    for block in blocks:
        assert MARKUP_TEXT in "".join(ElementTree.fromstring(block.markup).itertext())
    assert "<script" not in html.render_page(MARKUP_TEXT, blocks, MARKUP_TEXT)


def test_line_chart_preserves_single_sample_spikes():
    values = np.zeros(len(TIME_S))
    values[[77_777, 77_778]] = 9, -4
    figure = charts.render_line_chart(TIME_S, {"a": values}, clock="utc")
    assert len(set(parse_line(figure)[0])) == 3
    assert len(figure.markup) < 40_000


def test_line_chart_breaks_at_missing_values_and_gaps():
    time_s = np.array([0, 1, 2, 3, 4, 50, 51.0])
    values = np.array([1, 2, np.nan, 1, 2, 1, 2])
    assert parse_line(charts.render_line_chart(time_s, {"a": values}, clock="elapsed"))[1] == 3


def test_state_bands_show_single_sample_state():
    codes = np.zeros(len(TIME_S), int)
    codes[100_000] = 1
    figure = charts.render_state_bands(
        TIME_S, {"band": codes}, ["normal", "leak"], normal=["normal"]
    )
    rectangles = ElementTree.fromstring(figure.markup).findall(".//rect[title]")
    assert [rectangle.findtext("title") for rectangle in rectangles] == ["normal", "leak", "normal"]
    assert int(rectangles[0].get("width")) == pytest.approx(int(rectangles[2].get("width")), abs=2)


@pytest.mark.parametrize("values", [[], [1.0], [np.nan] * 3, [5.0] * 3, [0, 1e-12], [0, 1e30]])
@pytest.mark.parametrize("clock", [None, "elapsed", "utc"])
def test_charts_render_degenerate_data(values, clock):
    x = 1.8e9 + np.arange(len(values))
    for figure in (
        charts.render_line_chart(x, {"a": np.array(values, float)}, clock=clock),
        charts.render_state_bands(x, {"a": np.zeros(len(x), int)}, ["s"], clock=clock),
    ):
        assert ElementTree.fromstring(figure.markup).tag == "figure"
        assert "nan" not in figure.markup
        assert len(figure.markup) < 10_000
