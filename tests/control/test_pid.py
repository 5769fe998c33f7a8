import numpy as np
import pytest
from pydantic import ValidationError
from simple_pid import PID

from edge_diag.settings.loader import load_config
from edge_diag_sim.tanks.recording import record_scenario
from tests.support.control import CONFIG, ControllerHarness, make_unit, score_step_run


def make_steady_harness(settings, y=50, load=0):
    harness = ControllerHarness(settings)
    harness.step(y, y, dt=0, load=load)
    return harness


def test_pid_matches_simple_pid_with_uneven_scans():
    harness = make_steady_harness({"gain": 2, "integral_s": 40})
    reference = PID(2, 2 / 40, 0, setpoint=50, sample_time=None, starting_output=50)
    rng = np.random.default_rng(0)
    for y, setpoint, dt in rng.uniform([48, 48, 0.1], [52, 52, 3], (300, 3)):
        reference.setpoint = setpoint
        assert harness.step(y, setpoint, dt=dt) == pytest.approx(reference(y, dt=dt))


def test_set_point_step_is_weighted_and_not_differentiated():
    harness = make_steady_harness(
        {"gain": 2, "integral_s": 10, "derivative_s": 30, "setpoint_weight": 0.25}
    )
    assert harness.step(50, 54) == pytest.approx(50 + 2 * 0.25 * 4 + 2 * 4 / 10)


def test_derivative_is_filtered_and_converges_to_slope():
    settings = {"gain": 2, "derivative_s": 10, "derivative_filter": 5, "bias": 50}
    assert make_steady_harness(settings).step(49, 50, dt=1e-6) == pytest.approx(50 + 2 + 2 * 5)
    harness = make_steady_harness(settings)
    demands = [harness.step(50 - 0.1 * k, 50) for k in range(1, 51)]
    assert demands[-1] == pytest.approx(50 + 2 * 5 + 2 * 10 * 0.1)


def test_measurement_filter_has_configured_time_constant():
    harness = make_steady_harness({"gain": 1, "filter_s": 8, "bias": 50})
    assert [harness.step(40, 50, dt=dt) for dt in (1, 7)][1] == pytest.approx(60 - 10 / np.e)


def test_output_is_constant_within_dead_band():
    settings = {"gain": 2, "integral_s": 10, "derivative_s": 5, "setpoint_weight": 0.5}
    harness = make_steady_harness(settings | {"dead_band": 1})
    assert {harness.step(*pair) for pair in [(50.9, 50), (50, 50.5), (49.6, 50.5)]} == {50}
    assert 50 < harness.step(49.49, 50.5) < 50.2


def test_feedforward_applies_lead_lag():
    forward = {"signal": "load", "gain": -0.5, "lead_s": 20, "lag_s": 10}
    harness = make_steady_harness({"gain": 1, "integral_s": 10, "feedforward": forward}, load=20)
    assert harness.controller.inputs == (2,)
    assert harness.step(50, 50, load=30, dt=0) == pytest.approx(40)
    assert harness.step(50, 50, load=30, dt=10) == pytest.approx(45 - 5 / np.e)
    assert harness.step(50, 50, load=30, dt=1000) == pytest.approx(45)


def test_gain_change_is_bumpless():
    old = make_steady_harness({"gain": 1, "integral_s": 50, "derivative_s": 4})
    demand = [old.step(y, 55) for y in (50, 49, 48)][-1]
    forward = {"signal": "load", "gain": 3}
    new = ControllerHarness(
        {"gain": 6, "integral_s": 5, "derivative_s": 9, "feedforward": forward}, applied=demand
    )
    new.controller.state["pid"][...] = old.controller.state["pid"]
    assert new.step(48, 55, dt=0) == pytest.approx(demand)


ZONES = [{"up_to": 30, "gain": 1, "integral_s": 10}, {"gain": 5, "integral_s": 20}]


@pytest.mark.parametrize(("load", "fraction"), [(-5, 0), (25, 0), (27.5, 0.25), (30, 0.5), (99, 1)])
def test_gain_schedule_equals_weighted_sum_of_pids(load, fraction):
    blended = make_steady_harness({"schedule": "load", "blend": 10, "zones": ZONES}, load=load)
    parts = [make_steady_harness({"gain": z["gain"], "integral_s": z["integral_s"]}) for z in ZONES]
    for y in (49, 47, 52):
        first, second = (part.step(y, 50) for part in parts)
        assert blended.step(y, 50, load=load) == pytest.approx(first + fraction * (second - first))


def test_zone_change_is_bumpless():
    harness = make_steady_harness({"schedule": "load", "blend": 10, "zones": ZONES})
    demand = harness.step(45, 50)
    assert harness.step(45, 50, load=80, dt=0) == pytest.approx(demand)


@pytest.mark.parametrize(
    ("settings", "key", "message"),
    [
        ({"gain": -1}, ("gain",), "greater than 0"),
        ({"gain": 1, "kind": "pdi"}, (), '"pid", "scheduled" or "fuzzy"'),
        ({"gain": 1, "kind": []}, (), '"pid", "scheduled" or "fuzzy"'),
        ({"gain": 1, "gian": 2}, ("gian",), "Extra"),
        (3, (), "write a table"),
        ({"blend": 1, "zones": ZONES[::-1]}, ("zones",), "but the last"),
        ({"blend": 1, "zones": [ZONES[0], *ZONES]}, ("zones",), "rising"),
        ({"blend": 1, "zones": [ZONES[0], {"gain": 1}]}, ("zones",), "every zone or in none"),
        (
            {"gain": 1, "feedforward": {"signal": "load", "gain": 1, "lead_s": 5}},
            ("feedforward", "lag_s"),
            "twentieth",
        ),
    ],
)
def test_invalid_setting_is_reported_once_under_its_key(settings, key, message):
    with pytest.raises(ValidationError) as error_info:
        make_unit(settings)
    (error,) = error_info.value.errors()
    assert error["loc"] == ("loops", "main", "controller", *key)
    assert message in error["msg"]


def test_shipped_tuning_meets_benchmark_and_limits_output_movement():
    shipped = load_config(CONFIG / "coupled_tanks.toml").units["tanks"].loops["level"].controller
    iae, overshoot, move = score_step_run(record_scenario("steps", controller=shipped))
    assert iae <= 3080
    assert overshoot <= 0.4
    assert move <= 0.1
    pump = record_scenario("faults", controller=shipped).recording.select(["pump"])[:, 0]
    assert np.abs(np.diff(pump)).mean() <= 0.1
