"""The PLC's side of the heartbeat, equivalent to the blocks in deploy/plc/."""

import math

from edge_diag_sim.plc.memory import CpuMemory, HeartbeatAddresses

DEFAULT_WATCHDOG_TIMEOUT_S = 3.0
MAX_COUNT = 32767


class PlcWatchdog:
    """Monitors the PC's counter: idle at 0, in control while it changes, otherwise tripped."""

    def __init__(self, memory: CpuMemory, addresses: HeartbeatAddresses, timeout_s: float) -> None:
        self._memory = memory
        self._addresses = addresses
        self._timeout_s = timeout_s
        self.in_control = False
        self.tripped = False
        self.restart()

    def restart(self) -> None:
        """Treat a count from before the restart as expired."""
        self._last_count = self._memory.load(self._addresses.to_plc)
        self.deadline_s = -math.inf

    def restore_counter(self) -> None:
        """Write the last count back to a `to_plc` address that a restart has cleared."""
        self._memory.store(self._addresses.to_plc, self._last_count)

    def update_state(self, now_s: float) -> None:
        count = self._memory.load(self._addresses.to_plc)
        if count != self._last_count:
            self._last_count = count
            self.deadline_s = now_s + self._timeout_s
        self.in_control = count != 0 and now_s < self.deadline_s
        self.tripped = count != 0 and not self.in_control
        self._memory.store(self._addresses.tripped, self.tripped)

    def increment_counter(self, cycle_count: int) -> None:
        """Advance `from_plc` by `cycle_count`, but never wrap it to its current value."""
        plc_count = self._memory.load(self._addresses.from_plc) + (cycle_count % MAX_COUNT or 1)
        self._memory.store(self._addresses.from_plc, (plc_count - 1) % MAX_COUNT + 1)
