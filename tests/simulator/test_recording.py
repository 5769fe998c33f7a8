import tomllib
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest

from edge_diag.control.interface import DEMAND, MEASUREMENT, SETPOINT
from edge_diag.settings.controllers import Pid
from edge_diag.settings.units import Loop
from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.tanks import scenarios
from edge_diag_sim.tanks.loop import build_rig_unit
from edge_diag_sim.tanks.recording import record_scenario
from edge_diag_sim.tanks.rig import WIRING, CoupledTanks

pytestmark = pytest.mark.slow

CONFIGS = Path(__file__).parents[2] / "config"


class BangBangController:
    """A stateless controller, so that each row's output follows from that row alone."""

    def run(self, io, values):
        io[0, 0, DEMAND] = 99 if io[0, 0, MEASUREMENT] < io[0, 0, SETPOINT] else -99


def list_episode_states(recording):
    return [recording.states[code] for code, _ in groupby(recording.labels.tolist())]


@pytest.mark.parametrize(("hours", "cycle_count"), [(12, 9), (1, 2), (0.1, 1), (0.01, 1)])
def test_faults_scenario_contains_every_fault_at_any_length(hours, cycle_count):
    recording = record_scenario("faults", hours, seed=3).recording
    assert len(recording) == round(hours * 3600)
    states = list_episode_states(recording)
    assert set(states[::2]) == {"normal"}
    assert sorted(states[1::2]) == sorted(WIRING.states[1:5] * cycle_count)


def test_schedule_covers_size_and_setpoint_ranges():
    schedule = scenarios.schedule_faults(12 * 3600, 12, np.random.default_rng(0))
    columns = [schedule[:, scenarios.SETPOINT], *schedule[:, scenarios.FIRST_SIZE :].T]
    ranges = [(2, 26), (0.04, 0.2), (0.04, 0.2), (0.15, 0.5), (0.15, 0.5)]
    for column, (low, high) in zip(columns, ranges, strict=True):
        fractions = (column[column > 0] - low) / (high - low)
        assert 0 <= fractions.min() < 0.2
        assert 0.8 < fractions.max() <= 1


def test_recording_is_determined_by_seed():
    first, repeated, other = (record_scenario("faults", 0.5, seed).recording for seed in (1, 1, 2))
    assert np.array_equal(first.values, repeated.values)
    assert np.array_equal(first.labels, repeated.labels)
    assert not np.array_equal(first.values, other.values)


def test_pump_column_is_computed_from_same_row():
    _, level2, pump, setpoint = record_scenario(
        "steps", 1, controller=BangBangController()
    ).recording.values.T
    assert np.array_equal(pump, np.where(level2 < setpoint, 10, 0))


def test_rig_reproduces_recording_from_pump_and_labels():
    run = record_scenario("faults", 0.5, leak_size=0.15, blockage_size=0.35)
    rig = CoupledTanks()
    for row, (values, label) in enumerate(
        zip(run.recording.values, run.recording.labels, strict=True)
    ):
        assert np.abs(rig.levels[0] - run.true_levels[row]).max() < 1e-3
        switches = np.arange(1, 6) == label
        rig.actuators[:], rig.valves[:], rig.faults[:] = values[2], switches[:2], switches[2:]
        rig.advance(1)
    noise = run.recording.values[:, :2] - run.true_levels
    assert noise.std() == pytest.approx(rig.noise_cm, rel=0.05)


def test_bang_bang_control_reaches_benchmark_lower_bound():
    run = record_scenario("steps", controller=BangBangController())
    setpoint = run.recording.values[:, 3]
    assert run.true_levels[0, 1] == 5
    assert setpoint[::1500].tolist() == [6, 10, 11, 17, 18, 22, 21, 14, 13, 7, 6]
    error_integral = 0
    for errors in (run.true_levels[:, 1] - setpoint).reshape(11, 1500):
        crossing_index = np.argmax(np.sign(errors) != np.sign(errors[0]))
        error_integral += np.abs(errors[:crossing_index]).sum()
    assert error_integral == pytest.approx(2825, rel=0.02)


def test_shipped_tuning_settles_and_can_be_overridden():
    def compute_final_errors(**options):
        run = record_scenario("steps", **options)
        return np.abs(run.true_levels[:, 1] - run.recording.values[:, 3])[1499::1500]

    assert compute_final_errors().max() < 0.1
    assert compute_final_errors(controller=Pid(gain=0.1)).max() > 3


def test_stops_scenario_drains_and_refills_without_faults():
    run = record_scenario("stops", 4)
    assert list_episode_states(run.recording) == ["normal"]
    is_empty = run.true_levels.max(axis=1) < 0.05
    assert is_empty.sum() > 300
    assert run.true_levels[np.argmax(is_empty) :, 1].max() > 12


@pytest.mark.parametrize(
    ("name", "exchange"), [("coupled_tanks", False), ("coupled_tanks_db", True)]
)
def test_shipped_configs_match_simulated_rig(name, exchange):
    config = tomllib.loads((CONFIGS / f"{name}.toml").read_text())
    unit, address_map = config["units"]["tanks"], get_unit_addresses("s7", exchange=exchange)
    assert {
        key: signal["address"] for key, signal in unit["signals"].items()
    } == address_map.signals
    assert config["plcs"]["main"]["heartbeat"] == {**address_map.heartbeat, "timeout_s": 3}
    for channel in WIRING.sensors + WIRING.actuators:
        assert unit["signals"][channel.name]["range"] == [channel.low, channel.high]
    assert Loop.model_validate(unit["loops"]["level"]) == build_rig_unit().loops["level"]
