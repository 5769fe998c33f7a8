"""CPU time of recordings, and of the soft PLC's responses compared with python-snap7's server."""

import logging
import tempfile
import time
from pathlib import Path

import snap7
from snap7.server import Server
from snap7.type import SrvArea

from edge_diag.recordings.csv_writer import write_recording
from edge_diag_sim.soft_plc import SoftPlc
from edge_diag_sim.tanks.recording import record_scenario
from edge_diag_sim.tanks.rig import CoupledTanks
from tests.benchmarks.timing import format_seconds, measure_best_time, print_table
from tests.support.ports import allocate_port


def measure_cpu_time(call, **options):
    return format_seconds(measure_best_time(call, clock=time.process_time, **options))


def benchmark_recordings(directory):
    def write_hours(hours):
        write_recording(directory / "run.csv", [record_scenario("faults", hours).recording])

    return [
        [f"{hours} h", measure_cpu_time(lambda h=hours: write_hours(h), repeats=3)]
        for hours in (1, 48)
    ]


def benchmark_responses(port):
    client = snap7.Client()
    client.connect("127.0.0.1", 0, 2, port)
    try:
        return [
            measure_cpu_time(lambda: client.db_read(1, 0, 200), number=300),
            measure_cpu_time(lambda: client.db_write(1, 0, bytearray(2)), number=300),
        ]
    finally:
        client.disconnect()


def benchmark_servers():
    for units in (1, 1000):
        with SoftPlc("s7", allocate_port(), CoupledTanks(units), speed=20) as plc:
            yield [f"Soft PLC, --units {units} --speed 20", *benchmark_responses(plc.port)]
    server, port = Server(log=False), allocate_port()
    server.register_area(SrvArea.DB, 1, bytearray(200))
    server.start_to("127.0.0.1", port)
    try:
        yield ["python-snap7's server, with no plant", *benchmark_responses(port)]
    finally:
        server.stop()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(
            ["Recording", "CPU time to simulate and write"],
            benchmark_recordings(Path(temporary_directory)),
        )
    print_table(
        ["S7 server (CPU time, client included)", "Read 200 bytes", "Write a word"],
        benchmark_servers(),
    )
