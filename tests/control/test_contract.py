"""The contract that every kind of controller must satisfy."""

import numpy as np
import pytest

from edge_diag.control import interface as field
from edge_diag.control.factory import make_controller
from tests.support.control import ControllerHarness, make_fcl, make_unit


def make_two_rule_fcl(low, high):
    return make_fcl(
        {"error": "TERM neg := (-10, 1) (10, 0); TERM pos := (-10, 0) (10, 1);"},
        {"u": f"TERM less := {low}; TERM more := {high};"},
        "IF error IS neg THEN u IS less IF error IS pos THEN u IS more",
    )


RULES = {"absolute": make_two_rule_fcl(-50, 150), "incremental": make_two_rule_fcl(-0.5, 0.5)}
ZONES = [
    {"up_to": 52, "gain": 2, "integral_s": 20, "derivative_s": 1},
    {"gain": 3, "integral_s": 25},
]
KINDS = {
    "pid": {"gain": 2, "integral_s": 20, "derivative_s": 1, "filter_s": 1, "setpoint_weight": 0.7},
    "p-only": {"gain": 10, "bias": 50},
    "scheduled": {"kind": "scheduled", "blend": 4, "zones": ZONES},
    "absolute": {"kind": "fuzzy", "rules": "absolute", "filter_s": 0.2},
    "incremental": {"kind": "fuzzy", "rules": "incremental", "output": "incremental"},
}


@pytest.fixture(params=KINDS)
def settings(request):
    return KINDS[request.param]


@pytest.mark.parametrize(("action", "sign"), [("reverse", 1), ("direct", -1)])
@pytest.mark.parametrize("dt", [0.25, 1.0])
def test_controller_reaches_set_point(settings, action, sign, dt):
    harness, y = ControllerHarness(settings, action, RULES), 50.0
    for _ in range(int(500 / dt)):
        harness.step(y, 55, dt=dt)
        y += dt / 20 * (sign * (harness.applied - 50) - (y - 50))
    integrates = "bias" not in settings and settings.get("rules") != "absolute"
    assert y == pytest.approx(55 if integrates else 50 + 5 * 10 / 11, abs=0.01)


def test_transfer_from_manual_is_bumpless(settings):
    harness = ControllerHarness(settings, rules=RULES)
    for y in (50, 48, 47):
        harness.step(y, 55)
    harness.applied = 23.0
    assert [harness.step(y, y, active=False) for y in (46, 45)] == pytest.approx([23, 23])
    assert harness.step(45, 47) == pytest.approx(23)
    assert harness.step(45, 47) == pytest.approx(23, abs=2)


def test_controller_starts_from_applied_output(settings):
    assert ControllerHarness(settings, rules=RULES, applied=71.0).step(
        10, 60, dt=0
    ) == pytest.approx(71)


def test_controller_recovers_from_bad_measurement(settings):
    harness = ControllerHarness(settings, rules=RULES)
    harness.step(50, 50)
    assert harness.step(np.nan, 50, active=False) == 50
    assert np.isnan(harness.step(np.nan, 50))
    assert harness.step(53, 50) == pytest.approx(50)
    assert 48 < harness.step(53, 50) < 50


def test_output_leaves_limit_when_error_changes_sign(settings):
    harness = ControllerHarness(settings, rules=RULES)
    for _ in range(3000):
        harness.step(40, 50, high=70)
    assert harness.applied == 70
    harness.step(51, 50, high=70)
    assert harness.step(51, 50, high=70) < 70


@pytest.mark.parametrize("window", [2, 1000])
def test_controller_does_not_wind_up_in_shadow_mode(settings, window):
    harness, demands = ControllerHarness(settings, rules=RULES), []
    for _ in range(3000):
        harness.applied = 50.0  # the PLC's own logic
        demands.append(harness.step(49, 50, low=50 - window, high=50 + window))
    assert 50 < demands[-1] <= 60.001
    assert demands[-1] == pytest.approx(demands[1500], abs=0.5)  # the rounding allowed


def test_increments_below_plc_resolution_accumulate(settings):
    harness = ControllerHarness(settings, rules=RULES)
    for _ in range(1000):
        harness.applied = float(round(harness.applied))
        harness.step(49.9, 50)
    assert harness.applied > 50.9


def test_demand_is_independent_of_batching_and_checkpoints(settings):
    rng = np.random.default_rng(0)
    io = rng.uniform(45, 55, (60, 3, field.FIELD_COUNT))
    io[..., field.DT] = rng.choice([0, 0.5, 1, 30], (60, 3))
    io[..., field.LOW], io[..., field.ACTIVE] = 30, rng.random((60, 3)) > 0.1
    values, batch_io, unit = np.zeros((60, 3, 4)), io.copy(), make_unit(settings)
    make_controller(unit.loops["main"], unit, 3, RULES).run(batch_io, values)
    assert np.isfinite(batch_io).all()
    saved = {}
    for t in range(60):
        single_unit_controller = make_controller(unit.loops["main"], unit, 1, RULES)
        for name, array in saved.items():
            single_unit_controller.state[name][...] = array
        row = io[t : t + 1, 1:2].copy()
        single_unit_controller.run(row, values[:1, :1])
        saved = single_unit_controller.state
        assert row[0, 0, field.DEMAND] == batch_io[t, 1, field.DEMAND]
