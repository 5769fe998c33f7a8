"""SVG text, legends and figures. All text arguments are escaped."""

from collections.abc import Iterable
from html import escape

from edge_diag.reports.html import Html

CHARACTER_WIDTH = 6.8  # pixels, on average
MAX_LABEL_LENGTH = 28

LegendEntry = tuple[str, str]
"""A name, and the SVG markup of its swatch, which is 18 by 10 pixels."""


def render_text(
    x: float,
    y: float,
    text: str,
    anchor: str,
    max_length: int = MAX_LABEL_LENGTH,
    is_light: bool = False,
) -> str:
    """Return a text element. Text longer than `max_length` is elided, and given as a tooltip."""
    if not text:
        return ""
    content = escape(text)
    if len(text) > max_length:
        # Elided in the middle, because related names often differ only in their suffix.
        prefix, suffix = text[: max_length - 1 - max_length // 2], text[-(max_length // 2) :]
        content = f"{escape(prefix)}…{escape(suffix)}<title>{content}</title>"
    style = ' class="light"' if is_light else ""
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}"{style}>{content}</text>'


def render_legend(entries: Iterable[LegendEntry]) -> str:
    items = (
        f'<span><svg width="18" height="10">{swatch}</svg>{escape(name)}</span>'
        for name, swatch in entries
    )
    return f'<div class="legend">{"".join(items)}</div>'


def render_figure(
    title: str, width: int, height: int, elements: Iterable[str], legend: Iterable[LegendEntry]
) -> Html:
    return Html(
        f"<figure><figcaption>{escape(title)}</figcaption>"
        f'<svg viewBox="0 0 {width} {height}" width="{width}" height="{height}" role="img" '
        f'aria-label="{escape(title or "Chart")}">{"".join(elements)}</svg>'
        f"{render_legend(legend)}</figure>"
    )
