import re
from xml.etree import ElementTree

import numpy as np

from edge_diag.learning.classes.automaton import Transition, build_automaton
from edge_diag.reports.automaton_diagram import (
    MAX_ARROWS,
    render_automaton_dot,
    render_automaton_svg,
)

SVG = "{http://www.w3.org/2000/svg}"


def make_automaton(
    class_indices,
    samples_since_start=None,
    states=("normal", "leak", "leak"),
    descriptors=("level", "flow"),
):
    class_indices = np.array(class_indices)
    values = np.array([[0, 0], [-5, 0.1], [-5, 300.0]])[class_indices]
    values += np.outer((-1) ** np.arange(len(class_indices)), (0.1, 10))
    samples_since_start = (
        np.arange(len(class_indices))
        if samples_since_start is None
        else np.array(samples_since_start)
    )
    return build_automaton(
        ["C1", "C2", "C3"],
        states,
        ["normal"],
        class_indices,
        samples_since_start,
        descriptors,
        values,
    )


def test_transitions_have_counts_and_standardised_causes():
    assert make_automaton([0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 0, 0]).transitions == (
        Transition(0, 1, 2, ("level ↓",)),
        Transition(1, 0, 1, ("level ↑",)),
        Transition(1, 2, 1, ("flow ↑",)),
        Transition(2, 0, 1, ("level ↑", "flow ↓")),
    )


def test_automaton_skips_gaps_and_unclassified_samples():
    automaton = make_automaton([0, 0, -1, 1, 1, 2, 2], samples_since_start=[0, 1, 2, 3, 4, 0, 1])
    assert [(transition.source, transition.target) for transition in automaton.transitions] == [
        (0, 1)
    ]


def test_dot_groups_classes_by_state():
    dot = render_automaton_dot(make_automaton([0, 0, 1, 1, 2, 2]))
    assert re.search(r'label="leak";\s+style=dashed;\s+c2 \[.*\s+c3 \[', dot)
    assert 'c1 -> c2 [label="1×\\nlevel ↓"];' in dot


def test_diagrams_escape_user_text():
    special_text = '<b>"a\\" & b'
    automaton = make_automaton(
        [0, 0, 1, 1], states=("normal", special_text, ""), descriptors=(special_text, "flow")
    )
    texts = [
        element.text
        for element in ElementTree.fromstring(render_automaton_svg(automaton).markup).iter(
            f"{SVG}text"
        )
    ]
    assert special_text in texts
    assert f"1× to C2: {special_text} ↓" in texts
    assert 'label="<b>\\"a\\\\\\" &amp; b";' in render_automaton_dot(automaton)


def test_svg_limits_arrow_count_and_separates_labels():
    rng = np.random.default_rng(0)
    names, class_indices = [f"C{n}" for n in range(12)], rng.integers(0, 12, 2000)
    values = rng.normal(size=(2000, 1))
    automaton = build_automaton(names, [""] * 12, [], class_indices, np.arange(2000), ["x"], values)
    figure = ElementTree.fromstring(render_automaton_svg(automaton).markup)
    positions = [
        (element.get("x"), element.get("y"))
        for element in figure.iter(f"{SVG}text")
        if "×" in element.text
    ]
    assert len(set(positions)) == MAX_ARROWS
    assert figure.find("p").text == f"{12 * 11 - MAX_ARROWS} rarer transitions are not drawn."
    assert render_automaton_dot(automaton).count("->") == 12 * 11
