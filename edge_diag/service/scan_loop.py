"""The periodic loop that reads, steps the engine and writes. It never waits for the disk."""

import time

from edge_diag.scan.engine import Engine
from edge_diag.scan.messages import Action, Outcome, Scan, ScanTiming
from edge_diag.service import systemd
from edge_diag.service.channel import CommandRequest, ScanMessage, WriteResult
from edge_diag.service.links import PlcLinks
from edge_diag.service.scheduler import ScanSchedule
from edge_diag.service.supervisor import Supervisor
from edge_diag.service.unix_signals import SignalFlags

CHECKPOINT_INTERVAL_S = 600.0  # plant time; a replay can start only at a checkpoint
SYSTEMD_WATCHDOG_INTERVAL_S = 0.5
WRITE_POLL_INTERVAL_S = 0.02  # while a command waits for the PLC's confirmation


class ScanLoop:
    def __init__(self, engine: Engine, links: PlcLinks, supervisor: Supervisor) -> None:
        self._engine, self._links, self._supervisor = engine, links, supervisor
        self._settings = engine.layout.config.service
        self._schedule = ScanSchedule(self._settings.real_scan_s)
        self._scan_number = 0
        self._next_checkpoint_s = self._watchdog_notified_s = 0.0

    def run(self, signals: SignalFlags) -> None:
        """Scan until a signal requests a stop, or a new config needs a restart."""
        supervisor = self._supervisor
        while not (signals.is_stop_requested or supervisor.needs_restart):
            if signals.is_reload_requested:
                signals.is_reload_requested = False
                supervisor.request_reload()
            for request_id, is_confirmed in self._links.pop_write_results():
                supervisor.outbox.put_notification(WriteResult(request_id, is_confirmed))
            remaining_s = self._schedule.get_remaining_s()
            if remaining_s <= 0:
                self._run_scan()
            elif self._links.has_tracked_writes:
                signals.sleep(min(remaining_s, WRITE_POLL_INTERVAL_S))
            else:
                signals.sleep(remaining_s)
        systemd.send_notification("STOPPING=1" if signals.is_stop_requested else "WATCHDOG=1")

    def write_safe_outputs(self) -> None:
        self._links.write_safe_outputs(self._engine.build_safe_writes())

    def _run_scan(self) -> None:
        supervisor, schedule, outbox = self._supervisor, self._schedule, self._supervisor.outbox
        lateness_s, start_s = schedule.begin_scan(), time.monotonic()
        if self._settings.lockstep:
            clock_s = self._scan_number * self._settings.scan_s
        else:
            clock_s = (start_s - schedule.origin_s) * self._settings.speed
        self._switch_engine()
        checkpoint = self._make_checkpoint_if_due(clock_s)

        frame, link_errors = self._links.read(time.time(), clock_s, supervisor.has_storage_error)
        read_s = time.monotonic()
        requests = [request for request in supervisor.pop_requests() if read_s < request.expiry_s]
        commands = [request.command for request in requests]
        result = self._engine.step(frame, commands)
        self._links.write(result.writes)
        self._track_writes(requests, result.outcomes)

        duration_s = time.monotonic() - start_s
        lost_counts = schedule.missed_count, outbox.dropped_count
        timing = ScanTiming(lateness_s * 1e3, duration_s * 1e3, *lost_counts)
        scan = Scan(self._scan_number, frame, commands, result, timing, link_errors, checkpoint)
        message = ScanMessage(scan, start_s, [request.request_id for request in requests])
        if not outbox.put_scan(self._engine.layout.plant, message):
            supervisor.needs_checkpoint = True
        if self._scan_number == 0:
            systemd.notify_ready(self._settings.real_scan_s)
        if start_s - self._watchdog_notified_s >= SYSTEMD_WATCHDOG_INTERVAL_S:
            self._watchdog_notified_s = start_s
            systemd.send_notification("WATCHDOG=1")
        self._scan_number += 1

    def _track_writes(self, requests: list[CommandRequest], outcomes: list[Outcome]) -> None:
        """Have the links report the result of each write that a command has just caused."""
        last_values: dict[str, float] = {}
        for (request_id, command, _), outcome in reversed([*zip(requests, outcomes, strict=True)]):
            if command.action is Action.WRITE and not outcome.refusal:
                point_name = f"{command.unit}.{command.target}"
                if last_values.setdefault(point_name, command.value) == command.value:
                    self._links.track_write(request_id, point_name)
                else:  # a later command of this scan has replaced the value
                    self._supervisor.outbox.put_notification(WriteResult(request_id, False))

    def _switch_engine(self) -> None:
        while self._supervisor.ready_engines:
            engine = self._supervisor.ready_engines.popleft()
            engine.adopt_state(self._engine)
            self._engine, self._supervisor.needs_checkpoint = engine, True

    def _make_checkpoint_if_due(self, clock_s: float) -> bytes | None:
        if clock_s < self._next_checkpoint_s and not self._supervisor.needs_checkpoint:
            return None
        self._supervisor.needs_checkpoint = False
        self._next_checkpoint_s = clock_s + CHECKPOINT_INTERVAL_S
        return self._engine.create_checkpoint()
