"""Our S7 client against software that shares no code with our soft PLC."""

import struct
import subprocess
from pathlib import Path

import pytest

from edge_diag.scan.quality import Quality
from edge_diag_sim.soft_plc import SoftPlc
from tests.support.driver_harness import build_plc_settings, connect_driver, make_output, make_point
from tests.support.ports import allocate_port
from tests.support.proxy import Proxy

C_SNAP7 = Path(__file__).parents[2] / ".interop/snap7/bin/python"
PATTERN = bytes(n * 7 % 251 for n in range(4096))
# Each area starts as PATTERN. For each name on its input, it prints that area.
SERVER = """
import ctypes, sys
import snap7
from snap7.type import SrvArea

server = snap7.Server(log=False)
areas = {}
for name, kind, number in [
    ("I", SrvArea.PE, 0), ("Q", SrvArea.PA, 0), ("M", SrvArea.MK, 0), ("DB1", SrvArea.DB, 1)
]:
    areas[name] = (ctypes.c_uint8 * 4096)(*(n * 7 % 251 for n in range(4096)))
    server.register_area(kind, number, areas[name])
server.start_to("127.0.0.1", int(sys.argv[1]))
print("ready", flush=True)
for line in sys.stdin:
    print(bytes(areas[line.strip()]).hex(), flush=True)
"""


class CServer:
    def __init__(self, process, port):
        self._process, self.plc = process, build_plc_settings("s7", port)

    def read_area(self, name):
        print(name, file=self._process.stdin, flush=True)
        return bytes.fromhex(self._process.stdout.readline())


@pytest.fixture
def server():
    port, pipe = allocate_port(), subprocess.PIPE
    command = [C_SNAP7, "-c", SERVER, str(port)]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield CServer(process, port)
        finally:
            process.kill()


def test_driver_reads_from_c_server(server):
    points, expected = [], []
    for area in ("I", "Q", "M", "DB1.DB"):
        for start in (*range(0, 1200, 3), *range(1200, 4090, 61)):
            points += [
                f"{area}W{start}",
                make_point(f"{area}D{start}", "uint32"),
                f"{area}X{start}.5",
            ]
            expected += struct.unpack_from(">h", PATTERN, start)
            expected += [*struct.unpack_from(">I", PATTERN, start), PATTERN[start] >> 5 & 1]
    with connect_driver(server.plc, points) as harness:
        assert harness.read() == expected


def test_packed_writes_to_c_server_change_only_declared_addresses(server):
    words = [make_output(f"DB1.DBW{start}") for start in range(1, 4000, 4)]
    others = [
        make_output("A 124.0"),
        make_output("A 124.3"),
        make_output("A 124.4"),
        make_output("MD 9", "float32"),
    ]
    with connect_driver(server.plc, words + others) as harness:
        assert harness.write([*range(1000), 0, 1, 0, -2.5]) == [0] * 1004
    block, outputs, flags = bytearray(PATTERN), bytearray(PATTERN), bytearray(PATTERN)
    for number in range(1000):
        struct.pack_into(">h", block, 1 + 4 * number, number)
    outputs[124] = outputs[124] & ~0b1_0001 | 0b1000
    struct.pack_into(">f", flags, 9, -2.5)
    assert [server.read_area(name) for name in ("DB1", "Q", "M")] == [block, outputs, flags]


def test_c_server_rejections_affect_only_their_points(server):
    addresses = ["DB1.DBW4094", "DB1.DBW4096", "DB9.DBW0", "MW 0"]
    with connect_driver(server.plc, [*map(make_output, addresses), "PEW 128"]) as harness:
        assert harness.write([5, 6, 7, 8, None]) == [0, 1, 1, 0, 9]
        assert harness.read() == [5, None, None, 8, None]
        assert harness.quality[[1, 2, 4]].tolist() == [Quality.REFUSED] * 3


def test_tshark_decodes_requests_as_configured_addresses(tmp_path):
    points = ["PEW 128", make_output("PAW 128"), make_output("A 124.3")]
    with (
        SoftPlc("s7", allocate_port()) as soft_plc,
        Proxy(soft_plc.port) as proxy,
        connect_driver(build_plc_settings("s7", proxy.port), points) as harness,
    ):
        harness.read()
        harness.write([None, 13824, 1])
    dump, capture = tmp_path / "dump.txt", tmp_path / "capture.pcapng"
    dump.write_text("".join(f"0000 {request.hex(' ')}\n" for request in proxy.requests))
    subprocess.run(["text2pcap", "-T", "50000,102", dump, capture], check=True, capture_output=True)
    command = ["tshark", "-n", "-r", capture, "-O", "s7comm"]
    decoded = subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert "Malformed" not in decoded
    read, write = decoded.split("Function: Read Var")[1].split("Function: Write Var")
    assert "(P 128.0 BYTE 2)" in read
    assert "(P 128.0 BYTE 2)" in write
    assert "(Q 124.3 BIT 1)" in write
    assert write.index("Data: 3600") < write.index("Data: 01")
