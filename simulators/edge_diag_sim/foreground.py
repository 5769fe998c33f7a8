"""Runs a soft PLC as the foreground task of a process."""

import signal
from collections.abc import Callable
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_diag_sim.soft_plc import SoftPlc


def capture_signals() -> SimpleQueue[int]:
    """Return a queue that receives SIGINT, SIGTERM and SIGUSR1 from now on."""
    signals: SimpleQueue[int] = SimpleQueue()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(signal_number, lambda number, _: signals.put(number))
    return signals


def wait_for_shutdown(
    plc: "SoftPlc", signals: SimpleQueue[int], notify: Callable[[str], None]
) -> None:
    """Block until SIGINT or SIGTERM. SIGUSR1 toggles the CPU between RUN and STOP."""
    while signals.get() == signal.SIGUSR1:
        plc.cpu.set_mode(running=not plc.cpu.running)
        notify(f"CPU in {'RUN' if plc.cpu.running else 'STOP'}")
