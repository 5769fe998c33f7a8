from dataclasses import replace

import numpy as np
import pytest

from edge_diag.errors import UserError
from edge_diag.settings.controllers import Gains, Pid
from edge_diag.tuning.gain_design import DesignLimits, compute_margins
from edge_diag.tuning.identification import ProcessModel
from edge_diag.tuning.proposal import TuningOptions, propose_tuning
from edge_diag.tuning.windows import LoopColumns, prepare_loop_data
from edge_diag_sim.tanks.recording import record_scenario
from tests.support.control import (
    PUMP_LIMIT_IAE,
    ControllerHarness,
    score_step_run,
    simulate_linear_plant,
)

COLUMNS = LoopColumns("y", "u", "setpoint")
PLANTS = {"dead time": (2 / 60, 1 / 60, 40), "integrating": (-0.01, 0.0, 8), "fast": (0.2, 0.1, 2)}


def get_step_level(row):
    return [0, 1, 0, -1][row // 300 % 4]


def drive_manually(row, _):
    return 50 + 10 * get_step_level(row), 50


def make_closed_loop_drive(controller, slope, setpoint):
    harness = ControllerHarness(controller, "reverse" if slope > 0 else "direct")

    def drive(row, y):
        harness.step(y, setpoint(row))
        return harness.applied, setpoint(row)

    return drive


def tune_recording(recording, columns=COLUMNS, **options):
    return propose_tuning(prepare_loop_data([recording], columns), TuningOptions(**options))


@pytest.mark.slow
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("plant", PLANTS)
def test_tuning_identifies_plant_and_predicts_response(plant, closed):
    slope, decay, dead_rows = PLANTS[plant]
    sluggish = {"gain": 0.25 if decay else 1.5, "integral_s": 80 if decay else 300}
    drive = (
        make_closed_loop_drive(sluggish, slope, lambda row: 50 + 5 * get_step_level(row))
        if closed
        else drive_manually
    )
    proposal = tune_recording(
        simulate_linear_plant(*PLANTS[plant], drive, noise=0.05), output_range=(0, 100)
    )
    (zone,) = proposal.zones
    process = zone.fit.process
    assert (process.rate_gain, process.decay) == pytest.approx((slope, decay), rel=0.1, abs=1e-4)
    assert process.dead_time_s + process.lag_s == pytest.approx(dead_rows, abs=1.5)
    assert proposal.action == ("reverse" if slope > 0 else "direct")
    assert zone.margins.gain > 2.5
    assert zone.margins.phase_deg > 35

    step = zone.response.step
    drive = make_closed_loop_drive(proposal.controller, slope, lambda row: 50 + step * (row > 0))
    y = simulate_linear_plant(*PLANTS[plant], drive, noise=0, row_count=1500).values[1:, 0] - 50
    predicted = zone.response.measurement
    np.testing.assert_allclose(y[: len(predicted)], predicted, atol=0.08 * abs(step))
    assert y[-1] == pytest.approx(step, rel=0.01)


def test_gain_margin_matches_stability_limit():
    gains = Gains(gain=0.4, integral_s=60)
    actual = compute_margins(
        ProcessModel(2 / 60, 1 / 60, 0, 40), gains, 0, DesignLimits(1, 2, 0, 1, 1, 1)
    )
    for factor, grows in ((0.95, False), (1.05, True)):
        controller = {"gain": 0.4 * actual.gain * factor, "integral_s": 60}
        drive = make_closed_loop_drive(controller, 1, lambda row: 50 + 0.1 * (row > 0))
        y = simulate_linear_plant(2 / 60, 1 / 60, 40, drive, noise=0).values[:, 0]
        assert (np.ptp(y[2500:]) > np.ptp(y[500:1000])) == grows


@pytest.mark.parametrize("defect", ["spikes", "dropouts"])
def test_identification_tolerates_spikes_and_dropouts(defect):
    recording = simulate_linear_plant(*PLANTS["dead time"], drive_manually, noise=0.05)
    rows = np.arange(len(recording))
    if defect == "spikes":
        recording.values[rows % 400 // 2 == 40, 0] = 3276.7
    else:
        recording.values[rows % 30 // 8 == 1, 0] = np.nan
    process = tune_recording(recording, output_range=(0, 100)).zones[0].fit.process
    actual = process.rate_gain, process.decay, process.dead_time_s + process.lag_s
    assert actual == pytest.approx(PLANTS["dead time"], rel=0.03)


def test_steps_inside_gaps_are_reported():
    recording = simulate_linear_plant(*PLANTS["dead time"], drive_manually)
    recording.values[np.arange(len(recording)) % 300 >= 200] = np.nan
    with pytest.raises(UserError, match=r"only during gaps.*--hold"):
        tune_recording(recording)


def test_identification_needs_only_one_step():
    recording = simulate_linear_plant(
        *PLANTS["dead time"], lambda row, _: (50 + 10 * (row > 60), 50), row_count=500
    )
    assert tune_recording(recording).zones[0].fit.process.dead_time_s == pytest.approx(40, abs=2)


def test_identification_tolerates_missing_cells_gaps_and_jitter():
    clean = simulate_linear_plant(*PLANTS["dead time"], drive_manually)
    rng = np.random.default_rng(0)
    values = np.where(rng.random(clean.values.shape) < 0.01, np.nan, clean.values)
    degraded = replace(clean, values=values, time_s=clean.time_s + rng.normal(0, 0.02, len(clean)))
    process = tune_recording(degraded.select_rows(np.r_[0:1000, 1400:3000])).zones[0].fit.process
    assert (process.rate_gain / process.decay, process.dead_time_s) == pytest.approx(
        (2, 40), rel=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_tuning_rejects_uninformative_data(seed):
    def simulate_regulation():
        drive = make_closed_loop_drive({"gain": 1, "integral_s": 60}, 1, lambda _: 50)
        return simulate_linear_plant(2 / 60, 1 / 60, 5 * (seed % 2), drive, drift=0.003, seed=seed)

    for recording, columns, message in [
        (
            simulate_linear_plant(0.1, 0.1, 0, lambda *_: (50, 50), seed=seed),
            COLUMNS,
            "never moves",
        ),
        (
            simulate_linear_plant(0, 0.001, 0, drive_manually, drift=0.001, seed=seed),
            COLUMNS,
            "explains only",
        ),
        (simulate_regulation(), COLUMNS, "set point never changes"),
        (simulate_regulation(), LoopColumns("y", "u"), "explains only"),
        (simulate_linear_plant(0.1, 0.1, 0, drive_manually, row_count=10), COLUMNS, "good rows"),
    ]:
        with pytest.raises(UserError, match=f"(?s)cannot support a model.*{message}"):
            tune_recording(recording, columns)


def test_tuning_rejects_wrong_action():
    with pytest.raises(UserError, match='calls for action = "direct"'):
        tune_recording(
            simulate_linear_plant(*PLANTS["integrating"], drive_manually), action="reverse"
        )


@pytest.mark.parametrize("boundaries", [(), (8.0, 17.5, 27.0)])
@pytest.mark.parametrize("initial_controller", [None, Pid(gain=1.5, integral_s=120)])
@pytest.mark.slow
def test_tuned_tanks_approach_pump_limited_iae(initial_controller, boundaries):
    recording = record_scenario("steps", seed=7, controller=initial_controller).recording
    proposal = tune_recording(
        recording, LoopColumns("level2", "pump", "setpoint"), boundaries=boundaries
    )
    iae, _, move = score_step_run(record_scenario("steps", seed=8, controller=proposal.controller))
    assert iae <= 1.15 * PUMP_LIMIT_IAE
    assert move <= 0.1
    assert ["above 27" in note for note in proposal.notes] == [True] * bool(boundaries)
