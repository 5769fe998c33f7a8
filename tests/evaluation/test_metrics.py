from dataclasses import asdict

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score, precision_recall_fscore_support

from edge_diag.diagnosis.interface import NO_DIAGNOSIS, UNKNOWN
from edge_diag.evaluation.events import DiagnosedRun
from edge_diag.evaluation.metrics import (
    compute_calibration_bins,
    compute_calibration_error,
    compute_macro_f1,
    compute_scores,
)

STATES = ("normal", "a", "b", "x", "y")
CODES = {".": 0, "a": 1, "b": 2, "x": 3, "y": 4, "?": UNKNOWN, "-": NO_DIAGNOSIS, " ": -1}


def make_run(truth, answers, time_s=None):
    """Build a run from one character per row, 10 s apart. The trained states are `.`, `a`, `b`."""
    truth, state = (np.array([CODES[letter] for letter in text]) for text in (truth, answers))
    time_s = 10.0 * np.arange(len(truth)) if time_s is None else np.array(time_s, float)
    return DiagnosedRun(
        time_s, truth, state, np.where(state == UNKNOWN, 0, state), np.ones(len(truth))
    )


def score_runs(*runs):
    return compute_scores(runs, STATES, ["normal"], trained_count=3)


def test_score_fields_keep_json_keys():
    scores = asdict(score_runs(make_run("..aa", "a.aa")))
    assert " ".join(scores) == (
        "time_unit rows labelled_rows accuracy macro_f1 macro_f1_nearest false_alarms "
        "false_alarms_per_day normal_in_alarm fault_in_alarm episodes missed misnamed "
        "median_delay worst_delay median_naming_delay switches true_switches unknown_on_trained "
        "unknown_on_untrained no_diagnosis calibration_error states answers confusion calibration "
        "episode_list false_alarm_list"
    )
    expected_keys = {
        "states": "state trained rows precision recall f1 episodes missed median_delay",
        "calibration": "low high rows confidence right",
        "episode_list": "run state start length alarm_after named_after",
        "false_alarm_list": "run state start length",
    }
    assert {name: " ".join(scores[name][0]) for name in expected_keys} == expected_keys


def test_row_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.choice([0, 1, 3], 500)
    predicted = np.where(rng.random(500) < 0.6, truth, rng.integers(-1, 5, 500))
    scores = compute_scores(
        [DiagnosedRun(None, truth, predicted, predicted, np.ones(500))], STATES, ["normal"]
    )
    expected = f1_score(truth, predicted, labels=[0, 1, 3], average="macro")
    assert [compute_macro_f1(truth, predicted), scores.macro_f1] == pytest.approx([expected] * 2)
    actual_scores = [
        (state_score.precision, state_score.recall, state_score.f1, state_score.rows)
        for state_score in scores.states
    ]
    expected_scores = precision_recall_fscore_support(truth, predicted, labels=[0, 1, 3])
    np.testing.assert_allclose(np.transpose(actual_scores), expected_scores)
    matrix = confusion_matrix(truth, predicted, labels=[0, 1, 2, 3, 4, UNKNOWN, NO_DIAGNOSIS])
    assert np.array(scores.confusion).tolist() == matrix[[0, 1, 3]].tolist()
    assert (scores.time_unit, scores.false_alarms_per_day) == ("rows", None)


def test_episode_scores_count_misses_wrong_names_and_delays():
    scores = score_runs(
        make_run(
            "..aaaa..bbb..aaa..bbb",
            "...?aaa.......bb..bbb",
        )
    )
    delays = [
        (episode.state, episode.alarm_after, episode.named_after) for episode in scores.episode_list
    ]
    assert delays == [("a", 10, 20), ("b", None, None), ("a", 10, None), ("b", 0, 0)]
    assert (scores.episodes, scores.missed, scores.misnamed) == (4, 1, 1)
    assert (scores.median_delay, scores.worst_delay, scores.false_alarms) == (10, 10, 0)
    assert (scores.switches, scores.true_switches) == (6, 7)


@pytest.mark.parametrize(
    ("truth", "answers", "expected"),
    [
        ("......", ".ab?..", 1),  # one alarm, however its name changes
        ("......", "a.?.b.", 3),
        ("aaa...", ".aaaa.", 0),  # clearing late is no new alarm
        ("...aaa", ".aaaaa", 1),  # but coming before the fault is
        ("......", ".a-a..", 1),
        ("......", ".---..", 0),
        (".  ...", ".aa...", 0),
    ],
)
def test_false_alarm_count_follows_alarm_onsets(truth, answers, expected):
    assert score_runs(make_run(truth, answers)).false_alarms == expected


def test_false_alarm_rate_uses_normal_time_only():
    time_s = [0, 10, 20, 30, 90000, 90010, 90020, 90030]
    scores = score_runs(make_run("......aa", "...aa.aa", time_s))
    assert scores.false_alarms == 2  # the gap ends the first
    assert scores.false_alarms_per_day == 2 * 86400 / 60


def test_events_do_not_continue_across_runs():
    scores = score_runs(make_run(".aa", ".aa"), make_run("aa.", "..."))
    assert (scores.episodes, scores.missed, scores.switches) == (2, 1, 1)


def test_unknown_is_correct_only_for_untrained_state():
    scores = score_runs(make_run("..aaxxyy", "..a????a"))
    assert (scores.unknown_on_trained, scores.unknown_on_untrained) == (1 / 4, 3 / 4)
    assert scores.accuracy == 6 / 8
    x = next(state_score for state_score in scores.states if state_score.state == "x")
    assert (x.trained, x.recall, x.precision) == (False, 1, 2 / 3)


def test_undiagnosed_row_is_incorrect_and_unlabelled_row_is_excluded():
    scores = score_runs(make_run("..  ", ".-aa"))
    assert (scores.labelled_rows, scores.accuracy, scores.no_diagnosis) == (2, 0.5, 0.5)


def test_calibration_error_detects_overconfidence():
    rng = np.random.default_rng(0)
    probabilities = rng.random(50_000)
    is_correct = rng.random(50_000) < probabilities
    assert compute_calibration_error(compute_calibration_bins(probabilities, is_correct)) < 0.01
    assert compute_calibration_error(
        compute_calibration_bins(np.ones(50_000), is_correct)
    ) == pytest.approx(0.5, abs=0.01)
