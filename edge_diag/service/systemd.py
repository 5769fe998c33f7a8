"""Notifications to systemd, in the protocol of sd_notify(3)."""

import os
import socket
from contextlib import suppress

MIN_WATCHDOG_PERIODS = 3


def send_notification(*assignments: str) -> None:
    """Send `assignments` such as "READY=1" without blocking. Outside systemd, do nothing."""
    if name := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            address = "\0" + name[1:] if name.startswith("@") else name
            sender.sendto("\n".join(assignments).encode(), socket.MSG_DONTWAIT, address)


def notify_ready(period_s: float) -> None:
    """Report readiness, and extend the watchdog timeout if `period_s` is too long for it."""
    timeout_us = int(os.environ.get("WATCHDOG_USEC", 0))
    min_timeout_us = round(MIN_WATCHDOG_PERIODS * period_s * 1e6)
    extension = [f"WATCHDOG_USEC={min_timeout_us}"] if 0 < timeout_us < min_timeout_us else []
    send_notification("READY=1", *extension)
