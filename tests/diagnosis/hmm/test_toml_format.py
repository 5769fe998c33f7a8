import random
from dataclasses import replace

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from edge_diag.diagnosis.hmm.toml_format import format_hmm_toml, parse_hmm
from edge_diag.errors import UserError
from tests.support.hmms import ANODE_MODEL, make_random_hmm

TEXT = ANODE_MODEL.read_text()


def test_hmm_toml_round_trips_exactly():
    live = parse_hmm(TEXT).live
    assert parse_hmm(format_hmm_toml(parse_hmm(TEXT).hmm, live)).live == live
    model = replace(make_random_hmm(0, 3, 4), states=('a "b"', "c\\d", "fuga #2 😀"))
    restored = parse_hmm(format_hmm_toml(model, None)).hmm
    assert restored.states == model.states
    for actual, expected in zip(restored.arrays, model.arrays, strict=True):
        assert_array_equal(actual, expected)


def test_rounded_thirds_are_accepted():
    model = parse_hmm(TEXT.replace("0.70, 0.05, 0.25", "0.333, 0.333, 0.333")).hmm
    assert_allclose(model.start, 1 / 3)


def test_probabilities_are_optional_only_with_allow_uniform():
    text = 'states = ["a", "b"]\nsymbols = ["x"]'
    assert_array_equal(parse_hmm(text, allow_uniform=True).hmm.start, [0.5, 0.5])
    with pytest.raises(UserError, match="`start` is missing"):
        parse_hmm(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "Upgrade"),
        ("version = 1", "version =", "line 9"),
        ("emission =", "emissions =", "did you mean `emission`?"),
        ('"BP", "SP", "RA"] ', '"BP", "BP", "RA"]', "'BP' twice"),
        ('"BP", "SP", "RA"] ', "1, 2, 3]", "names in quotes"),
        ('"BV", "SV"', '"B V", "SV"', "cannot hold a space"),
        ("0.70, 0.05", "0.60, 0.05", "`start` sums to 0.9"),
        ("0.70, 0.05", "70, 5", "70 for BP"),
        ("0.70, 0.05", "nan, 0.05", "nan for BP"),
        ("0.10, 0.80, 0.10", "-0.1, 1, 0.1", "row of SP in `transition` has -0.1"),
        ("0.10, 0.80, 0.10", "true, 0, 0", "has True"),
        ("0.40, 0.50", "0.90", "row of RA in `emission` needs 4"),
        ("[0.15, 0.05, 0.80],", "", "`transition` needs 3 rows"),
        ("period_s = 2", "period_s = 0", "period_s"),
        ("alumina >= 2", "alumnia >= 2", "did you mean `alumina`?"),
        ("alumina >= 2", "alumina + 2", "must be a condition"),
        ('CB = "alumina < 2"', "", "no condition for CB"),
        ('CB = "', 'XX = "', "Unknown symbol"),
        ('idle_state = "normal"', 'idle_state = "BP"', "not among"),
        ('idle_state = "normal"', 'idle_state = "Unknown"', "Rename"),
        ("active_when =", "# ", "needs `live.active_when`"),
        ('["normal",', '["nomal",', "did you mean `normal`?"),
    ],
)
def test_parse_error_names_cause(old, new, message):
    with pytest.raises(UserError) as error_info:
        parse_hmm(TEXT.replace(old, new))
    assert message in str(error_info.value)


def test_fuzzed_file_is_parsed_or_rejected():
    rng, lines = random.Random(0), TEXT.splitlines()
    invalid_values = [
        "1",
        "[]",
        "[[]]",
        "{}",
        '""',
        "[{}]",
        "{a = 1}",
        "inf",
        "1979-05-27",
        "9" * 5000,
        "[" * 2000,
    ]
    rejected_count = 0
    for _ in range(600):
        changed, index = list(lines), rng.randrange(8, len(lines))
        key = lines[index].partition("=")[0]
        changed[index] = rng.choice(
            [f"{key}= {rng.choice(invalid_values)}", f"{rng.choice(invalid_values)},", ""]
        )
        try:
            model = parse_hmm("\n".join(changed)).hmm
            assert_allclose(model.emission.sum(axis=1), 1)
        except UserError as error:
            rejected_count += 1
            assert len(str(error)) < 400
    assert rejected_count > 400
