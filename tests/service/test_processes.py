"""Starting, stopping and reloading the real service, and killing or suspending its processes."""

import json
import os
import signal
import socket
import sys
import time

import pytest

from edge_diag.service import status_client
from edge_diag.service.status_client import query_status
from tests.support.engine_harness import TANKS_CONFIG_PATH, write_config
from tests.support.ports import allocate_port
from tests.support.processes import has_exited, run_command, write_service_config
from tests.support.waiting import wait_until

LEVEL_TAG = "tanks.Signals.level2"
STATUS_KEYS = """pid endpoints health stale scans missed dropped lateness_ms duration_ms plcs
    history templates alarm_count alarms"""
TEMPLATE_KEYS = "name model control states bad_signals uncertain_signals"
ALARM_KEYS = "unit name priority message active unacknowledged"

pytestmark = pytest.mark.slow


def test_service_sends_no_write_by_default(start_harness):
    harness = start_harness(
        {"service.control": None}, source=TANKS_CONFIG_PATH.with_name("coupled_tanks_db.toml")
    )
    wait_until(lambda: harness.plc.requests["read"] > 30)
    assert wait_until(lambda: harness.scada.read_good_value("tanks.Control.level.Output")) > 0
    assert harness.scada.wait_for_good_value("tanks.ControlState") == 0
    harness.stop_service()
    function_codes = {request[17] for request in harness.proxy.requests if request[5] == 0xF0}
    assert function_codes == {0xF0, 0x04}  # S7 setup and read; a write is 0x05


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_service_stops_with_safe_outputs_on_signal(start_harness, signal_number):
    harness = start_harness()
    harness.wait_until_pumping()
    publisher = harness.publisher
    harness.service.popen.send_signal(signal_number)
    assert harness.service.popen.wait(20) == 0
    assert has_exited(publisher)
    assert harness.list_written_values("PAW 128")[-1] == 0
    assert not [line for line in harness.service.list_events() if line["level"] == "error"]


def test_plc_watchdog_stops_pump_when_scan_process_is_killed(start_harness):
    harness = start_harness()
    harness.wait_until_pumping()
    publisher = harness.publisher
    harness.service.popen.kill()
    wait_until(lambda: harness.scada.is_bad(LEVEL_TAG))
    wait_until(lambda: harness.plc.get("pump") == 0)
    wait_until(lambda: has_exited(publisher))


def test_service_reports_stale_and_loses_control_when_scan_is_suspended(start_harness):
    harness = start_harness()
    harness.wait_until_pumping()
    harness.service.process.suspend()
    try:
        wait_until(lambda: harness.plc.get("pump") == 0)
        assert (
            harness.scada.is_bad(LEVEL_TAG) and harness.scada.read_good_value("Service.Health") == 1
        )
        assert query_status(harness.state_dir).health == "failure"
        status = run_command("status", harness.config)
        assert status.returncode == 1 and "STOPPED" in status.stdout
        harness.plc.writes.clear()
    finally:
        harness.service.process.resume()
    harness.wait_until_pumping()
    assert harness.list_written_values("PAW 128")[0] == 0
    assert "lost" in harness.list_control_states()
    assert harness.service.list_events("scans lost")[0]["skipped"] > 0


def test_status_fails_when_publisher_is_suspended(start_harness, monkeypatch, run_cli):
    harness = start_harness()
    harness.wait_until_pumping()
    publisher = harness.publisher
    publisher.suspend()
    monkeypatch.setattr(status_client, "TIMEOUT_S", 0.5)
    try:
        assert "does not answer" in run_cli("status", harness.config, exit_code=1).output
    finally:
        publisher.resume()


def test_service_keeps_control_when_wall_clock_steps(start_harness, tmp_path):
    hook_directory = tmp_path / "hook_directory"
    hook_directory.mkdir()
    (hook_directory / "sitecustomize.py").write_text(
        "import os, time\n"
        "real_time = time.time\n"
        f"time.time = lambda: real_time() + os.stat({str(hook_directory)!r}).st_mtime - 1e9\n"
    )

    def set_clock(offset_s):
        os.utime(hook_directory, (1e9, 1e9 + offset_s))

    set_clock(0)
    python_path = os.pathsep.join([str(hook_directory), *sys.path])
    env = {"PYTHONPATH": python_path, "PYTHONDONTWRITEBYTECODE": "1"}
    harness = start_harness(env=env)
    harness.wait_until_pumping()
    logged_count = len(harness.service.list_events("control"))
    for offset_s in (86400, -86400):
        set_clock(offset_s)

        def has_shifted_timestamp(offset_s=offset_s):
            timestamp = harness.scada.read(LEVEL_TAG).SourceTimestamp
            return abs(timestamp.timestamp() - time.time() - offset_s) < 60

        wait_until(has_shifted_timestamp)
        write_count = len(harness.plc.writes)
        wait_until(lambda write_count=write_count: len(harness.plc.writes) > write_count + 20)
    assert len(harness.service.list_events("control")) == logged_count
    assert not harness.service.list_events("link down")


def test_second_instance_is_rejected_and_status_reports_first(start_harness):
    harness = start_harness()
    harness.wait_until_pumping()
    second = run_command("run", harness.config)
    assert second.returncode == 1 and "already running" in second.stderr
    wait_until(lambda: run_command("status", harness.config).returncode == 0)
    assert "control taken" in run_command("status", harness.config).stdout
    status = json.loads(run_command("status", harness.config, "--json").stdout)
    assert status["pid"] == harness.service.popen.pid and status["plcs"].keys() == {"main"}
    assert list(status) == STATUS_KEYS.split()
    assert list(status["templates"][0]) == TEMPLATE_KEYS.split()
    assert list(status_client.AlarmStatus.model_fields) == ALARM_KEYS.split()
    harness.stop_service()
    assert "not running" in run_command("status", harness.config).stderr


def test_service_exits_before_connecting_when_port_is_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", allocate_port())) as plc:
        config, port = write_service_config(tmp_path, plc.getsockname()[1])
        with socket.create_server(("127.0.0.1", port)):
            result = run_command("run", config)
        plc.setblocking(False)
        with pytest.raises(BlockingIOError):
            plc.accept()
    assert result.returncode == 1
    assert str(port) in result.stderr and "Traceback" not in result.stderr


def test_reload_applies_valid_config_and_rejects_invalid_config(start_harness):
    harness = start_harness()
    harness.wait_until_pumping()

    def reload_config(changes):
        write_config(harness.config.parent, changes, source=harness.config)
        harness.service.popen.send_signal(signal.SIGHUP)

    reload_config({"units.tanks.alarms.wet": {"when": "levl2 > 1"}})
    (refusal,) = wait_until(
        lambda: harness.service.list_events("change refused; the old config and models stay")
    )
    assert "units.tanks.alarms.wet.when" in refusal["reason"]

    controller = {"gain": 2.0, "integral_s": 100}
    reload_config(
        {
            "units.tanks.alarms.wet.when": "level2 > 1",
            "units.tanks.loops.level.controller": controller,
        }
    )
    wait_until(lambda: harness.scada.read_good_value("tanks.Alarms.wet.Active"))
    assert harness.list_control_states().count("taken") == 1

    reload_config({"units.tanks.signals.spare": {"address": "MW 0"}})  # new I/O needs a restart
    wait_until(lambda: harness.scada.read_good_value("tanks.Signals.spare") == 0, 60)
    assert harness.scada.wait_for_good_value("tanks.Alarms.wet.Unacknowledged")

    with socket.create_server(("127.0.0.1", allocate_port())) as listener:
        reload_config({"web.port": listener.getsockname()[1]})
        harness.service.wait_for_output("the new config cannot start")
    harness.wait_until_pumping()


def test_systemd_is_notified_of_ready_and_scans_with_plc_off(start_harness, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        name = f"edge-diag-test-{allocate_port()}"
        systemd.bind(f"\0{name}")
        systemd.settimeout(20)
        harness = start_harness(env={"NOTIFY_SOCKET": f"@{name}"}, is_plc_on=False)
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        harness.service.popen.terminate()
        while (message := systemd.recv(99)) == b"WATCHDOG=1":
            pass
        assert message == b"STOPPING=1"
