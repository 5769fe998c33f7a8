"""The three servers over real sockets."""

import asyncio
import socket
from contextlib import ExitStack, closing

import pytest
import snap7
from asyncua import Client, ua
from pymodbus.client import ModbusTcpClient

from edge_diag.errors import UserError
from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.soft_plc import ManualClock, S7Options, SoftPlc
from edge_diag_sim.tanks.rig import CoupledTanks
from tests.support.ports import allocate_port

pytestmark = pytest.mark.slow

CONNECT = bytes.fromhex("03000016 11e0 0000 0001 00 c0010a c1020100 c2020202")  # rack 0, slot 2
SETUP = bytes.fromhex("3201 0000 0001 0008 0000 f000 0001 0001 01e0")


def build_soft_plc(protocol, **options):
    plant = CoupledTanks(3, noise_cm=0)
    return SoftPlc(protocol, allocate_port(), plant, **{"clock": ManualClock(), **options})


def open_connection(plc):
    return socket.create_connection(("127.0.0.1", plc.port), timeout=30)


def build_fragment(payload, last):
    return bytes([3, 0, 0, 7 + len(payload), 2, 0xF0, 0x80 * last]) + payload


def is_closed_by_peer(connection):
    try:
        return connection.recv(1000) == b""
    except ConnectionResetError:
        return True


def test_s7_clients_share_memory():
    with build_soft_plc("s7") as plc:
        clients = [snap7.Client() for _ in range(4)]
        for slot, client in enumerate(clients):
            client.connect("127.0.0.1", 0, slot, plc.port)
            client.db_write(1, slot, bytearray([slot + 1]))
        clients[0].db_write(2, 0, bytearray(range(250)) * 8)
        for client in clients:
            assert client.db_read(1, 0, 4) == b"\1\2\3\4"
            assert client.db_read(2, 0, 2000) == bytes(range(250)) * 8
            client.disconnect()
        assert plc.requests["connect"] == 4


@pytest.mark.parametrize(
    ("rack_slot", "expected_pdu_type"), [((0, 2), 0xD0), ((0, 1), 0x80), ((1, 2), 0x80)]
)
def test_s7_server_accepts_only_configured_rack_and_slot(rack_slot, expected_pdu_type):
    with (
        build_soft_plc("s7", s7=S7Options(rack_slot=rack_slot)) as plc,
        open_connection(plc) as connection,
    ):
        connection.sendall(CONNECT)
        assert connection.recv(100)[5] == expected_pdu_type


def test_s7_server_reassembles_fragmented_request():
    with build_soft_plc("s7") as plc, open_connection(plc) as connection:
        connection.sendall(CONNECT)
        connection.recv(100)
        for byte in build_fragment(SETUP[:5], last=False) + build_fragment(SETUP[5:], last=True):
            connection.sendall(bytes([byte]))
        assert connection.recv(100).endswith(SETUP[-8:])


@pytest.mark.parametrize(
    "invalid_data", [b"GET / HTTP/1.0\r\n\r\n", b"\3\0\xff\xff", build_fragment(SETUP, True)]
)
def test_s7_server_closes_only_connection_with_invalid_data(invalid_data):
    with (
        build_soft_plc("s7") as plc,
        open_connection(plc) as valid_client,
        open_connection(plc) as invalid_client,
    ):
        invalid_client.sendall(invalid_data)
        assert is_closed_by_peer(invalid_client)
        valid_client.sendall(CONNECT)
        assert valid_client.recv(100)[5] == 0xD0


@pytest.mark.parametrize("protocol", ["s7", "modbus", "opcua"])
def test_power_off_closes_connections_and_power_on_reopens_port(protocol):
    with build_soft_plc(protocol) as plc:
        with ExitStack() as stack:  # some are still being accepted at power-off
            connections = [stack.enter_context(open_connection(plc)) for _ in range(20)]
            plc.power_off()
            assert all(map(is_closed_by_peer, connections))
        assert plc.get("pump") == 0
        with pytest.raises(ConnectionRefusedError):
            open_connection(plc)
        plc.power_on()
        open_connection(plc).close()
        assert plc.cpu.running


def test_power_on_reports_port_in_use():
    with (
        build_soft_plc("s7") as plc,
        pytest.raises(UserError, match=f"{plc.port}: Address already"),
    ):
        SoftPlc("modbus", plc.port).power_on()


def test_modbus_serves_the_plant_at_its_addresses():
    clock = ManualClock()
    unit_addresses = get_unit_addresses("modbus", unit=2)
    locations = unit_addresses.signals | unit_addresses.heartbeat | unit_addresses.panel
    locations = {name: int(address.split()[1]) for name, address in locations.items()}
    assert (
        locations["pump"]
        == int(get_unit_addresses("modbus").signals["pump"].split()[1]) + 2 * unit_addresses.stride
    )
    with (
        build_soft_plc("modbus", clock=clock) as plc,
        closing(ModbusTcpClient("127.0.0.1", port=plc.port, timeout=30)) as client,
    ):
        assert client.read_input_registers(locations["level2"]).registers == [8294]
        client.write_register(locations["to_plc"], 1)
        client.write_register(locations["pump"], 13824)
        client.write_coil(locations["outlet_blocked"], True)
        assert client.read_input_registers(locations["state"]).registers == [4]
        client.write_coils(locations["leak1"], [False, True])
        assert [plc.get(name, 2) for name in ("pump", "leak1", "leak2")] == [5, False, True]
        clock.advance(4)
        assert client.read_discrete_inputs(locations["tripped"]).bits[0]
        assert client.read_holding_registers(locations["pump"]).registers == [0]
        assert plc.writes[1][1:] == (unit_addresses.signals["pump"], 13824)
        assert plc.requests == {"connect": 1, "read": 4, "write": 4}


def test_modbus_has_separate_scratch_tables_and_rejects_unmapped_addresses():
    with (
        build_soft_plc("modbus") as plc,
        closing(ModbusTcpClient("127.0.0.1", port=plc.port, timeout=30)) as client,
    ):
        plc.memory["IR"][2:4], plc.memory["DI"][1] = b"\x12\x34", 1
        client.write_registers(0, [65535, 7])
        client.write_coil(0, True)
        assert client.read_holding_registers(0, count=2).registers == [65535, 7]
        assert client.read_input_registers(0, count=2).registers == [0, 0x1234]
        assert client.read_coils(0, count=2).bits[:2] == [True, False]
        assert client.read_discrete_inputs(0, count=2).bits[:2] == [False, True]
        assert client.read_holding_registers(8999, count=2).exception_code == 2
        assert client.write_registers(10000, [1, 2]).exception_code == 2
        assert len(plc.writes) == 3


class DataChangeQueue(asyncio.Queue):
    def datachange_notification(self, node, value, data):
        self.put_nowait(value)


async def test_opcua_serves_the_plant_and_scratch_nodes():
    clock = ManualClock()
    unit_addresses = get_unit_addresses("opcua", unit=2)
    with build_soft_plc("opcua", clock=clock) as plc:
        async with Client(f"opc.tcp://127.0.0.1:{plc.port}", timeout=30) as client:
            locations = unit_addresses.signals | unit_addresses.heartbeat | unit_addresses.panel
            locations = {name: client.get_node(address) for name, address in locations.items()}
            assert await locations["level2"].read_value() == 8294
            assert (
                await locations["from_plc"].read_value() != await locations["from_plc"].read_value()
            )

            # One request is one cycle, so the pump value is applied although it precedes the count.
            words = [ua.Variant(word, ua.VariantType.Int16) for word in (13824, 1)]
            await client.write_values([locations["pump"], locations["to_plc"]], words)
            await locations["leak2"].write_value(True)
            assert (plc.get("pump", 2), await locations["state"].read_value()) == (5, 2)
            with pytest.raises(ua.uaerrors.BadTypeMismatch):
                await locations["pump"].write_value(1.5)
            with pytest.raises(ua.uaerrors.BadNotWritable):
                await locations["level2"].write_value(words[0])
            assert [entry.value for entry in plc.writes] == [13824, 1, True]

            changes = DataChangeQueue()
            subscription = await client.create_subscription(20, changes)
            await subscription.subscribe_data_change(locations["tripped"])
            assert await changes.get() is False
            clock.advance(4)
            assert await changes.get() is True

            for name, value in {"Boolean": True, "UInt32": 2**32 - 1, "Float": 1.5}.items():
                node = client.get_node(f"ns=2;s=Scratch.{name}")
                await node.write_value(value, ua.VariantType[name])
                assert await node.read_value() == value
            with pytest.raises(ua.UaStatusCodeError):
                await client.get_node("ns=2;s=Scratch.ReadOnly").write_value(1.0)
