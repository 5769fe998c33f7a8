"""The tags of the `Service` object, except its alarms."""

from collections.abc import Iterator

from asyncua.ua import VariantType

from edge_diag.publish.opcua.tag import ServiceMetric, StatusSource, TagDefinition, map_enum_names
from edge_diag.scan.alarm_definitions import Health
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Action
from edge_diag.scan.quality import Quality

_LINK_STATES = (Quality.GOOD, Quality.LATE, Quality.NO_LINK, Quality.CPU_STOPPED)


def define_service_tags(layout: ScanLayout) -> Iterator[TagDefinition]:
    description = "Increments at every scan"
    yield TagDefinition("Heartbeat", VariantType.UInt32, ServiceMetric.HEARTBEAT, description)
    yield TagDefinition(
        "Health",
        VariantType.Int32,
        ServiceMetric.HEALTH,
        "NAMUR NE 107",
        StatusSource.ALWAYS_GOOD,
        enum_names=map_enum_names(Health),
    )
    for name, column, description in (
        ("ScanLatenessMs", ServiceMetric.LATENESS_MS, "Start delay of the last scan"),
        ("ScanDurationMs", ServiceMetric.DURATION_MS, "Duration of the last scan"),
    ):
        yield TagDefinition(name, VariantType.Double, column, description, eng_unit="ms")
    for name, column, description in (
        ("MissedScans", ServiceMetric.MISSED_SCANS, "Scans skipped since the start"),
        ("DroppedScans", ServiceMetric.DROPPED_SCANS, "Scans that ran but were not published"),
    ):
        yield TagDefinition(name, VariantType.UInt32, column, description)
    for index, plc in enumerate(layout.plcs):
        yield from _define_link_tags(layout, plc, index)


def _define_link_tags(layout: ScanLayout, plc: str, index: int) -> Iterator[TagDefinition]:
    path, column = f"Links.{plc}", layout.service.links[index]
    yield TagDefinition(
        f"{path}.Up",
        VariantType.Boolean,
        column,
        "The PLC responds and its program runs",
        value_map={Quality.GOOD.value: 1, Quality.LATE.value: 1},
    )
    yield TagDefinition(
        f"{path}.State",
        VariantType.Int32,
        column,
        "State of the link",
        enum_names={state.value: state.name.lower() for state in _LINK_STATES},
    )
    yield TagDefinition(
        f"{path}.Error",
        VariantType.String,
        column,
        "Reason why the link is down",
        render_text=lambda row, view: view.scan.link_errors[index] if view.scan else "",
        is_volatile=True,
    )
    if plc in layout.config.get_controlled_plcs():
        yield TagDefinition(
            f"{path}.InControl",
            VariantType.Boolean,
            layout.service.in_control[index],
            "Write true to take control of all units on this PLC, and false to release them",
            action=Action.CONTROL,
            target=plc,
        )
