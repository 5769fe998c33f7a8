import random
import subprocess
import sys

import numpy as np
import pytest

from edge_diag.formulas.evaluator import FormulaEvaluator
from edge_diag.formulas.functions import FUNCTIONS
from edge_diag.formulas.parser import MAX_DEPTH, MAX_LENGTH, FormulaError, parse_formula, quote_name

NAMES = ["level1", "level2", "pump", "Air.T", "Flow rate (kg/h)", "min"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("level1 > 55", "condition"),
        ("NOT pump", "condition"),
        ("TRUE", "condition"),
        ("if(pump, level1 > 1, false)", "condition"),
        ("trend(level1, 0.1) = rising", "condition"),
        ("(pump)", "name"),
        ("+pump", "number"),
        ("(level1 > 1) * 2", "number"),
        ("if(pump, level1 > 1, 3)", "number"),
        ("if(pump, level1, level2)", "number"),
        ("trend(level1, 0.1, 30)", ("falling", "steady", "rising")),
        ("band(level1, 1, 2)", ("low", "normal", "high")),
        ("band(Air.T, cold, 5, 'too hot')", ("cold", "too hot")),
    ],
)
def test_parser_infers_result_kind(text, kind):
    formula = parse_formula(text, NAMES)
    assert formula.text == text
    assert formula.is_condition == (kind == "condition")
    assert formula.is_name == (kind == "name")
    assert formula.bands == (kind if isinstance(kind, tuple) else ())


def test_signals_are_listed_once_in_order():
    formula = parse_formula('pump + min(min, Air.T) * "Flow rate (kg/h)" - `pump`', NAMES)
    assert formula.signals == ("pump", "min", "Air.T", "Flow rate (kg/h)")


@pytest.mark.parametrize(
    "text", ["band(pump,1,5)", "max(level1,5, 2)", "table(pump, (0,1), (2,3))"]
)
def test_unambiguous_commas_need_no_space(text):
    assert parse_formula(text, NAMES).signals


def test_band_name_is_not_resolved_as_signal():
    assert parse_formula("band(x, 1, 2) = high", ["x", "high"]).signals == ("x",)


def test_memory_s_sums_nested_windows():
    assert parse_formula("mean(rate(pump, 10), 5 * 60) + mean(pump, 20)", NAMES).memory_s == 310


@pytest.mark.parametrize("name", ["x", "Air.T", "a b", "and", "1st", 'a"b', "it's", "º C", "a-b"])
def test_quote_name_round_trips(name):
    assert parse_formula(f"{quote_name(name)} + 1", [name]).signals == (name,)


@pytest.mark.parametrize(
    ("text", "position", "message"),
    [
        (" ", 1, "empty"),
        ("1 + levl1", 4, "did you mean `level1`?"),
        ("PUMP", 0, "did you mean `pump`?"),
        ("zzz", 0, "choose from: level1, level2"),
        ("sqr(pump)", 0, "did you mean `sqrt`?"),
        ("pump(2)", 0, "to multiply"),
        ("Flow rate (kg/h) > 2", 5, '"Flow rate (kg/h)", in quotes'),
        ("level1 > 5,5", 10, "decimals with a point"),
        ("level1 > (5,5)", 9, "decimals with a point"),
        ("max(level1, 0,5)", 13, "decimals with a point"),
        ("level1 => 5", 8, "did you mean >=?"),
        ("level1 >", 8, "found the end"),
        ("2 * (pump + 1", 4, "never closed"),
        ("(pump]", 5, "')'"),
        ("'pump", 0, "never closed"),
        ("2 pump", 2, "expected an operator"),
        ("1 if pump else 2", 2, "if(condition, x, y)"),
        ("pump + 1 and pump", 0, "a condition is needed"),
        ("mean(pump)", 0, "mean(x, seconds)"),
        ("mean(pump, level1)", 11, "must be a constant"),
        ("rate(pump, -1)", 11, "window"),
        ("1e999", 0, "too large"),
        ("pump + 1 / 0", 11, "division by zero"),
        ("table(pump, (1, 0), (0, 1))", 20, "increasing x"),
        ("table(pump, 1, 2)", 12, "(x, y)"),
        ("band(pump, 2, 1)", 14, "above"),
        ("band(pump, a, 1, A)", 11, "unique name"),
        ("band(pump, 1, 2, 3)", 11, "write band"),
        ("band(pump, 1, 2) + 1", 0, "compare it"),
        ("trend(pump, 1) = risng", 17, "did you mean `rising`?"),
        ("trend(pump, 1) = 2", 17, "falling, steady, rising"),
        ("trend(pump, -1)", 12, "negative"),
        ("__import__('os')", 0, "no function"),
        ("pump.__class__", 0, "no signal"),
        ("pump; 1", 4, "not allowed"),
    ],
)
def test_parse_error_reports_reason_and_position(text, position, message):
    with pytest.raises(FormulaError) as error_info:
        parse_formula(text, NAMES)
    assert message in str(error_info.value)
    assert f"character {position + 1} " in str(error_info.value)


@pytest.mark.parametrize("opener", ["(", "abs(", "-", "not ", "2^"])
def test_nesting_depth_is_limited(opener):
    def nest_formula(depth):
        return opener * depth + "pump" + ")" * depth * opener.count("(")

    assert parse_formula(nest_formula(MAX_DEPTH - 1), NAMES).signals == ("pump",)
    with pytest.raises(FormulaError, match="nests at most"):
        parse_formula(nest_formula(MAX_DEPTH), NAMES)


def test_length_is_limited_and_step_count_is_linear():
    assert len(parse_formula("+".join("x" * (MAX_LENGTH // 2)), ["x"]).steps) == MAX_LENGTH // 2
    assert len(parse_formula("(0<" * 25 + "x" + "<1)" * 25, ["x"]).steps) < 100
    with pytest.raises(FormulaError, match="at most 4000") as error_info:
        parse_formula("x" * 10**7, ["x"])
    assert len(str(error_info.value)) < 200


@pytest.mark.slow
def test_parser_does_not_import_numpy():
    script = "import sys, edge_diag.formulas.parser; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_fuzzed_formula_is_rejected_or_evaluates():
    rng = random.Random(0)
    atoms = ["pump", "level1", "0", "2", "-1", "1e308", "(0, 1)", "(2, 5)", "rising", "true", "''"]
    joins = ["+", "*", "/", "^", "<", "=", "<>", " and ", " xor ", ","]

    def generate_formula(depth):
        if depth == 0 or rng.random() < 0.3:
            return rng.choice(atoms)
        if rng.random() < 0.5:
            return generate_formula(depth - 1) + rng.choice(joins) + generate_formula(depth - 1)
        inner = ",".join(generate_formula(depth - 1) for _ in range(rng.randint(0, 3)))
        return f"{rng.choice([*FUNCTIONS, '', '-', 'not '])}({inner})"

    accepted = []
    for _ in range(6000):
        text = generate_formula(3)
        if rng.random() < 0.3:
            index = rng.randrange(len(text))
            text = text[:index] + rng.choice("()[]\"'`.,\0é²\n") + text[index + 1 :]
        try:
            accepted.append(parse_formula(text, NAMES))
        except FormulaError as error:
            assert 0 <= error.position <= len(text)
            assert "\n" not in str(error)
    assert len(accepted) > 500
    values = np.random.default_rng(0).normal(size=(5, 1, len(NAMES)))
    assert not np.isinf(FormulaEvaluator(accepted, NAMES, 1).run(np.arange(5.0), values)).any()
