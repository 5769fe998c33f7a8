"""Polling for a condition that another thread, task or process makes true."""

import asyncio
import time

DEFAULT_TIMEOUT_S = 60.0
POLL_INTERVAL_S = 0.01


def wait_until(condition, timeout_s=DEFAULT_TIMEOUT_S, description=None):
    """Return the first truthy result of `condition()`, or fail after `timeout_s`."""
    deadline_s = time.monotonic() + timeout_s
    while True:
        is_expired = time.monotonic() >= deadline_s  # read first, because `condition` may block
        if result := condition():
            return result
        assert not is_expired, f"timed out after {timeout_s} s: {description or condition}"
        time.sleep(POLL_INTERVAL_S)


async def wait_until_async(condition, timeout_s=DEFAULT_TIMEOUT_S):
    """Return the first truthy result of `condition()`, without blocking the event loop."""
    async with asyncio.timeout(timeout_s):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(POLL_INTERVAL_S)
    return result
