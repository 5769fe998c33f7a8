"""`history`, `replay`, `report` and `model`, on a service that is not running."""

import csv
import io
import re

import pytest

from edge_diag.recordings.reader import read_recording
from tests.support.history import (
    build_diagnosis_harness,
    build_level_model,
    record_history,
    take_control,
)

RANGE = "--from 2027-01-15T08:01:00 --to 2027-01-15T08:02:00"


@pytest.fixture(autouse=True)
def recorded_service(tmp_path, monkeypatch):
    harness = build_diagnosis_harness(tmp_path, {"history.timezone": "UTC"})
    scans = take_control(harness) + harness.run(55)
    harness.set("tanks.level1", 5)
    record_history(harness, scans + harness.run(61))
    (tmp_path / "other.toml").write_text(build_level_model("dry"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(run_cli):
    """Run a command line, in which CONFIG is the config's path, and return its output."""
    return lambda line, exit_code=0: (
        run_cli(*line.replace("CONFIG", "edge-diag.toml").split(), exit_code=exit_code).output
    )


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_history_export_round_trips_with_labels(cli, tmp_path):
    assert "0 with a label" in cli("history export CONFIG -o out.csv")
    cli(f"history label CONFIG leak {RANGE}")
    cli("history unlabel CONFIG --from 2027-01-15T09:01:50+01:00 --to 2027-01-16")
    assert "120 rows to out.csv, 50 with a label" in cli("history export CONFIG -o out.csv")
    assert (tmp_path / "out.csv").read_text().startswith("time,level1,level2,pump,setpoint,state\n")
    recording = read_recording(tmp_path / "out.csv")
    assert (recording.period_s, recording.states, len(recording)) == (1, ("leak",), 120)
    assert cli("history labels CONFIG").splitlines() == [
        "unit,start,end,state",
        "tanks,2027-01-15T08:01:00Z,2027-01-15T08:01:50Z,leak",
    ]
    assert "Replaced leak from 2027-01-15T08:01:00" in cli(f"history label CONFIG clog {RANGE}")
    cli("history export CONFIG --diagnosis -o out.csv")
    assert "state,anomaly_score,suspect,extrapolating\n" in (tmp_path / "out.csv").read_text()


def test_history_lists_show_range_states_and_alarms(cli):
    assert "2027-01-15T08:00:01+00:00 to 2027-01-15T08:02:01+00:00" in cli("history info CONFIG")
    assert [row["diagnosis"] for row in parse_csv(cli(f"history states CONFIG {RANGE}"))] == ["low"]
    (alarm,) = parse_csv(cli("history alarms CONFIG --unit tanks"))
    assert (alarm["alarm"], alarm["change"]) == ("low", "came")
    assert parse_csv(cli("history alarms CONFIG --to 2000-01-01")) == []
    cli("history alarms CONFIG --unit Service")


@pytest.mark.parametrize(
    "name, header",
    [
        ("audit", "time,user,source,action,unit,target,old,new,refusal"),
        ("alarms", "time,unit,alarm,change,priority,message"),
        ("states", "unit,start,end,diagnosis,nearest,explanation,suspect,peak_score"),
    ],
)
def test_history_lists_keep_csv_headers(cli, name, header):
    assert cli(f"history {name} CONFIG").splitlines()[0] == header


def test_replay_verifies_history_and_compares_models(cli, tmp_path):
    assert "120 scans (commands: 1): all are identical" in cli("replay CONFIG")
    cli(f"replay CONFIG {RANGE} -o same.csv")
    replayed_rows = parse_csv((tmp_path / "same.csv").read_text())
    assert [(row["diagnosis"], row["identical"]) for row in replayed_rows] == [("low", "1")] * 60
    assert "100.0 %" in cli("replay CONFIG --model tanks-1")
    assert "0.0 % of 60 s" in cli(f"replay CONFIG {RANGE} --model other.toml -o other.csv")
    compared_rows = parse_csv((tmp_path / "other.csv").read_text())
    assert [(row["recorded"], row["diagnosis"]) for row in compared_rows] == [("low", "dry")] * 60


def test_report_splits_history_by_shift_and_time_zone(cli, tmp_path):
    recorded_range = "--from 2027-01-15T08:00Z --to 2027-01-15T08:02Z"
    cli(f"report CONFIG --per shift --shifts 0:00,8:01 {recorded_range} -o r.html -o r.csv")
    rows = [row for row in parse_csv((tmp_path / "r.csv").read_text()) if row["unit"] == "tanks"]
    assert [(row["period"][-5:], row["availability"]) for row in rows] == [
        ("00:00", "1"),
        ("08:01", "0"),
    ]
    assert "Diagnosed: low" in (tmp_path / "r.html").read_text()
    (row, _) = parse_csv(cli("report CONFIG --timezone Pacific/Honolulu --to 2027-01-15"))
    assert (row["period"], row["recorded_s"]) == ("2027-01-14", "120")


def test_model_changes_are_applied_and_audited(cli, tmp_path):
    assert "tanks now uses tanks-2" in cli("model activate CONFIG other.toml")
    assert re.findall(r"(\S+) +active", cli("model list CONFIG")) == ["tanks-2"]
    assert "back on tanks-1" in cli("model rollback CONFIG")
    cli("model activate CONFIG tanks-2")
    cli("model export CONFIG tanks-2 -o copy.toml")
    assert (tmp_path / "copy.toml").read_text() == build_level_model("dry")
    assert "refused" in cli("model activate CONFIG edge-diag.toml", 1)
    audit = [row for row in parse_csv(cli("history audit CONFIG")) if row["source"] == "cli"]
    assert [(row["old"], row["new"]) for row in audit[1:3]] == [
        ("tanks-1", "tanks-2"),
        ("tanks-2", "tanks-1"),
    ]
    assert audit[-1]["refusal"] and all(row["user"] for row in audit)


@pytest.mark.slow
@pytest.mark.parametrize(
    "line, message",
    [
        ("history export CONFIG -o state/history.db", "also an input"),
        ("history audit CONFIG -o edge-diag.toml", "also an input"),
        ("replay CONFIG --model other.toml -o other.toml", "also an input"),
        ("history export CONFIG --unit tank -o old.csv", "no unit tank"),
        ("history export CONFIG --to 2001-01-01 -o old.csv", "no scans"),
        ("replay CONFIG --to 2001-01-01 -o old.csv", "no scans"),
        ("replay CONFIG --from 1h --to 2h", "earlier than"),
        ("history label CONFIG leak --from 1h", "both"),
        ("report CONFIG --timezone Mars -o old.csv", "no time zone"),
        ("report CONFIG --per shift --shifts 25:00", "06:00"),
        ("report CONFIG -o r.pdf", ".html"),
        ("model activate CONFIG tanks-9", "model list"),
        ("model rollback CONFIG", "no earlier model"),
    ],
)
def test_invalid_arguments_are_reported_without_changing_output(cli, tmp_path, line, message):
    (tmp_path / "old.csv").write_text("kept")
    assert message in cli(line, 1)
    assert (tmp_path / "old.csv").read_text() == "kept"
