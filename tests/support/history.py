"""Scans of a real engine, and helpers that record them in history."""

from contextlib import closing

import numpy as np

from edge_diag.history.recorder import HistoryRecorder
from edge_diag.history.schema import get_history_database
from edge_diag.history.write_queue import WriteBatch
from edge_diag.history.writer import HistoryWriter
from edge_diag.scan.messages import Action, Command
from edge_diag.settings.history import HistorySettings
from tests.support.engine_harness import EngineHarness, load_tank_plant

START_S = 1_800_000_000.0  # Friday 2027-01-15 08:00 UTC
CHECKPOINT_SCANS = 600


def build_level_model(fault="low", below=8, signal="level1", period_s=1.0):
    """Return a discrete HMM that reports `fault` under the limit `below`, and unknown above 50."""
    return f"""
states = ["normal", "{fault}"]
symbols = ["under", "over", "fine"]
start = [0.5, 0.5]
transition = [[0.9, 0.1], [0.1, 0.9]]
emission = [[0.001, 0, 0.999], [0.999, 0, 0.001]]
[live]
period_s = {period_s}
signals = ["{signal}"]
normal = ["normal"]
[live.symbols]
under = "{signal} < {below}"
over = "{signal} > 50"
fine = "{signal} <= 50"
"""


def build_diagnosis_harness(directory, changes=None, start_s=START_S, model=None):
    """Return an engine harness of the tanks at normal levels, with a model and control enabled."""
    (directory / "model.toml").write_text(model or build_level_model())
    changes = {"units.tanks.model": "model.toml", "service.control": True} | (changes or {})
    harness = EngineHarness(load_tank_plant(directory, changes), start_s)
    for unit in harness.layout.templates[0].units:
        harness.set(f"{unit}.level1", 20)
        harness.set(f"{unit}.level2", 11)
    return harness


def take_control(harness):
    """Return four scans, the last of which takes control of every unit."""
    units = harness.layout.templates[0].units
    commands = [Command(Action.CONTROL, unit, "", 1.0) for unit in units]
    return [*harness.run(3), harness.scan(*commands)]


def generate_noisy_scans(harness, count, seed=0):
    """Yield `count` scans with Gaussian noise on every level, and periodic checkpoints."""
    rng = np.random.default_rng(seed)
    indices = [index for name, index in harness.index.items() if ".level" in name]
    means = harness.raw[indices].copy()
    for _ in range(count):
        harness.raw[indices] = means + np.rint(rng.normal(0, 30, len(indices)))
        yield harness.scan(checkpoint=(harness.number + 1) % CHECKPOINT_SCANS == 0)


def record_history(harness, scans, settings=None):
    """Record `scans` through a `HistoryWriter`, and return the state directory."""
    state_dir = harness.layout.config.service.state_dir
    with closing(HistoryWriter(state_dir, settings or HistorySettings())) as writer:
        for scan in scans:
            writer.append(harness.layout, scan)
    assert writer.error is None and not writer.pending_count
    return state_dir


class SyncRecorder:
    """A synchronous recorder, with which a test controls each flush and compaction."""

    def __init__(self, harness, **limits):
        self.harness, self.state_dir = harness, harness.layout.config.service.state_dir
        self.recorder = HistoryRecorder(
            get_history_database(self.state_dir), HistorySettings(**limits)
        )

    def flush(self, scans, records=(), run_maintenance=True):
        """Write one batch. With `run_maintenance`, then complete compaction and retention."""
        self.recorder.write(
            WriteBatch([(self.harness.layout, scan) for scan in scans], list(records))
        )
        while run_maintenance and self.recorder.run_maintenance_step():
            pass

    def close(self):
        self.recorder.close()


def get_history_bytes(state_dir):
    """Return the size in bytes of history.db and its side files."""
    return sum(path.stat().st_size for path in state_dir.glob("history.db*"))
