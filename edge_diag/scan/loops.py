"""One control loop of a template: its controller, its guards and its operator commands."""

from collections.abc import Mapping
from typing import Self

import numpy as np

from edge_diag.arrays import Floats, State, prefix_state_keys
from edge_diag.control.factory import make_controller
from edge_diag.control.interface import FIELD_COUNT
from edge_diag.scan import guards
from edge_diag.scan.control_authority import ControlAuthority
from edge_diag.scan.layout import TemplateLayout
from edge_diag.scan.loop_spec import LOOP_SPEC, build_input_fields, build_output_fields
from edge_diag.scan.messages import Control, LoopStatus, Mode, Outcome
from edge_diag.scan.quality import Quality
from edge_diag.scan.records import copy_state, make_records
from edge_diag.scan.response_monitor import ResponseMonitor
from edge_diag.scan.scratch import ScratchColumns
from edge_diag.scan.signals import SignalStage
from edge_diag.settings.units import Unit


def sort_loops_outer_first(unit: Unit) -> list[str]:
    """Return the loop names in execution order: each outer loop before its inner loop."""

    def count_inner_loops(name: str) -> int:
        output = unit.loops[name].output
        return 1 + count_inner_loops(output) if output in unit.loops else 0

    return sorted(unit.loops, key=count_inner_loops, reverse=True)


class LoopStage:
    """Runs the loop `name` for all units of `template`.

    `tripped_columns` maps each interlock to its column, and `paused_columns` each loop.
    """

    def __init__(
        self,
        template: TemplateLayout,
        name: str,
        rules: Mapping[str, str],
        signals: SignalStage,
        authority: ControlAuthority,
        response_monitor: ResponseMonitor,
        tripped_columns: Mapping[str, int],
        paused_columns: Mapping[str, int],
        scratch: ScratchColumns,
    ) -> None:
        unit, unit_count = template.settings, len(template.units)
        self.settings = loop = unit.loops[name]
        self._scales, self._response_monitor = signals.scales, response_monitor
        self._rule_texts = [rules[str(path)] for _, path in loop.controller.list_file_references()]
        self._controller = make_controller(loop, unit, unit_count, rules)
        self.second_writer_column = scratch.allocate()
        self.status_column = template.loop_status[template.loops.index(name)]
        fields = build_input_fields(template, name)
        fields |= build_output_fields(template, name, signals.scales)
        fields |= {
            "force_safe_column": authority.force_safe_column,
            "link_column": authority.link_column,
            "paused_column": paused_columns[name],
            "inner_paused_column": paused_columns.get(loop.output, -1),
            "second_writer_column": self.second_writer_column,
            "first_output_point": signals.first_point + fields["output_index"],
        }
        self._specs = make_records(LOOP_SPEC, [fields])
        self._spec = self._specs[0]
        input_indices = [fields["measurement_index"], *self._controller.inputs]
        self._input_indices = np.array(input_indices, np.int64)
        self._interlocks = make_records(
            guards.INTERLOCK_SPEC,
            [
                {
                    "tripped_column": tripped_columns[interlock_name],
                    "value": fields["safe"] if interlock.value is None else interlock.value,
                }
                for interlock_name, interlock in unit.interlocks.items()
                if interlock.output == loop.output
            ],
        )
        self._guard_states = np.zeros(unit_count, guards.LOOP_STATE)
        self._guard_states["manual_output"] = np.nan
        self._recent_writes = np.zeros((unit_count, guards.RECENT_WRITE_COUNT))
        self._io = np.zeros((1, unit_count, FIELD_COUNT))

    @property
    def state(self) -> State:
        return {
            "guards": self._guard_states,
            "recent_writes": self._recent_writes,
            **prefix_state_keys("response", self._response_monitor.state),
            **prefix_state_keys("controller", self._controller.state),
        }

    def initialize_table(self, table: Floats) -> None:
        spec = self._spec
        working_setpoint_column = spec["first_value_column"] + spec["setpoint_index"]
        table[:, [spec["setpoint_column"], working_setpoint_column]] = self.settings.setpoint
        table[:, spec["mode_column"]] = Mode[self.settings.mode.upper()]
        table[:, spec["output_column"]] = spec["safe"]

    def adopt_state(self, table: Floats, previous: Self) -> None:
        """Continue from `previous`, clamping the set points in `table` to the new range."""
        spec = self._spec
        setpoints = table[:, spec["setpoint_column"]]
        np.clip(setpoints, spec["setpoint_low"], spec["setpoint_high"], out=setpoints)
        self._guard_states[:] = previous._guard_states
        self._recent_writes[:] = previous._recent_writes
        copy_state(previous._response_monitor.state, self._response_monitor.state)
        if (self.settings, self._rule_texts) == (previous.settings, previous._rule_texts):
            copy_state(previous._controller.state, self._controller.state)
        else:  # the new controller tracks for one scan, which makes the transfer bumpless
            self._guard_states["is_primed"] = self._guard_states["is_active"] = 0

    def set_setpoint(self, row: Floats, setpoint: float) -> Outcome:
        column = self._spec["setpoint_column"]
        old_setpoint = float(row[column])
        if row[self._spec["mode_column"]] == Mode.CASCADE:
            return Outcome(old_setpoint, "in cascade mode the set point is remote; select auto")
        row[column] = setpoint
        return Outcome(old_setpoint)

    def set_mode(self, row: Floats, mode: float) -> Outcome:
        column = self._spec["mode_column"]
        old_mode, row[column] = float(row[column]), mode
        return Outcome(old_mode)

    def set_output(self, row: Floats, unit_index: int, output: float) -> Outcome:
        old_output = float(row[self._spec["output_column"]])
        rejection_reason = self._get_output_rejection_reason(row)
        if rejection_reason is None:
            self._guard_states["manual_output"][unit_index] = output
        return Outcome(old_output, rejection_reason)

    def _get_output_rejection_reason(self, row: Floats) -> str | None:
        if row[self._spec["mode_column"]] != Mode.MANUAL:
            return "put the loop in manual first"
        if row[self._spec["control_column"]] not in (Control.TAKEN, Control.SHADOW):
            return "take control first"
        if row[self.status_column] == LoopStatus.INTERLOCKED:
            return "an interlock holds the output"
        if row[self.status_column] == LoopStatus.TRACKING:
            return f"the inner loop {self.settings.output} is not in cascade, or is overridden"
        if row[self._spec["link_column"]] > Quality.LATE:
            return "the PLC cannot be reached"
        return None

    def step(self, table: Floats, values: Floats, writes: Floats, dt: float) -> None:
        arrays = self._guard_states, self._recent_writes, table, values, self._io
        guards.prepare_controller_io(
            self._specs, self._input_indices, self._interlocks, *arrays, dt
        )
        self._controller.run(self._io, values)
        guards.apply_output(self._specs, self._scales, *arrays, writes)
        self._response_monitor.step(self._specs, table, dt)
