"""Rendering of the class automaton as SVG and DOT."""

from collections import defaultdict
from html import escape

from edge_diag.common.formatting import format_percent
from edge_diag.learning.classes.automaton import Automaton, Transition
from edge_diag.reports.html import Html, render_heading, render_paragraph
from edge_diag.reports.svg.charts import assign_state_colours

MAX_ARROWS = 48
_ROW_HEIGHT, _NODE_WIDTH, _LANE_WIDTH, _PADDING, _HEADER_HEIGHT = 20, 130, 7, 10, 24  # pixels
_CHARACTER_WIDTH, _MAX_LABEL_LENGTH = 6.2, 62
_LINE_COLOUR = "#5c646b"


def render_automaton_section(automaton: Automaton) -> list[Html]:
    """Return the heading, caption and diagram for a report."""
    description = "Each arrow shows how often the change came, and what moved most."
    return [
        render_heading("Automaton"),
        render_paragraph(description, muted=True),
        render_automaton_svg(automaton),
    ]


def render_automaton_svg(automaton: Automaton) -> Html:
    """Render the classes in a column, grouped by state.

    Downward arrows are on the right and upward arrows on the left. Each arrow starts on a separate
    row with its label, so labels cannot overlap.
    """
    transitions = automaton.transitions[:MAX_ARROWS]
    linked_classes = {
        end for transition in transitions for end in (transition.source, transition.target)
    }
    groups = _group_classes(
        automaton,
        [
            class_index
            for class_index, x in enumerate(automaton.fractions)
            if x >= 0.01 or class_index in linked_classes
        ],
    )
    rank_by_class = {
        class_index: rank
        for rank, class_index in enumerate(
            class_index for _, members in groups for class_index in members
        )
    }
    arrows_by_direction = {
        direction: [
            t
            for t in transitions
            if (rank_by_class[t.target] - rank_by_class[t.source]) * direction > 0
        ]
        for direction in (1, -1)
    }
    # Arrows to the nearest classes take the inner lanes and the inner rows, so that few cross.
    ports: dict[tuple[int, int], list[Transition]] = defaultdict(list)
    for direction, arrows in arrows_by_direction.items():
        arrows.sort(
            key=lambda transition: abs(
                rank_by_class[transition.target] - rank_by_class[transition.source]
            )
        )
        for transition in arrows:
            for end in (transition.source, transition.target):
                ports[end, direction].append(transition)
    for (node, _), arrows in ports.items():
        other_ranks = {
            transition: rank_by_class[transition.source]
            + rank_by_class[transition.target]
            - rank_by_class[node]
            for transition in arrows
        }
        arrows.sort(
            key=lambda transition: (
                other_ranks[transition] > rank_by_class[node],
                -other_ranks[transition],
            )
        )

    label_length = max(
        (
            len(_truncate_text(_format_transition(automaton, transition), _MAX_LABEL_LENGTH))
            for transition in transitions
        ),
        default=0,
    )
    lane_offset = _NODE_WIDTH / 2 + 2 * _PADDING + _CHARACTER_WIDTH * label_length + 8
    centre_x = lane_offset + _LANE_WIDTH * len(arrows_by_direction[-1]) + 4
    parts, rows, bottom = _render_boxes(automaton, groups, ports, centre_x)
    for direction, arrows in arrows_by_direction.items():
        edge, text_x = (
            centre_x + direction * _NODE_WIDTH / 2,
            centre_x + direction * (_NODE_WIDTH / 2 + 2 * _PADDING),
        )
        for lane, transition in enumerate(arrows):
            source_y, target_y = (
                rows[transition.source, transition],
                rows[transition.target, transition],
            )
            weight = 1 + 1.5 * transition.count / transitions[0].count
            x, text = (
                centre_x + direction * (lane_offset + _LANE_WIDTH * lane),
                _format_transition(automaton, transition),
            )
            parts.append(
                f'<path d="M{edge:.0f} {source_y}H{x:.0f}V{target_y}H{edge + direction * 8:.0f}" '
                f'fill="none" stroke="{_LINE_COLOUR}" stroke-width="{weight:.1f}" '
                'stroke-linejoin="round"/>'
                f'<path d="M{edge:.0f} {target_y}l{direction * 9} -4.5v9z" fill="{_LINE_COLOUR}"/>'
                + _render_text(
                    text_x,
                    source_y - 5,
                    text,
                    "start" if direction > 0 else "end",
                    _MAX_LABEL_LENGTH,
                )
            )
    width = round(centre_x + lane_offset + _LANE_WIDTH * len(arrows_by_direction[1]) + 4)
    omitted_count = len(automaton.transitions) - len(transitions)
    note = (
        f'<p class="quiet">{omitted_count:,} rarer transitions are not drawn.</p>'
        if omitted_count
        else ""
    )
    return Html(
        f'<figure><svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {bottom}" '
        f'width="{width}" height="{bottom}" font-size="12" role="img" '
        f'aria-label="Automaton of classes">{"".join(parts)}</svg>{note}</figure>'
    )


def _group_classes(automaton: Automaton, classes: list[int]) -> list[tuple[str, list[int]]]:
    """Return each state with its classes, normal states first. Unnamed classes are not grouped."""
    groups: dict[str | int, list[int]] = defaultdict(list)
    for class_index in sorted(
        classes, key=lambda class_index: automaton.states[class_index] not in automaton.normal
    ):
        groups[automaton.states[class_index] or class_index].append(class_index)
    return [(state if isinstance(state, str) else "", members) for state, members in groups.items()]


def assign_class_colours(automaton: Automaton) -> list[str]:
    """Return the colour of each class's state, or a separate colour for an unnamed class."""
    keys = [state or name for state, name in zip(automaton.states, automaton.names, strict=True)]
    colours = dict(assign_state_colours(list(dict.fromkeys(keys)), automaton.normal).values())
    return [colours[key] for key in keys]


def _render_boxes(
    automaton: Automaton,
    groups: list[tuple[str, list[int]]],
    ports: dict[tuple[int, int], list[Transition]],
    centre_x: float,
) -> tuple[list[str], dict[tuple[int, Transition], int], int]:
    """Return the boxes' SVG elements, the y coordinate of each arrow end, and the total height."""
    rows: dict[tuple[int, Transition], int] = {}
    parts, y, left = [], 2, round(centre_x - _NODE_WIDTH / 2)
    colours = assign_class_colours(automaton)
    for state, members in groups:
        top, nodes = y, []
        y += _HEADER_HEIGHT if state else 0
        for class_index in members:
            height = (
                _ROW_HEIGHT * max(2, len(ports[class_index, 1]), len(ports[class_index, -1])) + 6
            )
            for direction in (1, -1):
                rows |= {
                    (class_index, transition): y + _ROW_HEIGHT * k + 16
                    for k, transition in enumerate(ports[class_index, direction])
                }
            nodes += [
                f'<rect x="{left}" y="{y}" width="{_NODE_WIDTH}" height="{height}" rx="6" '
                f'fill="#fff" stroke="{_LINE_COLOUR}"/>'
                f'<rect x="{left + 8}" y="{y + height / 2 - 13}" width="10" '
                f'height="26" fill="{colours[class_index]}"/>',
                _render_text(
                    left + 26,
                    y + height / 2 - 3,
                    automaton.names[class_index],
                    "start",
                    17,
                    bold=True,
                ),
                _render_text(
                    left + 26,
                    y + height / 2 + 12,
                    format_percent(automaton.fractions[class_index]),
                    "start",
                    17,
                ),
            ]
            y += height + _PADDING
        if state:
            parts += [
                f'<rect x="{left - _PADDING}" y="{top}" width="{_NODE_WIDTH + 2 * _PADDING}" '
                f'height="{y - top}" rx="10" fill="{colours[members[0]]}" fill-opacity="0.25" '
                'stroke="#8c949b" stroke-dasharray="4 3"/>',
                _render_text(centre_x, top + 16, state, "middle", 20, bold=True),
            ]
            y += _PADDING
        parts += nodes
    return parts, rows, y


def _format_transition(automaton: Automaton, transition: Transition) -> str:
    change = f"{transition.count:,}× to {automaton.names[transition.target]}"
    return f"{change}: {', '.join(transition.causes)}" if transition.causes else change


def _truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 3]}…{text[-2:]}"


def _render_text(
    x: float, y: float, text: str, anchor: str, max_length: int, bold: bool = False
) -> str:
    weight = ' font-weight="600"' if bold else ""
    tooltip = f"<title>{escape(text)}</title>" if len(text) > max_length else ""
    return (
        f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{weight}>'
        f"{escape(_truncate_text(text, max_length))}{tooltip}</text>"
    )


def render_automaton_dot(automaton: Automaton) -> str:
    """Return Graphviz source with every class that occurred and every transition."""
    colours = assign_class_colours(automaton)
    lines = ["digraph automaton {", '  node [shape=box, style="rounded,bold"];']
    groups = _group_classes(
        automaton,
        [class_index for class_index, fraction in enumerate(automaton.fractions) if fraction],
    )
    for number, (state, members) in enumerate(groups):
        nodes = []
        for class_index in members:
            label = _quote_dot_label(
                automaton.names[class_index], format_percent(automaton.fractions[class_index])
            )
            nodes.append(f'c{class_index + 1} [label={label}, color="{colours[class_index]}"];')
        if state:
            cluster_lines = [
                f"  {line}"
                for line in (f"label={_quote_dot_label(state)};", "style=dashed;", *nodes)
            ]
            nodes = [f"subgraph cluster_{number + 1} {{", *cluster_lines, "}"]
        lines += [f"  {line}" for line in nodes]
    lines += [
        f"  c{transition.source + 1} -> c{transition.target + 1} "
        f"[label={_quote_dot_label(f'{transition.count}×', *transition.causes)}];"
        for transition in automaton.transitions
    ]
    return "\n".join([*lines, "}", ""])


def _quote_dot_label(*lines: str) -> str:
    """Quote a label. Graphviz interprets backslashes and HTML entities inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;", "\n": " ", "\r": " "})
    return '"' + "\\n".join(line.translate(escapes) for line in lines) + '"'
