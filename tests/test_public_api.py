"""The public API gives the results of the commands, and imports its modules lazily."""

import json
import re
import subprocess
import sys
from contextlib import chdir
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import edge_diag

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def make_frame(row_count, seed, fault_start):
    noise = np.random.default_rng(seed).normal(size=(3, row_count))
    is_fault = np.arange(row_count) >= fault_start
    return pd.DataFrame(
        {
            "time": pd.date_range("2026-01-01", periods=row_count, freq="s", tz="UTC"),
            "level": (20 + noise[0] - 15 * is_fault).round(3),
            "flow": (5 + noise[1]).round(3),
            "pressure": (9 + noise[2]).round(3),
            "state": np.where(is_fault, "leak", "normal"),
        }
    )


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Run the manual's example in a new working directory, and yield its variables."""
    (page,) = (ROOT / "docs").rglob("python.md")
    (code,) = re.findall(r"```python\n(.*?)```", page.read_text(), re.S)
    with chdir(tmp_path_factory.mktemp("example")):
        make_frame(1500, 0, 1500).drop(columns="state").to_csv("history.csv", index=False)
        make_frame(400, 1, 300).to_csv("today.csv", index=False)
        variables = {}
        exec(code, variables)
        yield variables


def assert_equal_to_csv(table, path):
    options = pyarrow.csv.ConvertOptions(column_types=table.schema, strings_can_be_null=True)
    assert table.to_pydict() == pyarrow.csv.read_csv(path, convert_options=options).to_pydict()


def test_example_matches_commands(example, run_cli):
    run_cli("train", "history.csv", "-o", "cli.json")
    run_cli("diagnose", "cli.json", "today.csv", "--expected", "-o", "out.csv")
    assert Path("model.json").read_bytes() == Path("cli.json").read_bytes()
    assert_equal_to_csv(example["table"], "out.csv")
    assert example["alarms"]["suspect"].iloc[-1] == "level"


def test_diagnose_recording_matches_command_with_options_and_two_files(example, run_cli):
    paths = ["today.csv", "history.csv"]
    options = ["--probabilities", "--viterbi", "--sensitivity", 2]
    run_cli("diagnose", "model.json", *paths, *options, "-o", "out.csv")
    table = edge_diag.diagnose_recording(
        "model.json", paths, probabilities=True, viterbi=True, sensitivity=2
    )
    assert_equal_to_csv(table, "out.csv")


@pytest.mark.parametrize(
    "read", [pd.read_csv, pl.read_csv, pyarrow.csv.read_csv, edge_diag.read_recording]
)
def test_diagnose_recording_accepts_each_table_type(example, read):
    table = edge_diag.diagnose_recording(example["model"], read("today.csv"), expected=True)
    assert table.equals(example["table"])


def test_diagnose_recording_warns_of_missing_signal(example):
    with pytest.warns(UserWarning, match="without pressure"):
        edge_diag.diagnose_recording("model.json", make_frame(50, 1, 50).drop(columns="pressure"))


@pytest.mark.parametrize(
    ("recording", "options", "message"),
    [
        ([], {}, "is empty"),
        (np.zeros((3, 3)), {}, "type ndarray"),
        ("today.csv", {"sensitivity": float("nan")}, "sensitivity=nan"),
    ],
)
def test_diagnose_recording_rejects_invalid_arguments(example, recording, options, message):
    with pytest.raises(edge_diag.UserError, match=message):
        edge_diag.diagnose_recording("model.json", recording, **options)


def test_evaluate_model_matches_command(example, run_cli):
    expected = json.loads(run_cli("evaluate", "model.json", "today.csv", "--json").stdout)
    evaluation = edge_diag.evaluate_model("model.json", pd.read_csv("today.csv"))
    scores = json.loads(json.dumps(asdict(evaluation.scores)))
    assert scores == {key: expected[key] for key in scores}


def test_load_config_accepts_string_path():
    assert edge_diag.load_config(str(ROOT / "config/coupled_tanks.toml")).units


def test_exported_names_resolve():
    assert [getattr(edge_diag, name).__name__ for name in edge_diag.__all__] == edge_diag.__all__
    assert not hasattr(edge_diag, "train")


@pytest.mark.parametrize(
    ("code", "excluded_modules"),
    [
        ("from edge_diag.cli.main import main; main(['--help'], standalone_mode=False)", ["numpy"]),
        ("import edge_diag.service.scan_process", []),
    ],
)
def test_entry_point_does_not_import_api_modules(code, excluded_modules):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "edge_diag" in modules
    assert set(modules).isdisjoint(["pyarrow", "edge_diag.learning", *excluded_modules])
