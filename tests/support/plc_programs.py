"""The contract of the PLC program, which the soft PLC, the STL and the SCL must all meet."""

import random
from pathlib import Path

from edge_diag_sim.plc.cpu import Cpu
from edge_diag_sim.plc.memory import DIRECT_HEARTBEAT, EXCHANGE_HEARTBEAT, MemoryLayout
from edge_diag_sim.soft_plc import ManualClock
from edge_diag_sim.tanks.rig import WIRING, CoupledTanks

PLC_SOURCE_DIRECTORY = Path(__file__).parents[2] / "deploy" / "plc"
IO_ADDRESSES = MemoryLayout(WIRING).get_io_addresses()
DB_ADDRESSES = MemoryLayout(WIRING).get_exchange_addresses(0)


class PlcProgramHarness:
    """A CPU under test.

    Subclasses implement `load`, `store`, `run_cycle`, `restart`, `write_pump_from_program`
    and `get_applied_output`.
    """

    def __init__(self, exchange):
        self.exchange = exchange
        self.heartbeat = EXCHANGE_HEARTBEAT if exchange else DIRECT_HEARTBEAT
        self.signals = DB_ADDRESSES if exchange else IO_ADDRESSES

    def send_count(self, count, pump=None):
        """Apply one write request of the PC, and run the next cycle."""
        if pump is not None:
            self.store(self.signals["pump"], pump)
        self.store(self.heartbeat.to_plc, count)
        self.run_cycle(0)

    def take_control(self, pump):
        self.send_count(1)
        self.send_count(2, pump)

    def get_status(self):
        return self.get_applied_output(), bool(self.load(self.heartbeat.tripped))


class SoftPlcHarness(PlcProgramHarness):
    def __init__(self, exchange):
        super().__init__(exchange)
        self.clock = ManualClock()
        self.cpu = Cpu(CoupledTanks(start_cm=0), clock=self.clock)
        self.load = self.cpu.memory.load
        self._pending_stores = {}
        self.store = self._pending_stores.__setitem__

    def run_cycle(self, duration_s):
        self.clock.advance(duration_s)
        with self.cpu.lock_memory(writing=True) as memory:
            while self._pending_stores:
                memory.store(*self._pending_stores.popitem())

    def restart(self):
        self.cpu.set_mode(running=False)
        self.cpu.set_mode(running=True)

    def write_pump_from_program(self, pump):
        self.store(IO_ADDRESSES["pump"], pump)

    def get_applied_output(self):
        return round(self.cpu.plant.actuators[0, 0] / WIRING.actuators[0].step)


class WatchdogContract:
    """Needs a fixture `harness`."""

    def test_idle_watchdog_leaves_output_to_program(self, harness):
        harness.write_pump_from_program(9000)
        harness.run_cycle(0)
        harness.run_cycle(60)
        assert harness.get_status() == (9000, False)

    def test_changing_count_keeps_control_across_wraparound(self, harness):
        harness.take_control(5000)
        for count in (32766, 32767, 1, 2):
            harness.run_cycle(2.75)
            assert harness.get_status() == (5000, False)
            harness.send_count(count)

    def test_constant_count_trips_until_it_changes(self, harness):
        harness.take_control(5000)
        harness.run_cycle(0)
        harness.run_cycle(2.75)
        assert harness.get_status() == (5000, False)
        harness.run_cycle(0.5)
        assert harness.get_status() == (0, True)
        harness.send_count(2, 7000)
        assert harness.get_status() == (0, True)
        harness.write_pump_from_program(9000)
        harness.run_cycle(0)
        assert harness.get_status() == (0, True)
        harness.send_count(3, 7000)
        assert harness.get_status() == (7000, False)

    def test_hand_back_applies_last_output(self, harness):
        harness.take_control(5000)
        harness.send_count(0, 123)
        harness.run_cycle(60)
        assert harness.get_status() == (123, False)

    def test_count_from_before_restart_does_not_give_control(self, harness):
        harness.take_control(5000)
        harness.restart()
        harness.send_count(2, 5000)
        assert harness.get_status() == (0, True)
        harness.send_count(3, 5000)
        assert harness.get_status() == (5000, False)

    def test_trip_survives_restarts(self, harness):
        harness.take_control(5000)
        harness.run_cycle(4)
        for _ in range(2):
            harness.restart()
            harness.write_pump_from_program(9000)
            harness.run_cycle(0)
            assert harness.get_status() == (0, True)

    def test_watchdog_stays_idle_after_hand_back_and_restart(self, harness):
        harness.take_control(5000)
        harness.send_count(0, 0)
        harness.restart()
        harness.write_pump_from_program(9000)
        harness.run_cycle(0)
        assert harness.get_status() == (9000, False)

    def test_plc_counter_increments_each_cycle_and_wraps_to_one(self, harness):
        harness.store(harness.heartbeat.from_plc, 32762)
        counts = []
        for _ in range(10):
            harness.run_cycle(0)
            counts.append(harness.load(harness.heartbeat.from_plc))
        assert len(set(counts)) == 10
        assert 1 <= min(counts) <= counts[-1] < 30


class ExchangeContract:
    """Needs a fixture `harness` with the exchange DB."""

    def test_exchange_db_mirrors_output_and_ignores_writes_while_idle(self, harness):
        harness.write_pump_from_program(9000)
        harness.run_cycle(0)
        harness.send_count(0, 27000)
        assert harness.get_applied_output() == harness.load(DB_ADDRESSES["pump"]) == 9000
        harness.send_count(1)
        assert harness.get_applied_output() == 9000

    def test_valve_follows_most_recently_switched_bit(self, harness):
        for address, value in [
            (DB_ADDRESSES, 1),
            (IO_ADDRESSES, 0),
            (IO_ADDRESSES, 1),
            (DB_ADDRESSES, 0),
        ]:
            harness.store(address["leak2"], value)
            harness.run_cycle(0)
            assert (
                harness.load(DB_ADDRESSES["leak2"]) == harness.load(IO_ADDRESSES["leak2"]) == value
            )
            assert harness.load(DB_ADDRESSES["leak1"]) == harness.load(IO_ADDRESSES["leak1"]) == 0


def assert_matches_soft_plc(harness, step_count=1500):
    """Apply the same random writes, delays and restarts to `harness` and to the soft PLC."""
    rng = random.Random(4)
    reference = SoftPlcHarness(harness.exchange)
    compared_addresses = [
        harness.signals["leak1"],
        harness.signals["leak2"],
        IO_ADDRESSES["leak1"],
        IO_ADDRESSES["leak2"],
    ]
    compared_addresses += [DB_ADDRESSES["pump"]] * harness.exchange
    trip_count = 0
    for step in range(step_count):
        count, pump = rng.choice([0, 1, 2, 2, 2, 32767]), rng.randrange(27649)
        valve, value = rng.choice(compared_addresses[:4]), rng.randrange(2)
        action, duration_s = rng.random(), rng.choice([0.875, 1.75, 3.5])
        for cpu in (harness, reference):
            if action < 0.4:
                cpu.send_count(count, pump)
            elif action < 0.7:
                cpu.run_cycle(duration_s)
            elif action < 0.85:
                cpu.store(valve, value)
            elif action < 0.95:
                cpu.write_pump_from_program(pump)
            else:
                cpu.restart()
            cpu.run_cycle(0)
        assert harness.get_status() == reference.get_status(), step
        assert list(map(harness.load, compared_addresses)) == list(
            map(reference.load, compared_addresses)
        ), step
        trip_count += harness.get_status()[1]
    assert step_count / 10 < trip_count < step_count * 9 / 10
