"""The shipped STL, called as deploy/plc/README.md says, under awlsim."""

import re

import pytest
from awlsim.core.main import S7CPU, AwlParser, AwlSim

from edge_diag_sim.plc.memory import CpuMemory, MemoryAddress
from tests.support.plc_programs import (
    DB_ADDRESSES,
    IO_ADDRESSES,
    PLC_SOURCE_DIRECTORY,
    ExchangeContract,
    PlcProgramHarness,
    WatchdogContract,
    assert_matches_soft_plc,
)

PROGRAM_PUMP_ADDRESS = MemoryAddress("M", 206)
SCAN_1_ADDRESS = MemoryAddress("M", 0)
# awlsim never reports a first cycle, so the test's OB 1 takes that byte from a flag.
OB1_TEMPLATE = """
ORGANIZATION_BLOCK OB 1
VAR_TEMP
  OB1_EV_CLASS : BYTE ;
  OB1_SCAN_1 : BYTE ;
  OB1_REST : ARRAY [0 .. 17] OF BYTE ;
  Restart : BOOL ;
END_VAR
BEGIN
      L     MW 0;
      T     #OB1_SCAN_1;
{call}
END_ORGANIZATION_BLOCK
"""


class StlHarness(PlcProgramHarness):
    def __init__(self, exchange, monkeypatch):
        super().__init__(exchange)
        self.now_s = (2**31 - 2000) / 1000  # the system time wraps in two seconds
        monkeypatch.setattr(S7CPU, "updateTimestamp", lambda cpu: setattr(cpu, "now", self.now_s))
        name = "exchange" if exchange else "direct"
        call = re.search(
            f"```stl {name}\n(.*?)```", (PLC_SOURCE_DIRECTORY / "README.md").read_text(), re.S
        )[1]
        sources = [
            (PLC_SOURCE_DIRECTORY / "stl" / f"{file}.awl").read_text()
            for file in ("watchdog", name)
        ]
        assert "NON_RETAIN" not in "".join(sources)  # `restart` keeps every DB
        parser = AwlParser()
        parser.parseText("\n".join([*sources, OB1_TEMPLATE.format(call=call)]))
        self.sim = AwlSim()
        self.sim.reset()
        cpu = self.sim.getCPU()
        cpu.getSpecs().setNrOutputs(128)
        self.sim.load(parser.getParseTree())
        self.sim.build()
        self.modules = {"I": bytearray(256), "Q": bytearray(256)}
        cpu.setPeripheralReadCallback(self._read_module)
        cpu.setPeripheralWriteCallback(self._write_module)
        self.sim.startup()
        self.areas = {"M": cpu.flags.getRawDataBytes(), "Q": cpu.outputs.getRawDataBytes()}
        if exchange:
            self.areas["DB10"] = cpu.getDB(10).structInstance.memory.getRawDataBytes()
        self.restart()

    def _read_module(self, _, bits, offset):
        return self.modules["I"][offset : offset + bits // 8]

    def _write_module(self, _, bits, offset, value):
        self.modules["Q"][offset : offset + bits // 8] = value
        return True

    def _select_areas(self, address):
        return self.modules if address.area in "IQ" and address.bit is None else self.areas

    def load(self, address):
        return CpuMemory.load(self._select_areas(address), address)

    def store(self, address, value):
        CpuMemory.store(self._select_areas(address), address, value)

    def run_cycle(self, duration_s, scan=3):
        self.now_s += duration_s
        self.store(SCAN_1_ADDRESS, scan)
        self.sim.runCycle()

    def restart(self):
        """Warm restart: clear the outputs and the non-retentive bit memory, and keep the DBs."""
        CpuMemory.clear_non_retentive(self.areas)
        for address in (IO_ADDRESSES["pump"], IO_ADDRESSES["leak1"], IO_ADDRESSES["leak2"]):
            self.store(address, 0)
        self.run_cycle(0, scan=1)

    def write_pump_from_program(self, pump):
        self.store(PROGRAM_PUMP_ADDRESS if self.exchange else IO_ADDRESSES["pump"], pump)

    def get_applied_output(self):
        return self.load(IO_ADDRESSES["pump"])


class TestDirect(WatchdogContract):
    @pytest.fixture
    def harness(self, monkeypatch):
        return StlHarness(False, monkeypatch)

    def test_program_matches_soft_plc(self, harness):
        assert_matches_soft_plc(harness)

    def test_trip_survives_system_time_wraparound(self, harness):
        harness.take_control(5000)
        harness.run_cycle(4)
        harness.run_cycle(2**31 / 1000 - 3)
        assert harness.get_status() == (0, True)


class TestExchange(TestDirect, ExchangeContract):
    @pytest.fixture
    def harness(self, monkeypatch):
        return StlHarness(True, monkeypatch)

    def test_levels_are_copied_to_exchange_db(self, harness):
        harness.store(IO_ADDRESSES["level1"], 1111)
        harness.store(IO_ADDRESSES["level2"], -22)
        harness.run_cycle(0)
        assert [harness.load(DB_ADDRESSES[name]) for name in ("level1", "level2")] == [1111, -22]

    def test_field_offsets_match_config_addresses(self, harness):
        struct = harness.sim.getCPU().getDB(10).struct
        addresses = {"PcCount": harness.heartbeat.to_plc, "Tripped": harness.heartbeat.tripped}
        for name, address in (
            addresses | {name.title(): address for name, address in DB_ADDRESSES.items()}
        ).items():
            offset = struct.getField(name).offset
            assert (offset.byteOffset, offset.bitOffset) == (address.byte, address.bit or 0), name
