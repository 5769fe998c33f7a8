"""Helpers for structured arrays, whose fields kernels access by name, and for state arrays."""

from collections.abc import Mapping, Sequence

import numpy as np

from edge_diag.arrays import Records, State


def make_record_dtype(ints: str = "", floats: str = "") -> np.dtype[np.void]:
    """Return a dtype with the space-separated int64 fields `ints` and float64 fields `floats`."""
    fields = [(name, "i8") for name in ints.split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


def make_records(dtype: np.dtype[np.void], rows: Sequence[Mapping[str, float]]) -> Records:
    """Return one record for each of `rows`, which must contain every field of `dtype`."""
    return np.array([tuple(row[name] for name in dtype.names or ()) for row in rows], dtype)


def copy_state(source: State, destination: State) -> None:
    """Overwrite each array of `destination` in place with its namesake in `source`."""
    for name, array in destination.items():
        array[...] = source[name]
