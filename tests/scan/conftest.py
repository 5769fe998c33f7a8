import pytest

from tests.support.engine_harness import MEASUREMENT_FROZEN_KEY, EngineHarness, load_tank_plant

PI = {"kind": "pid", "gain": 1.5, "integral_s": 120}


@pytest.fixture
def make_harness(tmp_path):
    """Return a factory for the shipped tanks with a PI controller, after three steady scans."""

    def build_harness(changes=None, *, control=True, take=True):
        defaults = {
            "service.control": control,
            "units.tanks.loops.level.controller": dict(PI),
            MEASUREMENT_FROZEN_KEY: None,
        }
        harness = EngineHarness(load_tank_plant(tmp_path, defaults | (changes or {})))
        for unit in harness.layout.templates[0].units:
            harness.set(f"{unit}.level1", 15.8)
            harness.set(f"{unit}.level2", 12.0)
        harness.run(3)
        if control and take:
            for unit in harness.layout.templates[0].units:
                assert harness.send("control", unit).refusal is None
        return harness

    return build_harness


@pytest.fixture
def make_running_harness(make_harness):
    """Return a factory for a harness that has control, in auto, with the pump at 6 V."""

    def build_running_harness(changes=None):
        harness = make_harness(changes)
        harness.send("mode", "tanks", "level", 0)
        harness.send("output", "tanks", "level", 6.0)
        harness.run(10)
        harness.send("mode", "tanks", "level", 1)
        assert harness.get_written_value("tanks.pump") == pytest.approx(6.0, abs=0.01)
        return harness

    return build_running_harness
