"""The demo's own connection to the soft PLC, which injects faults and reads the true state."""

from collections.abc import Mapping

import numpy as np

from edge_diag.drivers.factory import make_driver
from edge_diag.drivers.interface import LinkError
from edge_diag.scan.points import Point
from edge_diag.settings.config import Config
from edge_diag.settings.signals import DataType
from edge_diag_sim.demo.definition import DemoPlant
from edge_diag_sim.plc.addresses import get_unit_addresses


class FaultInjector:
    def __init__(self, plant: DemoPlant, config: Config) -> None:
        plc, signals = config.plcs["main"], config.units[plant.unit_name].signals
        state_address = get_unit_addresses(plc.protocol, wiring=plant.wiring).panel["state"]
        self._points = [_make_point(name, signals[name].address, "bool") for name in plant.switches]
        self._points.append(_make_point("state", state_address, "int16"))
        self._state_names = plant.wiring.states
        self._driver = make_driver(plc, self._points)
        self._is_connected = False

    def exchange(self, switches: Mapping[str, bool]) -> str | None:
        """Write `switches`, and return the plant's true state, or None if the PLC is offline."""
        raw_values = np.array([switches.get(point.name, np.nan) for point in self._points], float)
        errors = np.zeros(len(raw_values), np.uint8)
        try:
            if not self._is_connected:
                self._driver.connect()
                self._is_connected = True
            if switches:
                self._driver.write(raw_values, errors)
            self._driver.read(raw_values, errors)
        except LinkError:
            self.close()
            return None
        return None if errors[-1] else self._state_names[int(raw_values[-1])]

    def close(self) -> None:
        self._driver.close()
        self._is_connected = False


def _make_point(name: str, address: str, data_type: DataType) -> Point:
    return Point(name, name, "main", address, None, 0, data_type, writable=data_type == "bool")
