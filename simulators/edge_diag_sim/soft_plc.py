"""A soft PLC that is served from a background thread and can be controlled from tests."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import Self

from edge_diag_sim.plant import SimulatedPlant
from edge_diag_sim.plc.addresses import MODBUS_SCRATCH
from edge_diag_sim.plc.cpu import Cpu
from edge_diag_sim.plc.memory import MemoryAddress
from edge_diag_sim.plc.watchdog import DEFAULT_WATCHDOG_TIMEOUT_S
from edge_diag_sim.ports import check_port_available
from edge_diag_sim.servers import s7
from edge_diag_sim.servers.s7_jobs import S7Options
from edge_diag_sim.tanks.rig import CoupledTanks

__all__ = ["ManualClock", "S7Options", "SoftPlc"]

IDLE_CYCLE_S = 0.05
"""The cycle time without requests. It bounds the simulation work that a request must wait for."""


class ManualClock:
    """A replacement for `time.monotonic` that advances only on request."""

    def __init__(self) -> None:
        self.now_s = 0.0

    def __call__(self) -> float:
        return self.now_s

    def advance(self, seconds: float) -> None:
        self.now_s += seconds


class SoftPlc:
    """A CPU wired to `plant`, by default the coupled tanks, and a server for `protocol`.

    It listens inside a `with` block, or between `power_on` and `power_off`. `speed` is in plant
    seconds per second of `clock`, and `watchdog_s` is in seconds of `clock`.
    """

    def __init__(
        self,
        protocol: str,
        port: int,
        plant: SimulatedPlant | None = None,
        *,
        host: str = "127.0.0.1",
        speed: float = 1.0,
        watchdog_s: float = DEFAULT_WATCHDOG_TIMEOUT_S,
        clock: Callable[[], float] = time.monotonic,
        s7: S7Options | None = None,
    ) -> None:
        self.protocol = protocol
        self.host = host
        self.port = port
        self.s7 = s7 or S7Options()
        self.plant = plant or CoupledTanks()
        self.cpu = Cpu(self.plant, speed, watchdog_s, clock)
        self.memory = self.cpu.memory
        if protocol == "modbus":  # two bytes per register, one byte per bit
            for table, width in {"coil": 1, "DI": 1, "HR": 2, "IR": 2}.items():
                self.memory[table] = bytearray(MODBUS_SCRATCH * width)
        self.writes = self.cpu.writes
        self.requests = self.cpu.requests
        self._thread: threading.Thread | None = None
        self._shutdown_request: Future[None] = Future()

    def __enter__(self) -> Self:
        self.power_on()
        return self

    def __exit__(self, *_: object) -> None:
        self.power_off()

    def power_on(self) -> None:
        """Switch the CPU to RUN, and return once the port is open."""
        if self._thread:
            return
        check_port_available(self.host, self.port, "--port")
        self.run()
        listening: Future[None] = Future()
        self._shutdown_request = Future()
        thread = threading.Thread(
            target=asyncio.run, args=[self._serve(listening)], name="soft PLC", daemon=True
        )
        thread.start()
        listening.result()
        self._thread = thread

    def power_off(self) -> None:
        """Clear the outputs, and close all connections and the port. The plant keeps running."""
        self.stop()
        if self._thread:
            self._shutdown_request.set_result(None)
            self._thread.join()
            self._thread = None

    def power_cycle(self) -> None:
        self.power_off()
        self.power_on()

    def stop(self) -> None:
        """Switch the CPU to STOP: its counter halts and its outputs are zero, but it responds."""
        self.cpu.set_mode(running=False)

    def run(self) -> None:
        self.cpu.set_mode(running=True)

    def get(self, name: str, unit: int = 0) -> float:
        """Return a sensor reading, the value applied to an actuator or valve, or a panel entry."""
        wiring = self.plant.wiring
        with self.cpu.lock_memory() as memory:
            for column, actuator in enumerate(wiring.actuators):
                if actuator.name == name:
                    return float(self.plant.actuators[unit, column])
            if name in wiring.valves:
                return bool(self.plant.valves[unit, list(wiring.valves).index(name)])
            raw = memory.load(self._get_location(name, unit))
        for sensor in wiring.sensors:
            if sensor.name == name:
                return sensor.low + sensor.step * raw
        return raw

    def set(self, name: str, value: float, unit: int = 0) -> None:
        """Write a valve, a fault switch or an actuator of unit 0, as other PLC logic would."""
        for actuator in self.plant.wiring.actuators:
            if actuator.name == name:
                value = (value - actuator.low) / actuator.step
        with self.cpu.lock_memory(writing=True) as memory:
            memory.store(self._get_location(name, unit), round(value))

    def force(self, sensor: str, raw: int | None, unit: int = 0) -> None:
        """Hold the word of `sensor` at `raw`, such as 32767 for a wire break. None releases it."""
        names = [analog.name for analog in self.plant.wiring.sensors]
        self.cpu.force_sensor(unit, names.index(sensor), raw)

    def _get_location(self, name: str, unit: int) -> MemoryAddress:
        layout = self.cpu.layout
        return (
            (layout.get_exchange_addresses(unit) if unit else layout.get_io_addresses())
            | layout.get_panel_addresses(unit)
        )[name]

    def _create_server(self) -> AbstractAsyncContextManager[None]:
        # Imported lazily, because each library takes about a second to load.
        if self.protocol == "modbus":
            from edge_diag_sim.servers import modbus

            return modbus.serve_modbus(self.cpu, self.host, self.port)
        if self.protocol == "opcua":
            from edge_diag_sim.servers import opcua

            return opcua.serve_opcua(self.cpu, self.host, self.port)
        return s7.serve_s7(self.cpu, self.host, self.port, self.s7)

    async def _serve(self, listening: Future[None]) -> None:
        shutdown_request = asyncio.wrap_future(self._shutdown_request)
        try:
            async with self._create_server():
                listening.set_result(None)
                while not shutdown_request.done():
                    await asyncio.wait([shutdown_request], timeout=IDLE_CYCLE_S)
                    self.cpu.run_cycle()
        except Exception as error:
            if listening.done():
                raise
            listening.set_exception(error)
