"""An RS-485 adapter's echo must never be taken for a device's response."""

import struct

import pytest

from edge_diag.drivers.interface import LinkError
from edge_diag.drivers.modbus.rtu_frames import (
    EchoDetector,
    ResponseParser,
    RtuRequest,
    build_echo_probe,
)
from edge_diag_sim.soft_plc import SoftPlc
from tests.support.driver_harness import build_plc_settings, connect_driver, make_output
from tests.support.ports import allocate_port
from tests.support.serial_line import SerialLine, compute_crc

SHORT_TIMEOUT_S = 0.05
AMBIGUOUS_COILS = [f"coil {number}" for number in range(0x300, 0x318)]  # echo = 3 data bytes


@pytest.fixture
def soft_plc():
    with SoftPlc("modbus", allocate_port()) as plc:
        yield plc


def build_frame(*fields):
    body = struct.pack(">BBHH", *fields)
    return body + compute_crc(body)


def corrupt_frame(frame):
    return frame[:-1] + bytes([frame[-1] ^ 1])


@pytest.mark.parametrize("address", ["HR 0", "coil 0"])
def test_write_fails_with_echo_and_no_device(address):
    with SerialLine({}, echo=bytes) as line:
        plc = build_plc_settings("modbus_rtu", line.path, timeout_s=SHORT_TIMEOUT_S)
        with (
            connect_driver(plc, [make_output(address)]) as harness,
            pytest.raises(LinkError, match="unit_id"),
        ):
            harness.write([1])


def test_read_fails_with_echo_and_no_device():
    with SerialLine({}, echo=bytes) as line:
        plc = build_plc_settings("modbus_rtu", line.path, timeout_s=SHORT_TIMEOUT_S)
        with (
            connect_driver(plc, AMBIGUOUS_COILS) as harness,
            pytest.raises(LinkError, match="unit_id"),
        ):
            harness.read()


@pytest.mark.parametrize("earlier_echo", [bytes, corrupt_frame])
def test_write_fails_with_echo_after_device_disconnects(soft_plc, earlier_echo):
    with SerialLine({1: soft_plc.port}, echo=earlier_echo) as line:
        absent_plc = build_plc_settings("modbus_rtu", line.path, timeout_s=SHORT_TIMEOUT_S)
        with (
            connect_driver(build_plc_settings("modbus_rtu", line.path), ["HR 0"]) as reader,
            connect_driver(absent_plc, [make_output("HR 0")]) as writer,
        ):
            assert reader.read() == [0]
            line.ports, line.echo = {}, bytes
            with pytest.raises(LinkError, match="unit_id"):
                writer.write([1])


@pytest.mark.parametrize("echo", [None, bytes, corrupt_frame])
def test_ambiguous_requests_reach_device(soft_plc, echo):
    soft_plc.memory["coil"][0x300:0x318] = b"\1" * 24
    with SerialLine({1: soft_plc.port}, echo) as line:
        plc = build_plc_settings("modbus_rtu", line.path)
        with connect_driver(plc, AMBIGUOUS_COILS) as harness:
            assert harness.read() == [1] * 24
        with connect_driver(plc, [make_output("HR 0"), make_output("HR 9500")]) as harness:
            assert harness.write([7, 7]) == [0, 1]
    assert [write.value for write in soft_plc.writes] == [7]


@pytest.mark.parametrize("echo", [None, bytes])
def test_write_after_read_sends_no_probe(soft_plc, echo):
    with (
        SerialLine({1: soft_plc.port}, echo) as line,
        connect_driver(
            build_plc_settings("modbus_rtu", line.path), [make_output("HR 0")]
        ) as harness,
    ):
        harness.read()
        assert harness.write([7]) == [0]
    assert [request[1] for request in line.requests] == [3, 6]


def test_parser_requires_second_copy_when_bytes_arrive_singly():
    detector = EchoDetector()
    detector.record_echo()
    frame = build_frame(1, 6, 0, 7)
    parser = ResponseParser(RtuRequest(frame, 6), detector)
    assert [parser.feed(bytes([byte])) for byte in frame * 2] == [None] * 15 + [frame[:6]]


def test_echo_probe_is_unambiguous_for_addresses_like_byte_counts():
    counts = set()
    for unit_id in range(1, 9):
        for address in range(0x200, 0x500):  # the high byte resembles a byte count
            probe = build_echo_probe(RtuRequest(build_frame(unit_id, 6, address, 0), 6))
            assert not probe.is_ambiguous
            counts.add(probe.frame[5])
    assert counts == {1, 2}
