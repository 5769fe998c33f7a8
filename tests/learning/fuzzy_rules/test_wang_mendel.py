import tracemalloc

import numpy as np
import pytest

from edge_diag.control.rules.inference import InferenceEngine
from edge_diag.control.rules.rule_base import RuleBase, list_conjuncts
from edge_diag.errors import UserError
from edge_diag.learning.fuzzy_rules.examples import parse_examples
from edge_diag.learning.fuzzy_rules.partition import build_uniform_partition
from edge_diag.learning.fuzzy_rules.wang_mendel import learn_rules
from tests.support.control import generate_mutations

CLEAN = "A C A ;\n1.5 10 2 ;\n0.25 30 -4 ;\n"


def make_empty_base(inputs, sets=5):
    variables = [build_uniform_partition(f"v{n}", 0, 1, sets) for n in range(inputs + 1)]
    return RuleBase("test", tuple(variables[:-1]), (variables[-1],), ())


def test_learn_rules_matches_reference_implementation():
    values = np.random.default_rng(0).random((2000, 4))
    best, observed_conclusions = {}, {}
    for row in values * 4:
        *antecedent, conclusion = np.rint(row).astype(int).tolist()
        proposal = np.prod(1 - np.abs(row - np.rint(row))), conclusion
        best[tuple(antecedent)] = max(best.get(tuple(antecedent), proposal), proposal)
        observed_conclusions.setdefault(tuple(antecedent), set()).add(conclusion)
    result = learn_rules(values, make_empty_base(3))
    assert {
        tuple(part.term for part in list_conjuncts(rule.condition)): rule.conclusions[0].term
        for rule in result.rule_base.rules
    } == {antecedent: conclusion for antecedent, (_, conclusion) in best.items()}
    assert (result.antecedent_count, result.grid_size) == (len(best), 125)
    assert result.conflict_count == sum(
        len(conclusions) > 1 for conclusions in observed_conclusions.values()
    )


def test_memory_is_independent_of_grid_size():
    values = np.random.default_rng(0).random((500, 41))
    values[:, :30] = 0.5  # the examples differ only beyond a 64-bit antecedent key
    tracemalloc.start()
    result = learn_rules(values, make_empty_base(40, 9))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (result.antecedent_count, result.grid_size) == (500, 9**40)
    assert peak < 3e6
    predictions = InferenceEngine(result.rule_base).infer_rows(values[:, :40])[:, 0]
    assert np.median(np.abs(predictions - values[:, 40])) < 0.05


def test_holdout_error_distinguishes_function_from_noise():
    values = np.random.default_rng(0).random((1000, 5))
    (noise,) = learn_rules(values, make_empty_base(4, 7)).scores
    assert noise.mean_error > noise.baseline_error
    values[:, 2] = values[:, :2].mean(axis=1)
    (function,) = learn_rules(values[:, :3], make_empty_base(2, 7)).scores
    assert function.mean_error < 0.3 * function.baseline_error
    assert (function.example_count, function.conclusion_fraction) == (200, 1)


@pytest.mark.parametrize("shape", ["triangle", "trapezoid"])
def test_uniform_partition_sums_to_one(shape):
    x = np.linspace(-5, 15, 201)
    terms = build_uniform_partition("v", 0, 10, 7, shape).terms
    np.testing.assert_allclose(sum(np.interp(x, *np.array(t.points).T) for t in terms), 1)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy examples\n\na\tc\ta;\n\n1,5 10 2;0,25 30 -4;",
        "A C A\n1.5 1e1 +2  # first; 1,5\n.25 30 -4\n\n",
        "A C A ; 1.5 10 2 ; 0.25 30 -4 ;",
    ],
)
def test_parse_examples_accepts_layout_variants(text):
    examples = parse_examples(text, "f")
    assert examples.names == ("A_0", "A_1", "C_0")
    assert examples.values.tolist() == [[1.5, 2, 10], [0.25, -4, 30]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1 2 ;", "line 4: 2 numbers"),
        (CLEAN + "1 x 3 ;", "line 4: 'x' is not a number"),
        (CLEAN + "1 nan 3 ;", "line 4: 'nan' is not a number"),
        (CLEAN + "#DIV/0! 2 3 ;", "line 4: '#DIV/0!' is not a number"),
        (CLEAN + "#N/A 2 3 ;", "line 4: '#N/A' is not a number"),
        ("A C ;\n1,250 3 ;", "line 2: a comma may be"),
        ("A C ;\n", "no complete example"),
        ("A A ;\n1 2 ;", "outputs"),
    ],
)
def test_parse_examples_reports_invalid_line(text, message):
    with pytest.raises(UserError, match=message):
        parse_examples(text, "f")


def test_mutated_example_file_is_rejected_or_parsed():
    rejected_count = 0
    for text in generate_mutations(CLEAN, 2000):
        try:
            assert np.isfinite(parse_examples(text, "f").values).all()
        except UserError:
            rejected_count += 1
    assert 0 < rejected_count < 2000


@pytest.mark.parametrize(
    "text",
    [
        "A,C,A\n1.5,2,−3\n",
        "A;C;A\n1,5;2;-3\n",
        '"A","C","A"\n1.5,2,-3',
        "A,C,A,;\n1.5,2,-3,;\n\x1a",
    ],
)
def test_parse_examples_accepts_spreadsheet_csv(text):
    assert parse_examples(text, "f").values.tolist() == [[1.5, -3, 2]]
