"""Our OPC UA client, which packs its own numbers, against node-opcua's server."""

import os
import subprocess
from pathlib import Path

import pytest

from edge_diag.scan.quality import Quality
from edge_diag.settings.plcs import OpcUaPlc
from tests.support.driver_harness import LONG_TIMEOUT_S, connect_driver, make_output
from tests.support.ports import allocate_port

ROOT = Path(__file__).parents[2]
VALUES = {
    "Boolean": 1,
    "SByte": -128,
    "Byte": 255,
    "Int16": -32768,
    "UInt16": 65535,
    "Int32": -(2**31),
    "UInt32": 2**32 - 1,
    "Float": 0.15625,
    "Double": 0.1,
}
SERVER = """
const ua = require("node-opcua");
const [port, ...types] = process.argv.slice(1);
(async () => {
  const trusting = { rootFolder: "pki", automaticallyAcceptUnknownCertificate: true };
  const server = new ua.OPCUAServer({
    port: Number(port), host: "127.0.0.1", hostname: "127.0.0.1", allowAnonymous: false,
    serverCertificateManager: new ua.OPCUACertificateManager(trusting),
    userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: "users" }),
    userManager: { isValidUser: (user, password) => user === "edge" && password === "pump 7" },
    serverCapabilities: { operationLimits: { maxNodesPerRead: 4, maxNodesPerWrite: 4 } },
  });
  await server.initialize();
  const namespace = server.engine.addressSpace.registerNamespace("urn:plant");
  for (const type of types) {
    namespace.addVariable({ browseName: type, nodeId: "s=" + type, dataType: type })
      .setValueFromSource({ dataType: type, value: type === "Boolean" ? false : 0 });
  }
  await server.start();
  console.log("ready " + server.certificateFile);
})();
"""


@pytest.fixture
def plc(tmp_path):
    """With a client certificate that is made just as the manual says."""
    manual = (ROOT / "docs/reference/plcs.md").read_text()
    openssl_command = manual[manual.index("openssl req") :].partition("```")[0]
    subprocess.run(["sh", "-c", openssl_command], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "password").write_text("pump 7\n")
    port = allocate_port()
    env = os.environ | {"HOME": str(tmp_path)}
    command = ["node", "-e", SERVER, str(port), *VALUES]
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True
    ) as node:
        try:
            ready = next(line for line in node.stdout if line.startswith("ready "))
            yield OpcUaPlc(
                protocol="opcua",
                url=f"opc.tcp://127.0.0.1:{port}",
                timeout_s=LONG_TIMEOUT_S,
                server_certificate=tmp_path / ready.removeprefix("ready ").strip(),
                certificate=tmp_path / "client.pem",
                private_key=tmp_path / "client.key",
                user="edge",
                password_file=tmp_path / "password",
            )
        finally:
            node.kill()


def test_driver_round_trips_every_type_over_encrypted_session(plc):
    points = [make_output(f"nsu=urn:plant;s={name}") for name in (*VALUES, "Missing")]
    with connect_driver(plc, points) as harness:
        assert harness.write([*VALUES.values(), 1]) == [0] * len(VALUES) + [1]
        assert harness.read() == [*VALUES.values(), None]
        assert harness.quality[-1] == Quality.REFUSED
