"""The publishing process's end of the channel: it receives scans and sends commands."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Protocol

from edge_diag.publish.live_state import LiveState
from edge_diag.scan.layout import ScanLayout
from edge_diag.scan.messages import Action, AlarmEvent, Command, Outcome, Scan
from edge_diag.scan.plant import Plant
from edge_diag.service.channel import (
    CommandRequest,
    DroppedScan,
    ReloadRequest,
    ScanMessage,
    WriteResult,
)

MARGIN_S = 1.0
MAX_BATCH_SIZE = 50
WRITE_TIMEOUT_FACTOR = 5  # PLC timeouts: one in the link's queue, and several requests
UNCONFIRMED_WRITE = "the PLC did not confirm the write; check the value before repeating it"


class ScanSink(Protocol):
    def record_scan(self, layout: ScanLayout, scan: Scan) -> None: ...

    def record_alarm_events(self, layout: ScanLayout, scan: Scan) -> None: ...


class ScanClient:
    """Passes every scan to `sink`, and only fresh scans to `view`."""

    def __init__(self, connection: Connection, view: LiveState, sink: ScanSink) -> None:
        self._connection, self._view, self._sink = connection, view, sink
        self.layout = view.layout
        self.reload_request: ReloadRequest | None = None  # the latest that is not yet handled
        config = view.layout.config
        self._max_age_s = 2 * config.service.real_scan_s + MARGIN_S
        # Well past a request's expiry, so that no command is executed after it has timed out.
        self._command_timeout_s = 2 * self._max_age_s + 3 * MARGIN_S
        plc_timeout_s = max(plc.timeout_s for plc in config.plcs.values())
        self._write_timeout_s = WRITE_TIMEOUT_FACTOR * plc_timeout_s + self._max_age_s
        self._request_ids = itertools.count(time.monotonic_ns())  # unique across processes
        self._outcomes: dict[int, asyncio.Future[Outcome]] = {}
        self._write_results: dict[int, asyncio.Future[bool]] = {}
        self._unpublished_events: list[AlarmEvent] = []
        self._stale_timer: asyncio.TimerHandle | None = None
        # Dedicated threads, so that neither a suspended peer nor a busy pool blocks the loop.
        self._receiver, self._sender = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    async def receive_messages(self) -> None:
        """Handle messages until the scan process closes the channel."""
        run_in_executor = asyncio.get_running_loop().run_in_executor
        while messages := await run_in_executor(self._receiver, self._receive_batch):
            # Publishing only the last scan of a batch lets an overloaded process catch up.
            last_scan = next((m for m in reversed(messages) if isinstance(m, ScanMessage)), None)
            for message in messages:
                match message:
                    case ScanMessage():
                        self._handle_scan(message, is_last=message is last_scan)
                    case DroppedScan():
                        self._sink.record_alarm_events(self.layout, message.scan)
                        self._unpublished_events += message.scan.result.events
                    case WriteResult():
                        future = self._write_results.get(message.request_id)
                        if future and not future.done():
                            future.set_result(message.is_confirmed)
                    case Plant():
                        layout = await run_in_executor(self._receiver, ScanLayout, message)
                        self.layout, self._unpublished_events = layout, []
                    case ReloadRequest():
                        self.reload_request = message
        self._view.mark_stale()

    def send_message(self, message: object) -> None:
        """Send `message` in the background. If that fails, `receive_messages` ends too."""
        self._sender.submit(self._connection.send, message)

    async def send_command(self, command: Command) -> Outcome:
        """Return the outcome of `command`, or raise TimeoutError if no scan executes it.

        An `Action.WRITE` succeeds only once the PLC has confirmed it.
        """
        if self._view.stale:
            raise TimeoutError
        request_id, loop = next(self._request_ids), asyncio.get_running_loop()
        self._outcomes[request_id] = loop.create_future()
        self._write_results[request_id] = loop.create_future()
        try:
            expiry_s = time.monotonic() + self._max_age_s
            self.send_message(CommandRequest(request_id, command, expiry_s))
            outcome = await asyncio.wait_for(self._outcomes[request_id], self._command_timeout_s)
            if command.action is not Action.WRITE or outcome.refusal:
                return outcome
            with suppress(TimeoutError):
                if await asyncio.wait_for(self._write_results[request_id], self._write_timeout_s):
                    return outcome
            return outcome._replace(refusal=UNCONFIRMED_WRITE)
        finally:
            del self._outcomes[request_id], self._write_results[request_id]

    def _receive_batch(self) -> list[object]:
        """Wait for one message, and add those that are ready. Return [] at the channel's end."""
        messages: list[object] = []
        with suppress(EOFError, OSError):
            while not messages or (len(messages) < MAX_BATCH_SIZE and self._connection.poll()):
                messages.append(self._connection.recv())
        return messages

    def _handle_scan(self, message: ScanMessage, *, is_last: bool) -> None:
        scan = message.scan
        self._sink.record_scan(self.layout, scan)
        self._unpublished_events += scan.result.events
        remaining_s = message.start_s + self._max_age_s - time.monotonic()
        if remaining_s > 0 and (is_last or message.request_ids):
            if self._stale_timer:
                self._stale_timer.cancel()
            loop = asyncio.get_running_loop()
            self._stale_timer = loop.call_later(remaining_s, self._view.mark_stale)
            events, self._unpublished_events = self._unpublished_events, []
            self._view.update(
                self.layout, replace(scan, result=replace(scan.result, events=events))
            )
        for request_id, outcome in zip(message.request_ids, scan.result.outcomes, strict=True):
            if (future := self._outcomes.get(request_id)) and not future.done():
                future.set_result(outcome)
