"""Isolating rejected addresses and packing writes, on a fake device that counts requests."""

import random

import numpy as np
import pytest

from edge_diag.drivers.block_driver import BlockDriver
from edge_diag.drivers.block_reader import MAX_RETRY_REQUESTS, RETRY_INTERVAL_S
from edge_diag.drivers.codec import ValueEncoding
from edge_diag.drivers.modbus.address import parse_address
from edge_diag.drivers.request_planner import RequestLimits
from edge_diag.scan.quality import Quality
from edge_diag_sim.soft_plc import ManualClock
from tests.support.driver_harness import make_output


class FakeDevice:
    """Register n initially holds n. A request that includes one in `missing` is rejected."""

    encoding = ValueEncoding(("HR",))

    def __init__(self, numbers, missing=(), request_s=0.0):
        self.memory = bytearray(np.arange(2000, dtype=">i2").tobytes())
        self.missing, self.request_s = set(missing), request_s
        self.clock = ManualClock()
        self.request_count, self.written = 0, []
        points = [make_output(f"HR {number}") for number in numbers]
        self.driver = BlockDriver(self, parse_address, points, 1.0, self.clock)
        self.driver.connect()
        self.raw, self.flags = np.zeros(len(points)), np.zeros(len(points), np.uint8)

    def connect(self):
        pass

    close = describe = connect

    def get_read_limits(self, area):
        return RequestLimits(125, 123)

    def get_write_limits(self, area):
        return RequestLimits(123, 0)

    def _access_registers(self, span):
        self.request_count += 1
        self.clock.advance(self.request_s)
        registers = range(span.start, span.start + span.cell_count)
        return self.missing.isdisjoint(registers) and registers

    def read(self, spans):
        registers = self._access_registers(*spans)
        return [bytes(self.memory[2 * registers.start : 2 * registers.stop]) if registers else "no"]

    def write(self, spans, data, check_allowed):
        if not (registers := self._access_registers(*spans)):
            return ["no"]
        self.written += registers
        self.memory[2 * registers.start : 2 * registers.stop] = data[0]
        return [None]

    def count_read_requests(self):
        """Read all points, and return the number of requests."""
        self.request_count = 0
        self.driver.read(self.raw, self.flags)
        return self.request_count

    def count_write_requests(self, values):
        self.request_count, self.written = 0, []
        self.driver.write(np.array(values, float), self.flags)
        return self.request_count

    @property
    def rejected(self):
        return np.flatnonzero(self.flags).tolist()


def test_read_rejects_exactly_the_missing_addresses():
    rng = random.Random(0)
    for _ in range(60):
        numbers = [rng.randrange(400) for _ in range(rng.randrange(1, 150))]
        device = FakeDevice(numbers, rng.sample(range(400), rng.choice([1, 5, 200])))
        for _ in range(2):
            device.count_read_requests()
            is_missing = np.isin(numbers, list(device.missing))
            np.testing.assert_array_equal(device.raw, np.where(is_missing, np.nan, numbers))
            np.testing.assert_array_equal(device.flags, is_missing * Quality.REFUSED)


def test_read_bisects_once_and_retries_periodically():
    device = FakeDevice(range(125), missing=[37])
    assert device.count_read_requests() < 20
    assert (device.count_read_requests(), device.rejected) == (2, [37])
    device.clock.advance(RETRY_INTERVAL_S)
    assert [device.count_read_requests(), device.count_read_requests()] == [3, 2]
    device.missing.clear()
    device.clock.advance(RETRY_INTERVAL_S)
    device.count_read_requests()
    assert (device.count_read_requests(), device.rejected) == (1, [])


def test_read_splits_block_at_rejected_gap():
    device = FakeDevice([*range(10), *range(20, 120)], missing=[15])
    device.count_read_requests()
    assert (device.count_read_requests(), device.rejected) == (2, [])


def test_retries_are_bounded_and_cover_every_address():
    device = FakeDevice(range(40), missing=range(40))
    device.count_read_requests()
    device.clock.advance(RETRY_INTERVAL_S)
    assert [device.count_read_requests(), device.count_read_requests()] == [MAX_RETRY_REQUESTS, 0]
    device.missing.remove(39)
    for _ in range(40 // MAX_RETRY_REQUESTS):
        device.clock.advance(RETRY_INTERVAL_S)
        device.count_read_requests()
    assert device.rejected == [*range(39)]


def test_bisection_spans_several_reads_on_slow_line():
    device = FakeDevice(range(125), missing=range(20, 120), request_s=0.03)
    request_counts = []
    while not request_counts or device.driver.get_diagnostics().is_searching:
        request_counts.append(device.count_read_requests())
        assert len(request_counts) < 50
    assert len(request_counts) > 1
    assert max(request_counts) < 30
    assert device.rejected == [*range(20, 120)]


def test_read_marks_non_finite_float_bad():
    device = FakeDevice([])
    device.memory[:12] = bytes.fromhex("7f800001 ff800000 3f800000")
    points = [make_output(f"HR {number}", "float32") for number in (0, 2, 4)]
    driver = BlockDriver(device, parse_address, points, 1)
    raw = np.zeros(3)
    quality = np.zeros(3, "u1")
    driver.connect()
    driver.read(raw, quality)
    np.testing.assert_array_equal(raw, [np.nan, np.nan, 1])
    assert quality.tolist() == [Quality.DEVICE_BAD, Quality.DEVICE_BAD, Quality.GOOD]


@pytest.mark.slow
def test_write_sends_only_requested_values_once():
    rng = random.Random(1)
    for _ in range(30):
        numbers = rng.sample(range(200), 150)
        device = FakeDevice(numbers, rng.sample(range(200), 4))
        for _ in range(12):
            values = [rng.choice([np.nan, -number, -number, -number]) for number in numbers]
            device.flags[:] = 0
            device.count_write_requests(values)
            requested = {
                number for number, value in zip(numbers, values, strict=True) if value == value
            }
            assert sorted(device.written) == sorted(requested - device.missing)
            assert {numbers[index] for index in device.rejected} == requested & device.missing
            stored = np.frombuffer(device.memory, ">i2")
            assert stored[device.written].tolist() == [-number for number in device.written]


def test_write_isolates_rejected_output_until_accepted():
    device = FakeDevice(range(100), missing=[37])
    device.count_write_requests(range(100))
    assert (device.count_write_requests(range(100)), device.rejected) == (3, [37])
    device.missing.clear()
    device.count_write_requests(range(100))
    assert (device.count_write_requests(range(100)), device.rejected) == (1, [])
