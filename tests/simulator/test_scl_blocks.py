"""The shipped SCL's logic, translated line by line. Only TIA Portal can check its syntax."""

import re
from types import SimpleNamespace

import pytest

from tests.support.plc_programs import (
    DB_ADDRESSES,
    IO_ADDRESSES,
    PLC_SOURCE_DIRECTORY,
    ExchangeContract,
    PlcProgramHarness,
    WatchdogContract,
    assert_matches_soft_plc,
)

TO_PYTHON = [
    (r"T#(\d+)S", r"\1"),
    (r"(?<![:<>])=", "=="),
    (r"<>", "!="),
    (r":=", "="),
    (r"\b(AND|OR|NOT)\b", lambda word: word[0].lower()),
    (r"\b(TRUE|FALSE)\b", lambda word: word[0].title()),
    (r"\bELSIF\b", "elif"),
    (r"\b(IF|ELSE)\b", lambda word: word[0].lower() + ":" * (word[0] == "ELSE")),
    (r" THEN\b", ":"),
    (r"END_IF", "pass"),
    (r"#", "this."),
    (r'"EdgeExchangeDB"', "db"),
    # An in-out argument is copied back after the call.
    (r"PlcCount = db.PlcCount\)", r"\g<0>; db.PlcCount = this.Watchdog.PlcCount"),
]


def read_source(name):
    return re.sub(r" *//.*", "", (PLC_SOURCE_DIRECTORY / "scl" / f"{name}.scl").read_text())


class FunctionBlock:
    """An instance of the function block in the file `name`, with only its declared variables."""

    def __init__(self, name, db):
        declarations, body = read_source(name).split("FUNCTION_BLOCK")[1].split("BEGIN")
        for pattern, replacement in TO_PYTHON:
            body = re.sub(pattern, replacement, body.removesuffix("END_"))
        self._code, self._db = compile(f"if True:{body}", name, "exec"), db
        assert "RETAIN" not in declarations  # `SclHarness.restart` initialises every variable
        vars(self).update(dict.fromkeys(re.findall(r"(\w+) : ", declarations), 0))

    def __call__(self, **inputs):
        declared = set(vars(self))
        vars(self).update(inputs)
        exec(self._code, {"this": self, "db": self._db})
        assert set(vars(self)) == declared


class OnDelayTimer:
    now_s, since_s = 0, None

    def __call__(self, IN, PT):
        self.since_s = (self.now_s if self.since_s is None else self.since_s) if IN else None
        self.Q = IN and self.now_s - self.since_s >= PT


def find_data_block(text, name):
    """Return the declaration of the data block `name` in the SCL source `text`."""
    return re.search(f'DATA_BLOCK "{name}"(.*?)END_DATA_BLOCK', text, re.S)[1]


class SclHarness(PlcProgramHarness):
    def __init__(self, exchange_source=None):
        super().__init__(exchange=True)
        self._db_source = find_data_block(
            exchange_source or read_source("exchange"), "EdgeExchangeDB"
        )
        self.db = SimpleNamespace()
        self._initialise_db()
        self.restart()

    def _initialise_db(self):
        vars(self.db).update(dict.fromkeys(re.findall(r"(\w+) : ", self._db_source), 0))

    def _find_variable(self, address):
        in_db = dict(zip(self.heartbeat, ["PcCount", "PlcCount", "Tripped"], strict=True))
        variables = {address: (self.db, name) for address, name in in_db.items()}
        for owner, addresses in ((self.db, DB_ADDRESSES), (self.block, IO_ADDRESSES)):
            variables |= {address: (owner, name.title()) for name, address in addresses.items()}
        return variables[address]

    def load(self, address):
        return getattr(*self._find_variable(address))

    def store(self, address, value):
        setattr(*self._find_variable(address), value)

    def run_cycle(self, duration_s):
        self.timer.now_s += duration_s
        self.block(Restart=False)

    def restart(self):
        """Warm restart: initialise the outputs, the instance DB and a NON_RETAIN exchange DB."""
        if "NON_RETAIN" in self._db_source:
            self._initialise_db()
        self.block = FunctionBlock("exchange", self.db)
        self.block.Watchdog = FunctionBlock("watchdog", self.db)
        self.timer = self.block.Watchdog.Silence = OnDelayTimer()
        self.block(Restart=True)

    def write_pump_from_program(self, pump):
        self.block.Pump = pump

    def get_applied_output(self):
        return self.block.Pump


class TestScl(WatchdogContract, ExchangeContract):
    @pytest.fixture
    def harness(self):
        return SclHarness()

    @pytest.mark.slow
    def test_program_matches_soft_plc(self, harness):
        assert_matches_soft_plc(harness)


def test_restart_model_detects_non_retentive_exchange_db():
    harness = SclHarness(read_source("exchange").replace("   STRUCT", "NON_RETAIN\n   STRUCT", 1))
    with pytest.raises(AssertionError):
        WatchdogContract().test_trip_survives_restarts(harness)


def test_source_declares_instance_db_called_in_readme():
    instance_name = re.search(
        r'```scl\n"(\w+)"\(', (PLC_SOURCE_DIRECTORY / "README.md").read_text()
    )[1]
    declaration = find_data_block(read_source("exchange"), instance_name)
    assert re.search(r'^"EdgeExchange"$', declaration, re.M)


def test_exchange_db_declaration_matches_stl():
    def extract_fields(text):
        struct = re.sub("//.*", "", text).split("STRUCT")[1]
        return "".join(struct.lower().split())

    assert extract_fields(read_source("exchange")) == extract_fields(
        (PLC_SOURCE_DIRECTORY / "stl" / "exchange.awl").read_text()
    )
