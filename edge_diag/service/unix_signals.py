"""The scan process's Unix signal handlers."""

import os
import select
import signal
from types import FrameType


class SignalFlags:
    """SIGTERM and SIGINT request a stop, and SIGHUP a reload. Each interrupts `sleep`."""

    def __init__(self) -> None:
        self.is_stop_requested = self.is_reload_requested = False
        self._wakeup_fd, write_fd = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(write_fd, warn_on_full_buffer=False)
        for signal_number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(signal_number, self._handle_signal)

    def sleep(self, duration_s: float) -> None:
        if select.select([self._wakeup_fd], [], [], duration_s)[0]:
            os.read(self._wakeup_fd, 64)

    def _handle_signal(self, signal_number: int, _: FrameType | None) -> None:
        if signal_number == signal.SIGHUP:
            self.is_reload_requested = True
        else:
            self.is_stop_requested = True
