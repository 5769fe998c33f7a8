import pytest
from rich.console import Console

from edge_diag_sim.demo.coupled_tanks import COUPLED_TANKS
from edge_diag_sim.demo.pump_station import PUMP_STATION
from edge_diag_sim.demo.scada import STATE_TAG, SUSPECT_TAG, TagValues
from edge_diag_sim.demo.terminal_display import DemoStatus, render_status_panel


def render_lines(plant, values):
    console = Console(width=100, color_system=None)
    with console.capture() as capture:
        console.print(render_status_panel(DemoStatus(plant, 61, TagValues(values), None, "")))
    return [" ".join(line.strip("│").split()) for line in capture.get().splitlines()]


def test_station_panel_shows_suspect_with_expected_value():
    values = {"Signals.p2_vibration": 4.1, "Expected.p2_vibration": 1.9}
    lines = render_lines(PUMP_STATION, values | {STATE_TAG: "unknown", SUSPECT_TAG: "p2_vibration"})
    assert "suspect p2_vibration 4.10 mm/s (expected 1.90)" in lines
    assert f"p2_vibration 4.10 mm/s {'█' * 5}{'·' * 19} expected 1.90" in lines


@pytest.mark.parametrize("plant", [COUPLED_TANKS, PUMP_STATION])
def test_panel_marks_missing_values_as_bad(plant):
    lines = render_lines(plant, {})
    assert "diagnosis no diagnosis" in lines
    assert all(f"{channel.name} bad: no value" in lines for channel in plant.displayed_channels)
