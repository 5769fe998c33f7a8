"""The rig's level loop, identical to that of config/coupled_tanks.toml."""

from typing import Any

from edge_diag.settings.units import Unit
from edge_diag_sim.plant import FULL_SCALE
from edge_diag_sim.tanks.rig import START_CM, WIRING
from edge_diag_sim.tanks.scenarios import WORKING_RANGE_CM

SHIPPED_LOOP: dict[str, Any] = {
    "measurement": "level2",
    "output": "pump",
    "setpoint": START_CM,
    "setpoint_range": WORKING_RANGE_CM,
    "setpoint_name": "setpoint",
    "controller": {
        "kind": "scheduled",
        "blend": 2.0,
        "zones": [
            {"up_to": 8.0, "gain": 6.0, "integral_s": 60, "derivative_s": 8},
            {"up_to": 17.5, "gain": 9.5, "integral_s": 110, "derivative_s": 12},
            {"up_to": 27.0, "gain": 8.5, "integral_s": 130, "derivative_s": 17},
            {"gain": 6.0, "integral_s": 130, "derivative_s": 17},
        ],
        "filter_s": 7.0,
        "derivative_filter": 1.5,
    },
}


def build_rig_unit() -> Unit:
    """Return the rig's settings, whose values are level1, level2, pump and setpoint."""
    signals = {
        channel.name: {
            "address": channel.name,
            "range": (channel.low, channel.high),
            "raw": (0, FULL_SCALE),
        }
        for channel in WIRING.sensors + WIRING.actuators
    }
    return Unit.model_validate({"signals": signals, "loops": {"level": SHIPPED_LOOP}})
