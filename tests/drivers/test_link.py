import gc
import threading
import tracemalloc

import numpy as np
import psutil
import pytest

from edge_diag.drivers import link as link_module
from edge_diag.drivers.factory import make_driver
from edge_diag.drivers.interface import LinkError
from edge_diag.drivers.link import HeartbeatCounter, PlcLink
from edge_diag.scan.points import list_points
from edge_diag.scan.quality import Quality
from edge_diag.service.config_loader import load_validated_config
from edge_diag_sim.soft_plc import ManualClock, SoftPlc
from tests.support.engine_harness import write_config
from tests.support.ports import allocate_port
from tests.support.waiting import wait_until

NAN = np.nan


class BlockingDriver:
    """A driver whose `read` blocks until `read_allowed` is set."""

    def __init__(self):
        self.read_allowed, self.read_started = threading.Event(), threading.Event()
        self.read_allowed.set()
        self.failure, self.written, self.connect_count = None, [], 0

    def connect(self):
        self.connect_count += 1

    def read(self, raw, quality):
        self.read_started.set()
        self.read_allowed.wait()
        failure, self.failure = self.failure, None
        if failure:
            raise failure
        raw[:] = 7

    def write(self, raw, rejected, check_allowed):
        check_allowed()
        self.written.append(raw.tolist())
        self.on_write()

    def on_write(self):
        pass

    def close(self):
        pass


@pytest.fixture
def blocked_link(monkeypatch):
    """A link with two writable points and an input, blocked in a read."""
    monkeypatch.setattr(link_module, "RECONNECT_INTERVAL_S", 0.0)
    driver, clock = BlockingDriver(), ManualClock()
    link = PlcLink(
        "plc",
        driver,
        [True, True, False],
        [False, True, False],
        timeout_s=1.0,
        period_s=0.02,
        clock=clock,
    )
    link.start()
    link.wait_for_first_attempt(20)
    assert link.collect_reading()[0] is Quality.GOOD
    block_in_read(link, driver)
    yield link, driver, clock
    stop_link(link, driver)


def stop_link(link, driver):
    driver.read_allowed.set()
    link.stop()
    link.join()


def test_collect_reports_late_then_no_link_without_response(blocked_link):
    link, _, clock = blocked_link
    assert link.collect_reading()[:2] == (Quality.LATE, None)
    clock.advance(3)
    assert link.collect_reading()[:2] == (Quality.NO_LINK, None)


def test_collect_discards_overdue_response(blocked_link):
    link, driver, clock = blocked_link
    clock.advance(1.5)
    driver.read_allowed.set()
    wait_until(lambda: not link._is_reading)
    assert link.collect_reading()[:2] == (Quality.LATE, None)


def test_pending_writes_merge_and_exclude_read_only_and_infinite_values(blocked_link):
    link, driver, clock = blocked_link
    link.write(np.array([1, 1, 1.0]), clock())
    link.write(np.array([2, np.inf, 2]), clock())
    stop_link(link, driver)
    np.testing.assert_equal(driver.written, [[2, 1, NAN]])


def test_expired_write_is_never_sent(blocked_link):
    link, driver, clock = blocked_link
    link.write(np.array([1, 1, NAN]), clock())
    clock.advance(1.5)
    stop_link(link, driver)
    assert driver.written == [] and link.take_write_gap_s() == 1.5


@pytest.mark.parametrize("failure", [LinkError("cut"), ZeroDivisionError()])
def test_link_reconnects_without_replaying_writes(blocked_link, failure):
    link, driver, clock = blocked_link
    link.write(np.array([1, 1, NAN]), clock())
    driver.failure = failure
    driver.read_allowed.set()
    wait_until(lambda: driver.connect_count == 2 and link.collect_reading()[0] is Quality.GOOD)
    stop_link(link, driver)
    assert driver.written == []
    assert [link.take_rejected_writes().tolist() for _ in range(2)] == [[0, 1, 0], [0, 0, 0]]


def test_newer_writes_do_not_extend_lifetime_of_older_one(blocked_link):
    link, driver, clock = blocked_link
    link.write(np.array([1, 1, NAN]), clock())
    for _ in range(3):
        clock.advance(0.5)
        link.write(np.array([2, NAN, NAN]), clock())
    stop_link(link, driver)
    np.testing.assert_equal(driver.written, [[2, NAN, NAN]])
    assert link.take_rejected_writes().tolist() == [0, 1, 0]


def test_write_result_is_pending_until_confirmed(blocked_link):
    link, driver, clock = blocked_link
    results_while_sending = []
    driver.on_write = lambda: results_while_sending.append(link.get_write_result(1, clock()))
    link.write(np.array([NAN, 1, NAN]), clock())
    assert link.get_write_result(1, clock()) is None
    stop_link(link, driver)
    assert results_while_sending == [None]
    assert [link.get_write_result(point, clock()) for point in (0, 1)] == [False, True]


@pytest.mark.parametrize("cause", ["expired", "replaced", "rejected", "link error"])
def test_write_result_is_false_without_confirmation(blocked_link, cause):
    link, driver, clock = blocked_link

    def write_values(raw, rejected, check_allowed):
        if cause == "link error":
            raise LinkError("connection reset")
        rejected[1] = cause == "rejected"

    driver.write = write_values
    decided_s = clock()
    link.write(np.array([NAN, 1, NAN]), decided_s)
    clock.advance(1.5 if cause == "expired" else 0.1)
    if cause == "replaced":
        link.write(np.array([NAN, 0, NAN]), clock())
    stop_link(link, driver)
    assert link.get_write_result(1, decided_s) is False


@pytest.fixture
def counting_link():
    """A link with an output and a heartbeat counter, whose first count is confirmed."""
    driver, clock = BlockingDriver(), ManualClock()
    link = PlcLink(
        "plc", driver, [True] * 2, [False] * 2, 1.0, 1.0, HeartbeatCounter(1, 2.7), clock
    )
    link.start()
    link.wait_for_first_attempt(20)
    clock.advance(100)  # with no writes, because the service was not in control
    link.write(np.array([5, 1.0]), clock())
    wait_until(lambda: link.take_write_gap_s() == 0)
    driver.written.clear()
    yield link, driver, clock
    stop_link(link, driver)


def block_in_read(link, driver):
    driver.read_allowed.clear()
    driver.read_started.clear()
    link.request_read()
    assert driver.read_started.wait(20)


def test_count_is_not_sent_after_watchdog_may_have_tripped(counting_link):
    link, driver, clock = counting_link
    block_in_read(link, driver)
    clock.advance(2.6)
    link.write(np.array([5, 2.0]), clock())
    clock.advance(0.6)
    stop_link(link, driver)
    assert driver.written == [] and link.take_write_gap_s() == pytest.approx(3.2)
    assert driver.connect_count == 1


def test_late_confirmed_count_is_reported_once(counting_link):
    link, driver, clock = counting_link
    driver.on_write = lambda: clock.advance(0.6)
    clock.advance(2.6)
    link.write(np.array([5, 2.0]), clock())
    stop_link(link, driver)
    assert [link.take_write_gap_s(), link.take_write_gap_s()] == pytest.approx([3.2, 0.6])


@pytest.mark.parametrize(
    ("later_writes", "expected"), [([[0, NAN]], [0, NAN]), ([[0, 0], [NAN] * 2], [0, 0])]
)
def test_trip_cancels_pending_count_but_hand_back_is_sent(counting_link, later_writes, expected):
    link, driver, clock = counting_link
    block_in_read(link, driver)
    for raw in ([5, 2], *later_writes):
        link.write(np.array(raw, float), clock())
    stop_link(link, driver)
    np.testing.assert_equal(driver.written, [expected])


def test_collect_discards_response_to_old_scan():
    driver, clock = BlockingDriver(), ManualClock()
    link = PlcLink("plc", driver, [False], [False], timeout_s=0.1, period_s=60, clock=clock)
    link.start()
    link.wait_for_first_attempt(20)
    clock.advance(60)
    driver.read_allowed.clear()
    link.request_read()
    assert link.collect_reading()[:2] == (Quality.LATE, None)
    stop_link(link, driver)


@pytest.mark.slow
def test_link_leaks_nothing_over_1000_reconnects(tmp_path, monkeypatch):
    monkeypatch.setattr(link_module, "RECONNECT_INTERVAL_S", 0.0)
    with SoftPlc("s7", allocate_port()) as plc:
        config = load_validated_config(write_config(tmp_path, {"plcs.main.port": plc.port}))
        points = list_points(config)
        driver = make_driver(config.plcs["main"], points)
        real_read, read_permits = driver.read, threading.Semaphore(0)

        def read_and_fail(raw, quality):
            real_read(raw, quality)
            read_permits.acquire()
            raise LinkError("cut")

        monkeypatch.setattr(driver, "read", read_and_fail)
        link = PlcLink("main", driver, *[[False] * len(points)] * 2, 1.0, 1.0)
        link.start()

        def measure_usage_after(reconnect_count):
            expected_count = max(plc.requests["connect"], 1) + reconnect_count
            read_permits.release(reconnect_count)
            wait_until(lambda: plc.requests["connect"] >= expected_count, 120)
            gc.collect()
            process = psutil.Process()
            return np.array(
                [process.num_fds(), process.num_threads(), tracemalloc.get_traced_memory()[0]]
            )

        tracemalloc.start()
        try:
            before = measure_usage_after(50)
            growth = measure_usage_after(1000) - before
        finally:
            tracemalloc.stop()
            link.stop()
            read_permits.release()
            link.join()
    assert (growth <= [3, 0, 100_000]).all(), growth
