"""The scan stages of all units of one template."""

from typing import Self

import numpy as np

from edge_diag.arrays import Floats, Records, State, prefix_state_keys
from edge_diag.scan.alarm_definitions import AlarmCause, AlarmSpec
from edge_diag.scan.alarms import AlarmSource, AlarmStage
from edge_diag.scan.conditions import ConditionStage
from edge_diag.scan.control_authority import ControlAuthority, get_write_rejection_reason
from edge_diag.scan.diagnosis_stage import DiagnosisStage
from edge_diag.scan.freeze_detection import FreezeDetector
from edge_diag.scan.layout import ScanLayout, TemplateLayout
from edge_diag.scan.loops import LoopStage, sort_loops_outer_first
from edge_diag.scan.messages import Action, Command, Control, Frame, LoopStatus, Outcome
from edge_diag.scan.records import copy_state
from edge_diag.scan.response_monitor import ResponseMonitor
from edge_diag.scan.scratch import ScratchColumns
from edge_diag.scan.signals import SignalStage


class UnitGroup:
    """Owns a template's table, with one row per unit, and runs its stages in order."""

    def __init__(
        self,
        layout: ScanLayout,
        template: TemplateLayout,
        first_point: int,
        detector: FreezeDetector,
    ) -> None:
        self._layout, self.template = layout, template
        rules, scratch = layout.plant.rules, ScratchColumns(template.width)
        self._authority = ControlAuthority(layout, template, scratch)
        self._signals = SignalStage(layout, template, first_point, detector.qualities, scratch)
        self._conditions = ConditionStage(template, self._authority.link_column, scratch)
        paused_columns = {name: scratch.allocate() for name in template.loops}
        self._loops = {
            name: LoopStage(
                template,
                name,
                rules,
                self._signals,
                self._authority,
                ResponseMonitor(template, name, first_point, detector.point_states),
                self._conditions.tripped_columns,
                paused_columns,
                scratch,
            )
            for name in sort_loops_outer_first(template.settings)
        }
        self._diagnosis = DiagnosisStage(template, rules, scratch)
        self.alarms = AlarmStage(
            template, self._get_alarm_source, self._conditions.get_formula_column
        )

        self.table = np.zeros((len(template.units), scratch.width))
        self._authority.initialize_table(self.table)
        self._signals.initialize_table(self.table)
        self._diagnosis.start(self.table)
        for loop in self._loops.values():
            loop.initialize_table(self.table)
        # A contiguous [time, unit, value] copy of the values for formulas, controllers and models.
        self._values = np.zeros((1, len(template.units), len(template.values)))
        self._values[0] = self.table[:, template.values]

    @property
    def state(self) -> State:
        state = {"table": self.table, "values": self._values}
        stage_states = {
            "authority": self._authority.state,
            "conditions": self._conditions.state,
            "diagnosis": self._diagnosis.state,
            "alarms": self.alarms.state,
        } | {f"loops.{name}": loop.state for name, loop in self._loops.items()}
        for name, stage_state in stage_states.items():
            state |= prefix_state_keys(name, stage_state)
        return state

    def adopt_state(self, previous: Self) -> None:
        """Continue from `previous`, which must have the same signals and loops."""
        shared_width = self.template.loop_status.stop  # these columns are the same in both tables
        self.table[:, :shared_width] = previous.table[:, :shared_width]
        self._values[0] = self.table[:, self.template.values]
        copy_state(previous._authority.state, self._authority.state)
        self._conditions.adopt_state(previous._conditions)
        for name, loop in self._loops.items():
            loop.adopt_state(self.table, previous._loops[name])
        self._diagnosis.adopt(self.table, previous._diagnosis, previous.table)
        self.alarms.adopt_state(self.table, previous.alarms, previous.table)

    def execute_command(
        self, command: Command, unit_index: int, plcs: Records, writes: Floats
    ) -> Outcome:
        action, target, value = command.action, command.target, command.value
        template, row = self.template, self.table[unit_index]
        if action is Action.CONTROL:
            return self._authority.set_control(row, bool(value), plcs)
        if action is Action.WRITE:
            old_value = float(row[template.values[template.value_names.index(target)]])
            reason = get_write_rejection_reason(self._layout, plcs, self._authority.plc_index)
            if reason is None:
                self._signals.write_value(writes, unit_index, target, value)
            return Outcome(old_value, reason)
        loop = self._loops[target]
        if action is Action.OUTPUT:
            return loop.set_output(row, unit_index, value)
        return (loop.set_mode if action is Action.MODE else loop.set_setpoint)(row, value)

    def step(
        self,
        frame: Frame,
        plcs: Records,
        clock_s: Floats,
        writes: Floats,
        dt: float,
        real_dt: float,
    ) -> str | None:
        """Run every stage except the alarms, and return the message of a new diagnosis error."""
        table, values = self.table, self._values
        self._authority.step(table, plcs, real_dt)
        self._signals.step(frame, plcs, table, values)
        self._conditions.step(clock_s, values, table, dt)
        for loop in self._loops.values():
            loop.step(table, values, writes, dt)
        return self._diagnosis.step(clock_s, values, table, frame.time_s)

    def set_plc_control(self, plc_index: int, take: bool, plcs: Records) -> None:
        """Take or release all units, if they have loops and belong to that PLC."""
        if self._authority.plc_index == plc_index and self._loops:
            for row in self.table:
                self._authority.set_control(row, take, plcs)

    def write_safe_values(self, writes: Floats) -> None:
        """Add to `writes` the safe value of every loop output that the service is driving."""
        is_taken = self.table[:, self.template.control] == Control.TAKEN
        is_forced_safe = self.table[:, self._authority.force_safe_column] == 1
        for unit_index in np.flatnonzero(is_taken | is_forced_safe).tolist():
            for name, signal in self.template.settings.signals.items():
                if signal.output == "loop":
                    self._signals.write_value(writes, unit_index, name, float(signal.safe or 0))

    def _get_alarm_source(self, alarm: AlarmSpec) -> AlarmSource:
        match alarm.cause:
            case AlarmCause.BAD_SIGNAL | AlarmCause.WRITE_REFUSED:
                return self._signals.get_alarm_source(alarm)
            case AlarmCause.INTERLOCK | AlarmCause.FORMULA:
                return self._conditions.get_alarm_source(alarm)
            case AlarmCause.NO_CONCLUSION:
                return AlarmSource(
                    self._loops[alarm.subject].status_column, LoopStatus.NO_CONCLUSION
                )
            case AlarmCause.SECOND_WRITER:
                loops_by_output = {loop.settings.output: loop for loop in self._loops.values()}
                return AlarmSource(loops_by_output[alarm.subject].second_writer_column)
            case _:
                return self._diagnosis.get_alarm_source(alarm)
