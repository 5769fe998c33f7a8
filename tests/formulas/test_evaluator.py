import math
from math import inf, nan

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.formulas.evaluator import FormulaEvaluator
from edge_diag.formulas.parser import FormulaError, parse_formula


def evaluate_scalar(text, **signals):
    evaluator = FormulaEvaluator([parse_formula(text, signals)], list(signals), 1)
    return evaluator.run(np.zeros(1), np.array([[list(signals.values())]]))[0, 0, 0]


def evaluate_series(text, x, clock_s=None):
    clock_s = np.arange(len(x)) if clock_s is None else np.array(clock_s)
    evaluator = FormulaEvaluator([parse_formula(text, ["x"])], ["x"], 1)
    return evaluator.run(clock_s, np.array(x)[:, None, None])[:, 0, 0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a + b * 2 - 1", 7),
        ("a - b - 1", -2),
        ("12 / a / b", 2),
        ("-a ^ 2", -4),
        ("a ** b ^ 2", 512),
        ("a ^ -1 * 4", 2),
        ("pow(b, a) − a × .5e1", -1),
        ("SQRT(abs(a - 11)) * sign(a - b)", -3),
        ("sign(a - 2)", 0),
        ("min(b, a, 7) + max(a, b)", 5),
        ("log(exp(b)) + ln(1) + log10(100)", 5),
        ("a * pi", 2 * math.pi),
        ("a = 2 AND b <> 2", 1),
        ("a == 2 && !(b != 3)", 1),
        ("a >= 2 and a <= 2 and not a > 2 and not a < 2", 1),
        ("a > 9 and b > 9 or true", 1),
        ("a xor b", 0),
        ("a xor false", 1),
        ("1 < a < b", 1),
        ("1 < b < a", 0),
        ("if(a > b, 10, 20)", 20),
        ("band(a, 2, 3) = normal and band(b, 2, 3) = 'Normal'", 1),
        ("band(a, 0, 1)", 2),
        ("band(a, 3, 4) < normal", 1),
        ("band(b, cold, 1, warm, 3, hot)", 2),
        ("1 / (a - 2)", nan),
        ("1 / (a - 2) > 0", nan),
        ("sqrt(-a)", nan),
        ("log(a - 2)", nan),
        ("exp(1000 * a)", nan),
        ("(-a) ^ 0.5", nan),
    ],
)
def test_formula_evaluates_to_expected_value(text, expected):
    assert_allclose(evaluate_scalar(text, a=2, b=3), expected, rtol=1e-15)


@pytest.mark.parametrize("bad", [nan, inf])
@pytest.mark.parametrize(
    "text",
    [
        "x",
        "0 * x",
        "x ^ 0",
        "1 ^ x",
        "1 / x",
        "min(x, 1)",
        "min(1, x)",
        "max(x, 1)",
        "max(1, x)",
        "sign(x)",
        "x > 1",
        "x <= 1",
        "x = x",
        "x <> 1",
        "not x",
        "x and true",
        "x or false",
        "x xor true",
        "if(x, 1, 1)",
        "if(true, x, 1)",
        "table(x, (0, 1), (1, 1))",
        "band(x, 0, 1)",
        "trend(x, 1)",
        "rate(x)",
        "mean(x, 5)",
    ],
)
def test_bad_input_gives_bad_result(text, bad):
    assert math.isnan(evaluate_scalar(text, x=bad))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x and false", 0),
        ("false and x", 0),
        ("x or true", 1),
        ("true or x", 1),
        ("if(true, 4, x)", 4),
    ],
)
def test_irrelevant_bad_input_is_ignored(text, expected):
    assert evaluate_scalar(text, x=nan) == expected


def test_table_interpolates_and_clamps():
    text = "table(x, (0, 1), [8, 3], (8, 10), (10, -10))"
    assert_array_equal(evaluate_series(text, [-5, 0, 4, 8, 9, 10, 99]), [1, 1, 2, 10, 0, -10, -10])


def test_rate_uses_measured_time():
    clock_s = 1.7e9 + np.cumsum(np.random.default_rng(0).uniform(0.3, 0.7, 500))
    for text in ("rate(x)", "rate(x, 7)", "rate(x, 100)", "rate(x, 0.1)"):
        assert_allclose(evaluate_series(text, 3 * (clock_s - 1.7e9), clock_s), [0] + [3] * 499)


@pytest.mark.parametrize(("rows", "period_s"), [(1, 1), (7, 1), (60, 1), (60, 0.1), (10, 180)])
def test_windows_match_reference_definitions(rows, period_s):
    x = np.random.default_rng(rows).normal(size=700)
    clock_s, window_s = np.arange(700) * period_s, rows * period_s
    means = [x[max(0, t - rows + 1) : t + 1].mean() for t in range(700)]
    rates = [(x[t] - x[max(0, t - rows)]) / max(1, min(t, rows)) / period_s for t in range(700)]
    assert_allclose(evaluate_series(f"mean(x, {window_s})", x, clock_s), means, atol=1e-10)
    assert_allclose(evaluate_series(f"rate(x, {window_s})", x, clock_s), rates, atol=1e-10)


def test_long_window_error_is_within_one_slice():
    step = np.repeat([0.0, 1.0, 0.0], 5003)
    exact = np.convolve(step, np.ones(3600))[: len(step)] / 3600
    assert_allclose(evaluate_series("mean(x, 3600)", step), exact, atol=1 / 240)


def test_outlier_expires_from_window():
    x = np.repeat([0.1, 3e38, 0.0, 1.0], [30, 1, 40, 40])
    means = evaluate_series("mean(x, 10)", x, 1.7e9 + 0.7 * np.arange(len(x)))
    assert_array_equal(means[50:71], 0)
    assert_array_equal(means[90:], 1)


def test_missing_sample_is_bridged():
    x = [0, 1, 2, nan, 4, 5]
    assert_array_equal(evaluate_series("rate(x)", x), [0, 1, 1, nan, 1, 1])
    assert_array_equal(evaluate_series("mean(x, 5)", x), [0, 0.5, 1, nan, 2.2, 3.2])


@pytest.mark.parametrize("text", ["rate(x)", "rate(x, 20)", "mean(x, 20)"])
def test_gap_restarts_window(text):
    before, after = [5, 9, 7, 8], [100, 103, 101]
    expected_after_restart = evaluate_series(text, after)
    assert_array_equal(
        evaluate_series(text, before + after, [0, 1, 2, 3, 10, 11, 12])[4:], expected_after_restart
    )
    assert_array_equal(
        evaluate_series(text, before + [nan] * 6 + after)[10:], expected_after_restart
    )
    assert_array_equal(
        evaluate_series(text, before + after, [5, 6, 7, 8, 0, 1, 2])[4:], expected_after_restart
    )


def test_window_adapts_to_longer_period_and_holds_on_repeated_time():
    clock_s = np.array([0, 1, 2, 2, 3, 63, 123, 183, 243])
    assert_array_equal(
        evaluate_series("rate(x)", 2 * clock_s, clock_s), [0, 2, 2, 2, 2, 0, 0, 2, 2]
    )


def test_trend_returns_band_index():
    assert_array_equal(evaluate_series("trend(x, 1)", [0, 2, 3, 2, 0]), [1, 2, 1, 1, 0])


def test_result_is_independent_of_splits_units_and_checkpoints():
    names, rng = ["a", "b"], np.random.default_rng(1)
    texts = ["mean(a * b, 9) ^ 3", "rate(mean(b, 200), 5)", "exp(a) + rate(a)", "a > 0 or b < 1"]
    formulas = [parse_formula(text, names) for text in texts]
    values = rng.normal(size=(600, 7, 2))
    values[rng.random(values.shape) < 0.05] = nan
    clock_s = np.cumsum(rng.choice([0, 0.5, 1, 70], 600, p=[0.02, 0.3, 0.67, 0.01]))
    expected = FormulaEvaluator(formulas, names, 7).run(clock_s, values)

    parts, saved = [], {}
    for rows in np.split(np.arange(600), [0, 1, 2, 3, 50, 51, 400]):
        evaluator = FormulaEvaluator(formulas, names, 7)
        for name, array in saved.items():
            evaluator.state[name][...] = array
        parts.append(evaluator.run(clock_s[rows], values[rows]))
        saved = evaluator.state
    assert np.concatenate(parts).tobytes() == expected.tobytes()
    single_unit_result = FormulaEvaluator(formulas[1:2], names, 1).run(clock_s, values[:, 4:5])
    assert_array_equal(single_unit_result[:, 0, 0], expected[:, 4, 1])


def test_evaluator_validates_arguments():
    assert FormulaEvaluator([], ["x"], 2).run(np.zeros(3), np.zeros((3, 2, 1))).shape == (3, 2, 0)
    with pytest.raises(ValueError, match="shape"):
        FormulaEvaluator([], ["x"], 2).run(np.zeros(3), np.zeros((3, 1, 1)))
    with pytest.raises(FormulaError, match="no signal 'x'"):
        FormulaEvaluator([parse_formula("x", ["x"])], ["y"], 1)
