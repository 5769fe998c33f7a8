import gc
from contextlib import ExitStack, contextmanager

import aiohttp
import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.scan.alarm_definitions import Health
from edge_diag.scan.messages import Control
from edge_diag.security.accounts import Accounts
from edge_diag.security.roles import Role
from edge_diag_sim.soft_plc import SoftPlc
from tests.support.ports import allocate_port
from tests.support.processes import has_exited, start_service_process, write_service_config
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

SPEED = 10
# Long enough that a one-second stall of the test machine is not a link failure.
PLC_TIMEOUT_S, WATCHDOG_TIMEOUT_S = 1.5, 4.0
CONTROL_SETTINGS = {
    "service.speed": SPEED,
    "service.control": True,
    "service.resume": True,
    "plcs.main.timeout_s": PLC_TIMEOUT_S,
    "plcs.main.heartbeat.timeout_s": WATCHDOG_TIMEOUT_S,
}
PASSWORD = "correct horse"


class ServiceHarness:
    """A soft PLC, a proxy, the service and an OPC UA client, connected in that order."""

    watchdog_s = WATCHDOG_TIMEOUT_S

    def __init__(self, stack, directory, changes=None, env=None, *, is_plc_on=True, **source):
        gc.freeze()  # the soft PLC runs in this process, and cannot respond during a collection
        stack.callback(gc.unfreeze)
        self.plc = SoftPlc("s7", allocate_port(), speed=SPEED, watchdog_s=WATCHDOG_TIMEOUT_S)
        stack.callback(self.plc.power_off)
        if is_plc_on:
            self.plc.power_on()
        self.proxy = stack.enter_context(Proxy(self.plc.port))
        self._stack, self._env, self._web_port = stack, env, allocate_port()
        changes = CONTROL_SETTINGS | {"web.port": self._web_port} | (changes or {})
        self.config, self._port = write_service_config(
            directory, self.proxy.port, changes, **source
        )
        self.state_dir = directory / "state"
        self.history = HistoryReader(self.state_dir)
        self.start_service()

    @property
    def publisher(self):
        (process,) = self.service.list_children()
        return process

    def start_service(self):
        context = start_service_process(self.config, self._port, self._env)
        self.service, self.scada = self._stack.enter_context(context)

    def kill_both_processes(self):
        publisher = self.publisher
        self.service.process.suspend()  # so that it does not start another publisher
        publisher.kill()
        self.service.popen.kill()
        wait_until(lambda: has_exited(publisher) and has_exited(self.service.process))

    def stop_service(self):
        self.service.popen.terminate()
        assert self.service.popen.wait(60) == 0

    def wait_until_pumping(self):
        def is_pumping():
            return (
                self.scada.read_good_value("tanks.ControlState") == Control.TAKEN
                and self.scada.read_good_value("Service.Health") == Health.NORMAL
                and self.plc.get("pump") > 1
            )

        wait_until(is_pumping)

    def list_control_states(self):
        return [line["state"] for line in self.service.list_events("control")]

    def list_written_values(self, address):
        return [write.value for write in list(self.plc.writes) if write.address == address]

    async def log_in(self, stack):
        """Return a coroutine function that sends a command and returns (HTTP status, body)."""
        if "anna" not in (accounts := Accounts(self.state_dir)).get_roles():
            accounts.add("anna", Role.OPERATOR, PASSWORD)
        url, jar = f"http://127.0.0.1:{self._web_port}", aiohttp.CookieJar(unsafe=True)
        session = await stack.enter_async_context(aiohttp.ClientSession(url, cookie_jar=jar))
        credentials = {"user": "anna", "password": PASSWORD}
        async with session.post("/api/session", json=credentials) as response:
            assert response.status == 200

        async def send_command(action, target, value):
            body = {"action": action, "unit": "tanks", "target": target, "value": value}
            async with session.post("/api/commands", json=body) as response:
                return response.status, await response.text()

        return send_command


@contextmanager
def open_harness_factory(directory):
    with ExitStack() as stack:
        yield lambda *arguments, **options: ServiceHarness(stack, directory, *arguments, **options)


@pytest.fixture
def start_harness(tmp_path):
    with open_harness_factory(tmp_path) as factory:
        yield factory


@pytest.fixture(scope="module")
def shared_harness(tmp_path_factory):
    with open_harness_factory(tmp_path_factory.mktemp("service")) as factory:
        yield factory()
