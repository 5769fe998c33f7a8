"""Clients that share no code with the product, against the soft PLC."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.soft_plc import ManualClock, S7Options, SoftPlc
from edge_diag_sim.tanks.rig import CoupledTanks
from tests.support.ports import allocate_port

TOOLS = Path(__file__).parents[2] / ".interop"
STEADY_STATE_LEVELS = [7286, 8294]  # 15.81 cm of 60, and 12 cm of 40

NODES7 = """
const plc = new (require("nodes7"))({silent: true});
const fail = (error) => { if (error) { console.error(error); process.exit(1); } };
plc.initiateConnection({host: "127.0.0.1", port: +process.argv[1], rack: 0, slot: 2}, (error) => {
  fail(error);
  const outputs = ["PQW128", "Q124.3", "Q124.0", "DB1,REAL4"];
  plc.writeItems(outputs, [13824, true, true, 12.5], (error) => {
    fail(error);
    plc.addItems(["PIW128", "PIW130", "Q124.3", "DB1,REAL4", "DB2,BYTE1.600", "DB77,INT0"]);
    plc.readAllItems((_, values) => { console.log(JSON.stringify(values)); process.exit(0); });
  });
});
"""

SNAP7 = """
import ctypes, json, sys
import snap7
from snap7.type import Area, S7DataItem, WordLen

def item(area, word_length, start, data, db=0):
    buffer = (ctypes.c_uint8 * len(data))(*data)
    amount = 1 if word_length == WordLen.Bit else len(data)
    return S7DataItem(area, word_length, 0, db, start, amount, buffer)

client = snap7.Client()
client.connect("127.0.0.1", 0, 2, int(sys.argv[1]))
client.write_multi_vars([
    item(Area.PA, WordLen.Bit, 124 * 8 + 3, [1]),
    item(Area.PA, WordLen.Bit, 124 * 8, [1]),
    item(Area.DB, WordLen.Byte, 100, [0, 1], db=10),
    item(Area.DB, WordLen.Byte, 114, [0x36, 0], db=10),
])
client.db_write(2, 0, bytearray(range(250)) * 4)
items = (S7DataItem * 3)(
    item(Area.PA, WordLen.Byte, 124, [0]),
    item(Area.DB, WordLen.Byte, 0, [0], db=77),
    item(Area.PE, WordLen.Byte, 130, [0, 0]),
)
client.read_multi_vars(items)
print(json.dumps({
    "pdu": client.get_pdu_length(),
    "block": list(client.db_read(2, 0, 1000)),
    "failed": [bool(each.Result) for each in items],
    "valves": items[0].pData[0],
    "level2": items[2].pData[0] * 256 + items[2].pData[1],
}))
"""

NODE_OPCUA = """
const {OPCUAClient, AttributeIds, DataType} = require("node-opcua");
const [url, level2, leak2] = process.argv.slice(1);
OPCUAClient.create({endpointMustExist: false}).withSessionAsync(url, async (session) => {
  const attributeId = AttributeIds.Value;
  const value = {value: {dataType: DataType.Boolean, value: true}};
  await session.write({nodeId: leak2, attributeId, value});
  console.log("level2", (await session.read({nodeId: level2, attributeId})).value.value);
}).then(() => process.exit(0));
"""


def build_soft_plc(protocol, **options):
    return SoftPlc(
        protocol, allocate_port(), CoupledTanks(noise_cm=0), clock=ManualClock(), **options
    )


def run_program(*command, **environment):
    environment = {**os.environ, **environment}
    result = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=120, env=environment
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("pdu_size", [240, 960])
def test_nodes7_reads_and_writes_soft_plc(pdu_size):
    with build_soft_plc("s7", s7=S7Options(pdu_size=pdu_size)) as plc:
        plc.memory["DB2"][1:601] = block = bytes(range(200)) * 3
        values = json.loads(run_program("node", "-e", NODES7, plc.port).splitlines()[-1])
        assert [values["PIW128"], values["PIW130"]] == STEADY_STATE_LEVELS
        assert (values["Q124.3"], values["DB1,REAL4"]) == (True, 12.5)
        assert values["DB2,BYTE1.600"] == list(block)
        assert values["DB77,INT0"].startswith("BAD")
        assert [plc.get(name) for name in ("pump", "leak1", "leak2")] == [5, True, True]
        assert ("PAW 128", 13824) in [entry[1:] for entry in plc.writes]


def test_c_snap7_client_reads_and_writes_soft_plc():
    with build_soft_plc("s7", s7=S7Options(pdu_size=240)) as plc:
        assert json.loads(run_program(TOOLS / "snap7/bin/python", "-c", SNAP7, plc.port)) == {
            "pdu": 240,
            "block": list(range(250)) * 4,
            "failed": [False, True, False],
            "valves": 0b1001,
            "level2": STEADY_STATE_LEVELS[1],
        }
        assert plc.get("pump") == 5


def test_mbpoll_reads_and_writes_soft_plc():
    unit_addresses = get_unit_addresses("modbus")
    address_by_name = unit_addresses.signals | unit_addresses.heartbeat | unit_addresses.panel

    def run_mbpoll(name, *values, count=1):
        table, number = address_by_name[name].split()
        options = ["-t", {"coil": 0, "DI": 1, "IR": 3, "HR": 4}[table], "-r", number, "-o", 10]
        options += [] if values else ["-c", count]
        text = run_program("mbpoll", "-0", "-1", "-p", plc.port, *options, "127.0.0.1", *values)
        return [int(value) for value in re.findall(r"^\[\d+\]:\s+(\d+)", text, re.M)]

    with build_soft_plc("modbus") as plc:
        assert run_mbpoll("level1", count=2) == STEADY_STATE_LEVELS
        run_mbpoll("to_plc", 1)
        run_mbpoll("pump", 13824)
        run_mbpoll("leak1", 0, 1)
        assert (plc.get("pump"), plc.get("leak2")) == (5, True)
        assert run_mbpoll("leak1", count=2) == [0, 1]
        assert run_mbpoll("state") + run_mbpoll("tripped") == [2, 0]
        plc.power_cycle()
        assert run_mbpoll("pump") + run_mbpoll("tripped") == [0, 1]


def test_node_opcua_reads_and_writes_soft_plc(tmp_path):
    signals = get_unit_addresses("opcua").signals
    with build_soft_plc("opcua") as plc:
        arguments = f"opc.tcp://127.0.0.1:{plc.port}", signals["level2"], signals["leak2"]
        # The client makes itself a certificate in the user's config directory.
        text = run_program("node", "-e", NODE_OPCUA, *arguments, XDG_CONFIG_HOME=str(tmp_path))
        assert f"level2 {STEADY_STATE_LEVELS[1]}" in text
        assert plc.get("leak2")
