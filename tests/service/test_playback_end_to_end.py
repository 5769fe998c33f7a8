"""Unlabelled history to SCADA: `train`, `simulate playback` over S7, `run`, an OPC UA client."""

import csv
import signal
import time
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from edge_diag.drivers.opcua.session import PlcClientSession
from edge_diag.history.reader import HistoryReader
from edge_diag.recordings.csv_writer import write_recording
from edge_diag.scan.quality import Quality
from edge_diag_sim.pump_station.station import PumpStations
from tests.support.driver_harness import build_plc_settings
from tests.support.ports import allocate_port
from tests.support.processes import CommandProcess
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SIGNAL_NAME = "p2_vibration"
TAGS = {
    "row": "playback.Signals.row",
    "state": "plant.Diagnosis.State",
    "suspect": "plant.Diagnosis.Suspect",
    "anomaly_score": "plant.Diagnosis.AnomalyScore",
    f"expected_{SIGNAL_NAME}": f"plant.Expected.{SIGNAL_NAME}",
}
STALL_S = 0.2  # twenty scans, which would restart the model's filters without lockstep


def write_unlabelled(path, recording):
    write_recording(path, [replace(recording, labels=None, states=())])


def read_good_values(session):
    """Return the values of `TAGS` from one scan, or None unless all of them are good."""
    results = session.call(
        lambda client: client.read_attributes(
            [client.get_node(f"ns=2;s={tag}") for tag in TAGS.values()]
        )
    )
    if all(result.StatusCode.is_good() for result in results):
        return {name: result.Value.Value for name, result in zip(TAGS, results, strict=True)}
    return None


def stall_process(process):
    process.popen.send_signal(signal.SIGSTOP)
    time.sleep(STALL_S)
    process.popen.send_signal(signal.SIGCONT)


def test_opcua_client_sees_same_fault_as_diagnose(run_cli, tmp_path):
    history, wear, model, config, diagnoses = (
        tmp_path / name
        for name in ("history.csv", "wear.csv", "model.json", "playback.toml", "diagnoses.csv")
    )
    stations = PumpStations(seed=3, start=datetime(2026, 3, 30, 6, tzinfo=UTC), growth_days=0.3)
    write_unlabelled(history, stations.record(9))
    write_unlabelled(wear, stations.record(0.6, "bearing_wear", 0.2))  # pump 2 leads on this day
    run_cli("train", history, "-o", model)
    run_cli("diagnose", model, wear, "--expected", "-o", diagnoses)
    with diagnoses.open() as file:
        expected_rows = dict(enumerate(csv.DictReader(file), start=1))

    opcua_port, observed_rows = allocate_port(), {}
    options = ["--serve", "s7", "--speed", 6000, "--model", model, "--config", config]
    options += [
        "--port",
        allocate_port(),
        "--opcua-port",
        opcua_port,
        "--web-port",
        allocate_port(),
    ]
    with CommandProcess(
        tmp_path / "playback.log", "simulate", "playback", wear, *options
    ) as playback:
        playback.wait_for_output("listening")
        with (
            CommandProcess(tmp_path / "service.log", "run", config) as service,
            closing(
                PlcClientSession(build_plc_settings("opcua", opcua_port, timeout_s=30))
            ) as session,
        ):
            service.wait_for_output('"started"')
            session.open()
            pending_stalls = [playback, service]

            def observe_scan():
                if values := read_good_values(session):
                    observed_rows[int(values.pop("row"))] = values
                    if pending_stalls and len(observed_rows) % 10 == 0:
                        stall_process(pending_stalls.pop())
                return "Played all" in playback.output

            wait_until(observe_scan, timeout_s=240)
            wait_until(lambda: service.list_events("alarm") and not read_good_values(session))

    assert not pending_stalls
    for row_number, values in observed_rows.items():
        for name, value in values.items():
            expected = expected_rows[row_number][name]
            if not isinstance(value, str):
                expected = pytest.approx(float(expected), rel=1e-3, abs=1e-3)
            assert value == expected, (row_number, name)
    first, last = observed_rows[min(observed_rows)], observed_rows[max(observed_rows)]
    assert (first["state"], first["suspect"]) == ("normal", "")
    assert (last["state"], last["suspect"]) == ("unknown", SIGNAL_NAME)
    assert last["anomaly_score"] > 1 and 1 < last[f"expected_{SIGNAL_NAME}"] < 2.2

    reader = HistoryReader(tmp_path / "playback-state")
    rows, states = (
        reader.read_raw(unit, column, *reader.get_time_range(), limit=100_000)
        for unit, column in (("playback", "row"), ("plant", "diagnosis.state"))
    )
    fresh_scans = (rows.quality == Quality.GOOD).nonzero()[0]
    assert rows.values[fresh_scans].tolist() == list(expected_rows)
    live_states = [states.texts[scan] for scan in fresh_scans]
    assert live_states == [row["state"] for row in expected_rows.values()]
