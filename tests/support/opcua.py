"""The real OPC UA server around an engine whose scans the test runs, and clients for it."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from asyncua import Client, ua
from asyncua.crypto.security_policies import SecurityPolicyBasic256Sha256

from edge_diag.history.reader import HistoryReader
from edge_diag.publish.commands import CommandDispatcher
from edge_diag.publish.live_state import LiveState
from edge_diag.publish.opcua.server import serve_opcua
from edge_diag.scan.engine import Engine
from edge_diag.scan.plant import ActiveModel
from edge_diag.security.accounts import Accounts
from edge_diag.security.roles import Role
from edge_diag.security.trust_list import TrustList
from tests.support.certificates import CLIENT_URI, issue_certificate
from tests.support.engine_harness import EngineHarness, load_tank_plant
from tests.support.ports import allocate_port

PASSWORD = "correct horse"
ALLOW_ANONYMOUS = {"opcua.allow_anonymous": True, "opcua.allow_unencrypted": True}
ENABLE_CONTROL = {"service.control": True, "service.resume": True}
TIMEOUT_S = 30
DISTANT_PAST, DISTANT_FUTURE = datetime(2001, 1, 1, tzinfo=UTC), datetime(2100, 1, 1, tzinfo=UTC)
WIRE_BREAK = 32767  # the raw value of an S7 analog input

_STATE_CODES = {"normal": 0, "leak": 2, "spill": 3}


def make_level_model(fault="leak"):
    """Return a model that diagnoses `fault` while level1 is below 5 cm."""
    text = f"""
        states = ["normal", "{fault}"]
        symbols = ["high", "low"]
        start = [0.5, 0.5]
        transition = [[0.9, 0.1], [0.1, 0.9]]
        emission = [[0.99, 0.01], [0.01, 0.99]]
        [live]
        period_s = 1
        signals = ["level1"]
        normal = ["normal"]
        symbols = {{ high = "level1 >= 5", low = "level1 < 5" }}
    """
    return ActiveModel(id=f"{fault}-model", text=text, codes=_STATE_CODES)


def get_node(client, name):
    return client.get_node(ua.NodeId(name, 2))


async def read_tag(client, name):
    """Return the value and the name of its status."""
    data_value = await get_node(client, name).read_data_value(raise_on_bad_status=False)
    return data_value.Value.Value, data_value.StatusCode.name


async def write_tag(client, name, variant):
    """Return the name of the resulting status."""
    node_ids = [ua.NodeId(name, 2)]
    [status] = await client.uaclient.write_attributes(node_ids, [ua.DataValue(variant)])
    return status.name


class NotificationCollector:
    """An asyncua subscription handler that stores all notifications."""

    def __init__(self):
        self.values, self.events, self.statuses = {}, [], []

    def datachange_notification(self, node, value, data):
        self.values.setdefault(node.nodeid.Identifier, []).append(data.monitored_item.Value)

    def event_notification(self, event):
        self.events.append(event)

    def status_change_notification(self, status):
        self.statuses.append(status)

    def list_values(self, name):
        """Return the value and the status name of each notification for the tag `name`."""
        return [(value.Value.Value, value.StatusCode.name) for value in self.values.get(name, [])]


class ServerHarness:
    """Each command runs its own scan. An account named after a role is created on first use."""

    def __init__(self, plant):
        self.plant = EngineHarness(plant)
        for name in self.plant.index:
            if name.endswith((".level1", ".level2")):
                self.plant.set(name, 15)
        self.view = LiveState(self.plant.layout)
        self.state_dir = plant.config.service.state_dir
        self.accounts, self.trust_list = Accounts(self.state_dir), TrustList(self.state_dir)
        self.client_identity = issue_certificate("scada")
        self.trust_list.trust(self.client_identity.certificate)
        self.audit = []
        self.scans_enabled = asyncio.Event()  # commands wait while this is clear
        self.scans_enabled.set()
        self.commands = CommandDispatcher(self.view, self._execute_command, self.audit.append)
        self.url = None

    def run_scans(self, *commands, count=1):
        """Run and publish `count` scans, and return the last."""
        for _ in range(count):
            self.view.update(self.plant.layout, self.plant.scan(*commands))
        return self.plant.last

    def set_level2(self, level, unit="tanks"):
        """Set level2 and scan past the delays of `tank2_high`, whose limit is 35 cm."""
        self.plant.set(f"{unit}.level2", level)
        self.run_scans(count=6)

    def break_wire(self, signal):
        self.plant.raw[self.plant.index[signal]] = WIRE_BREAK

    def activate_model(self, model):
        previous = self.plant.engine
        plant = previous.layout.plant.model_copy(update={"models": {"tanks": model}})
        self.plant.engine = Engine(plant)
        self.plant.engine.adopt_state(previous)

    async def make_client(
        self,
        user=None,
        mode=ua.MessageSecurityMode.None_,
        *,
        policy=SecurityPolicyBasic256Sha256,
        identity=None,
        password=PASSWORD,
        **options,
    ):
        """Return a client that is not yet connected."""
        client = Client(self.url, **{"timeout": TIMEOUT_S, "watchdog_intervall": 600, **options})
        client.application_uri = CLIENT_URI
        if user:
            if user.upper() in Role.__members__ and user not in self.accounts.get_roles():
                self.accounts.add(user, Role[user.upper()], PASSWORD)
            client.set_user(user)
            client.set_password(password)
        if mode != ua.MessageSecurityMode.None_:
            identity = identity or self.client_identity
            await client.set_security(
                policy, identity.encode_der(), identity.encode_key(), mode=mode
            )
        return client

    async def make_secure_client(self, user="operator", **options):
        return await self.make_client(user, ua.MessageSecurityMode.SignAndEncrypt, **options)

    async def _execute_command(self, command):
        await self.scans_enabled.wait()
        return self.run_scans(command).result.outcomes[0]


@asynccontextmanager
async def start_server(directory, changes=None, model=None):
    """Serve the shipped tanks config with `changes`, and yield its ServerHarness."""
    plant = load_tank_plant(directory, {"opcua.port": allocate_port(), **(changes or {})})
    if model:
        plant = plant.model_copy(update={"models": {"tanks": model}})
    server = ServerHarness(plant)
    history = HistoryReader(server.state_dir)
    async with serve_opcua(server.view, server.commands, server.accounts, history) as server.url:
        yield server
