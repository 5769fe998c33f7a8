"""Progress callbacks of long-running operations."""

from collections.abc import Callable

ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction (0 to 1) and a description of the current stage."""

FractionCallback = Callable[[float], None]
"""Receives the completed fraction (0 to 1) of one stage."""


def ignore_progress(fraction: float, stage: str) -> None:
    """Discard a progress report. This is the default `ProgressCallback`."""


def scale_progress(progress: ProgressCallback | None, start: float, end: float) -> ProgressCallback:
    """Return a callback that maps fractions from 0..1 to `start`..`end` of `progress`."""
    report_progress = progress or ignore_progress
    return lambda fraction, stage: report_progress(start + fraction * (end - start), stage)


def start_stage(
    progress: ProgressCallback | None, start: float, end: float, stage: str
) -> FractionCallback:
    """Report the start of `stage`, and return a callback that covers `start`..`end` for it."""
    report_progress = scale_progress(progress, start, end)
    report_progress(0.0, stage)
    return lambda fraction: report_progress(fraction, stage)
