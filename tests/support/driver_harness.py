"""A harness for testing drivers, and builders for their settings and points."""

import time
from contextlib import contextmanager

import numpy as np
from pydantic import TypeAdapter

from edge_diag.drivers.factory import make_driver
from edge_diag.scan.points import Point
from edge_diag.settings.plcs import AnyPlc

LONG_TIMEOUT_S = 20.0  # a timeout that a loaded machine does not reach


def build_plc_table(protocol, endpoint, **keys):
    """Return a `[plcs.NAME]` table for `endpoint`: a loopback port or a serial port's path."""
    if protocol == "opcua":
        endpoint_keys = {"url": f"opc.tcp://127.0.0.1:{endpoint}", "security": "none"}
    elif protocol == "modbus_rtu":
        endpoint_keys = {"serial_port": str(endpoint), "parity": "none", "baud": 115200}
    else:
        endpoint_keys = {"host": "127.0.0.1", "port": endpoint}
    return {"protocol": protocol, "timeout_s": LONG_TIMEOUT_S} | endpoint_keys | keys


def build_plc_settings(protocol, endpoint, **keys):
    return TypeAdapter(AnyPlc).validate_python(build_plc_table(protocol, endpoint, **keys))


def make_point(
    address, type=None, *, writable=False, readback=None, offset=0, key="units.u.signals.s"
):
    return Point(address, key, "main", address, readback, offset, type, writable)


def make_output(address, type=None, **options):
    return make_point(address, type, writable=True, **options)


class DriverHarness:
    """Wraps a driver, with lists instead of arrays and None instead of NaN."""

    def __init__(self, plc, points, clock=time.monotonic):
        points = [make_point(entry) if isinstance(entry, str) else entry for entry in points]
        self.driver = make_driver(plc, points, clock)
        self.raw = np.full(len(points), 12345.0)
        self.quality = np.full(len(points), 99, np.uint8)

    def read(self):
        self.driver.read(self.raw, self.quality)
        return [None if np.isnan(value) else value for value in self.raw.tolist()]

    def read_qualities(self):
        self.read()
        return self.quality.tolist()

    def write(self, values, *check_allowed):
        """Return each point's `rejected` flag, or 9 where the driver did not set it."""
        rejected = np.full(len(self.raw), 9, np.uint8)
        self.driver.write(np.array(values, np.float64), rejected, *check_allowed)
        return rejected.tolist()

    @property
    def reasons(self):
        return self.driver.get_diagnostics().reasons


@contextmanager
def connect_driver(plc, points, clock=time.monotonic):
    harness = DriverHarness(plc, points, clock)
    try:
        harness.driver.connect()
        yield harness
    finally:
        harness.driver.close()
