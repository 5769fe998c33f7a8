"""The record that gives the loop kernels their table columns and limits."""

import numpy as np

from edge_diag.arrays import Records
from edge_diag.scan.layout import TemplateLayout
from edge_diag.scan.records import make_record_dtype

READBACK_TOLERANCE = 0.005  # fraction of the output's range

_INNER_COLUMNS = "inner_setpoint_column inner_mode_column inner_status_column inner_output_column"
LOOP_SPEC = make_record_dtype(
    ints=(
        "setpoint_column mode_column output_column status_column control_column link_column "
        "force_safe_column second_writer_column first_value_column first_quality_column "
        "paused_column remote_setpoint_column outer_status_column inner_paused_column "
        f"{_INNER_COLUMNS} measurement_index setpoint_index output_index "
        "first_output_point signal_count on_bad_safe inner_sign"
    ),
    floats=(
        "low high safe max_rate setpoint_ramp setpoint_low setpoint_high inner_low inner_high "
        "readback_tolerance"
    ),
)
"""An `_index` field indexes the unit's values. A column or index that does not apply is -1."""


def build_input_fields(template: TemplateLayout, loop_name: str) -> dict[str, float]:
    """Return the LOOP_SPEC fields for the loop's own columns, measurement and set point."""
    unit, loop_index = template.settings, template.loops.index(loop_name)
    loop = unit.loops[loop_name]
    remote_setpoint_column = outer_status_column = -1
    if loop.remote_setpoint:
        remote_setpoint_column = template.values[template.value_names.index(loop.remote_setpoint)]
    for outer_index, outer_loop in enumerate(unit.loops.values()):
        if outer_loop.output == loop_name:
            remote_setpoint_column = template.output[outer_index]
            outer_status_column = template.loop_status[outer_index]
    setpoint_low, setpoint_high = unit.get_setpoint_limits(loop_name)
    return {
        "setpoint_column": template.setpoint[loop_index],
        "mode_column": template.mode[loop_index],
        "output_column": template.output[loop_index],
        "status_column": template.loop_status[loop_index],
        "control_column": template.control,
        "first_value_column": template.values.start,
        "first_quality_column": template.quality.start,
        "signal_count": len(unit.signals),
        "measurement_index": template.value_names.index(loop.measurement),
        "setpoint_index": len(unit.signals) + loop_index,
        "remote_setpoint_column": remote_setpoint_column,
        "outer_status_column": outer_status_column,
        "on_bad_safe": loop.on_bad == "safe",
        "setpoint_ramp": loop.setpoint_ramp or np.inf,
        "setpoint_low": setpoint_low,
        "setpoint_high": setpoint_high,
    }


def build_output_fields(
    template: TemplateLayout, loop_name: str, scales: Records
) -> dict[str, float]:
    """Return the LOOP_SPEC fields for the output: a signal, or the set point of an inner loop."""
    unit = template.settings
    target = unit.loops[loop_name].output
    low, high = unit.get_output_limits(loop_name)
    if target in unit.loops:
        inner_index = template.loops.index(target)
        inner_low, inner_high = unit.get_output_limits(target)
        return {
            "low": low,
            "high": high,
            "output_index": -1,
            "safe": unit.loops[target].setpoint,
            "max_rate": np.inf,
            "readback_tolerance": 0.0,
            "inner_setpoint_column": template.setpoint[inner_index],
            "inner_mode_column": template.mode[inner_index],
            "inner_status_column": template.loop_status[inner_index],
            "inner_output_column": template.output[inner_index],
            "inner_sign": 1 if unit.loops[target].action == "reverse" else -1,
            "inner_low": inner_low,
            "inner_high": inner_high,
        }
    signal, output_index = unit.signals[target], template.value_names.index(target)
    scale = scales[output_index]
    rounding_error = abs(scale["span"] / scale["slope"]) / 2 if scale["is_integer"] else 0.0
    return {
        **dict.fromkeys([*_INNER_COLUMNS.split(), "inner_sign", "inner_low", "inner_high"], -1),
        "low": low,
        "high": high,
        "output_index": output_index,
        "safe": float(signal.safe or 0),
        "max_rate": signal.max_rate or high - low,
        "readback_tolerance": max(READBACK_TOLERANCE * (high - low), rounding_error),
    }
