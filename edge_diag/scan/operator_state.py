"""Set points, modes, releases and alarm state, saved by name across restarts and config changes.

The field names of the models are the keys of operator.json.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import BaseModel

from edge_diag.arrays import Floats
from edge_diag.scan.engine import Engine
from edge_diag.scan.layout import ScanLayout, TemplateLayout
from edge_diag.scan.loop_bindings import TemplateBinding, build_template_binding
from edge_diag.scan.messages import MAX_SHELVE_S, AlarmFlag, Mode
from edge_diag.settings.units import list_unit_names

_SAVED_FLAGS = (AlarmFlag.ACTIVE | AlarmFlag.UNACKNOWLEDGED | AlarmFlag.SHELVED).value


class SavedAlarm(BaseModel):
    flags: int
    since_s: float
    shelved_until_s: float = 0.0  # UTC, so that shelving also expires while the service is down
    shelved_s: float | None = None  # the remaining time when saved; absent in release 0.1.0

    def compute_remaining_shelved_s(self, time_s: float) -> float:
        """Return the shelving time left at `time_s`. A clock that was set back cannot extend it."""
        remaining_s = max(self.shelved_until_s - time_s, 0.0)
        if self.shelved_s is None:
            return remaining_s if remaining_s <= MAX_SHELVE_S else 0.0
        return min(remaining_s, self.shelved_s)


class SavedUnit(BaseModel):
    released: bool = False
    setpoints: dict[str, float] = {}
    modes: dict[str, Mode] = {}
    alarms: dict[str, SavedAlarm] = {}


class OperatorState(BaseModel):
    """The operator state that differs from a first start, and the loops that it refers to."""

    version: Literal[1] = 1
    units: dict[str, SavedUnit] = {}
    templates: dict[str, TemplateBinding] = {}  # those with loops; absent in release 0.1.0


def extract_operator_state(
    layout: ScanLayout, tables: list[Floats], time_s: float
) -> OperatorState:
    """Extract the operator state from the `tables` of the scan at the UTC `time_s`."""
    units: dict[str, SavedUnit] = defaultdict(SavedUnit)
    templates = {}
    for block, table in zip(layout.blocks, tables, strict=True):
        flags = table[:, block.alarm_flags].astype(np.uint8) & _SAVED_FLAGS
        for row, alarm_index in np.argwhere(flags).tolist():
            shelved_s = table[row, block.shelved_s[alarm_index]]
            units[block.units[row]].alarms[block.alarms[alarm_index].name] = SavedAlarm(
                flags=int(flags[row, alarm_index]),
                since_s=table[row, block.alarm_since[alarm_index]],
                shelved_until_s=time_s + shelved_s if shelved_s else 0.0,
                shelved_s=shelved_s,
            )
        if not isinstance(block, TemplateLayout):
            continue
        if block.loops:
            templates[block.name] = build_template_binding(block.settings)
        for row in np.flatnonzero(table[:, block.released]).tolist():
            units[block.units[row]].released = True
        for index, (name, loop) in enumerate(block.settings.loops.items()):
            setpoints, modes = table[:, block.setpoint[index]], table[:, block.mode[index]]
            for row in np.flatnonzero(setpoints != loop.setpoint).tolist():
                units[block.units[row]].setpoints[name] = float(setpoints[row])
            for row in np.flatnonzero(modes != Mode[loop.mode.upper()]).tolist():
                units[block.units[row]].modes[name] = Mode(int(modes[row]))
    return OperatorState(units=dict(units), templates=templates)


def restore_operator_state(engine: Engine, saved: OperatorState, time_s: float) -> dict[str, str]:
    """Apply `saved` to `engine` before its first scan, at the UTC `time_s`.

    A unit whose state cannot be carried over to the engine's config starts released, so that
    `resume` does not take control of it. Returns the reason for each such unit, by unit name.
    """
    _restore_alarms(engine, saved, time_s)
    layout = engine.layout
    saved_bindings = {
        unit_name: binding
        for template_name, binding in saved.templates.items()
        for unit_name in list_unit_names(template_name, binding.first, binding.count)
    }
    reasons = _find_renamed_loops(layout, saved, saved_bindings)
    for template, table in zip(layout.templates, engine.tables, strict=False):
        binding = build_template_binding(template.settings)
        for name, row in zip(template.units, table, strict=True):
            saved_unit = saved.units.get(name) or SavedUnit()
            saved_binding = saved_bindings.get(name, binding)
            conflicts = [
                *_find_rewired_loops(binding, saved_binding),
                *_restore_loops(template, row, saved_unit, binding, saved_binding),
            ]
            if conflicts:
                reasons[name] = "; ".join(conflicts)
            row[template.released] = saved_unit.released or name in reasons
    return reasons


def _restore_alarms(engine: Engine, saved: OperatorState, time_s: float) -> None:
    engine.start_shelving_timers(time_s)
    for unit_name, saved_unit in saved.units.items():
        if unit_name not in engine.layout.units:
            continue
        block_index, row = engine.layout.units[unit_name]
        for name, alarm in saved_unit.alarms.items():
            if name in engine.layout.blocks[block_index].alarm_index:
                engine.alarms[block_index].restore_alarm(
                    engine.tables[block_index],
                    row,
                    name,
                    alarm.flags & _SAVED_FLAGS,
                    alarm.since_s,
                    alarm.compute_remaining_shelved_s(time_s),
                )


def _find_renamed_loops(
    layout: ScanLayout, saved: OperatorState, saved_bindings: dict[str, TemplateBinding]
) -> dict[str, str]:
    """Return a reason for each unit with a new loop, if any saved loop no longer exists.

    A rename cannot be distinguished from a removal and an addition.
    """
    current_loops = {
        (unit_name, loop_name)
        for template in layout.templates
        for unit_name in template.units
        for loop_name in template.loops
    }
    saved_loops = {
        (name, loop) for name, binding in saved_bindings.items() for loop in binding.loops
    }
    # A file without `templates` names only the loops and units that an operator has changed.
    for name, unit in saved.units.items():
        saved_loops.update((name, loop) for loop in (*unit.setpoints, *unit.modes))
    removed_names = sorted(f"{name}.{loop}" for name, loop in saved_loops - current_loops)
    removed_names += [
        name for name, unit in saved.units.items() if unit.released and name not in layout.units
    ]
    if not removed_names:
        return {}
    return {
        name: f"{removed_names[0]} is no longer in the config, and {name}.{loop} may replace it"
        for name, loop in sorted(current_loops - saved_loops)
    }


def _find_rewired_loops(binding: TemplateBinding, saved: TemplateBinding) -> Iterator[str]:
    """Yield a description of each change that makes a unit drive a different output."""
    if binding.count and (binding.first, binding.stride) != (saved.first, saved.stride):
        yield "`first` or `stride` has changed, so the unit may have different addresses"
    for name, loop in binding.loops.items():
        saved_output = saved.loops.get(name, loop).output
        if loop.output != saved_output:
            yield f"the output of loop {name} has changed from {saved_output} to {loop.output}"


def _restore_loops(
    template: TemplateLayout,
    row: Floats,
    saved_unit: SavedUnit,
    binding: TemplateBinding,
    saved_binding: TemplateBinding,
) -> list[str]:
    """Write the saved set points and modes to `row`, and describe those that are invalid now."""
    conflicts = []
    for index, (name, loop) in enumerate(binding.loops.items()):
        saved_loop = saved_binding.loops.get(name, loop)
        if not loop.has_same_scale(saved_loop):
            conflicts.append(
                f"the measurement of loop {name} has changed from "
                f"{saved_loop.describe_measurement()} to {loop.describe_measurement()}"
            )
        elif name in saved_unit.setpoints:
            limits = template.settings.get_setpoint_limits(name)
            row[template.setpoint[index]] = np.clip(saved_unit.setpoints[name], *limits)
        mode = saved_unit.modes.get(name)
        if mode == Mode.CASCADE and not template.settings.can_cascade(name):
            conflicts.append(f"loop {name} was in cascade, and has no remote set point now")
        elif mode is not None:
            row[template.mode[index]] = mode
    return conflicts
