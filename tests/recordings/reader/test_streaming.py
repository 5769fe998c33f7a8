import random
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from edge_diag.errors import UserError
from edge_diag.recordings.csv_writer import write_recording
from edge_diag.recordings.reader import read_chunks, read_recording
from edge_diag.recordings.recording import ReadOptions, Recording
from tests.support.recordings import START_S, VALID_SAMPLES


def write_random_recording(path, row_count):
    values = np.random.default_rng(0).normal(size=(row_count, 3)).round(3)
    labels = np.arange(row_count) * 3 // row_count
    time_s = START_S + np.arange(row_count)
    recording = Recording("", time_s, tuple("abc"), values, {}, labels, tuple("xyz"))
    write_recording(path, [recording])
    return recording


def test_chunks_concatenate_to_file_and_share_states(tmp_path, small_blocks):
    written = write_random_recording(tmp_path / "run.csv", 500)
    chunks = list(read_chunks(tmp_path / "run.csv"))
    assert len(chunks) > 10
    assert {chunk.states for chunk in chunks} == {("x", "y", "z")}
    for name in ("time_s", "values", "labels"):
        joined = np.concatenate([getattr(chunk, name) for chunk in chunks])
        assert_array_equal(joined, getattr(written, name))


@pytest.mark.slow
def test_read_chunks_memory_is_constant(tmp_path):
    peaks = []
    for row_count in (150_000, 450_000):
        write_random_recording(tmp_path / "run.csv", row_count)
        tracemalloc.start()
        assert sum(map(len, read_chunks(tmp_path / "run.csv"))) == row_count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 4_000_000  # allows for one prefetched block


def test_memory_limit_does_not_apply_to_read_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr("edge_diag.recordings.reader.context.MAX_VALUES_IN_MEMORY", 100)
    write_random_recording(tmp_path / "run.csv", 500)
    with pytest.raises(UserError, match="Split the file"):
        read_recording(tmp_path / "run.csv")
    assert sum(map(len, read_chunks(tmp_path / "run.csv"))) == 500


FRAGMENTS = [
    b",",
    b";",
    b'"',
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b".",
    b"-",
    b":",
    b"/",
    b"\0",
    b"\xff",
    b"e",
]
FRAGMENTS += [
    b"9" * 30,
    b"1e999",
    b"1e18",
    b"Z",
    b"+01:00",
    b"time",
    b"state",
    b"$RT_OFF$",
    b"0",
    b"",
]
OPTIONS = [{}, {}, {}, {"timezone": "Europe/Madrid"}, {"period_s": 2.0}, {"hold_s": 3.0}]


def make_corrupt_sample(rng):
    data = rng.choice(VALID_SAMPLES).read_bytes()
    if data.startswith(b"\xff\xfe"):
        data = data.decode("utf-16").encode()
    data = data[: rng.choice([40, 150, 400, None])]
    for _ in range(rng.randint(1, 5)):
        start = rng.randrange(len(data) + 1)
        old = data[start : start + rng.randint(1, 8)]
        if old and rng.random() < 0.4:
            data = data.replace(old, rng.choice(FRAGMENTS))
        else:
            data = data[:start] + rng.choice(FRAGMENTS) + data[start + rng.randrange(4) :]
    return data


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_corrupt_file_gives_valid_recording_or_user_error(tmp_path, seed):
    rng = random.Random(seed)
    path = tmp_path / "damaged.csv"
    outcomes = set()
    for _ in range(120):
        path.write_bytes(make_corrupt_sample(rng))
        try:
            recording = read_recording(path, ReadOptions(**rng.choice(OPTIONS)))
        except UserError as error:
            assert str(path) in str(error)
            outcomes.add("rejected")
            continue
        outcomes.add("read")
        assert recording.values.shape[1] == len(recording.names)
        assert not np.isinf(recording.values).any()
        assert recording.time_s is None or (np.diff(recording.time_s) >= 0).all()
    assert outcomes == {"read", "rejected"}
