"""The OPC UA server compared with a plain asyncua script: start-up, memory and CPU per scan.

Each runs in its own process, with a client subscribed to five tags of every unit. The script has
only those five; edge-diag serves all of its tags. The scans are precomputed.
"""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
from asyncua import Client, Server, ua

from tests.benchmarks.timing import format_seconds, print_table
from tests.support.engine_harness import load_tank_plant
from tests.support.opcua import (
    ALLOW_ANONYMOUS,
    ENABLE_CONTROL,
    ServerHarness,
    make_level_model,
    serve_opcua,
)
from tests.support.ports import allocate_port

SCANS = 12
PERIOD_S = 0.25
SIGNALS = ("Signals.level1", "Signals.level2", "Control.level.Output", "Diagnosis.Confidence")
TAGS = (*SIGNALS, "Diagnosis.State")


@asynccontextmanager
async def serve_product(harness):
    async with serve_opcua(harness.view, harness.commands, harness.accounts, None):

        async def publish_scan(scan):
            harness.view.update(harness.view.layout, scan)

        yield publish_scan


@asynccontextmanager
async def serve_baseline(harness):
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{harness.view.layout.config.opcua.port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    server.set_identity_tokens([ua.AnonymousIdentityToken])
    await server.register_namespace("urn:edge-diag")
    block = harness.view.layout.templates[0]
    columns = [*block.values[:2], block.output[0], block.diagnosis[2], block.diagnosis[0]]
    ids = [[ua.NodeId(f"{unit}.{tag}", 2) for tag in TAGS] for unit in block.units]
    for unit, unit_node_ids in zip(block.units, ids, strict=True):
        parent = await server.nodes.objects.add_object(ua.NodeId(unit, 2), unit)
        for node_id, tag in zip(unit_node_ids, TAGS, strict=True):
            await parent.add_variable(node_id, tag, 0.0 if tag in SIGNALS else "")
    published = np.full((len(ids), len(TAGS)), np.nan)

    async def publish_scan(scan):
        table, now = scan.result.tables[0][:, columns], datetime.now(UTC)
        for row, index in np.argwhere(table != published).tolist():
            value = table.item(row, index)
            variant = (
                ua.Variant.double(value) if index < 4 else ua.Variant(block.get_state_name(value))
            )
            data_value = ua.DataValue(variant, SourceTimestamp=now, ServerTimestamp=now)
            await server.write_attribute_value(ids[row][index], data_value)
        published[:] = table

    async with server:
        yield publish_scan


async def run_server(name, units, port):
    with tempfile.TemporaryDirectory() as directory:
        size = {"units.tanks.count": units, "units.tanks.stride": 8, "opcua.port": port}
        loaded = load_tank_plant(Path(directory), ALLOW_ANONYMOUS | ENABLE_CONTROL | size)
        harness = ServerHarness(loaded.model_copy(update={"models": {"tanks": make_level_model()}}))
        plant, rng, scans = harness.plant, np.random.default_rng(1), []
        levels = [index for point, index in plant.index.items() if ".level" in point]
        for _ in range(SCANS + 5):
            plant.raw[levels] = rng.normal(8000, 50, len(levels)).round()
            scans.append(plant.scan())
        memory, start_s = psutil.Process().memory_info().rss, time.process_time()
        async with {"product": serve_product, "baseline": serve_baseline}[name](
            harness
        ) as publish_scan:
            await publish_scan(scans[4])
            print(json.dumps(time.process_time() - start_s), flush=True)
            await asyncio.to_thread(input)  # until the client has subscribed
            start_s = time.process_time()
            for scan in scans[5:]:
                await publish_scan(scan)
                await asyncio.sleep(PERIOD_S)
            cpu_s = (time.process_time() - start_s) / SCANS
            print(json.dumps([cpu_s, psutil.Process().memory_info().rss - memory]), flush=True)
            await asyncio.to_thread(input)


class NotificationCounter:
    count = 0

    def datachange_notification(self, *_):
        self.count += 1


async def measure_server(name, units):
    port, counter = allocate_port(), NotificationCounter()
    arguments = ("-m", __spec__.name, "serve", name, str(units), str(port))
    child = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdin=-1, stdout=-1)

    async def read_result():
        while True:
            line = await child.stdout.readline()
            if b"[info" not in line:
                return json.loads(line)

    start_s = await read_result()
    async with Client(f"opc.tcp://127.0.0.1:{port}", 60, watchdog_intervall=60) as client:
        names = [f"tanks{n + 1}.{tag}" for n in range(units) for tag in TAGS]
        subscription = await client.create_subscription(PERIOD_S * 1000, counter)
        nodes = [client.get_node(ua.NodeId(name, 2)) for name in names]
        await subscription.subscribe_data_change(nodes, queuesize=SCANS, sampling_interval=0)
        while counter.count < len(nodes):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        child.stdin.write(b"\n")
        cpu_s, memory = await read_result()
        await asyncio.sleep(4 * PERIOD_S)
    await child.communicate(b"\n")
    changes = round((counter.count - len(nodes)) / SCANS)
    title = "edge-diag" if name == "product" else "asyncua script"
    return (
        f"{units:,}",
        title,
        format_seconds(start_s),
        f"{memory / 1e6:.0f} MB",
        changes,
        format_seconds(cpu_s),
    )


async def main():
    header = ["Units", "Server", "Start-up CPU", "Added memory", "Changes a scan", "CPU a scan"]
    print_table(
        header, [await measure_server(n, u) for u in (1, 1000) for n in ("product", "baseline")]
    )


if __name__ == "__main__":
    is_child = sys.argv[1:2] == ["serve"]
    asyncio.run(run_server(sys.argv[2], *map(int, sys.argv[3:])) if is_child else main())
