"""Delivery of scans from the outbox to history, across replaced publishing processes."""

from contextlib import closing

import pytest

from edge_diag.history.reader import HistoryReader
from edge_diag.history.writer import HistoryWriter
from edge_diag.replay.verification import replay_history
from edge_diag.service.channel import ScanMessage
from edge_diag.service.outbox import Outbox
from edge_diag.settings.history import HistorySettings
from tests.support.history import build_diagnosis_harness

SMALL_CAPACITY_BYTES = 100_000


@pytest.fixture
def engine(tmp_path):
    return build_diagnosis_harness(tmp_path, {"units.tanks.alarms.full": {"when": "level2 > 14"}})


def put_scans(outbox, engine, count):
    """Return whether each of `count` new scans was kept."""
    plant = engine.layout.plant
    return [outbox.put_scan(plant, ScanMessage(scan, 0.0, [])) for scan in engine.run(count)]


def put_alarm_cycles(outbox, engine, count):
    """Add 10 scans per cycle, in which the alarm `full` becomes active and then clears."""
    for level in (15, 11) * count:
        engine.set("tanks.level2", level)
        put_scans(outbox, engine, 5)


def get_messages(outbox):
    return [entry.message for entry in iter(lambda: outbox.get(0), None)]


def get_scan_numbers(outbox):
    return [message.scan.number for message in get_messages(outbox)]


def record_messages(engine, messages, run_id="run"):
    """Record `messages` as one publishing process would, and return its acknowledgement."""
    state_dir = engine.layout.config.service.state_dir
    with closing(HistoryWriter(state_dir, HistorySettings(), run_id)) as writer:
        for message in messages:
            is_complete = isinstance(message, ScanMessage)
            append = writer.append if is_complete else writer.append_alarm_events
            append(engine.layout, message.scan)
    assert writer.error is None
    return writer.committed_scan_number


def count_alarm_records(reader):
    return sum(record.alarm == "full" for record in reader.list_alarms())


def test_outbox_drops_and_counts_scans_but_keeps_outcomes_when_full(engine):
    outbox = Outbox(SMALL_CAPACITY_BYTES)
    kept = put_scans(outbox, engine, 100)
    assert 3 < sum(kept) < 50 and outbox.dropped_count == kept.count(False)
    assert outbox.put_scan(engine.layout.plant, ScanMessage(engine.scan(), 0.0, [1]))
    numbers = [m.scan.number for m in get_messages(outbox) if isinstance(m, ScanMessage)]
    assert numbers == [*range(sum(kept)), 100]
    assert put_scans(outbox, engine, 1) == [True]


def test_outbox_resends_only_unacknowledged_scans(engine):
    outbox = Outbox()
    put_scans(outbox, engine, 5)
    assert get_scan_numbers(outbox) == [0, 1, 2, 3, 4]
    outbox.acknowledge(2)
    put_scans(outbox, engine, 1)
    outbox.rewind()
    assert get_scan_numbers(outbox) == [3, 4, 5]
    outbox.acknowledge(5)
    assert not outbox.has_unacknowledged_scans


def test_history_stores_resent_scans_and_alarms_once(engine, tmp_path):
    outbox = Outbox()
    put_alarm_cycles(outbox, engine, 2)
    assert record_messages(engine, get_messages(outbox)) == 19
    outbox.acknowledge(3)  # the later acknowledgements are lost with the process
    put_alarm_cycles(outbox, engine, 1)
    outbox.rewind()
    assert record_messages(engine, get_messages(outbox)) == 29
    reader = HistoryReader(tmp_path / "state")
    result = replay_history(reader)
    assert (result.identical, result.different, result.skipped, result.lost) == (30, 0, 0, 0)
    assert count_alarm_records(reader) == 6


def test_history_stores_same_scan_numbers_of_new_run(engine, tmp_path):
    for run_id, start_s in (("first", 1.8e9), ("second", 1.9e9)):
        scans = build_diagnosis_harness(tmp_path, start_s=start_s).run(5)
        record_messages(engine, [ScanMessage(scan, 0.0, []) for scan in scans], run_id)
    with HistoryReader(tmp_path / "state").open_session() as session:
        assert [(segment.scans, segment.lost) for segment in session.list_segments()] == [
            (5, 0)
        ] * 2


@pytest.mark.parametrize("failure", ["hung publisher", "full disk"])
def test_history_counts_gap_and_keeps_its_alarms_after_overflow(engine, tmp_path, run_cli, failure):
    outbox = Outbox(SMALL_CAPACITY_BYTES)
    put_scans(outbox, engine, 3)
    outbox.acknowledge(record_messages(engine, get_messages(outbox)))
    for _ in range(20):
        put_alarm_cycles(outbox, engine, 1)
        if failure == "full disk":  # every scan is still published, but none is acknowledged
            assert len(get_messages(outbox)) == 10 and outbox.dropped_count == 0
    outbox.rewind()
    outbox.acknowledge(record_messages(engine, get_messages(outbox)))
    put_scans(outbox, engine, 2)
    record_messages(engine, get_messages(outbox))

    reader = HistoryReader(tmp_path / "state")
    with reader.open_session() as session:
        lost_count = 205 - sum(segment.scans for segment in session.list_segments())
    assert lost_count > 100 and count_alarm_records(reader) == 40
    output = run_cli("history", "info", tmp_path / "edge-diag.toml").output
    assert f"Scans lost {lost_count}" in " ".join(output.split())
