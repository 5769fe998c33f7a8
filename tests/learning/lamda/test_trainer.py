"""The published rule, compared with examples computed from its equations."""

import numpy as np
import pytest

from edge_diag.diagnosis.interface import STATE, UNKNOWN
from edge_diag.diagnosis.loader import parse_model
from edge_diag.errors import UserError
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.lamda.trainer import LamdaOptions, train_lamda
from tests.support.discovery import make_recording


def learn_classes(rows, **options):
    return train_lamda([make_recording(rows)], LamdaOptions(**options))[0].spec.views[0].classes


def learn_centres(rows, **options):
    return np.array([lamda_class.centre for lamda_class in learn_classes(rows, **options)])


def classify_rows(model, rows):
    states = compute_diagnoses(model, make_recording(rows))[:, STATE].astype(int)
    return [None if state == UNKNOWN else model.states[state] for state in states]


def test_class_starts_halfway_from_nic_and_then_moves_by_one_third():
    # 1 founds ρ = 0.75. 0 fits that by 0.25 < 0.5, and founds ρ = 0.25. 0.9 fits the first by
    # 0.75^0.9·0.25^0.1 = 0.67, and moves it to 0.75 + 0.15/3. 0.5 fits them by 0.40 and 0.43.
    classes = learn_classes([[1], [0], [0.9], [0.5]])
    assert [lamda_class.centre[0] for lamda_class in classes] == pytest.approx([0.8, 0.25, 0.5])
    assert [(lamda_class.name, lamda_class.samples) for lamda_class in classes] == [
        ("C1", 2),
        ("C2", 1),
        ("C3", 1),
    ]


def test_classes_are_numbered_in_creation_order():
    assert learn_centres([[0], [1], [0.9]]).ravel() == pytest.approx([0.25, 0.8])


def test_first_class_wins_tie_in_learning_and_classification():
    # With exigency 0, (1, 1) fits (0.75, 0.25) and (0.25, 0.75) by 0.75 each.
    assert learn_centres([[1, 0], [0, 1], [1, 1]], exigency=0) == pytest.approx(
        np.array([[5 / 6, 1 / 2], [1 / 4, 3 / 4]])
    )
    assert learn_centres([[0, 1], [1, 0], [1, 1]], exigency=0)[0] == pytest.approx([1 / 2, 5 / 6])
    model, _, _ = train_lamda([make_recording([[1, 0], [0, 1]])], LamdaOptions(exigency=0))
    assert classify_rows(model, [[1, 1], [0, 1], [0, 0]]) == ["C1", "C2", "C1"]


def test_class_wins_tie_with_nic():
    # A class at 1/2 fits everything by 1/2, as the NIC does.
    assert [lamda_class.samples for lamda_class in learn_classes([[0.5], [1], [0]])] == [2, 1]
    model, _, _ = train_lamda([make_recording([[1, 0], [0, 1]])], LamdaOptions(exigency=0.5))
    assert classify_rows(model, [[1, 1]]) == ["C1"]


def test_higher_exigency_creates_more_classes_and_recognises_fewer_samples():
    rows = [[1, 0], [0, 1], [1, 1]]
    assert [len(learn_classes(rows, exigency=alpha)) for alpha in (0.4, 0.6)] == [2, 3]
    strict, _, _ = train_lamda([make_recording(rows[:2])], LamdaOptions(exigency=0.6))
    assert classify_rows(strict, rows) == ["C1", "C2", None]


def test_update_changes_every_category_frequency():
    # The NIC has 1/3. `a` founds (2/3, 1/6, 1/6), and a second `a` moves that by a third.
    classes = learn_classes([["a"], ["a"], ["b"], ["c"]])
    assert np.array([lamda_class.frequencies[0] for lamda_class in classes]) == pytest.approx(
        np.array([[7 / 9, 1 / 9, 1 / 9], [1 / 6, 2 / 3, 1 / 6], [1 / 6, 1 / 6, 2 / 3]])
    )


def test_scaling_uses_range_or_maximum():
    assert learn_centres([[20], [10]]).ravel() == pytest.approx([0.75, 0.25])
    assert learn_centres([[20], [4]], scale="maximum").ravel() == pytest.approx([0.75, 0.35])
    with pytest.raises(UserError, match="x1 goes below zero"):
        learn_centres([[20], [-4]], scale="maximum")


def apply_connective(mads, connective, alpha):
    product, rest, total = np.prod(mads), np.prod(1 - mads), mads.sum()
    strict, lenient = {
        "minmax": (mads.min(), mads.max()),
        "product": (product, 1 - rest),
        "lukasiewicz": (max(total - len(mads) + 1, 0), min(total, 1)),
        "three_pi": (product / (product + rest),) * 2,
    }[connective]
    return alpha * strict + (1 - alpha) * lenient


def cluster_with_reference_rule(x, categories, mad, connective, alpha):
    """Return the members of each class, recomputing all parameters at each sample."""
    kernels = {
        "gaussian": lambda z: np.exp(-z * z / 2),
        "student": lambda z: (1 + z * z / 8) ** -4.5,
    }

    def compute_gad(members, n):
        member_values, count = x[members], len(members)
        if mad == "binomial":
            rho = (0.5 + member_values.sum(axis=0)) / (count + 1)
            mads = rho ** x[n] * (1 - rho) ** (1 - x[n])
        else:
            mads = kernels[mad](
                (x[n] - member_values.mean(axis=0)) / np.maximum(member_values.std(axis=0), 0.05)
            )
        frequency = (1 / 3 + np.sum(categories[members] == categories[n])) / (count + 1)
        return apply_connective(np.append(mads, frequency), connective, alpha)

    nic_mad = 0.5 if mad == "binomial" else kernels[mad](3.0)
    nic, classes = apply_connective(np.array([nic_mad, nic_mad, 1 / 3]), connective, alpha), []
    for n in range(len(x)):
        gads = np.array([compute_gad(members, n) for members in classes] + [nic])
        winner = np.argmax(gads >= gads.max() * (1 - 1e-11))
        if winner == len(classes):
            classes.append([])
        classes[winner].append(n)
    return classes


@pytest.mark.parametrize("exigency", [1.0, 0.8])
@pytest.mark.parametrize("connective", ["minmax", "product", "lukasiewicz", "three_pi"])
@pytest.mark.parametrize("mad", ["binomial", "gaussian", "student"])
def test_learning_matches_reference_for_each_mad_and_connective(mad, connective, exigency):
    rng = np.random.default_rng(1)
    x, categories = rng.random((40, 2)), rng.integers(0, 3, 40)
    x = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    rows = [[*numbers, "abc"[category]] for numbers, category in zip(x, categories, strict=True)]
    expected = cluster_with_reference_rule(x, categories, mad, connective, exigency)
    classes = learn_classes(rows, mad=mad, connective=connective, exigency=exigency)
    assert [lamda_class.samples for lamda_class in classes] == list(map(len, expected))
    for lamda_class, members in zip(classes, expected, strict=True):
        samples = np.vstack([x[members], [[0.5, 0.5]] * (mad == "binomial") or np.empty((0, 2))])
        assert lamda_class.centre == pytest.approx(samples.mean(axis=0))


def test_supervised_mode_creates_one_class_per_state_and_skips_unlabelled_rows():
    data = make_recording(
        [[1], [0], [0.8], [0.1], [0.3]], ["high", "normal", "high", None, "normal"]
    )
    model, _, _ = train_lamda([data], LamdaOptions("supervised"))
    classes = {
        lamda_class.state: lamda_class.centre[0] for lamda_class in model.spec.views[0].classes
    }
    assert classes == pytest.approx({"high": 2.3 / 3, "normal": 0.8 / 3})
    assert model.normal == ("normal",)
    assert classify_rows(parse_model(model.to_json()), [[7], [0.1], [0.5]]) == [
        "high",
        "normal",
        None,
    ]


def test_pseudo_supervised_mode_adds_classes_until_error_is_below_limit():
    corners = np.tile([[0, 0], [1, 1], [0, 1], [1, 0]], (30, 1))
    rows = (corners + np.random.default_rng(0).normal(0, 0.02, corners.shape)).tolist()
    labels = ["same", "same", "other", "other"] * 30
    supervised_model, _, _ = train_lamda([make_recording(rows, labels)], LamdaOptions("supervised"))
    assert np.mean(np.array(classify_rows(supervised_model, rows)) == labels) < 0.7
    model, _, warnings = train_lamda(
        [make_recording(rows, labels)], LamdaOptions("pseudo-supervised", max_error=0)
    )
    assert classify_rows(model, rows) == labels
    assert not warnings


def test_training_warns_if_max_error_is_not_reached():
    data = make_recording([[0], [1], [0], [1]], ["a", "a", "b", "b"])
    _, _, warnings = train_lamda([data], LamdaOptions("pseudo-supervised", max_passes=3))
    assert any("error stayed above 5.0%" in warning for warning in warnings)


def test_training_warns_if_max_classes_is_reached():
    model, _, warnings = train_lamda(
        [make_recording([[1, 0], [0, 1], [1, 1], [0, 0]])], LamdaOptions(max_classes=2)
    )
    assert len(model.states) == 2
    assert any("2 samples fitted none" in warning for warning in warnings)


def test_training_skips_rows_with_missing_values():
    assert (
        sum(
            lamda_class.samples for lamda_class in learn_classes([[1], [0], [np.nan], [0.9], [0.2]])
        )
        == 4
    )


def test_supervised_mode_requires_labels():
    with pytest.raises(UserError, match="needs labels"):
        learn_classes([[0], [1]], mode="supervised")
