"""The coupled-tanks demo: level control, and faults that were labelled in the training data."""

from edge_diag.recordings.recording import Recording
from edge_diag_sim.demo.definition import DemoPlant
from edge_diag_sim.demo.tour import TourStep
from edge_diag_sim.tanks.loop import SHIPPED_LOOP
from edge_diag_sim.tanks.recording import record_scenario
from edge_diag_sim.tanks.rig import WIRING

TRAINING_HOURS = {"faults": 24.0, "stops": 6.0}

TOUR = (
    TourStep(160, "The loop holds tank 2 at 12 cm", setpoint=12.0),
    TourStep(240, "The leak valve of tank 1 opens", "leak1"),
    TourStep(160, "The leak valve closes"),
    TourStep(300, "The set point rises to 15 cm, which is no fault", setpoint=15.0),
    TourStep(240, "The leak valve of tank 2 opens", "leak2"),
    TourStep(160, "The leak valve closes"),
    TourStep(240, "The pipe between the tanks is partly blocked", "block_pipe"),
    TourStep(160, "The pipe is cleared"),
    TourStep(300, "The set point falls to 10 cm, which is no fault", setpoint=10.0),
    TourStep(240, "The outlet is partly blocked", "block_outlet"),
    TourStep(160, "The outlet is cleared"),
    TourStep(300, "A sensor drifts: a fault that was not in the training data", "drift_level1"),
    TourStep(200, "The sensor is repaired"),
)


def _record_training_data() -> list[Recording]:
    # The soft PLC uses seed 0, so the model is never trained on the demo's own noise.
    return [
        record_scenario(scenario, hours, seed).recording
        for seed, (scenario, hours) in enumerate(TRAINING_HOURS.items(), start=1)
    ]


COUPLED_TANKS = DemoPlant(
    title="Coupled tanks",
    unit_name="tanks",
    wiring=WIRING,
    simulate_arguments=("coupled-tanks",),
    default_directory="demo",
    default_speed=20.0,
    scan_s=1.0,
    switches={
        "leak1": "leak1",
        "leak2": "leak2",
        "block_pipe": "pipe_blocked",
        "block_outlet": "outlet_blocked",
        "drift_level1": "sensor_drift",
    },
    signal_overrides={
        "level1": {"description": "Level of tank 1"},
        "level2": {"description": "Level of tank 2"},
        "pump": {"description": "Pump voltage", "output": "loop", "safe": 0},
        "leak1": {"description": "Open the leak valve of tank 1"},
        "leak2": {"description": "Open the leak valve of tank 2"},
        "block_pipe": {"description": "Block the pipe between the tanks"},
        "block_outlet": {"description": "Block the outlet"},
        "drift_level1": {
            "description": "Make the sensor of tank 1 drift, which the first model has never seen"
        },
    },
    unit_overrides={
        "loops": {"level": SHIPPED_LOOP},
        "interlocks": {"tank1_full": {"when": "level1 > 55", "output": "pump"}},
        "alarms": {"tank2_high": {"when": "level2 > 35", "message": "Tank 2 is nearly full"}},
    },
    record_training_data=_record_training_data,
    tour=TOUR,
    displayed_channels=WIRING.sensors + WIRING.actuators,
    setpoint_tag="Control.level.Setpoint",
)
