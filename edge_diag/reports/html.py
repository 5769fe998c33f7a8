"""A report page and its text blocks.

Every function escapes its string arguments. Only `Html` is inserted unchanged.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from numbers import Integral, Real

from edge_diag.common.formatting import (
    MISSING_VALUE_TEXT,
    format_number,
)

_STYLE = """
*{box-sizing:border-box;-webkit-print-color-adjust:exact;print-color-adjust:exact}
body{font:15px/1.45 system-ui,"Segoe UI",Arial,sans-serif;color:#22262a;background:#fff;
max-width:1040px;margin:0 auto;padding:24px 20px 48px;overflow-wrap:break-word}
h1{font-size:24px;margin:0 0 4px}h3{font-size:15px;margin:22px 0 6px}
h2{font-size:18px;margin:34px 0 10px;padding-bottom:4px;border-bottom:1px solid #d5d9dc}
p,ul{margin:8px 0}.quiet{color:#5c646b;font-size:13px}
.scroll{overflow-x:auto;margin:10px 0}table{border-collapse:collapse;font-size:14px}
th,td{padding:4px 12px;text-align:left;vertical-align:top;border-bottom:1px solid #e4e7e9}
thead th{border-bottom:1px solid #8c949b;font-weight:600;vertical-align:bottom}
.number{text-align:right;font-variant-numeric:tabular-nums}td.number{white-space:nowrap}
.figures{display:flex;flex-wrap:wrap;gap:10px;margin:16px 0}
.figures div{flex:1 1 140px;background:#f1f3f4;padding:10px 14px;border-radius:4px}
.figures b{display:block;font-size:22px;font-weight:600}
pre{background:#f1f3f4;padding:10px 14px;white-space:pre-wrap;font-size:13px}
figure{margin:10px 0}figcaption{font-size:13px;font-weight:600}
svg{display:block;max-width:100%;height:auto;font-size:12px}svg text{fill:#30363b}
svg text.light{fill:#fff}.legend{font-size:13px;display:flex;flex-wrap:wrap;gap:2px 16px}
.legend svg{display:inline-block;margin-right:5px}
@page{margin:14mm}
@media print{body{padding:0;font-size:12px}table{font-size:11px}.scroll{overflow:visible}
figure,tr,.figures{break-inside:avoid}h2,h3{break-after:avoid}}
"""
_CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


@dataclass(frozen=True)
class Html:
    """Markup in which all text has been escaped."""

    markup: str


def render_page(title: str, blocks: Iterable[Html], subtitle: str = "") -> str:
    """Return a self-contained document that needs no network and runs no script."""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n<body>"
        f"<h1>{escape(title)}</h1>{render_paragraph(subtitle, muted=True).markup}\n"
        f"{join_blocks(blocks).markup}\n</body></html>\n"
    )


def join_blocks(blocks: Iterable[Html]) -> Html:
    return Html("\n".join(block.markup for block in blocks))


def render_heading(text: str, level: int = 2) -> Html:
    return Html(f"<h{level}>{escape(text)}</h{level}>")


def render_paragraph(text: str, *, muted: bool = False) -> Html:
    style = ' class="quiet"' if muted else ""
    return Html(f"<p{style}>{escape(text)}</p>" if text else "")


def render_bullets(items: Iterable[str]) -> Html:
    return Html("<ul>" + "".join(f"<li>{escape(item)}</li>" for item in items) + "</ul>")


def render_preformatted(text: str) -> Html:
    return Html(f"<pre>{escape(text)}</pre>")


def render_key_figures(values: Mapping[str, object]) -> Html:
    """Return a row of headline `values`, each above its name."""
    tiles = (
        f'<div><b>{_render_cell(value)}</b><span class="quiet">{escape(name)}</span></div>'
        for name, value in values.items()
    )
    return Html(f'<div class="figures">{"".join(tiles)}</div>')


def render_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    """Return a table whose cells are text, numbers, None or `Html`. Numbers are right-aligned."""
    body_rows = list(rows)
    styles = [
        ' class="number"' if all(_is_numeric(row[column]) for row in body_rows) else ""
        for column in range(len(header))
    ]

    def render_row(tag: str, values: Sequence[object]) -> str:
        cells = (
            f"<{tag}{style}>{_render_cell(value)}</{tag}>"
            for style, value in zip(styles, values, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join(render_row("td", row) for row in body_rows)
    return Html(
        f'<div class="scroll"><table><thead>{render_row("th", header)}</thead>\n'
        f"<tbody>{body}</tbody></table></div>"
    )


def _render_cell(value: object) -> str:
    if isinstance(value, Html):
        return value.markup
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return format_number(float(value))
    return MISSING_VALUE_TEXT if value is None else escape(str(value))


def _is_numeric(value: object) -> bool:
    if isinstance(value, str):
        return value in ("", MISSING_VALUE_TEXT, "never") or (
            value.lstrip("<>+-−")[:1].isdigit() and len(value) < 16
        )
    return value is None or isinstance(value, Real)
