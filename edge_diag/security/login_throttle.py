"""Rate limiting of failed logins by client address. No account is ever locked."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

FREE_FAILURES = 3  # failures before the first delay
FIRST_DELAY_S = 0.25
MAX_DELAY_S = 2.0  # clients time out after a few seconds, even with a correct password
FAILURE_EXPIRY_S = 900.0
MAX_PENDING_LOGINS = 8  # from one throttled address
MAX_ADDRESSES = 4096


@dataclass
class _AddressState:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    pending_count: int = 0
    failure_counts: Counter[str] = field(default_factory=Counter)  # by account name
    last_failure_s: float = 0.0


class LoginThrottle:
    """Serialises the logins from each address, so that parallel connections are no faster."""

    def __init__(self) -> None:
        self._states: dict[str, _AddressState] = {}  # least recently used first

    def get_delay_s(self, address: str) -> float:
        state = self._get_state(address)
        if time.monotonic() - state.last_failure_s > FAILURE_EXPIRY_S:
            state.failure_counts.clear()
        excess = state.failure_counts.total() - FREE_FAILURES
        return 0.0 if excess < 0 else min(FIRST_DELAY_S * 2.0 ** min(excess, 16), MAX_DELAY_S)

    @asynccontextmanager
    async def acquire(self, address: str) -> AsyncIterator[bool]:
        """Wait until `address` may try a password. Yield False at once if its queue is full."""
        state = self._get_state(address)
        if state.pending_count >= MAX_PENDING_LOGINS and self.get_delay_s(address):
            yield False
            return
        state.pending_count += 1
        try:
            async with state.lock:
                await asyncio.sleep(self.get_delay_s(address))
                yield True
        finally:
            state.pending_count -= 1

    def record_attempt(self, address: str, account_name: str, succeeded: bool) -> None:
        """A success resets the failure count of `account_name` only, not of other accounts."""
        state = self._get_state(address)
        if succeeded:
            del state.failure_counts[account_name]
        else:
            state.failure_counts[account_name] += 1
            state.last_failure_s = time.monotonic()

    def _get_state(self, address: str) -> _AddressState:
        state = self._states[address] = self._states.pop(address, _AddressState())
        if len(self._states) > MAX_ADDRESSES:
            del self._states[next(iter(self._states))]
        return state
