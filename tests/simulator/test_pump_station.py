from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from edge_diag.service.config_loader import load_validated_config
from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.pump_station.station import WIRING, PumpStations
from edge_diag_sim.soft_plc import ManualClock, SoftPlc
from tests.support.ports import allocate_port

pytestmark = pytest.mark.slow

DAYS = 7
ROWS_PER_DAY = 1440


def record_signals(fault=None, **options):
    """Return a week's values by signal name. `fault` develops fully during day 1."""
    recording = PumpStations(growth_days=1, **options).record(DAYS, fault, 1)
    return dict(zip(recording.names, recording.values.T, strict=True))


def select_pumps(signals, quantity):
    return np.array([signals[f"p{number}_{quantity}"] for number in (1, 2, 3)])


def compute_late_mean(signals, name, running_signal=None):
    """Return the mean of a signal from day 3 on, optionally only while a pump runs."""
    is_selected = np.arange(DAYS * ROWS_PER_DAY) >= 3 * ROWS_PER_DAY
    if running_signal:
        is_selected &= signals[running_signal] == 1
    return signals[name][is_selected].mean()


@pytest.fixture(scope="module")
def healthy():
    return record_signals()


def test_pump_flows_add_up_to_total_flow(healthy):
    imbalance = select_pumps(healthy, "flow").sum(axis=0) / healthy["total_flow"] - 1
    assert abs(imbalance.mean()) < 1e-3 and imbalance.std() < 0.015


def test_loops_hold_their_setpoints(healthy):
    assert np.median(abs(healthy["header_pressure"] - healthy["header_setpoint"])) < 0.02
    assert np.median(abs(healthy["branch_flow"] - healthy["branch_setpoint"])) < 0.2


def test_duty_rotates_daily_with_one_pump_on_standby(healthy):
    running = select_pumps(healthy, "running")
    assert set(running.sum(axis=0)) == {1, 2}
    standby_at_noon = running[:, ROWS_PER_DAY // 2 :: ROWS_PER_DAY].argmin(axis=0)
    assert (np.diff(standby_at_noon[:5]) % 3 == 1).all()


def test_demand_is_lower_at_night_and_on_weekend_mornings(healthy):
    demand = (healthy["total_flow"] - healthy["branch_flow"]).reshape(DAYS, 24, 60).mean(axis=2)
    assert demand[:, 2].max() < 0.6 * demand[:, 19].min()
    assert demand[5:, 7].max() < demand[:5, 7].min()


def test_bearing_cools_gradually_after_stop(healthy):
    temperature = healthy["p2_bearing_temp"]
    stop_row = np.flatnonzero(np.diff(healthy["p2_running"]) < 0)[0]
    assert temperature[stop_row] - temperature[stop_row + 2] < 2
    assert temperature[stop_row] - temperature[stop_row + 120] > 12


def test_season_and_offset_shift_temperatures(healthy):
    summer = record_signals(start=datetime(2026, 7, 20, tzinfo=UTC))
    assert summer["ambient_temp"].mean() > healthy["ambient_temp"].mean() + 8
    warmer = record_signals(ambient_offset_k=5)
    for name in ("ambient_temp", "p1_bearing_temp"):
        assert (warmer[name] - healthy[name]).mean() == pytest.approx(5, abs=0.3)


def test_bearing_wear_affects_only_its_pump_and_only_after_onset(healthy):
    worn = record_signals("bearing_wear")
    for name in healthy:
        assert np.array_equal(worn[name][:ROWS_PER_DAY], healthy[name][:ROWS_PER_DAY])
    assert np.array_equal(worn["p1_vibration"], healthy["p1_vibration"])
    for name, min_increase in (("p2_vibration", 3), ("p2_bearing_temp", 8)):
        means = [compute_late_mean(run, name, "p2_running") for run in (healthy, worn)]
        assert means[1] > means[0] + min_increase


def test_clogged_strainer_raises_pressure_drop_and_speed(healthy):
    clogged = record_signals("strainer_clog")
    for name, min_ratio in (("p1_strainer_dp", 5), ("p1_speed", 1.02)):
        means = [compute_late_mean(run, name, "p1_running") for run in (healthy, clogged)]
        assert means[1] > min_ratio * means[0]


def test_sticking_valve_makes_flow_loop_oscillate(healthy):
    afternoon = slice(3 * ROWS_PER_DAY + 600, 3 * ROWS_PER_DAY + 1200)
    commands = record_signals("valve_stiction")["valve_command"][afternoon]
    assert commands.std() > 10 * healthy["valve_command"][afternoon].std()
    assert np.count_nonzero(np.diff(commands > commands.mean())) > 10


def test_pressure_loop_hides_transmitter_drift(healthy):
    drifted = record_signals("sensor_drift")
    pressures = [compute_late_mean(run, "header_pressure") for run in (healthy, drifted)]
    flows = [compute_late_mean(run, "total_flow") for run in (healthy, drifted)]
    assert pressures[1] == pytest.approx(pressures[0], abs=0.01) and flows[1] < 0.95 * flows[0]


def test_soft_plc_grows_and_repairs_fault():
    clock, stations = ManualClock(), PumpStations(growth_days=0.05)
    with SoftPlc("s7", allocate_port(), stations, speed=3600, clock=clock) as plc:
        for is_worn, state_code, (low, high) in ((True, 1, (4, 7)), (False, 0, (1, 2))):
            plc.set("bearing_wear", is_worn)
            clock.advance(1.4)
            assert plc.get("state") == state_code
            assert low < plc.get("p2_vibration") < high


def test_shipped_config_matches_wiring():
    config = load_validated_config(Path(__file__).parents[2] / "config" / "pump_station.toml")
    address_map = get_unit_addresses("s7", exchange=True, wiring=WIRING)
    assert {
        name: (signal.address, signal.unit, signal.range)
        for name, signal in config.units["station"].signals.items()
    } == {
        sensor.name: (address_map.signals[sensor.name], sensor.unit, (sensor.low, sensor.high))
        for sensor in WIRING.sensors
    }
