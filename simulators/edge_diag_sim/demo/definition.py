"""The description of a plant that the demo can run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from edge_diag.recordings.recording import Recording
from edge_diag_sim.demo.tour import TourStep
from edge_diag_sim.plant import AnalogChannel, Wiring
from edge_diag_sim.service_config import ConfigTable


@dataclass(frozen=True, kw_only=True)
class DemoPlant:
    title: str
    unit_name: str
    wiring: Wiring
    simulate_arguments: tuple[str, ...]
    """The subcommand of `edge-diag simulate` that serves the plant, and its own options."""
    default_directory: str
    default_speed: float
    scan_s: float
    switches: Mapping[str, str]
    """For each command signal that injects a fault, its valve or panel switch in `wiring`."""
    signal_overrides: Mapping[str, ConfigTable]
    """Keys that are added to the generated table of each signal."""
    unit_overrides: ConfigTable = field(default_factory=dict)
    record_training_data: Callable[[], list[Recording]]
    tour: tuple[TourStep, ...]
    displayed_channels: tuple[AnalogChannel, ...]
    setpoint_tag: str | None = None
    """The OPC UA tag, below the unit, to which the tour writes set points."""
    shows_expected_values: bool = False

    @property
    def model_file_name(self) -> str:
        return f"{self.unit_name}.model.json"
