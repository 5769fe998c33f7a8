import numpy as np
import pytest

from edge_diag.history.codec import Codec, CorruptHistoryError

EDGE_VALUES = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 5e-324, 1e308]
EDGE_VALUES += [2.0**53, 2.0**63, -(2.0**63)]


@pytest.mark.parametrize("scan_count", [1, 2, 257])
def test_codec_round_trip_is_bit_exact(scan_count):
    rng, codec = np.random.default_rng(scan_count), Codec()
    shape = (4, scan_count)
    columns = [
        rng.integers(-(2**63), 2**63 - 1, shape).view(np.float64),
        rng.choice(EDGE_VALUES, shape),
        rng.choice([0.0, -0.0], shape),
        rng.integers(-30_000, 30_000, shape).astype(float),
        np.full(shape, np.nan),
    ]
    series = np.stack(columns, axis=1)
    series[2] = 7.0
    decoded = np.array([codec.decode_chunk(chunk) for chunk in codec.encode_chunks(series)])
    assert decoded.tobytes() == series.tobytes()


def test_decode_never_returns_wrong_data_for_corrupt_chunk():
    rng, codec = np.random.default_rng(0), Codec()
    series = rng.normal(size=(1, 3, 20))
    (chunk,) = codec.encode_chunks(series)
    rejected_count = 0
    for offset in range(len(chunk)):
        for mask in (1, 0x80, 0xFF):
            corrupt_chunk = chunk[:offset] + bytes([chunk[offset] ^ mask]) + chunk[offset + 1 :]
            try:
                assert codec.decode_chunk(corrupt_chunk).tobytes() == series.tobytes()
            except CorruptHistoryError:
                rejected_count += 1
        with pytest.raises(CorruptHistoryError):
            codec.decode_chunk(chunk[:offset])
    assert rejected_count > 2.9 * len(chunk)
