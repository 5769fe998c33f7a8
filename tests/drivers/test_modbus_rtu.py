import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_diag.drivers.interface import LinkError
from edge_diag_sim.soft_plc import SoftPlc
from tests.support.driver_harness import build_plc_settings, connect_driver
from tests.support.ports import allocate_port
from tests.support.serial_line import SerialLine, compute_crc
from tests.support.waiting import wait_until


@pytest.fixture
def line():
    """Units 1 and 2, each with its own number in register 0."""
    with SoftPlc("modbus", allocate_port()) as first, SoftPlc("modbus", allocate_port()) as second:
        first.memory["HR"][1], second.memory["HR"][1] = 1, 2
        with SerialLine({1: first.port, 2: second.port}) as line:
            yield line


def connect_unit(line, unit_id, **keys):
    return connect_driver(
        build_plc_settings("modbus_rtu", line.path, unit_id=unit_id, **keys), ["HR 0"]
    )


def build_read_response(unit_id, value):
    response = bytes([unit_id, 3, 2, 0, value])
    return response + compute_crc(response)


def test_read_sends_specified_frame(line):
    with connect_unit(line, 1) as harness:
        harness.read()
    assert line.requests == [bytes.fromhex("01 03 0000 0001 840a")]


def test_devices_share_one_port_concurrently(line):
    with (
        connect_unit(line, 1) as first,
        connect_unit(line, 2) as second,
        ThreadPoolExecutor() as pool,
    ):
        reads = pool.map(lambda harness: {harness.read()[0] for _ in range(20)}, [first, second])
        assert list(reads) == [{1}, {2}]


def test_timeout_of_one_device_does_not_affect_others(line):
    with connect_unit(line, 1) as first:
        with (
            connect_unit(line, 3, timeout_s=0.1) as silent,
            pytest.raises(LinkError, match="unit_id"),
        ):
            silent.read()
        assert first.read() == [1]


def test_read_skips_noise_and_other_units_response(line):
    line.transform_response = lambda response: (
        b"\x00\x01\x03" + build_read_response(2, 99) + response + b"\xff"
    )
    with connect_unit(line, 1) as harness:
        assert [harness.read(), harness.read()] == [[1], [1]]


def test_read_fails_on_corrupt_response(line):
    rng = random.Random(0)

    def corrupt_response(response):
        index = rng.randrange(len(response))
        return (
            response[:index]
            + rng.choice([b"", bytes([response[index] ^ 0x10])])
            + response[index + 1 :]
        )

    line.transform_response = corrupt_response
    for _ in range(12):
        with connect_unit(line, 1, timeout_s=0.05) as harness, pytest.raises(LinkError):
            harness.read()


def test_read_discards_late_response(line):
    with connect_unit(line, 2), connect_unit(line, 1) as harness:
        line.inject(build_read_response(1, 99))
        wait_until(lambda: line.count_unread_bytes() == 7)
        assert harness.read() == [1]


def test_read_reports_disconnected_adapter(line):
    with connect_unit(line, 1) as harness:
        line.unplug()
        with pytest.raises(LinkError, match="is disconnected"):
            harness.read()


def test_connect_reports_missing_port(tmp_path):
    plc = build_plc_settings("modbus_rtu", tmp_path / "ttyUSB9")
    with pytest.raises(LinkError, match="no such port"), connect_driver(plc, []):
        pass
