"""Sample exports and timestamp helpers for the reader's tests."""

import csv
from datetime import UTC, datetime
from pathlib import Path

from numpy.testing import assert_array_equal

SAMPLES = Path(__file__).parents[1] / "recordings" / "reader" / "samples"
VALID_SAMPLES = sorted(path for path in SAMPLES.glob("*.csv") if path.name != "ambiguous_dates.csv")


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


START_S = parse_utc("2026-03-16 13:59:45")


def format_timestamp(seconds, time_format="%Y-%m-%d %H:%M:%S", start_s=START_S):
    return datetime.fromtimestamp(start_s + seconds, UTC).strftime(time_format)


def has_note(recording, *parts):
    """Return whether a single note of `recording` contains all `parts`."""
    return any(all(part in note for part in parts) for note in recording.notes)


CLEAN = (SAMPLES / "clean.csv").read_text()
HEADER, *ROWS = csv.reader(CLEAN.splitlines())


def assert_equals_clean_sample(recording):
    assert [name.lower() for name in recording.names] == HEADER[1:]
    assert_array_equal(recording.time_s, [parse_utc(row[0]) for row in ROWS])
    assert_array_equal(recording.values, [list(map(float, row[1:])) for row in ROWS])
    assert not recording.modalities
