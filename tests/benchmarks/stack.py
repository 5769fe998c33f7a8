"""The peer: python-snap7, simple-pid, scikit-learn and asyncua, as an engineer would join them.

It is batched over units wherever its libraries allow. It reads and writes the whole exchange DB at
once, which edge-diag may not, and has no signal quality, watchdog, alarms or accounts.
"""

import asyncio
import pickle
import sqlite3
import sys
import time
import warnings
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from simple_pid import PID

SMOOTHING = np.array([0.3, 0.1, 0.03])[:, None, None]
SELF_TRANSITION = 0.999
FIRST_BYTE, WORDS = 110, 4  # of the exchange DB, and of a unit in it
SCALE = np.array([60, 40, 10]) / 27648
TAGS = (
    "Signals.level1",
    "Signals.level2",
    "Signals.pump",
    "Diagnosis.Confidence",
    "Diagnosis.State",
)


def update_features(smoothed, values):
    """Update three running means `[3, unit, signal]`, and give them with their differences."""
    smoothed += SMOOTHING * (values - smoothed)
    return np.hstack([smoothed[1], smoothed[0] - smoothed[1], smoothed[1] - smoothed[2]])


def fit_model(recording):
    from sklearn.neural_network import MLPClassifier

    smoothed = np.tile(recording.values[0], (3, 1, 1))
    rows = np.vstack([update_features(smoothed, row[None]) for row in recording.values])
    mean, spread = rows.mean(0), rows.std(0)
    with warnings.catch_warnings(action="ignore"):
        network = MLPClassifier(max_iter=20, random_state=0)
        network.fit((rows - mean) / spread, recording.labels)
    return network, mean, spread, recording.states


class Step:
    def __init__(self, model, units):
        self.network, self.mean, self.spread, self.states = model
        self.pids = [
            PID(
                1.5,
                0.0125,
                0,
                setpoint=12,
                sample_time=None,
                output_limits=(0, 10),
                starting_output=6.6,
            )
            for _ in range(units)
        ]
        count = len(self.states)
        self.transition = np.full((count, count), (1 - SELF_TRANSITION) / (count - 1))
        np.fill_diagonal(self.transition, SELF_TRANSITION)
        self.belief = np.full((units, count), 1 / count)
        self.values = np.tile([15.8, 12.0, 6.6, 12.0], (units, 1))
        self.smoothed = np.tile(self.values, (3, 1, 1))

    def __call__(self, words, dt):
        """From the PLC's words to a row of TAGS for each unit."""
        values = self.values
        values[:, :2] = words[:, :2] * SCALE[:2]
        levels = values[:, 1].tolist()
        values[:, 2] = [pid(level, dt) for pid, level in zip(self.pids, levels, strict=True)]
        values[values[:, 0] > 55, 2] = 0
        probabilities = self.network.predict_proba(
            (update_features(self.smoothed, values) - self.mean) / self.spread
        )
        belief = (self.belief @ self.transition) * (probabilities + 1e-6)
        self.belief = belief / belief.sum(1, keepdims=True)
        return np.column_stack([values[:, :3], self.belief.max(1), self.belief.argmax(1)])


async def run_server(directory, units, scan_s, plc_port, opcua_port):
    import snap7
    from asyncua import Server, ua

    step = Step(pickle.loads((directory / "mlp.pickle").read_bytes()), units)
    server = Server()
    await server.init()
    server.set_endpoint(f"opc.tcp://127.0.0.1:{opcua_port}")
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    await server.register_namespace("urn:edge-diag")
    objects, ids = server.nodes.objects, []
    for n in range(1, units + 1):
        parent = await objects.add_object(ua.NodeId(f"tanks{n}", 2), f"tanks{n}")
        ids.append([ua.NodeId(f"tanks{n}.{tag}", 2) for tag in TAGS])
        for nodeid, tag in zip(ids[-1], TAGS, strict=True):
            await parent.add_variable(nodeid, tag, "" if tag == TAGS[-1] else 0.0)
    lateness = await objects.add_variable(ua.NodeId("Service.ScanLatenessMs", 2), "late", 0.0)
    missed = await objects.add_variable(ua.NodeId("Service.MissedScans", 2), "missed", 0)
    plc = snap7.Client()
    plc.connect("127.0.0.1", 0, 2, plc_port)
    history = sqlite3.connect(directory / f"stack{opcua_port}.db")
    history.executescript("PRAGMA journal_mode=WAL; CREATE TABLE scans (time REAL, block BLOB)")
    published = np.full((units, len(TAGS)), np.nan)

    async with server:
        await server.historize_node_data_change(server.get_node(ids[0][0]), count=100_000)
        print("started", flush=True)
        due_s, skipped = time.monotonic(), 0
        while True:
            await asyncio.sleep(due_s - time.monotonic())
            late_s = time.monotonic() - due_s
            skipped += int(late_s // scan_s)
            due_s += (1 + late_s // scan_s) * scan_s
            block = await asyncio.to_thread(plc.db_read, 10, FIRST_BYTE, 2 * WORDS * units)
            words = np.frombuffer(block, ">i2").reshape(units, WORDS).copy()
            table = step(words, scan_s)
            words[:, 2] = np.rint(table[:, 2] / SCALE[2])
            await asyncio.to_thread(plc.db_write, 10, FIRST_BYTE, bytearray(words.tobytes()))
            now = datetime.now(UTC)
            for row, column in np.argwhere(table != published).tolist():
                value = table.item(row, column)
                variant = ua.Variant(step.states[int(value)] if column == 4 else value)
                data_value = ua.DataValue(variant, SourceTimestamp=now, ServerTimestamp=now)
                await server.write_attribute_value(ids[row][column], data_value)
            published = table
            await lateness.write_value(late_s * 1e3)
            await missed.write_value(skipped)
            with history:
                history.execute("INSERT INTO scans VALUES (?, ?)", (time.time(), table.tobytes()))


if __name__ == "__main__":
    directory, units, scan_s, *ports = sys.argv[1:]
    asyncio.run(run_server(Path(directory), int(units), float(scan_s), *map(int, ports)))
