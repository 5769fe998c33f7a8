import math
import random

import pytest

from edge_diag.errors import UserError
from edge_diag.store.labels import Label, LabelConflictError, LabelStore

LEAK = Label("a", 0, 10, "leak")


@pytest.fixture
def labels(tmp_path):
    return LabelStore(tmp_path)


def test_label_fields_keep_external_names():
    assert Label._fields == ("unit", "start_s", "end_s", "state")


def test_labels_match_last_write_for_each_second(labels):
    expected, rng = {}, random.Random(1)
    for _ in range(60):
        unit, state = rng.choice("ab"), rng.choice(["leak", "normal", None])
        start_s, end_s = sorted(rng.sample(range(30), 2))
        if state:
            labels.add(unit, start_s, end_s, state)
        else:
            labels.remove(unit, start_s, end_s)
        expected |= {(unit, second): state for second in range(start_s, end_s)}
        actual = [
            ((label.unit, second), label.state)
            for label in labels.list()
            for second in range(int(label.start_s), int(label.end_s))
        ]
        assert actual == sorted(item for item in expected.items() if item[1])


@pytest.mark.parametrize(
    "arguments",
    [(5, 5, "x"), (6, 5, "x"), (math.nan, 5, "x"), (0, math.inf, "x"), (0, 5, " "), (0, 5, "a\nb"),
     (0, 5, "Unknown"), (0, 5, "x" * 65)],
)  # fmt: skip
def test_add_changes_nothing_for_invalid_label(labels, arguments):
    labels.add("a", 0, 10, " fuite d'eau ")
    with pytest.raises(UserError):
        labels.add("a", *arguments)
    assert labels.list("a", 9, 20) == [Label("a", 0, 10, "fuite d'eau")]
    assert labels.list("a", 10, 20) == labels.list("b") == []


def test_add_all_overwrites_only_expected_labels(labels):
    labels.add(*LEAK)
    new_labels = [Label("b", 0, 5, "normal"), Label("a", 5, 20, "normal")]
    with pytest.raises(LabelConflictError, match="leak") as error:
        labels.add_all(new_labels, expected=[])
    assert error.value.labels == labels.list() == [LEAK]
    labels.add_all(new_labels, expected=error.value.labels)
    assert labels.list() == [LEAK._replace(end_s=5), *sorted(new_labels)]


def test_add_accepts_overlap_with_same_state(labels):
    labels.add(*LEAK)
    labels.add("a", 0, 20, "leak", expected=[])
    assert labels.list() == [LEAK._replace(end_s=20)]


def test_remove_rejects_stale_expected_label(labels):
    labels.add(*LEAK)
    labels.add(*(newer := Label("a", 0, 10, "clog")))
    with pytest.raises(LabelConflictError):
        labels.remove("a", 0, 10, expected=[LEAK])
    assert labels.list() == [newer]
    labels.remove("a", 0, 10, expected=[newer])
    assert labels.list() == []
