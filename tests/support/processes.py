"""Runs `edge-diag` commands as subprocesses, and reads their tags over OPC UA."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
from asyncua import ua

from edge_diag.drivers.interface import LinkError
from edge_diag.drivers.opcua.session import PlcClientSession
from tests.support.driver_harness import build_plc_settings
from tests.support.engine_harness import write_config
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

EDGE_DIAG = [sys.executable, "-m", "edge_diag"]
START_TIMEOUT_S = 280  # the first start compiles every kernel


def run_command(*arguments, **options):
    command = [*EDGE_DIAG, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=START_TIMEOUT_S, **options
    )


class CommandProcess:
    """An `edge-diag` command in the background. `__exit__` ends it and its children."""

    def __init__(self, log_path, *arguments, env=None, quiet=False):
        self.log_path, self._quiet = log_path, quiet
        with log_path.open("wb") as log:
            command = [*EDGE_DIAG, *map(str, arguments)]
            self.popen = subprocess.Popen(
                command, stdout=log, stderr=log, env=os.environ | (env or {})
            )
        self.process = psutil.Process(self.popen.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        processes = [self.process, *self.list_children()]
        self.popen.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.popen.wait(15)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.popen.wait()
        if not self._quiet:
            print(self.output[-6000:])  # pytest shows it if the test has failed

    def list_children(self):
        with suppress(psutil.NoSuchProcess):
            return self.process.children(recursive=True)
        return []

    @property
    def output(self):
        return self.log_path.read_text("utf-8", "replace")  # the last character may be incomplete

    def list_events(self, name=None):
        """Return the parsed log lines, or only those of the event `name`. Each must be JSON."""
        lines = [json.loads(line) for line in self.output.split("\n")[:-1]]
        return [line for line in lines if name in (None, line["event"])]

    def wait_for_output(self, text):
        """Wait until the output contains `text`. Fail if the process exits first."""
        wait_until(lambda: text in self.output or self.popen.poll() is not None, START_TIMEOUT_S)
        assert text in self.output, self.output
        return self


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


class TagReader:
    """An anonymous OPC UA client that reconnects after a failure."""

    def __init__(self, port):
        self._server, self.session = build_plc_settings("opcua", port), None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        session, self.session = self.session, None
        if session:
            session.close()

    def read(self, tag):
        """Return the DataValue of `tag`, with a bad status if the server is unreachable."""
        try:
            # asyncua's blocking client leaks its socket when the server is suspended.
            if self.session is None:
                self.session = PlcClientSession(self._server)
                self.session.open()
            return self.session.call(
                lambda client: client.get_node(f"ns=2;s={tag}").read_data_value(
                    raise_on_bad_status=False
                )
            )
        except LinkError:
            self.__exit__()
            return ua.DataValue(StatusCode=ua.StatusCode(ua.StatusCodes.BadServerNotConnected))

    def wait_for_good_value(self, tag):
        """Wait for a good value of `tag` and return it. Under load any scan may be late."""
        return wait_until(
            lambda: (v := self.read_good_value(tag)) is not None and [v], description=tag
        )[0]

    def read_good_value(self, tag):
        """Return the value of `tag` if its status is good, otherwise None."""
        data_value = self.read(tag)
        return data_value.Value.Value if data_value.StatusCode.is_good() else None

    def is_bad(self, tag):
        return self.read(tag).StatusCode.is_bad()


def write_service_config(directory, plc_port, changes=None, **source):
    """Write the tanks config with free ports and anonymous access. Return (path, OPC UA port)."""
    port = allocate_port()
    defaults = {
        "plcs.main.port": plc_port,
        "opcua": {"port": port, "allow_anonymous": True, "allow_unencrypted": True},
        "web.port": allocate_port(),
    }
    return write_config(directory, defaults | (changes or {}), **source), port


@contextmanager
def start_service_process(config, opcua_port, env=None):
    with CommandProcess(config.with_suffix(".log"), "run", config, env=env) as service:
        service.wait_for_output('"started"')
        with TagReader(opcua_port) as scada:
            yield service, scada
