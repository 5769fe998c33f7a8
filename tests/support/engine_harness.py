"""An engine with an in-memory PLC and a clock that the test advances."""

import tomllib
from copy import deepcopy
from pathlib import Path

import numpy as np
import tomli_w

from edge_diag.scan.engine import Engine
from edge_diag.scan.messages import Action, AlarmFlag, Command, Frame, Scan, ScanTiming
from edge_diag.scan.quality import Quality
from edge_diag.scan.signals import build_scale, convert_to_raw, convert_to_value
from edge_diag.service.config_loader import load_plant, load_validated_config

TANKS_CONFIG_PATH = Path(__file__).parents[2] / "config" / "coupled_tanks.toml"
MEASUREMENT_FROZEN_KEY = "units.tanks.signals.level2.frozen_s"


def write_config(directory, changes=None, source=TANKS_CONFIG_PATH):
    """Write `source` with loopback hosts and `changes` by dotted key; None removes a key."""
    data = tomllib.loads(source.read_text("utf-8"))
    for plc in data["plcs"].values():
        plc["host"] = "127.0.0.1"
    for key, value in (changes or {}).items():
        *parent_keys, leaf_key = key.split(".")
        table = data
        for parent_key in parent_keys:
            table = table.setdefault(parent_key, {})
        if value is None:
            table.pop(leaf_key, None)
        else:
            table[leaf_key] = deepcopy(value)
    path = directory / "edge-diag.toml"
    path.write_text(tomli_w.dumps(data), "utf-8")
    return path


def load_tank_plant(directory, changes=None):
    """Return the Plant of the shipped tanks with `changes`.

    The harness simulates no process, so `frozen_s` lets the measurement ignore the pump.
    """
    changes = {MEASUREMENT_FROZEN_KEY: 1e9} | (changes or {})
    return load_plant(load_validated_config(write_config(directory, changes)))


class EngineHarness:
    """Drives an engine. The PLC increments its counter, applies writes and cannot read a PAW.

    Values are named `unit.signal`.
    """

    def __init__(self, plant, start_s=1_800_000_000.0):
        self.engine = Engine(plant)
        points = self.layout.points
        self.index = {point.name: index for index, point in enumerate(points)}
        self.raw = np.zeros(len(points))
        unreadable = [point.address.startswith("PAW") and not point.readback for point in points]
        self.quality = np.where(unreadable, Quality.NOT_READABLE, Quality.GOOD).astype(np.uint8)
        self.refused = np.zeros(len(points), np.uint8)
        self.links = np.zeros(len(self.layout.plcs), np.uint8)
        self.running = True
        self.late_writes_arrive = False
        self.history_failed = False
        self.start_s, self.clock_s, self.number = start_s, 0.0, -1
        self._point_plc = np.array([self.layout.plcs.index(point.plc) for point in points])
        self._counters = [index for name, index in self.index.items() if name.endswith(".from_plc")]
        self._written_s = np.zeros(len(self.links))
        self.last = None

    @property
    def layout(self):
        return self.engine.layout

    def _get_scale(self, name):
        unit, signal = name.split(".")
        template = self.layout.blocks[self.layout.units[unit][0]]
        return build_scale(template.settings.signals[signal])[0]

    def set(self, name, value):
        self.raw[self.index[name]] = convert_to_raw(self._get_scale(name), float(value))

    def get_written_value(self, name):
        """Return the value that the last scan wrote, in engineering units, or None."""
        raw = self.last.result.writes[self.index[name]]
        if np.isnan(raw):
            return None
        return raw if ".heartbeat." in name else convert_to_value(self._get_scale(name), raw)

    def scan(self, *commands, dt=1.0, checkpoint=False):
        self.clock_s += dt
        self.number += 1
        self.raw[self._counters] = (self.raw[self._counters] + self.running) % 32768
        link = self.links[self._point_plc]
        real_s = self.clock_s / self.layout.config.service.speed
        frame = Frame(
            self.start_s + real_s,
            self.clock_s,
            np.where(link == Quality.GOOD, self.raw, np.nan),
            np.where(link == Quality.GOOD, self.quality, link),
            self.links.copy(),
            real_s - self._written_s,
            self.refused.copy(),
            self.history_failed,
        )
        saved_checkpoint = (
            self.engine.create_checkpoint() if checkpoint or self.number == 0 else None
        )
        result = self.engine.step(frame, commands)
        worst_link = Quality.LATE if self.late_writes_arrive else Quality.GOOD
        is_delivered = ~np.isnan(result.writes) & (link <= worst_link)
        self._written_s[self._point_plc[is_delivered]] = real_s
        is_applied = is_delivered & (self.refused == 0)
        self.raw[is_applied] = result.writes[is_applied]
        errors = ["unplugged" if link == Quality.NO_LINK else "" for link in self.links]
        timing = ScanTiming(0.1, 0.2, 0, 0)
        self.last = Scan(
            self.number, frame, list(commands), result, timing, errors, saved_checkpoint
        )
        return self.last

    def run(self, scan_count, dt=1.0):
        return [self.scan(dt=dt) for _ in range(scan_count)]

    def send(self, action, unit, target="", value=1.0):
        """Scan with one command, and return its outcome."""
        return self.scan(Command(Action(action), unit, target, float(value))).result.outcomes[0]

    def get_cell(self, unit, field, index=None):
        """`get_cell("tanks", "output", 0)` is the output of the first loop."""
        table, row = self.layout.units[unit]
        column = getattr(self.layout.blocks[table], field)
        return self.last.result.tables[table][row, column if index is None else column[index]]

    def value(self, name):
        """Return a published value and its quality."""
        unit, signal = name.split(".")
        value_index = self.layout.blocks[self.layout.units[unit][0]].value_names.index(signal)
        return self.get_cell(unit, "values", value_index), Quality(
            int(self.get_cell(unit, "quality", value_index))
        )

    def alarm(self, unit, name):
        index = self.layout.blocks[self.layout.units[unit][0]].alarm_index[name]
        return AlarmFlag(int(self.get_cell(unit, "alarm_flags", index)))

    def get_active_alarms(self):
        return {
            f"{unit}.{alarm.name}"
            for block in self.layout.blocks
            for unit in block.units
            for alarm in block.alarms
            if AlarmFlag.ACTIVE in self.alarm(unit, alarm.name)
        }
