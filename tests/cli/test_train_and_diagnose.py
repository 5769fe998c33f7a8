import csv
import json
from pathlib import Path

import numpy as np
import pytest

from edge_diag import load_model
from tests.support.diagnosis_models import make_sump_model, make_sump_rows

pytestmark = pytest.mark.slow

CONFIG = Path(__file__).parents[2] / "config/coupled_tanks.toml"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sump.json").write_text(make_sump_model().to_json())


def write_rows(path, header, rows):
    Path(path).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def write_sump(path, step_s=1, header="time,level,inflow"):
    rows = make_sump_rows([0] * 30 + [0.5] * 30).round(4).tolist()
    rows[5][0] = ""
    write_rows(path, header, ([index * step_s, *row] for index, row in enumerate(rows)))


def write_heater(path, row_count, seed, fault_rows=slice(0), load_offset=0):
    """Write unlabelled rows in which `heat` follows `load`, and `flow` is high in `fault_rows`."""
    noise = np.random.default_rng(seed).normal(size=(4, row_count))
    load = 50 + load_offset + 5 * noise[0]
    values = np.column_stack([load, 2 * load + noise[1], 10 + noise[2], 30 + noise[3]]).round(3)
    values[fault_rows, 2] += 12
    write_rows(path, "time,load,heat,flow,level", ([60 * i, *row] for i, row in enumerate(values)))


def write_tank_run():
    leak, noise = np.arange(480) // 60 % 2, np.random.default_rng(0).normal(size=(2, 480))
    states = np.array(["ok", "leak"])[leak]
    columns = (range(480), 20 - 5 * leak + noise[0], 12 + noise[1], leak, noise[0], states)
    write_rows("run.csv", "time,Level1,level2,leak1,elsewhere,kind", zip(*columns, strict=True))


def read_output():
    return list(csv.DictReader(Path("out.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def heater_model(tmp_path_factory, run_cli):
    """Return the path of a model that was trained without labels, with a report beside it."""
    directory = tmp_path_factory.mktemp("heater")
    history, model = directory / "history.csv", directory / "heater.json"
    write_heater(history, 3000, 0)
    run_cli("train", history, "--input", "load", "--report", directory / "report.html", "-o", model)
    return model


def test_diagnose_writes_one_row_per_input_row_and_restarts_at_each_file(run_cli):
    write_sump("a.csv")
    write_sump("b.csv", header="time,LEVEL [cm],Inflow")
    result = run_cli("diagnose", "sump.json", "a.csv", "b.csv", "-o", "out.csv", "--probabilities")
    rows = read_output()
    assert list(rows[0])[:4] == ["time", "state", "nearest", "confidence"]
    assert [row.pop("file") for row in rows] == ["a.csv"] * 60 + ["b.csv"] * 60
    assert rows[:60] == rows[60:]
    assert (rows[0]["state"], rows[0]["nearest"]) == ("", "normal")  # filter warm-up
    assert [rows[index]["state"] for index in (5, 29, 59)] == ["", "normal", "leak"]
    assert rows[59]["reason"] == "level is falling 0.5 a second faster than inflow explains"
    assert float(rows[59]["p_leak"]) > 0.99
    assert "2 rows have no diagnosis" in result.output


def test_diagnose_detects_fault_earlier_with_viterbi(run_cli):
    write_sump("a.csv")
    first_fault_rows = []
    for options in ([], ["--viterbi"]):
        run_cli("diagnose", "sump.json", "a.csv", "-o", "out.csv", *options)
        first_fault_rows.append([row["state"] for row in read_output()].index("leak"))
    assert 30 <= first_fault_rows[1] < first_fault_rows[0]


@pytest.mark.parametrize(
    ("file_options", "message"),
    [
        ({"step_s": 5}, "every 1 s, and these come every 5 s"),
        ({"header": "time,level,x"}, "inflow"),
    ],
)
def test_diagnose_keeps_existing_output_if_recording_is_incompatible(
    run_cli, file_options, message
):
    write_sump("a.csv", **file_options)
    Path("out.csv").write_text("old")
    assert message in run_cli("diagnose", "sump.json", "a.csv", "-o", "out.csv", exit_code=1).output
    assert Path("out.csv").read_text() == "old"


def test_diagnose_writes_score_suspect_contributions_and_expected_values(run_cli, heater_model):
    write_heater("a.csv", 400, 1, fault_rows=slice(300, None))
    run_cli("diagnose", heater_model, "a.csv", "--expected", "-o", "out.csv")
    rows = read_output()
    normal_row, fault_row = rows[299], rows[-1]
    assert (normal_row["state"], normal_row["suspect"]) == ("normal", "")
    assert float(normal_row["anomaly_score"]) < 1 < float(fault_row["anomaly_score"])
    assert (fault_row["state"], fault_row["suspect"]) == ("unknown", "flow")
    assert fault_row["contributions"].startswith("flow ")
    assert fault_row["extrapolating"] == "0"
    assert float(fault_row["expected_flow"]) == pytest.approx(10, abs=1)
    assert "expected_load" not in fault_row


def test_diagnose_flags_extrapolation_if_input_is_outside_training_range(run_cli, heater_model):
    write_heater("a.csv", 300, 1, load_offset=60)
    run_cli("diagnose", heater_model, "a.csv", "-o", "out.csv")
    assert read_output()[-1]["extrapolating"] == "1"


def test_diagnose_multiplies_anomaly_score_by_sensitivity(run_cli, heater_model):
    write_heater("a.csv", 300, 1)
    scores = []
    for sensitivity in (1, 0.5):
        run_cli("diagnose", heater_model, "a.csv", "--sensitivity", sensitivity, "-o", "out.csv")
        scores.append(float(read_output()[-1]["anomaly_score"]))
    assert scores[0] > 0.01 and scores[1] == pytest.approx(scores[0] / 2, abs=0.001)


def test_diagnose_rejects_expected_option_if_model_has_no_monitor(run_cli):
    write_sump("a.csv")
    result = run_cli("diagnose", "sump.json", "a.csv", "--expected", "-o", "out.csv", exit_code=1)
    assert "no expected values" in result.output


@pytest.mark.parametrize("command", [["diagnose", "sump.json"], ["train"]])
def test_command_refuses_to_overwrite_input(run_cli, command):
    write_sump("a.csv")
    assert "also an input" in run_cli(*command, "a.csv", "-o", "a.csv", exit_code=1).output


def test_train_excludes_command_signals_and_adds_units_with_config(run_cli):
    write_tank_run()
    options = ["--label", "kind", "--config", CONFIG, "--ignore", "pump"]
    assert "macro-F1" in run_cli("train", "run.csv", *options, "-o", "m.json").output
    assert set(load_model("m.json").signals) <= {"level1", "level2"}
    run_cli("diagnose", "m.json", "run.csv", "-o", "out.csv")
    assert read_output()[-1]["state"] == "leak"
    assert read_output()[-1]["reason"].endswith("cm lower than normal")


def test_train_rejects_recording_that_lacks_configured_signal(run_cli):
    write_tank_run()
    options = ["--label", "kind", "--config", CONFIG, "-o", "m.json"]
    result = run_cli("train", "run.csv", *options, exit_code=1)
    assert "lacks 'pump'" in result.output and "--ignore" in result.output
    assert not Path("m.json").exists()


def test_train_rejects_label_column_with_undeclared_header(run_cli):
    rows = ([index, index % 7, "OK" if index < 150 else "Leck"] for index in range(300))
    write_rows("a.csv", "time,level,Zustand", rows)
    assert "--label 'Zustand'" in run_cli("train", "a.csv", "-o", "m.json", exit_code=1).output


def test_train_rejects_single_fault_label(run_cli):
    write_rows("a.csv", "time,level,state", ([index, index % 7, "leak"] for index in range(300)))
    result = run_cli("train", "a.csv", "-o", "m.json", exit_code=1)
    assert "only labelled state is 'leak'" in result.output


def test_train_uses_declared_input_and_writes_report(heater_model):
    assert set(load_model(heater_model).modelled_signals) == {"heat", "flow", "level"}
    report = heater_model.with_name("report.html").read_text()
    assert "heater.json" in report and "<svg" in report


def test_train_models_every_signal_with_input_none(run_cli):
    write_heater("a.csv", 1000, 0)
    run_cli("train", "a.csv", "--input", "none", "-o", "m.json")
    assert "load" in load_model("m.json").modelled_signals


def test_train_learns_suspect_interval_as_normal_only_with_keep(run_cli):
    write_heater("a.csv", 6000, 0, fault_rows=slice(3000, 3300))
    states = []
    for options in ([], ["--keep", 1]):
        result = run_cli("train", "a.csv", "--input", "load", *options, "-o", "m.json")
        assert options or "--keep NUMBER" in result.output
        run_cli("diagnose", "m.json", "a.csv", "-o", "out.csv")
        states.append(read_output()[3200]["state"])
    assert states == ["unknown", "normal"]


def test_train_lowers_threshold_with_larger_false_alarm_budget(run_cli, heater_model):
    history = heater_model.with_name("history.csv")
    run_cli("train", history, "--input", "load", "--false-alarm-budget", 10, "-o", "m.json")
    mean_scores = []
    for model in (heater_model, "m.json"):
        run_cli("diagnose", model, history, "-o", "out.csv")
        mean_scores.append(np.mean([float(row["anomaly_score"]) for row in read_output()[500:]]))
    assert mean_scores[1] > mean_scores[0]


@pytest.mark.parametrize(
    ("options", "exit_code", "message"),
    [
        (["--false-alarm-budget", 50], 1, "at most 20 %"),
        (["--keep", "first"], 2, "number of a suspect interval"),
        (["--keep", 3], 1, "3"),
        (["--input", "lod"], 1, "'lod'"),
        (["--report", "m.json"], 1, "Name two files"),
    ],
)
def test_train_rejects_invalid_option(run_cli, options, exit_code, message):
    write_heater("a.csv", 500, 0)
    result = run_cli("train", "a.csv", *options, "-o", "m.json", exit_code=exit_code)
    assert message in result.output.split("Error:")[1]


@pytest.mark.parametrize("recordings", [[], ["a.csv"]])
def test_lamda_export_accepts_model_trained_without_labels(run_cli, heater_model, recordings):
    write_heater("a.csv", 400, 1, fault_rows=slice(300, None))
    run_cli("lamda", "export", heater_model, *recordings, "-o", "export")
    assert "\nC1,normal," in Path("export/profiles.csv").read_text()
    assert Path("export/membership.csv").exists() == bool(recordings)


@pytest.mark.parametrize("missing_row_count", [0, 1, 3])
def test_evaluate_does_not_count_warmup_rows_as_alarms(run_cli, heater_model, missing_row_count):
    write_heater("a.csv", 600, 1, fault_rows=slice(300, None))
    header, *lines = Path("a.csv").read_text().splitlines()
    for index in range(450, 450 + missing_row_count):
        lines[index] = f"{60 * index},,,,"
    write_rows("a.csv", f"{header},state", ([line, "normal"] for line in lines))
    scores = json.loads(run_cli("evaluate", heater_model, "a.csv", "--json").stdout)
    assert scores["no_diagnosis"] * 600 > missing_row_count  # includes the warm-up rows
    (alarm,) = scores["false_alarm_list"]
    assert 300 * 60 <= alarm["start"] < 350 * 60
    assert alarm["start"] + alarm["length"] == 600 * 60
