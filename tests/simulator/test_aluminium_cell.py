import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_diag.settings.loader import load_config
from edge_diag_sim.aluminium_cell import WIRING, AluminiumCells
from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.soft_plc import ManualClock, SoftPlc
from tests.support.hmms import ANODE_MODEL
from tests.support.ports import allocate_port


def test_phases_move_voltage_and_alumina_as_intended():
    recording = AluminiumCells(seed=1).record(48)
    state = np.array(recording.states)[recording.labels]
    assert_array_equal(recording.values[:, 0] > 8, state != "normal")
    changes, is_same_state = np.diff(recording.values, axis=0), state[1:] == state[:-1]
    mean = {
        name: changes[is_same_state & (state[1:] == name)].mean(axis=0) for name in recording.states
    }
    assert mean["BP"][0] < -0.2 and mean["SP"][0] > 0.2 and mean["RA"][1] > 0.015


def test_cells_are_independent_of_step_size():
    single_step, many_steps = (
        AluminiumCells(5, effects_a_day=500),
        AluminiumCells(5, effects_a_day=500),
    )
    single_step.advance(100)
    for _ in range(400):
        many_steps.advance(0.25)
    assert_array_equal(single_step.measure(), many_steps.measure())


def test_blocked_feeder_affects_only_its_cell():
    clock, cells = ManualClock(), AluminiumCells(300, effects_a_day=0)
    with SoftPlc("s7", allocate_port(), cells, clock=clock) as plc:
        plc.set("feeder_blocked", True, unit=299)
        affected_cells = set()
        for _ in range(300):
            clock.advance(10)
            if plc.get("voltage", unit=299) > 8:
                affected_cells |= set(np.flatnonzero(cells.state_codes()))
    assert affected_cells == {299}


@pytest.mark.parametrize(("name", "exchange"), [("anode_effect", False), ("potline", True)])
def test_shipped_configs_match_soft_plc_addresses(name, exchange):
    config = load_config(ANODE_MODEL.with_name(f"{name}.toml"))
    address_map, unit = (
        get_unit_addresses("s7", exchange=exchange, wiring=WIRING),
        config.units["cell"],
    )
    assert {key: signal.address for key, signal in unit.signals.items()} == address_map.signals
    assert [signal.range for signal in unit.signals.values()] == [
        (sensor.low, sensor.high) for sensor in WIRING.sensors
    ]
    assert config.plcs["main"].heartbeat.from_plc == address_map.heartbeat["from_plc"]
    assert unit.stride == address_map.stride * exchange
