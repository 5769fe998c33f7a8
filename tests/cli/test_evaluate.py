import csv
import json
from dataclasses import replace

import pytest
from sklearn.metrics import f1_score

from edge_diag.recordings.csv_writer import write_recording
from tests.support.simulated_plants import simulate_reactor

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def recording():
    return simulate_reactor(2, episodes=1, length=150)


@pytest.fixture(scope="module")
def directory(run_cli, tmp_path_factory, recording):
    directory = tmp_path_factory.mktemp("evaluate")
    training = simulate_reactor(1, episodes=2, length=150)
    write_recording(directory / "all.csv", [training])
    write_recording(directory / "some.csv", [training.select_rows(slice(900))])
    write_recording(directory / "test.csv", [recording])
    for name in ("all", "some"):
        run_cli("train", directory / f"{name}.csv", "-o", directory / f"{name}.json")
    return directory


def evaluate_file(run_cli, directory, path, *options):
    return json.loads(run_cli("evaluate", directory / "all.json", path, "--json", *options).stdout)


def test_evaluate_scores_output_of_diagnose(run_cli, directory, recording):
    run_cli("diagnose", directory / "all.json", directory / "test.csv", "-o", directory / "out.csv")
    rows = list(csv.DictReader((directory / "out.csv").read_text().splitlines()))
    truth = [recording.states[code] for code in recording.labels]
    scores = evaluate_file(run_cli, directory, directory / "test.csv")
    for key, column in (("macro_f1", "state"), ("macro_f1_nearest", "nearest")):
        predicted = [row[column] for row in rows]
        expected = f1_score(
            truth, predicted, labels=recording.states, average="macro", zero_division=0
        )
        assert scores[key] == pytest.approx(expected)
    assert (scores["version"], scores["episodes"], scores["true_switches"]) == (1, 5, 10)


def test_evaluate_ignores_label_case_and_accepts_normal_alias(run_cli, directory, recording):
    states = ("OK", *(state.upper() for state in recording.states[1:]))
    write_recording(directory / "shouting.csv", [replace(recording, states=states)])
    scores = evaluate_file(run_cli, directory, directory / "shouting.csv", "--normal", "ok")
    assert (
        scores["confusion"]
        == evaluate_file(run_cli, directory, directory / "test.csv")["confusion"]
    )
    assert (
        "--normal" in run_cli("evaluate", directory / "all.json", directory / "shouting.csv").stderr
    )


def test_evaluate_scores_second_model_with_compare(run_cli, directory):
    scores = evaluate_file(
        run_cli, directory, directory / "test.csv", "--compare", directory / "some.json"
    )
    assert scores["unknown_on_untrained"] is None
    assert scores["compared"]["model"] == "some.json"
    assert not all(state["trained"] for state in scores["compared"]["states"])


def test_evaluate_report_is_self_contained_and_escapes_user_text(run_cli, directory, recording):
    states = (*recording.states[:-1], "<img src=x>[bold]")
    write_recording(directory / "odd.csv", [replace(recording, states=states, time_s=None)])
    files = (directory / "test.csv", directory / "odd.csv")
    options = ("--compare", directory / "some.json", "--report", directory / "report.html")
    result = run_cli("evaluate", directory / "all.json", *files, *options)
    assert "<img src=x>[bold] (untrained)" in result.stdout
    page = (directory / "report.html").read_text(encoding="utf-8")
    for part in ("Confusion matrix", "perfectly calibrated", "reactor_t", "&lt;img src=x&gt;"):
        assert part in page
    for part in ("<img", "<script", "href=", "http:", "https:"):
        assert part not in page


def test_evaluate_rejects_unlabelled_file_and_input_as_report(run_cli, directory, recording):
    write_recording(directory / "bare.csv", [replace(recording, labels=None)])
    result = run_cli("evaluate", directory / "all.json", directory / "bare.csv", exit_code=1)
    assert "--labels" in result.stderr
    result = run_cli(
        "evaluate",
        directory / "all.json",
        directory / "test.csv",
        "--report",
        directory / "all.json",
        exit_code=1,
    )
    assert "also an input" in result.stderr
