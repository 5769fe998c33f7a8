"""The quality of each alarm, which is that of the values that it is based on (Part 9, 4.6)."""

import numpy as np
from asyncua.ua import StatusCodes

from edge_diag.arrays import Floats
from edge_diag.formulas.parser import parse_formula
from edge_diag.publish.opcua.status_codes import (
    MIN_BAD_STATUS,
    Statuses,
    convert_qualities,
    map_diagnosis_statuses,
)
from edge_diag.scan.alarm_definitions import AlarmCause, AlarmSpec
from edge_diag.scan.layout import TableLayout, TemplateLayout
from edge_diag.scan.quality import Quality

_DIAGNOSIS_CAUSES = (AlarmCause.FAULT, AlarmCause.UNKNOWN, AlarmCause.EXTRAPOLATING)
# These alarms report on a signal itself, so only the state of its link makes them unreliable.
_SIGNAL_CAUSES = (AlarmCause.BAD_SIGNAL, AlarmCause.WRITE_REFUSED, AlarmCause.SECOND_WRITER)
_LINK_QUALITIES = (Quality.LATE, Quality.NO_LINK, Quality.CPU_STOPPED)
_IS_LINK_QUALITY = np.array([quality in _LINK_QUALITIES for quality in Quality])


class AlarmQualityEvaluator:
    """Computes the status codes of all alarms of one block."""

    def __init__(self, block: TableLayout) -> None:
        self._conditions = slice(block.alarm_condition.start, block.alarm_condition.stop)
        input_columns = [_list_quality_columns(block, alarm) for alarm in block.alarms]
        input_counts = np.array([len(columns) for columns in input_columns], np.intp)
        # The inputs of all alarms form one flat axis, ordered by alarm.
        self._quality_columns = [column for columns in input_columns for column in columns]
        self._input_alarms = np.repeat(np.arange(len(block.alarms)), input_counts)
        self._dependent_alarms, self._first_inputs = np.unique(
            self._input_alarms, return_index=True
        )
        causes = [block.alarms[index].cause for index in self._input_alarms.tolist()]
        self._is_link_input = np.array([cause in _SIGNAL_CAUSES for cause in causes], bool)
        self._is_formula_input = np.array([cause is AlarmCause.FORMULA for cause in causes], bool)
        self._is_diagnosis_input = np.array([cause in _DIAGNOSIS_CAUSES for cause in causes], bool)

    def compute_statuses(self, table: Floats) -> Statuses:
        """Return the worst status among each alarm's inputs, as `[unit, alarm]`.

        An alarm with good inputs whose condition still cannot be evaluated is BadNoData.
        """
        is_undefined = np.isnan(table[:, self._conditions])
        statuses = np.zeros(is_undefined.shape, np.uint32)
        qualities = table[:, self._quality_columns].astype(np.intp)
        if qualities.any():
            inputs = convert_qualities(qualities)
            inputs = np.where(self._is_diagnosis_input, map_diagnosis_statuses(inputs), inputs)
            inputs[self._is_link_input & ~_IS_LINK_QUALITY[qualities]] = StatusCodes.Good
            # A formula such as `false and x` has a reliable result even if x is Bad.
            has_result = self._is_formula_input & ~is_undefined[:, self._input_alarms]
            inputs[has_result & (inputs >= MIN_BAD_STATUS)] = StatusCodes.Good
            statuses[:, self._dependent_alarms] = np.maximum.reduceat(inputs, self._first_inputs, 1)
        statuses[is_undefined & (statuses == StatusCodes.Good)] = StatusCodes.BadNoData
        return statuses


def _list_quality_columns(block: TableLayout, alarm: AlarmSpec) -> list[int]:
    """Return the columns that hold the qualities of the inputs of `alarm`."""
    if not isinstance(block, TemplateLayout):
        return []
    if alarm.cause in _DIAGNOSIS_CAUSES:
        return [block.diagnosis_quality]
    names: tuple[str, ...] = ()
    if alarm.cause in _SIGNAL_CAUSES:
        names = (alarm.subject,)
    elif alarm.cause is AlarmCause.NO_CONCLUSION:
        names = (block.settings.loops[alarm.subject].measurement,)
    elif alarm.cause is AlarmCause.FORMULA:
        names = parse_formula(alarm.subject, block.value_names).signals
    elif alarm.cause is AlarmCause.INTERLOCK:
        names = parse_formula(
            block.settings.interlocks[alarm.subject].when, block.value_names
        ).signals
    return [block.quality[block.value_names.index(name)] for name in names]
