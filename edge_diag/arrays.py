"""Aliases of the array types that cross module boundaries."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Bools = NDArray[np.bool_]
Records = NDArray[Any]  # structured, so that kernels can name their fields

State = Mapping[str, NDArray[Any]]
"""The live arrays that hold the complete state of a recursive computation.

Copying them is a checkpoint, and copying back into them restores it, so they are only ever changed
in place.
"""


def prefix_state_keys(prefix: str, state: State) -> State:
    """Return `state` with `prefix` on each key, for inclusion in its owner's state."""
    return {f"{prefix}.{name}": array for name, array in state.items()}
