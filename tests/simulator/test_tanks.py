import numpy as np
import pytest
from scipy.integrate import solve_ivp

from edge_diag_sim.plant import AnalogConverter
from edge_diag_sim.tanks.rig import WIRING, CoupledTanks


def simulate_steady_levels(volts, *, valves=(0, 0), faults=(0, 0, 0), **options):
    rig = CoupledTanks(**options)
    rig.actuators[:], rig.valves[:], rig.faults[:] = volts, valves, faults
    rig.advance(20_000)
    return rig.levels[0]


@pytest.mark.parametrize(
    ("volts", "valves", "level2"),
    [(6.636, (0, 0), 12), (10, (0, 0), 27.25), (10, (0, 1), 3.54), (10, (1, 0), 2.95)],
)
def test_steady_state_level_matches_reference(volts, valves, level2):
    assert simulate_steady_levels(volts, valves=valves, leak_size=1)[1] == pytest.approx(
        level2, abs=0.006
    )


def test_steady_state_levels_have_constant_ratio():
    level1, level2 = simulate_steady_levels(8)
    assert level1 / level2 == pytest.approx(1.3176, abs=1e-4)


def test_transient_matches_scipy_with_all_faults():
    def compute_rates(_, levels):
        h1, h2 = levels
        velocity1, velocity2, pipe_velocity = np.sqrt(2 * 981 * np.array([h1, h2, h1 - h2]))
        width = 10.5 if h2 < 8 else np.interp(h2, [8, 17.5, 27], [21.5, 41.5, 21.5])
        pipe = 0.8 * 0.307 * pipe_velocity
        outflow = (0.2 * 0.173 + 0.04 * 0.307) * velocity2
        return (40 - pipe - 0.04 * 0.307 * velocity1) / 110.25, (pipe - outflow) / (10.5 * width)

    rig = CoupledTanks(start_cm=3, leak_size=0.04)
    rig.sizes[0, 2:] = 0.2, 0.8
    rig.actuators[:], rig.valves[:], rig.faults[:] = 10, True, (1, 1, 0)
    times = np.arange(1, 7) * 60
    expected = solve_ivp(
        compute_rates, (0, 360), rig.levels[0].copy(), t_eval=times, max_step=0.2
    ).y.T
    for levels in expected:
        rig.advance(60)
        assert rig.levels[0] == pytest.approx(levels, abs=0.02)
    assert expected[-1, 1] > 27  # through every section of tank 2


def test_levels_stay_between_empty_and_full():
    assert simulate_steady_levels(10, faults=(1, 0, 0), blockage_size=1) == pytest.approx(
        [60, 0], abs=1e-3
    )
    assert simulate_steady_levels(10, faults=(0, 1, 0), blockage_size=1)[1] == 40
    assert simulate_steady_levels(0, valves=(1, 1), leak_size=1) == pytest.approx([0, 0], abs=1e-3)


def test_levels_are_independent_of_step_size():
    coarse, fine = CoupledTanks(), CoupledTanks()
    coarse.valves[:] = fine.valves[:] = True
    coarse.advance(20)
    for _ in range(2000):
        fine.advance(0.01)
    assert coarse.levels == pytest.approx(fine.levels, abs=1e-3)


def test_noise_is_seeded_and_has_documented_deviation():
    rig = CoupledTanks(5000, seed=1)
    readings = rig.measure()
    assert (readings - rig.levels).std(axis=0) == pytest.approx([0.05, 0.05], rel=0.05)
    assert np.array_equal(readings, CoupledTanks(5000, seed=1).measure())
    assert not np.array_equal(readings, CoupledTanks(5000, seed=2).measure())


def test_sensor_drift_ramps_up_and_down():
    rig = CoupledTanks(noise_cm=0)
    for is_drifting, seconds, expected_ratio in [
        (True, 15, 0.75),
        (True, 100, 0.5),
        (False, 30, 1),
    ]:
        rig.faults[0, 2] = is_drifting
        rig.advance(seconds)
        assert (rig.measure() / rig.levels)[0] == pytest.approx([expected_ratio, 1])
        assert WIRING.states[rig.state_codes()[0]] == ("sensor_drift" if is_drifting else "normal")


def test_converter_quantises_and_reports_overflow():
    levels = np.array([[0, 40], [30, -0.05], [71, -8.0]])
    assert AnalogConverter(WIRING.sensors).to_raw(levels).tolist() == [
        [0, 27648],
        [13824, -35],
        [32767, -32768],
    ]
