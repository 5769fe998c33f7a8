"""Rule files bound to a unit: as a controller, as advice, and in validation."""

import subprocess
import sys

import numpy as np
import pytest

from edge_diag.control.advice import AdviceEvaluator, list_advice_names
from edge_diag.control.validation import list_rule_problems
from tests.support.control import ControllerHarness, make_fcl, make_unit

RAMP = "TERM lo := (0, 1) (10, 0); TERM hi := (0, 0) (10, 1) (20, 0);"
LEVELS = "TERM lo := 0; TERM hi := 10;"
TEXT = make_fcl(
    {"X": RAMP},
    {"a": LEVELS, "b": LEVELS},
    "IF x IS lo THEN a IS lo, b IS hi IF x IS hi THEN a IS hi, b IS lo",
)
FUZZY = {"rules": "f", "inputs": {"x": "load"}, "conclusion": "a"}


def test_fuzzy_control_resumes_from_held_output_after_no_conclusion():
    harness = ControllerHarness(FUZZY, rules={"f": TEXT}, applied=4.0)
    assert harness.controller.inputs == (2,)
    assert [harness.step(0, 0, load=x) for x in (4, 6)] == pytest.approx([4, 6])
    assert np.isnan(harness.step(0, 0, load=25))
    assert harness.step(0, 0, load=2) == pytest.approx(6)
    assert harness.step(0, 0, load=2, dt=30) == pytest.approx(2 + 4 / np.e)


def test_error_rate_ignores_set_point_steps():
    harness = ControllerHarness(
        FUZZY | {"inputs": {"x": "error_rate"}}, rules={"f": TEXT}, applied=0.0
    )
    harness.step(50, 50)
    assert harness.step(50, 90) == 0
    assert harness.step(44, 90, dt=2) == pytest.approx(3)


def test_advice_returns_conclusions_or_nan():
    advice = {
        "p": {"rules": "f", "inputs": {"x": "load"}},
        "q": {"rules": "f", "inputs": {"x": "y"}},
    }
    unit = make_unit({"gain": 1}, advice=advice)
    assert list_advice_names(unit, {"f": TEXT}) == ["p.a", "p.b", "q.a", "q.b"]
    values = np.array([[[1, 0, 3, 0], [np.nan, 0, 25, 0]]])
    conclusions = AdviceEvaluator(unit, 2, {"f": TEXT}).run(values)
    np.testing.assert_allclose(conclusions, [[[3, 7, 1, 9], [np.nan] * 4]])
    assert AdviceEvaluator(make_unit({"gain": 1}), 2, {}).run(values).shape == (1, 2, 0)


@pytest.mark.parametrize(
    ("change", "text", "key", "message"),
    [
        ({"inputs": {}}, TEXT, "inputs.X", "Specify the source"),
        ({"inputs": {"x": "laod"}}, TEXT, "inputs.X", "did you mean `load`"),
        ({"inputs": {"x": "y", "z": "y"}}, TEXT, "inputs.z", "has no input z"),
        ({"conclusion": None}, TEXT, "conclusion", "a, b"),
        ({}, TEXT.replace("a IS hi", "a IS high"), "rules", "f, line 8: high is not a term of a"),
        ({}, TEXT.replace("DEFUZZIFY b", "DEFUZZIFY b DEFAULT := 0;"), "rules", "DEFAULT := NC"),
    ],
)
def test_rule_validation_reports_config_key(change, text, key, message):
    assert list_rule_problems("units.x", make_unit(FUZZY), {"f": TEXT}) == []
    (problem,) = list_rule_problems("units.x", make_unit(FUZZY | change), {"f": text})
    assert problem.key == f"units.x.loops.main.controller.{key}"
    assert message in problem.message


@pytest.mark.slow
def test_validation_and_advice_do_not_import_numba():
    code = "import sys, edge_diag.control.validation, edge_diag.control.advice; print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
