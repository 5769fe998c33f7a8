"""The flags of alarms as Part 9 defines them.

The engine clears ACTIVE and UNACKNOWLEDGED while an alarm is inhibited (shelved or suppressed).
In Part 9, 4.8 an inhibited alarm stays fully functional, and inactive means that the process has
returned to normal. This module restores both flags.
"""

import numpy as np

from edge_diag.arrays import Bytes, Floats
from edge_diag.scan.layout import TableLayout
from edge_diag.scan.messages import AlarmFlag

INHIBITED = AlarmFlag.SHELVED | AlarmFlag.SUPPRESSED
RETAINED = AlarmFlag.ACTIVE | AlarmFlag.UNACKNOWLEDGED | AlarmFlag.SHELVED
"""An alarm with any of these flags is in ConditionRefresh, so that a client can act on it."""

_ACTIVE = np.uint8(AlarmFlag.ACTIVE)
_UNACKNOWLEDGED = np.uint8(AlarmFlag.UNACKNOWLEDGED)


class AlarmFlagTracker:
    """Tracks the Part 9 flags of all alarms of one block."""

    def __init__(self, block: TableLayout) -> None:
        self._flags_columns = slice(block.alarm_flags.start, block.alarm_flags.stop)
        self._condition_columns = slice(block.alarm_condition.start, block.alarm_condition.stop)
        self._on_delay_s = np.array([alarm.on_delay_s for alarm in block.alarms])
        self._off_delay_s = np.array([alarm.off_delay_s for alarm in block.alarms])
        shape = len(block.units), len(block.alarms)
        self._flags: Bytes = np.zeros(shape, np.uint8)
        self._is_latent = np.zeros(shape, bool)  # active, but not announced by the engine
        self._delay_start_s = np.full(shape, np.nan)  # NaN while no delay is running

    def restore(self, row: int, alarm_index: int, flags: AlarmFlag) -> None:
        """Continue from the `flags` that an alarm had under the previous layout."""
        self._flags[row, alarm_index] = flags

    def acknowledge(self, row: int, alarm_index: int) -> None:
        self._flags[row, alarm_index] &= ~_UNACKNOWLEDGED

    def update(self, table: Floats, clock_s: float) -> Bytes:
        """Return the flags `[unit, alarm]` after the scan that produced `table` at `clock_s`.

        An inhibited alarm follows its condition, with its delays. It stays unacknowledged if it
        was, but an activation needs no acknowledgement. When the inhibition ends, it stays
        active during the on-delay after which the engine announces it again.
        """
        flags = table[:, self._flags_columns].astype(np.uint8)
        is_inhibited = (flags & INHIBITED.value) != 0
        is_tracked = is_inhibited | self._is_latent
        if is_tracked.any():
            condition = table[:, self._condition_columns]
            was_active = (self._flags & _ACTIVE) != 0
            is_changing = is_tracked & (condition == ~was_active)  # false for NaN
            delay_s = np.where(was_active, self._off_delay_s, self._on_delay_s)
            start_s = np.where(is_changing, np.fmin(self._delay_start_s, clock_s), np.nan)
            has_changed = clock_s - start_s >= delay_s
            self._delay_start_s = np.where(has_changed, np.nan, start_s)
            self._is_latent = is_tracked & (was_active ^ has_changed) & ((flags & _ACTIVE) == 0)
            flags |= self._is_latent * _ACTIVE
            flags |= (is_inhibited | self._is_latent) * (self._flags & _UNACKNOWLEDGED)
        else:
            self._delay_start_s.fill(np.nan)
        self._flags = flags.copy()
        return flags
