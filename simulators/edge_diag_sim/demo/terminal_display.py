"""Renders the demo's status for a terminal or a log."""

from typing import NamedTuple

from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from edge_diag_sim.demo.definition import DemoPlant
from edge_diag_sim.demo.scada import (
    CONFIDENCE_TAG,
    EXPLANATION_TAG,
    SCORE_TAG,
    STATE_TAG,
    SUSPECT_TAG,
    TagValues,
)
from edge_diag_sim.plant import AnalogChannel

PANEL_WIDTH = 80
BAR_WIDTH = 36
BAR_WIDTH_WITH_EXPECTED = 24
MIN_LABEL_WIDTH = 10
STATE_COLOURS = {"normal": "green", "unknown": "yellow", "no diagnosis": "magenta"}


class DemoStatus(NamedTuple):
    plant: DemoPlant
    elapsed_s: float  # plant seconds
    values: TagValues
    true_state: str | None
    caption: str

    @property
    def diagnosis(self) -> str:
        return str(self.values.by_tag.get(STATE_TAG) or "no diagnosis")

    @property
    def suspect(self) -> str:
        return str(self.values.by_tag.get(SUSPECT_TAG) or "")

    @property
    def elapsed_text(self) -> str:
        minutes, seconds = divmod(int(self.elapsed_s), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def render_status_panel(status: DemoStatus) -> RenderableType:
    plant, values = status.plant, status.values.by_tag
    grid = Table.grid(padding=(0, 2))
    grid.add_column(min_width=MIN_LABEL_WIDTH, no_wrap=True, style="dim")
    grid.add_column()
    for channel in plant.displayed_channels:
        grid.add_row(channel.name, _render_channel(status, channel))
    if plant.setpoint_tag:
        setpoint = values.get(plant.setpoint_tag)
        grid.add_row("set point", "" if setpoint is None else f"{setpoint:6.2f} cm")
    grid.add_row()
    grid.add_row("diagnosis", _render_diagnosis(status))
    if plant.shows_expected_values:
        score = values.get(SCORE_TAG)
        grid.add_row("anomaly score", "" if score is None else f"{score:.2f} (alarm at 1)")
        grid.add_row("suspect", Text(_format_suspect(status)))
    grid.add_row("true state", status.true_state or "the soft PLC does not respond")
    grid.add_row("reason", Text(values.get(EXPLANATION_TAG) or ""))
    grid.add_row()
    grid.add_row("now", Text(status.caption))
    title = f"{plant.title} at {status.elapsed_text}"
    return Panel(grid, title=title, subtitle="Ctrl-C stops", width=PANEL_WIDTH)


def format_status_line(status: DemoStatus) -> str:
    """Return the status as one line, for output that cannot be redrawn."""
    readings = [_format_reading(status, channel) for channel in status.plant.displayed_channels]
    states = f"diagnosis {status.diagnosis}, true state {status.true_state or 'not known'}"
    if status.suspect:
        states += f", suspect {_format_suspect(status)}"
    return f"{status.elapsed_text}  {', '.join(readings)}; {states}. {status.caption}"


def _render_channel(status: DemoStatus, channel: AnalogChannel) -> Text:
    plant, values = status.plant, status.values
    value = values.by_tag.get(f"Signals.{channel.name}")
    if value is None:
        return Text("bad: no value", "bold magenta")
    bar_width = BAR_WIDTH_WITH_EXPECTED if plant.shows_expected_values else BAR_WIDTH
    fraction = (value - channel.low) / (channel.high - channel.low)
    filled_width = min(max(round(bar_width * fraction), 0), bar_width)
    unit_width = max(len(displayed.unit) for displayed in plant.displayed_channels)
    colour = "yellow" if channel.name == status.suspect else "cyan"
    expected = values.by_tag.get(f"Expected.{channel.name}")
    return Text.assemble(
        f"{value:6.2f} {channel.unit:{unit_width}} ",
        ("█" * filled_width, "dim" if values.is_uncertain else colour),
        ("·" * (bar_width - filled_width), "dim"),
        "" if expected is None else f" expected {expected:6.2f}",
    )


def _render_diagnosis(status: DemoStatus) -> Text:
    text = Text(status.diagnosis, f"bold {STATE_COLOURS.get(status.diagnosis, 'red')}")
    if (confidence := status.values.by_tag.get(CONFIDENCE_TAG)) is not None:
        text.append(f"  {confidence:.0%} sure", "not bold default")
    if status.values.is_uncertain:
        text.append("  (uncertain: a reading is late or missing)", "not bold magenta")
    return text


def _format_reading(status: DemoStatus, channel: AnalogChannel) -> str:
    value = status.values.by_tag.get(f"Signals.{channel.name}")
    return f"{channel.name} bad" if value is None else f"{channel.name} {value:.2f} {channel.unit}"


def _format_suspect(status: DemoStatus) -> str:
    """Return the suspect with its actual and expected value, or "" if there is no suspect."""
    expected = status.values.by_tag.get(f"Expected.{status.suspect}")
    for channel in status.plant.wiring.sensors:
        if channel.name == status.suspect and expected is not None:
            return f"{_format_reading(status, channel)} (expected {expected:.2f})"
    return status.suspect
