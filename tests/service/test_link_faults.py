"""Link failures between the real service and a soft PLC, over real sockets."""

import threading

import pytest

from edge_diag_sim.plc.addresses import get_unit_addresses
from edge_diag_sim.soft_plc import SoftPlc
from tests.support.driver_harness import build_plc_table
from tests.support.ports import allocate_port
from tests.support.processes import start_service_process, write_service_config
from tests.support.proxy import Proxy
from tests.support.waiting import wait_until

LEVEL_TAG = "tanks.Signals.level2"

pytestmark = pytest.mark.slow

FAULTS = {
    "power cycle": (
        lambda harness: harness.plc.power_off(),
        lambda harness: harness.plc.power_on(),
    ),
    "CPU in STOP": (lambda harness: harness.plc.stop(), lambda harness: harness.plc.run()),
    "cut": (
        lambda harness: harness.proxy.refuse_connections(),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "black hole": (
        lambda harness: harness.proxy.drop_all_traffic(),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "responses dropped": (
        lambda harness: harness.proxy.drop_responses(),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "cut mid-frame": (
        lambda harness: harness.proxy.disconnect_mid_frame(),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "responses delayed": (
        lambda harness: harness.proxy.delay(3.0),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "throttled": (
        lambda harness: harness.proxy.throttle(0.2),
        lambda harness: harness.proxy.clear_faults(),
    ),
    "random bytes": (
        lambda harness: harness.proxy.randomize_responses(),
        lambda harness: harness.proxy.clear_faults(),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_link_fault_makes_values_bad_and_outputs_safe_until_cleared(shared_harness, fault):
    harness, (inject_fault, clear_fault) = shared_harness, FAULTS[fault]
    harness.wait_until_pumping()
    logged_count = len(harness.service.list_events())

    inject_fault(harness)
    try:
        # The value must stop being good before the PLC's watchdog trips, and must stay so.
        wait_until(lambda: harness.scada.read_good_value(LEVEL_TAG) is None, harness.watchdog_s)

        def has_failed_safe():
            assert harness.scada.read_good_value(LEVEL_TAG) is None
            is_lost = harness.list_control_states()[-1] == "lost"
            return is_lost and harness.plc.get("pump") == 0 and harness.scada.is_bad(LEVEL_TAG)

        wait_until(has_failed_safe)
        assert harness.scada.is_bad(LEVEL_TAG) and harness.scada.is_bad("tanks.Signals.pump")
        assert harness.scada.read_good_value("Service.Health") == 1
        harness.plc.writes.clear()
    finally:
        clear_fault(harness)

    wait_until(lambda: harness.scada.read_good_value(LEVEL_TAG) is not None)
    harness.wait_until_pumping()
    assert harness.list_written_values("PAW 128")[0] == 0  # no earlier output is sent again
    events = [line["event"] for line in harness.service.list_events()[logged_count:]]
    assert events.count("link down") == events.count("link up") == 1
    assert len(events) - events.count("scans lost") <= 8 and events.count("scans lost") <= 1


def test_service_keeps_control_on_slow_link(shared_harness):
    shared_harness.wait_until_pumping()
    logged_count = len(shared_harness.service.list_events("control"))
    shared_harness.proxy.delay(0.06)  # a read and a write now take several scans
    try:
        write_count = len(shared_harness.plc.writes)
        wait_until(lambda: len(shared_harness.plc.writes) > write_count + 20)
        wait_until(lambda: shared_harness.scada.read_good_value(LEVEL_TAG) is not None)
    finally:
        shared_harness.proxy.clear_faults()
    assert len(shared_harness.service.list_events("control")) == logged_count


def test_service_loses_control_when_reads_are_too_slow(start_harness):
    scattered_signals = {
        f"units.tanks.signals.s{n}": {"address": f"DB3.DBW{500 * n}"} for n in range(30)
    }
    harness = start_harness(scattered_signals | {"plcs.main.timeout_s": 1.0})
    harness.wait_until_pumping()
    harness.proxy.delay(0.6)  # each response is in time, but the whole read is not
    wait_until(lambda: harness.scada.is_bad(LEVEL_TAG))
    wait_until(lambda: harness.plc.get("pump") == 0)
    assert harness.scada.wait_for_good_value("tanks.ControlState") == 3


def test_interrupted_write_does_not_reset_watchdog_trip(tmp_path):
    """On Modbus, the output and the heartbeat counter are separate requests."""
    is_suspended, watchdog_s = threading.Event(), 4.0
    with SoftPlc("modbus", allocate_port(), watchdog_s=watchdog_s) as plc, Proxy(plc.port) as proxy:
        plc_addresses = get_unit_addresses("modbus")
        changes = {
            "service": {"scan_s": 0.1, "control": True, "resume": True},
            "plcs.main": build_plc_table("modbus", proxy.port, timeout_s=3.0),
            "plcs.main.heartbeat": plc_addresses.heartbeat | {"timeout_s": watchdog_s},
        } | {
            f"units.tanks.signals.{name}.address": address
            for name, address in plc_addresses.signals.items()
        }
        with start_service_process(*write_service_config(tmp_path, proxy.port, changes)) as (
            service,
            _,
        ):
            wait_until(lambda: len(plc.writes) > 10 and plc.get("pump") > 1)

            def suspend_after_output(response):
                is_write = response[7] == 6
                if (
                    is_write
                    and plc.writes[-1].address == plc_addresses.signals["pump"]
                    and not is_suspended.is_set()
                ):
                    service.process.suspend()
                    is_suspended.set()
                return response

            proxy.rewrite(suspend_after_output)
            try:
                assert is_suspended.wait(20)
                wait_until(lambda: plc.get("pump") == 0)
                plc.writes.clear()
            finally:
                service.process.resume()
            first_write = wait_until(lambda: list(plc.writes))[0]
    assert first_write[1:] == (plc_addresses.signals["pump"], 0)


def test_service_starts_released_with_plc_off(start_harness):
    harness = start_harness({"service.resume": False}, is_plc_on=False)
    wait_until(lambda: harness.scada.read_good_value("Service.Alarms.main_link.Active"))
    assert harness.scada.is_bad(LEVEL_TAG) and harness.scada.is_bad("tanks.Diagnosis.State")
    harness.plc.power_on()
    wait_until(lambda: harness.scada.read_good_value(LEVEL_TAG) is not None)
    assert harness.scada.wait_for_good_value("tanks.ControlState") == 1
    assert not harness.plc.requests["write"]
    assert len(harness.service.list_events("link down")) == 1


def test_unresponsive_plc_does_not_delay_other_plc(start_harness):
    with SoftPlc("modbus", allocate_port()) as aux_plc, Proxy(aux_plc.port) as proxy:
        harness = start_harness(
            {
                "plcs.aux": {"protocol": "modbus", "host": "127.0.0.1", "port": proxy.port},
                "units.tanks.plc": "main",
                "units.tanks.signals.air": {"address": "HR 3", "plc": "aux"},
                "units.tanks.signals.absent": {"address": "DB77.DBW0"},
            }
        )
        wait_until(lambda: harness.scada.read_good_value("tanks.Signals.air") == 0)
        wait_until(lambda: harness.scada.read_good_value("tanks.ControlState") == 2)
        proxy.drop_all_traffic()
        wait_until(lambda: harness.scada.is_bad("tanks.Signals.air"))
        read_count = harness.plc.requests["read"]
        wait_until(lambda: harness.plc.requests["read"] > read_count + 60)
        wait_until(lambda: harness.scada.read_good_value(LEVEL_TAG) is not None)
        assert harness.scada.is_bad("tanks.Signals.absent")
        assert harness.list_control_states()[-1] == "taken"
        assert [line["plc"] for line in harness.service.list_events("link down")] == ["aux"]
