"""Requests written out byte by byte, so that no client library's mistake can hide ours."""

import random
import struct
from contextlib import suppress

import pytest

from edge_diag_sim.servers.s7_jobs import MalformedRequestError, S7Session
from edge_diag_sim.soft_plc import ManualClock, SoftPlc
from edge_diag_sim.tanks.rig import CoupledTanks

P, E, A, M, DB = 0x80, 0x81, 0x82, 0x83, 0x84
BIT, BYTE, WORD, INT, REAL = 1, 2, 4, 5, 8


def build_job(parameters, data=b"", kind=1):
    return struct.pack(">BBHHHH", 0x32, kind, 0, 7, len(parameters), len(data)) + parameters + data


def encode_item(area, byte, bit=0, kind=BYTE, count=1, db=0):
    address = (byte * 8 + bit).to_bytes(3)
    return b"\x12\x0a\x10" + struct.pack(">BHHB", kind, count, db, area) + address


def build_setup_request(pdu_size=960):
    return build_job(bytes.fromhex("f0 00 0001 0001") + pdu_size.to_bytes(2))


def build_read_request(*items):
    return build_job(bytes([4, len(items)]) + b"".join(items))


def build_write_request(items, data):
    return build_job(bytes([5, len(items)]) + b"".join(items), bytes.fromhex(data))


@pytest.fixture
def plc():
    return SoftPlc("s7", 0, CoupledTanks(noise_cm=0), clock=ManualClock())


@pytest.fixture
def send_request(plc):
    """Return a function that sends a request and returns the response's data or error code."""
    session = S7Session(plc.cpu, plc.s7)
    session.handle_request(build_setup_request())

    def send_request(request):
        response = session.handle_request(request)
        assert response[4:6] == b"\x00\x07"
        assert len(response) == 12 + sum(struct.unpack(">HH", response[6:10]))
        return response[14:] if response[1] == 3 else int.from_bytes(response[10:12])

    return send_request


@pytest.mark.parametrize(
    ("cpu_size", "requested_size", "granted"), [(240, 960, 240), (960, 480, 480)]
)
def test_session_grants_and_enforces_smaller_pdu_size(plc, cpu_size, requested_size, granted):
    plc.s7.pdu_size = cpu_size
    session = S7Session(plc.cpu, plc.s7)
    assert session.handle_request(build_setup_request(requested_size))[-2:] == granted.to_bytes(2)
    assert (
        len(session.handle_request(build_read_request(encode_item(M, 0, count=granted - 18))))
        == granted
    )
    for too_large in (
        build_read_request(encode_item(M, 0, count=granted - 17)),
        build_read_request(*[encode_item(M, 0)] * (granted // 12)),
    ):
        assert session.handle_request(too_large)[10:] == b"\x85\x00"


def test_multi_read_pads_odd_items_and_fails_only_invalid_ones(plc, send_request):
    plc.memory["DB1"][:4] = b"\x41\x48\x00\x00"
    plc.memory["M"][5] = 0b1000
    request = build_read_request(
        encode_item(M, 5, 3, BIT),
        encode_item(DB, 0, db=77),
        encode_item(DB, 0, kind=REAL, db=1),
        encode_item(M, 8191, kind=WORD),
        encode_item(DB, 0, count=3, db=1),
        encode_item(M, 0, kind=0x1C),
        encode_item(P, 130, kind=INT),
    )
    assert send_request(request) == bytes.fromhex(
        "ff030001 01 00  0a000000  ff070004 41480000  05000000"
        "ff040018 414800 00  06000000  ff050010 2066"
    )


def test_multi_write_applies_valid_items_and_preserves_adjacent_bits(plc, send_request):
    items = [
        encode_item(A, 124, 3, BIT),
        encode_item(DB, 0, db=77),
        encode_item(A, 124, 0, BIT),
        encode_item(M, 0, kind=WORD),
    ]
    data = "00030001 0100  00040008 0100  00030001 0100  00040008 0100  00040010 3600"
    assert send_request(
        build_write_request([*items, encode_item(P, 128, kind=WORD)], data)
    ) == bytes.fromhex("ff 0a ff 07 ff")
    assert [plc.get(name) for name in ("leak1", "leak2", "pump")] == [True, True, 5]
    assert [entry[1:] for entry in plc.writes] == [
        ("A 124.3", 1),
        ("A 124.0", 1),
        ("PAW 128", 13824),
    ]
    assert plc.requests == {"setup": 1, "write": 1}


def test_peripheral_read_returns_input_at_output_address(send_request):
    send_request(build_write_request([encode_item(P, 128, kind=WORD)], "00040010 3600"))
    peripheral, inputs, outputs = (
        send_request(build_read_request(encode_item(area, 128, kind=WORD))) for area in (P, E, A)
    )
    assert peripheral == inputs != outputs == bytes.fromhex("ff040010 3600")


@pytest.mark.parametrize(
    ("option", "value", "rejected_item", "code"),
    [
        ("optimised_dbs", {10}, encode_item(DB, 0, db=10), 0x05),
        ("peripheral_access", False, encode_item(P, 128), 0x03),
        ("image_bytes", 128, encode_item(E, 128), 0x05),
    ],
)
def test_cpu_rejects_items_according_to_options(
    plc, send_request, option, value, rejected_item, code
):
    assert send_request(build_read_request(rejected_item))[0] == 0xFF
    setattr(plc.s7, option, value)
    assert send_request(build_read_request(rejected_item, encode_item(M, 0))) == bytes(
        [code, 0, 0, 0, 0xFF, 4, 0, 8, 0]
    )
    assert send_request(build_write_request([rejected_item], "00040008 01")) == bytes([code])
    assert not plc.writes


def test_cpu_rejects_every_job_without_put_get(plc, send_request):
    plc.s7.put_get = False
    assert (
        send_request(build_read_request(encode_item(M, 0)))
        == send_request(build_write_request([encode_item(M, 0)], "00040008 01"))
        == 0x8104
    )
    assert not plc.memory["M"][0]


def test_cpu_rejects_and_counts_remote_stop(plc, send_request):
    assert send_request(build_job(b"\x29\0\0\0\0\0\x09P_PROGRAM")) == 0x8104
    assert plc.cpu.running
    assert plc.requests["other"] == 1


def test_corrupt_requests_get_response_or_raise_malformed_error(plc):
    rng = random.Random(1)
    valid_requests = [
        build_read_request(encode_item(M, 5, 3, BIT), encode_item(DB, 4, kind=REAL, db=1)),
        build_write_request(
            [encode_item(A, 124, 3, BIT), encode_item(DB, 114, kind=WORD, db=10)],
            "000300010100 000400103600",
        ),
        build_job(bytes.fromhex("0001120411440100"), bytes.fromhex("ff09000404240000"), kind=7),
        build_setup_request(),
    ]
    sizes = {name: len(area) for name, area in plc.memory.items()}
    response_count = 0
    for _ in range(5000):
        session = S7Session(plc.cpu, plc.s7)
        session.handle_request(build_setup_request())
        request = bytearray(rng.choice(valid_requests))
        for _ in range(rng.randint(1, 3)):
            request[rng.randrange(len(request))] = rng.choice([0, 1, 255, rng.randrange(256)])
        with suppress(MalformedRequestError):
            assert len(session.handle_request(bytes(request[: rng.choice([99, 99, 20, 5])]))) <= 480
            response_count += 1
    assert 500 < response_count < 4500
    assert {name: len(area) for name, area in plc.memory.items()} == sizes
