"""The heartbeat in both directions: whether each PLC's program runs and accepts the outputs.

The `to_plc` counter is 0 while the PLC drives the outputs, and counts from 1 to 32767 while the
service does. The PLC applies the safe outputs when a non-zero counter stops changing. All times
are in real seconds.
"""

import numpy as np

from edge_diag.arrays import Bytes, Floats, Ints, Records, State
from edge_diag.kernel import kernel
from edge_diag.scan.alarm_definitions import AlarmCause, AlarmSpec
from edge_diag.scan.alarms import AlarmSource
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Frame
from edge_diag.scan.points import HEARTBEAT_TYPES
from edge_diag.scan.quality import Quality
from edge_diag.scan.records import make_record_dtype, make_records
from edge_diag.scan.scratch import ScratchColumns

MAX_COUNT = 32767
# The timers of the PLC and the service start at slightly different times. Tripping early ensures
# that the service never reports control that the PLC has already revoked.
TRIP_FRACTION = 0.9

_SPEC = make_record_dtype(
    ints=(
        "from_plc_point to_plc_point tripped_point link_column in_control_column "
        "no_link_column stopped_column lost_column"
    ),
    floats="timeout_s",
)
_ALARM_FIELDS = {
    AlarmCause.LINK: "no_link_column",
    AlarmCause.CPU_STOPPED: "stopped_column",
    AlarmCause.CONTROL_LOST: "lost_column",
}
_PLC_STATE = make_record_dtype(
    ints=(
        "link "  # a Quality
        "is_tripping is_write_refused "  # reset at each scan
        "is_release_requested needs_heartbeat has_lost_unit "  # likewise; set by ControlAuthority
        "is_at_standstill "  # set by FreezeDetector
        "sent_count tripped_bit was_tripped_bit_clear"
    ),
    floats="received_count count_unchanged_s since_good_read_s counting_s release_retry_s",
)


class Watchdog:
    """Maintains `plcs`, the state record of each PLC, which the other stages share."""

    def __init__(self, layout: ScanLayout, scratch: ScratchColumns) -> None:
        self._plc_names = layout.plcs
        point_indices = {point.name: index for index, point in enumerate(layout.points)}
        self._specs = make_records(
            _SPEC,
            [
                {
                    f"{role}_point": point_indices.get(f"{name}.heartbeat.{role}", -1)
                    for role in HEARTBEAT_TYPES
                }
                | {field: scratch.allocate() for field in _ALARM_FIELDS.values()}
                | {
                    "link_column": layout.service.links[index],
                    "in_control_column": layout.service.in_control[index],
                    "timeout_s": plc.heartbeat.timeout_s if plc.heartbeat else 0.0,
                }
                for index, (name, plc) in enumerate(layout.config.plcs.items())
            ],
        )
        cyclic_points = [
            (index, layout.plcs.index(point.plc))
            for index, point in enumerate(layout.points)
            if point.cyclic
        ]
        self._cyclic_points = np.array(cyclic_points, np.int64).reshape(-1, 2)
        self.plcs = np.zeros(len(layout.plcs), _PLC_STATE)
        self.plcs["link"] = Quality.NO_LINK
        self.plcs["received_count"] = np.nan

    @property
    def state(self) -> State:
        return {"plcs": self.plcs}

    def get_alarm_source(self, alarm: AlarmSpec) -> AlarmSource:
        spec = self._specs[self._plc_names.index(alarm.subject)]
        return AlarmSource(int(spec[_ALARM_FIELDS[alarm.cause]]))

    def check_heartbeats(self, frame: Frame, real_dt: float) -> None:
        """Update each PLC's link quality and decide whether it trips. Starts a scan."""
        _check_heartbeats(
            self._specs,
            self.plcs,
            self._cyclic_points,
            frame.raw,
            frame.quality,
            frame.links,
            frame.unwritten_s,
            frame.write_refused,
            real_dt,
        )

    def write_heartbeats(self, frame: Frame, table: Floats, writes: Floats) -> None:
        """Add each `to_plc` counter to `writes`, and fill the service's `table`. Ends a scan."""
        _write_heartbeats(self._specs, self.plcs, frame.links, frame.unwritten_s, table, writes)


@kernel
def _check_heartbeats(
    specs: Records,
    plcs: Records,
    cyclic_points: Ints,
    raw_values: Floats,
    qualities: Bytes,
    links: Bytes,
    unwritten_s: Floats,
    write_refused: Bytes,
    dt: float,
) -> None:
    for index in range(len(plcs)):
        spec, plc = specs[index], plcs[index]
        plc.is_tripping = plc.is_write_refused = 0
        plc.needs_heartbeat = plc.has_lost_unit = 0
        plc.is_release_requested = 0 < plc.release_retry_s <= dt
        plc.release_retry_s = max(plc.release_retry_s - dt, 0.0)
        is_fresh = links[index] == Quality.GOOD.value
        if links[index] == Quality.NO_LINK.value:
            plc.link = Quality.NO_LINK.value
            plc.received_count, plc.count_unchanged_s = np.nan, 0.0
        elif spec.from_plc_point < 0:
            if is_fresh or plc.link == Quality.GOOD.value:
                plc.link = links[index]
        else:
            # A stopped CPU still responds, so values are good only after `from_plc` has changed.
            plc.count_unchanged_s += dt
            if is_fresh and qualities[spec.from_plc_point] == Quality.GOOD.value:
                if np.isnan(plc.received_count):
                    plc.count_unchanged_s = 0.0  # there is no previous count to compare with
                elif raw_values[spec.from_plc_point] != plc.received_count:
                    plc.count_unchanged_s, plc.link = 0.0, Quality.GOOD.value
                elif plc.link == Quality.GOOD.value:
                    plc.link = Quality.LATE.value
                plc.received_count = raw_values[spec.from_plc_point]
            elif plc.link == Quality.GOOD.value:
                plc.link = Quality.LATE.value
            if is_fresh and plc.count_unchanged_s >= spec.timeout_s:
                plc.link = Quality.CPU_STOPPED.value

        is_link_good = plc.link == Quality.GOOD.value
        plc.since_good_read_s = 0.0 if is_link_good else plc.since_good_read_s + dt
        tripped_point = spec.tripped_point
        if tripped_point >= 0 and is_fresh and qualities[tripped_point] == Quality.GOOD.value:
            plc.tripped_bit = raw_values[tripped_point] != 0
        if plc.sent_count == 0:
            plc.counting_s, plc.was_tripped_bit_clear = 0.0, 0
            continue
        plc.counting_s += dt
        plc.was_tripped_bit_clear |= 1 - plc.tripped_bit
        # Just after control is taken, the bit may still report an earlier trip.
        has_plc_tripped = plc.tripped_bit and (
            plc.was_tripped_bit_clear or plc.counting_s >= spec.timeout_s
        )
        # Writes may succeed while reads fail. They must not sustain outputs without measurements.
        outage_s = min(max(unwritten_s[index], plc.since_good_read_s), plc.counting_s)
        has_timed_out = outage_s >= TRIP_FRACTION * spec.timeout_s
        if has_timed_out or has_plc_tripped or plc.link == Quality.CPU_STOPPED.value:
            plc.is_tripping = 1

    # Only the PLC can make an unwritable output safe. At the first count, the refusal may belong
    # to an earlier attempt.
    for index in range(len(cyclic_points)):
        point, plc = cyclic_points[index, 0], plcs[cyclic_points[index, 1]]
        if write_refused[point] and plc.sent_count > 1:
            plc.is_tripping = plc.is_write_refused = 1


@kernel
def _write_heartbeats(
    specs: Records, plcs: Records, links: Bytes, unwritten_s: Floats, table: Floats, writes: Floats
) -> None:
    for index in range(len(plcs)):
        spec, plc = specs[index], plcs[index]
        # Writing 0 before the PLC has tripped would cancel its safe outputs.
        has_applied_safe = plc.tripped_bit == 1 or unwritten_s[index] >= spec.timeout_s
        can_reset = plc.is_release_requested and has_applied_safe and not plc.has_lost_unit
        if plc.is_tripping:
            plc.sent_count = 0  # not written, so that the PLC's watchdog expires
        elif plc.needs_heartbeat or plc.sent_count or can_reset:
            plc.sent_count = plc.sent_count % MAX_COUNT + 1 if plc.needs_heartbeat else 0
            writes[spec.to_plc_point] = plc.sent_count
        if plc.sent_count:
            plc.release_retry_s = 0.0
        elif plc.is_release_requested:  # if it came too early, repeat it after the PLC's trip
            plc.release_retry_s = 0.0 if has_applied_safe else spec.timeout_s
        table[0, spec.link_column] = plc.link
        table[0, spec.in_control_column] = plc.sent_count > 0
        table[0, spec.no_link_column] = links[index] == Quality.NO_LINK.value
        table[0, spec.stopped_column] = plc.link == Quality.CPU_STOPPED.value or (
            plc.is_at_standstill == 1 and plc.link <= Quality.LATE.value
        )
        # While the PLC is unreachable or stopped, only that is alarmed.
        is_lost = plc.has_lost_unit == 1 or (plc.tripped_bit == 1 and plc.sent_count == 0)
        table[0, spec.lost_column] = is_lost if plc.link <= Quality.LATE.value else np.nan
