"""Control and functional-state diagnosis for process plants.

The names in `__all__` are the public API; everything else is internal. Each name is imported on
first use, so importing this package loads no third-party library.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_diag.diagnosis.loader import load_model
    from edge_diag.errors import UserError
    from edge_diag.evaluation.api import diagnose_recording, evaluate_model
    from edge_diag.learning.training.api import train_model
    from edge_diag.recordings.reader import read_recording
    from edge_diag.recordings.recording import ReadOptions, Recording
    from edge_diag.service.api import load_config

__all__ = [
    "ReadOptions",
    "Recording",
    "UserError",
    "diagnose_recording",
    "evaluate_model",
    "load_config",
    "load_model",
    "read_recording",
    "train_model",
]

_MODULE_BY_NAME = {
    "ReadOptions": "recordings.recording",
    "Recording": "recordings.recording",
    "UserError": "errors",
    "diagnose_recording": "evaluation.api",
    "evaluate_model": "evaluation.api",
    "load_config": "service.api",
    "load_model": "diagnosis.loader",
    "read_recording": "recordings.reader",
    "train_model": "learning.training.api",
}

if not TYPE_CHECKING:  # a type checker would otherwise accept any attribute name

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
