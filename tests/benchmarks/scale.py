"""The engine and the whole service, beside the assembled stack, from 1 unit to 1,000."""

import asyncio
import logging
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import AsyncExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import psutil
from asyncua import Client

from edge_diag.learning.training import run_training
from edge_diag.scan.messages import Control
from edge_diag.service.config_loader import load_plant, load_validated_config
from edge_diag_sim.tanks.recording import record_scenario
from tests.benchmarks import stack
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table
from tests.support.engine_harness import TANKS_CONFIG_PATH, EngineHarness
from tests.support.ports import allocate_port
from tests.support.processes import CommandProcess, write_service_config

WINDOW_S = 60.0


def write_config(directory, units, plc_port=102, scan_s=1.0):
    changes = {
        "service": {"control": True, "resume": True, "scan_s": scan_s},
        "units.tanks.model": str(directory / "model.json"),
        "units.tanks.count": units,
        "units.tanks.stride": 8,
    }
    config_directory = Path(tempfile.mkdtemp(dir=directory))
    return write_service_config(
        config_directory,
        plc_port,
        changes,
        source=TANKS_CONFIG_PATH.with_name("coupled_tanks_db.toml"),
    )


def measure_engine_step(directory, baseline_model, units):
    """Both get the same noisy levels. The engine is in control of every unit, with its model."""
    harness = EngineHarness(load_plant(load_validated_config(write_config(directory, units)[0])))
    words = np.random.default_rng(1).normal([7286, 8294], [23, 35], (200, units, 2)).round()
    levels = [index for name, index in harness.index.items() if ".level" in name]
    for name in harness.layout.templates[0].units:
        harness.set(f"{name}.pump", 6.636)
    frames = []
    for scan in words:
        harness.raw[levels] = scan.ravel()
        frames.append(harness.scan().frame)
    assert (
        harness.get_cell(name, "control") == Control.TAKEN
        and harness.get_cell(name, "diagnosis", 0) >= -1
    )
    ticks, peer = count(len(frames) + 1), stack.Step(baseline_model, units)

    def step_product():
        frame = frames[(tick := next(ticks)) % len(frames)]
        frame.clock_s = float(tick)
        harness.engine.step(frame)

    def step_baseline():
        peer(words[next(ticks) % len(words)], 1.0)

    number = max(100, 5000 // units)
    product_time_s, baseline_time_s = (
        measure_best_time(step, number=number) for step in (step_product, step_baseline)
    )
    return (
        f"{units:,}",
        format_seconds(product_time_s),
        format_seconds(baseline_time_s),
        f"{baseline_time_s / product_time_s:.1f}",
    )


@contextmanager
def start_service(name, directory, units, scan_s):
    """Yields the OPC UA port, and the processes that do the work."""
    plc_port = allocate_port()
    serve = ("--serve", "s7", "--port", plc_port, "--units", units)
    with CommandProcess(
        directory / "plc.log", "simulate", "coupled-tanks", *serve, quiet=True
    ) as plc:
        plc.wait_for_output("listening")
        config, port = write_config(directory, units, plc_port, scan_s)
        if name == "edge-diag":
            with CommandProcess(directory / "service.log", "run", config, quiet=True) as service:
                service.wait_for_output('"taken"')
                yield port, [service.process, *service.list_children()]
            return
        arguments = map(str, (directory, units, scan_s, plc_port, port))
        command = [sys.executable, "-m", stack.__name__, *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as peer:
            try:
                assert peer.stdout.readline()
                yield port, [psutil.Process(peer.pid)]
            finally:
                peer.kill()


class NotificationCounter:
    def __init__(self):
        self.changes, self.lateness_ms = 0, []

    def datachange_notification(self, node, value, _):
        if node.nodeid.Identifier == "Service.ScanLatenessMs":
            self.lateness_ms.append(value)
        else:
            self.changes += 1


async def measure_window(port, processes, units, clients, query_history):
    """Subscribe, wait for a steady state, and measure one window."""
    counters = [NotificationCounter() for _ in range(clients)]
    names = [f"tanks{n + 1}.{tag}" for n in range(units) for tag in stack.TAGS]
    async with AsyncExitStack() as sessions:
        for counter in counters:
            client = Client(f"opc.tcp://127.0.0.1:{port}", 60, watchdog_intervall=60)
            await sessions.enter_async_context(client)
            nodes = [
                client.get_node(f"ns=2;s={name}") for name in [*names, "Service.ScanLatenessMs"]
            ]
            subscription = await client.create_subscription(500, counter)
            await subscription.subscribe_data_change(nodes, queuesize=10, sampling_interval=0)
        missed = client.get_node("ns=2;s=Service.MissedScans")
        await asyncio.sleep(5)

        def get_cpu_time_s():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        missed_before, cpu_before, began_s = (
            await missed.read_value(),
            get_cpu_time_s(),
            time.monotonic(),
        )
        for counter in counters:
            counter.__init__()
        while (elapsed_s := time.monotonic() - began_s) < WINDOW_S:
            if query_history:
                now = datetime.now(UTC)
                assert await nodes[0].read_raw_history(
                    now - timedelta(hours=1), now, return_bounds=False
                )
            await asyncio.sleep(0.25)
        return {
            "cpu": (get_cpu_time_s() - cpu_before) / elapsed_s,
            "mb": sum(process.memory_info().rss for process in processes) / 1e6,
            "missed": await missed.read_value() - missed_before,
            "changes": counters[0].changes / elapsed_s,
            "lateness": counters[0].lateness_ms,
        }


def build_service_rows(directory):
    for units in (100, 1000):
        for name in ("edge-diag", "stack"):
            with start_service(name, directory, units, 1.0) as (port, processes):
                metrics = asyncio.run(measure_window(port, processes, units, 1, False))
            cost = (
                f"{metrics['cpu']:.1%}",
                format_seconds(metrics["cpu"] / units),
                f"{metrics['mb']:.0f} MB",
            )
            yield f"{units:,}", name, f"{metrics['changes']:,.0f}", metrics["missed"], *cost


def build_lateness_rows(directory, units=125, scan_s=0.2):
    for name in ("edge-diag", "stack"):
        with start_service(name, directory, units, scan_s) as (port, processes):
            metrics = asyncio.run(measure_window(port, processes, units, 5, True))
        percentiles = [f"{ms:.2f} ms" for ms in np.percentile(metrics["lateness"], [50, 99, 100])]
        yield name, f"{metrics['changes']:,.0f}", len(metrics["lateness"]), *percentiles


def main(parts):
    logging.getLogger("asyncua").setLevel(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as name:
        directory, recording = Path(name), record_scenario("faults", 12, 1).recording
        (directory / "model.json").write_text(run_training([recording])[0].to_json())
        baseline_model = stack.fit_model(recording)
        (directory / "mlp.pickle").write_bytes(pickle.dumps(baseline_model))
        if "step" in parts:
            rows = (
                measure_engine_step(directory, baseline_model, units) for units in (1, 100, 1000)
            )
            print_table(["Units", "Engine step", "Stack's step", "Times as fast"], rows)
        if "service" in parts:
            header = ["Units", "Service", "Changes a second", "Missed scans", "CPU (one core)"]
            print_table([*header, "CPU a unit and scan", "Memory"], build_service_rows(directory))
        if "lateness" in parts:
            header = ["Service", "Changes a second and client", "Scans", "Median lateness"]
            print_table([*header, "99th percentile", "Worst"], build_lateness_rows(directory))


if __name__ == "__main__":
    all_parts = ("step", "service", "lateness")
    main([part for part in sys.argv[1:] if part in all_parts] or all_parts)
