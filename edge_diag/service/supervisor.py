"""Keeps a publishing process running, and replaces it if it exits or hangs."""

import queue
import secrets
import subprocess
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import structlog

from edge_diag.errors import UserError
from edge_diag.scan.engine import Engine
from edge_diag.scan.plant import Plant
from edge_diag.service.channel import (
    CommandRequest,
    PublisherHeartbeat,
    ReloadDone,
    ReloadRequest,
    StartMessage,
)
from edge_diag.service.hang_detector import HangDetector, read_scheduler_stats
from edge_diag.service.outbox import Outbox
from edge_diag.service.publisher_child import POLL_INTERVAL_S, PublisherChild

log = structlog.get_logger()

STOP_TIMEOUT_S = 10.0
EXIT_TIMEOUT_S = 1.0  # from the end of the channel to the end of the process
MIN_RESTART_INTERVAL_S = 3.0  # between two starts
STABLE_UPTIME_S = 600.0  # after which earlier hangs no longer lengthen the timeout


class Supervisor:
    """All waiting happens in background threads. The scan thread only accesses attributes."""

    def __init__(self, config_path: Path, plant: Plant, lock_fd: int) -> None:
        self.plant = plant  # the latest that was accepted
        self.outbox = Outbox()
        self.ready_engines: deque[Engine] = deque()  # warmed up, to take over between two scans
        self.has_storage_error = False
        self.needs_checkpoint = True
        self.needs_restart = False  # the new config cannot take over between two scans
        self._config_path, self._lock_fd = config_path, lock_fd
        self._run_id = secrets.token_hex(8)
        self._requests: deque[CommandRequest] = deque()
        self._received_scan_number = -1
        self._requested_reload_number = self._handled_reload_number = 0
        self._hang_count = 0
        self._has_served = False
        self._first_start_error: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._stop_requested = threading.Event()
        # Warming up an engine can take a minute, and must not delay commands or heartbeats.
        self._engine_builder = ThreadPoolExecutor(1)
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wait_until_serving(self) -> None:
        """Raise UserError if the first publishing process cannot start, as with a port in use."""
        if reason := self._first_start_error.get():
            raise UserError(reason)

    def request_reload(self) -> None:
        """Have the publishing process read the config again, or its successor if it fails."""
        self._requested_reload_number += 1
        self.outbox.put_notification(ReloadRequest(self._requested_reload_number))

    def pop_requests(self) -> list[CommandRequest]:
        requests = []
        with suppress(IndexError):
            while True:
                requests.append(self._requests.popleft())
        return requests

    def stop(self) -> None:
        """Return once the remaining scans are recorded and the publishing process has ended."""
        self._stop_requested.set()
        self._thread.join()
        self._engine_builder.shutdown(cancel_futures=True)

    def _supervise(self) -> None:
        logged_reason = None
        while True:
            # If a process fails during the stop, one more is started to record the last scans.
            is_last_attempt, start_s = self._stop_requested.is_set(), time.monotonic()
            try:
                reason, has_served = self._run_publisher()
            except Exception as error:
                reason, has_served = f"{type(error).__name__}: {error}", False
            self.pop_requests()  # their senders are gone
            self.outbox.rewind()
            if self._handled_reload_number < self._requested_reload_number:
                self.outbox.put_notification(ReloadRequest(self._requested_reload_number))
            if not self._has_served:
                self._first_start_error.put(reason or "stopped while starting")
                return
            if reason is None or is_last_attempt:
                return
            if has_served or reason != logged_reason:
                log.error("restarting the publishing process; scans go on", reason=reason)
            logged_reason, self.has_storage_error = reason, True
            self._stop_requested.wait(start_s + MIN_RESTART_INTERVAL_S - time.monotonic())
            if self._stop_requested.is_set() and not self.outbox.has_unacknowledged_scans:
                return

    def _run_publisher(self) -> tuple[str | None, bool]:
        """Run one process. Return why it failed, or None, and whether it got as far as serving."""
        start_message = StartMessage(
            self.plant, self._run_id, self.outbox.sent_scan_number, self._received_scan_number
        )
        child = PublisherChild(
            self._config_path, self._lock_fd, start_message, self.outbox, self._handle_message
        )
        with closing(child):
            return self._monitor_child(child), child.heartbeat_count > 0

    def _monitor_child(self, child: PublisherChild) -> str | None:
        start_s = time.monotonic()
        detector = HangDetector(partial(read_scheduler_stats, child.process.pid), self._hang_count)
        while not child.wait_for_exit(POLL_INTERVAL_S):
            if time.monotonic() - start_s > STABLE_UPTIME_S:
                self._hang_count = 0
            if self._stop_requested.is_set():
                child.is_finishing = True
                if not child.wait_for_exit(STOP_TIMEOUT_S):
                    return f"it did not exit within {STOP_TIMEOUT_S:g} s"
            elif detector.is_hung(child.heartbeat_count):
                self._hang_count += 1
                return "it stopped sending heartbeats"
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(EXIT_TIMEOUT_S)
        exit_code = child.process.returncode
        if child.start_failure or (child.is_finishing and not exit_code):
            return child.start_failure
        return f"it exited unexpectedly with code {exit_code}"

    def _handle_message(self, message: object) -> None:
        match message:
            case PublisherHeartbeat():
                if self.has_storage_error and not message.has_storage_error:
                    self.needs_checkpoint = True  # replay can resume after any gap
                self.has_storage_error = message.has_storage_error
                self._received_scan_number = message.received_scan_number
                self.outbox.acknowledge(message.committed_scan_number)
                if not self._has_served:
                    self._has_served = True
                    self._first_start_error.put(None)
            case CommandRequest():
                self._requests.append(message)
            case ReloadDone():
                self._handled_reload_number = message.request_number
            case Plant():
                self._engine_builder.submit(self._prepare_engine, message)

    def _prepare_engine(self, plant: Plant) -> None:
        new, old = plant.config, self.plant.config
        has_same_servers = (new.opcua, new.web, new.history) == (old.opcua, old.web, old.history)
        try:
            if not (has_same_servers and plant.can_replace(self.plant)):
                self.needs_restart = True
                return
            engine = Engine(plant)
            engine.warm_up()
        except Exception:
            log.exception("the new config or model cannot run; the old one stays")
            return
        self.plant = plant
        self.ready_engines.append(engine)
