"""The scan process: starts the service, runs the scan loop, and restarts it for a new config."""

import gc
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import structlog

from edge_diag.common.temporary_files import remove_abandoned_temporaries
from edge_diag.errors import UserError
from edge_diag.scan.engine import Engine
from edge_diag.scan.operator_state import restore_operator_state
from edge_diag.service.config_loader import load_plant, load_validated_config
from edge_diag.service.links import PlcLinks
from edge_diag.service.lock import lock_state_directory
from edge_diag.service.operator_state_file import read_operator_state
from edge_diag.service.pending_commands import apply_pending_commands
from edge_diag.service.scan_loop import ScanLoop
from edge_diag.service.scheduler import request_short_time_slice
from edge_diag.service.supervisor import Supervisor
from edge_diag.service.unix_signals import SignalFlags
from edge_diag.settings.config import Config

log = structlog.get_logger()

THREAD_SWITCH_INTERVAL_S = 0.001


def run_service(config_path: Path, config: Config, signals: SignalFlags) -> None:
    """Run the service with `config`, loaded from `config_path`, until a signal stops it."""
    config = _run_with_config(config_path, config, signals)
    while not signals.is_stop_requested:
        try:
            config = _run_with_config(config_path, load_validated_config(config_path), signals)
        except UserError as error:  # such as a port in use, which validation cannot detect
            log.error("the new config cannot start; the old one stays", reason=str(error))
            config = _run_with_config(config_path, config, signals)


def _run_with_config(config_path: Path, config: Config, signals: SignalFlags) -> Config:
    """Scan until a stop or a reload that needs a restart. Return the last config in use."""
    state_dir = config.service.state_dir
    with ExitStack() as stack:
        lock_fd = stack.enter_context(lock_state_directory(state_dir))
        log.info("starting; the first start compiles for up to a minute")
        remove_abandoned_temporaries(state_dir)
        plant = load_plant(config)
        supervisor = Supervisor(config_path, plant, lock_fd)
        supervisor.start()
        stack.callback(supervisor.stop)

        engine = Engine(plant)
        engine.warm_up()
        for unit, reason in restore_operator_state(
            engine, read_operator_state(state_dir), time.time()
        ).items():
            log.warning("unit starts released", unit=unit, reason=reason)
        apply_pending_commands(engine, state_dir)
        links = PlcLinks(engine.layout)
        stack.callback(links.close)
        supervisor.wait_until_serving()  # a failed start must not connect to a PLC
        links.start()
        links.wait_for_first_attempt()
        gc.freeze()  # collections that traverse the start-up objects would delay scans
        sys.setswitchinterval(THREAD_SWITCH_INTERVAL_S)
        request_short_time_slice()

        scan_loop = ScanLoop(engine, links, supervisor)
        stack.callback(scan_loop.write_safe_outputs)
        log.info(
            "started", config=str(config_path), control=config.service.control, pid=os.getpid()
        )
        scan_loop.run(signals)
    log.info("stopped" if signals.is_stop_requested else "restarting to apply the new config")
    return supervisor.plant.config
