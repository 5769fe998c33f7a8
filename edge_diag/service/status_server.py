"""Serves `edge-diag status` with a summary of the live state."""

import asyncio
import os
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import get_args

import numpy as np
import structlog

from edge_diag.arrays import Floats
from edge_diag.common.files import inherit_owner
from edge_diag.diagnosis.interface import STATE
from edge_diag.publish.live_state import LiveState
from edge_diag.scan.alarm_definitions import AlarmSpec
from edge_diag.scan.layout import TemplateLayout
from edge_diag.scan.messages import AlarmFlag, Control, ScanTiming
from edge_diag.scan.quality import UNCERTAIN_QUALITIES, USABLE_QUALITIES, Quality
from edge_diag.service.status_client import (
    AlarmStatus,
    ServiceStatus,
    TemplateStatus,
    open_socket_path,
)
from edge_diag.settings.units import Priority

log = structlog.get_logger()

MAX_LISTED_ALARMS = 8
_LISTED_FLAGS = (AlarmFlag.ACTIVE | AlarmFlag.UNACKNOWLEDGED).value


@asynccontextmanager
async def serve_status(
    state_dir: Path, get_status: Callable[[], ServiceStatus]
) -> AsyncIterator[None]:
    """Send the result of `get_status` to each client of the socket in `state_dir`."""

    def send_status(_: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer):
            writer.write(get_status().model_dump_json().encode())

    with open_socket_path(state_dir) as path:
        try:
            server = await asyncio.start_unix_server(send_status, path)
            inherit_owner(path, state_dir)
        except OSError as error:  # the service must run without it
            log.error("`edge-diag status` is unavailable", reason=str(error))
            yield
            return
        try:
            yield
        finally:
            server.close()
            with suppress(OSError):
                path.unlink()


def build_status(
    view: LiveState, endpoints: dict[str, str], storage_error: str | None
) -> ServiceStatus:
    layout, scan, alarms = view.layout, view.scan, _list_alarms(view)
    timing = scan.timing if scan else ScanTiming(0.0, 0.0, 0, 0)
    plcs = {}
    for plc_index, plc in enumerate(layout.plcs):
        quality = Quality(int(view.tables[-1][0, layout.service.links[plc_index]]))
        error = scan.link_errors[plc_index] if scan and quality is Quality.NO_LINK else ""
        plcs[plc] = f"{quality.text}: {error}" if error else quality.text
    return ServiceStatus(
        pid=os.getppid(),
        endpoints=endpoints,
        health=view.get_health().name.lower().replace("_", " "),
        stale=view.stale,
        scans=scan.number + 1 if scan else 0,
        missed=timing.missed,
        dropped=timing.dropped,
        lateness_ms=timing.lateness_ms,
        duration_ms=timing.duration_ms,
        plcs=plcs,
        history=storage_error or "saving",
        templates=list(map(_build_template_status, layout.templates, view.tables)),
        alarm_count=len(alarms),
        alarms=[_build_alarm_status(*alarm) for alarm in alarms[:MAX_LISTED_ALARMS]],
    )


def _list_alarms(view: LiveState) -> list[tuple[str, AlarmSpec, int]]:
    """Return (unit, alarm, flags) of each active or unacknowledged alarm, most urgent first."""
    alarms = []
    for block, table in zip(view.layout.blocks, view.tables, strict=True):
        flags = table[:, block.alarm_flags].astype(np.uint8) & _LISTED_FLAGS
        for row, index in np.argwhere(flags).tolist():
            alarms.append((block.units[row], block.alarms[index], int(flags[row, index])))
    get_rank = get_args(Priority).index
    return sorted(
        alarms,
        key=lambda alarm: (alarm[2] & AlarmFlag.ACTIVE.value, get_rank(alarm[1].priority)),
        reverse=True,
    )


def _build_alarm_status(unit: str, alarm: AlarmSpec, flags: int) -> AlarmStatus:
    return AlarmStatus(
        unit=unit,
        name=alarm.name,
        priority=alarm.priority,
        message=alarm.message,
        active=AlarmFlag.ACTIVE in AlarmFlag(flags),
        unacknowledged=AlarmFlag.UNACKNOWLEDGED in AlarmFlag(flags),
    )


def _build_template_status(template: TemplateLayout, table: Floats) -> TemplateStatus:
    control_codes = table[:, template.control].tolist()
    state_indices = table[:, template.diagnosis[STATE]].tolist()
    qualities = table[:, template.quality]
    return TemplateStatus(
        name=template.name,
        model=template.active_model.id if template.active_model else None,
        control=Counter(Control(int(code)).name.lower() for code in control_codes),
        states=Counter(template.get_state_name(index) or "no diagnosis" for index in state_indices),
        bad_signals=int((~np.isin(qualities, [*USABLE_QUALITIES, Quality.NOT_READABLE])).sum()),
        uncertain_signals=int(np.isin(qualities, [*UNCERTAIN_QUALITIES]).sum()),
    )
