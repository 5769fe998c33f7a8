import random

import numpy as np
import pytest

from edge_diag.errors import UserError
from edge_diag.evaluation.batch_diagnosis import compute_diagnoses
from edge_diag.learning.classes.class_map import ClassMap, read_class_map
from edge_diag.learning.classes.state_assignment import rename_states
from edge_diag.learning.lamda.trainer import LamdaOptions, train_lamda
from tests.support.diagnosis_models import make_sump_model
from tests.support.discovery import make_recording

CORNERS = make_recording([[0, 0], [1, 0], [0, 1], [1, 1]])


def apply_states(*states, **map_fields):
    classes = {f"C{n}": state for n, state in enumerate(states, 1)}
    return rename_states(
        train_lamda([CORNERS], LamdaOptions())[0], ClassMap(classes=classes, **map_fields)
    )[0]


def test_rename_states_merges_classes_and_makes_omitted_class_unknown():
    model = apply_states("Normal", "big leak", " BIG  leak", "")
    assert (model.states, model.normal) == (("Normal", "big leak"), ("Normal",))
    assert compute_diagnoses(model, CORNERS)[:, 0].tolist() == [0, 1, 1, -1]


def test_rename_states_preserves_transitions_of_trained_model():
    old = make_sump_model()
    model, _ = rename_states(
        old, ClassMap(classes={"normal": "ok", "LEAK": "drain open"}, normal=["ok"])
    )
    assert model.states == ("ok", "drain open")
    assert np.array(model.spec.hmm.transition) == pytest.approx(np.array(old.spec.hmm.transition))


@pytest.mark.parametrize(
    ("states", "message"),
    [
        (("normal", "a", "b"), "lacks 'C4'"),
        (("normal", "a", "b", "c", "d"), "no class 'C5'"),
        (("", "", "unknown", ""), "between 1 and 200 states"),
        (("nromal", "a", "b", "c"), "did you mean `nromal`"),
    ],
)
def test_rename_states_rejects_invalid_assignment(states, message):
    with pytest.raises(UserError, match=message):
        apply_states(*states)


def test_class_map_round_trips_special_characters(tmp_path):
    written = ClassMap(
        recordings=["a.csv"], classes={'C "1"': "x\\y", "C2": ""}, descriptors={"d": "a\n- b"}
    )
    text = written.to_toml({'C "1"': 'first\nC9 = "injected"', "C2": "second"})
    (tmp_path / "map.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_class_map(tmp_path / "map.toml") == written


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('version = 2\nmodel = "m"', "format version 2"),
        ('model = "m"\n[classes]\nC1 = leak', "line 3"),
        ('[classes]\nC1 = "leak"', "either a `model` or `recordings`"),
        ('model = "m"\n[plcs]', "not a class map"),
    ],
)
def test_read_class_map_rejects_invalid_file(tmp_path, text, message):
    (tmp_path / "map.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_class_map(tmp_path / "map.toml")


def test_mutated_class_map_gives_model_or_user_error(tmp_path):
    rng, model = random.Random(0), train_lamda([CORNERS], LamdaOptions())[0]
    classes = {"C1": "normal", "C2": "a", "C3": "a", "C4": ""}
    text = ClassMap(model="m", classes=classes).to_toml(dict.fromkeys(classes, ""))
    text, error_count = text[text.index("version") :], 0
    for _ in range(300):
        index = rng.randrange(len(text))
        replacement = rng.choice(['"', "[", "=", "\n", "1", " ", "\\u0000", "é", ".", "", "true"])
        (tmp_path / "map.toml").write_text(
            text[:index] + replacement + text[index + rng.randrange(4) :]
        )
        try:
            rename_states(model, read_class_map(tmp_path / "map.toml"))
        except UserError:
            error_count += 1
    assert 0 < error_count < 300
