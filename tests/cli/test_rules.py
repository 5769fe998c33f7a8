import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from edge_diag.settings.controllers import Fuzzy
from edge_diag_sim.tanks import scenarios
from edge_diag_sim.tanks.recording import record_scenario
from tests.support.control import AIR_CONDITIONER, PUMP_LIMIT_IAE, make_fcl, score_step_run


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ex.txt").write_text("A A C ;\n0 0 0 ;\n5 0 5 ;\n4 1 9 ;\n10 10 10 ;\n")
    Path("air.fcl").write_bytes(AIR_CONDITIONER.read_bytes())


@pytest.fixture
def run_line(run_cli):
    """Return a function that runs a command line and returns stdout, or stderr on failure."""

    def run_line(line, exit_code=0):
        result = run_cli(*shlex.split(line), exit_code=exit_code)
        return result.stderr if exit_code else result.stdout

    return run_line


@pytest.fixture
def evaluate_rules(run_line):
    return lambda values: json.loads(run_line(f"rules eval r.fcl {values} --json"))


def test_rules_learn_eval_and_export(run_line, evaluate_rules):
    output = run_line("rules learn ex.txt --sets 3 -o r.fcl --report r.html")
    assert "3 of 9 antecedents" in output
    assert "Conflicts: 1 antecedents" in output
    assert evaluate_rules("A_0=5 a_1=0") == {"C_0": pytest.approx(5)}
    assert evaluate_rules("A_0=0 A_1=10") == {"C_0": None}
    assert "C_0, by A_0 (across)" in Path("r.html").read_text("utf-8")
    run_line("rules export r.fcl -o r.clp")
    text = " ".join(Path("r.clp").read_text().split())
    sets = "(A_0_0 (0 1) (5 0)) (A_0_1 (0 0) (5 1) (10 0)) (A_0_2 (5 0) (10 1))"
    assert f"(deftemplate A_0 0 10 ({sets}))" in text
    assert "(defrule r2 (A_0 A_0_1) (A_1 A_1_0) => (assert (C_0 C_0_1)))" in text


def test_expert_rule_overrides_learned_conclusions(run_line, evaluate_rules):
    Path("expert.txt").write_text("IF A_0 IS A_0_1 THEN C_0 IS C_0_0\n")
    output = run_line("rules learn ex.txt --sets 3 --method mode-b --expert expert.txt -o r.fcl")
    assert "1 rules replaced 1 learned" in output
    assert evaluate_rules("A_0=5 A_1=0") == evaluate_rules("A_0=5 A_1=10") == {"C_0": 0}
    assert evaluate_rules("A_0=10 A_1=10") == {"C_0": 10}


def test_expert_sets_replace_generated_sets(run_line, evaluate_rules):
    sets = "TERM cold := (2, 1) (8, 0); TERM hot := (2, 0) (8, 1);"
    levels = "TERM off := 0; TERM half := 4; TERM on := 10;"
    Path("expert.fcl").write_text(
        make_fcl({"a_1": sets}, {"C_0": levels}, "IF a_1 IS hot THEN C_0 IS off")
    )
    run_line("rules learn ex.txt --sets A_0=3 --expert expert.fcl -o r.fcl --report r.html")
    assert [evaluate_rules(f"A_0=5 A_1={x}")["C_0"] for x in (0, 10)] == [4, 0]


def test_rules_learn_accepts_any_column_name(run_line, evaluate_rules):
    rows = "".join(f"{n},{n},{2 * n}\n" for n in range(50))
    Path("log.csv").write_text(f"time,<b>Air *) T</b>,if\n{rows}")
    run_line("rules learn log.csv --conclusion if --method mode-b -o r.fcl")
    assert evaluate_rules("b_Air_T_b=20") == {"v_if": pytest.approx(40)}
    run_line("rules plot r.fcl -o r.html")
    assert Path("r.html").read_text("utf-8").count("<figure>") == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval air.fcl temperature=20", "Give a value for humidity"),
        ("eval air.fcl temperature=20 humdity=3", "did you mean `humidity`"),
        ("eval air.fcl temperature=nan humidity=3", "gives no number"),
        ("eval ex.txt A_0=1", "ex.txt, line 1: expected FUNCTION_BLOCK"),
        ("export air.fcl -o air.fcl", "also an input"),
        ("export air.fcl -o air.txt", ".clp"),
        ("learn ex.txt -o ex.txt", "also an input"),
        ("learn ex.txt -o air.fcl --sets 1", "from 2 to 64"),
        ("learn ex.txt -o air.fcl --sets B_0=3", "not a variable"),
        ("learn ex.txt -o r.fcl --expert air.fcl", "temperature has no examples"),
    ],
)
def test_rules_error_names_cause_and_keeps_files(run_line, line, message):
    assert message in run_line(f"rules {line}", 1)
    assert Path("air.fcl").read_bytes() == AIR_CONDITIONER.read_bytes()


@pytest.mark.slow
def test_learned_rules_control_tank_level(run_line):
    run_line("simulate coupled-tanks --scenario steps --seed 1 -o steps.csv")
    run_line(
        "rules learn steps.csv --input 'error = setpoint - level2' --input level2 --conclusion pump"
        " --range error=-0.6,0.6 --sets 7 --sets pump=21 --method mode-b -o level.fcl"
    )
    rules = {"level.fcl": Path("level.fcl").read_text()}
    result = record_scenario(
        "steps", seed=2, controller=Fuzzy(rules="level.fcl", filter_s=2), rules=rules
    )
    iae, _, move = score_step_run(result)
    assert iae <= 1.5 * PUMP_LIMIT_IAE
    assert move <= 0.1
    final_levels = result.true_levels[scenarios.STEP_S - 1 :: scenarios.STEP_S, 1]
    np.testing.assert_allclose(final_levels, scenarios.STEPS_CM, atol=0.3)
