"""The continuation points of Browse and BrowseNext (Part 4, 7.9)."""

import secrets
from typing import Any, NamedTuple

from asyncua import ua
from asyncua.ua import StatusCodes

from edge_diag.publish.opcua.status_codes import make_status_code

MAX_CONTINUATION_POINTS = 100  # per session


class _PausedBrowse(NamedTuple):
    references: list[ua.ReferenceDescription]  # not yet returned
    page_size: int
    request: object  # identifies the request that received the continuation point


class BrowsePaginator:
    """The paused Browse operations of one session."""

    def __init__(self) -> None:
        self._paused: dict[bytes | None, _PausedBrowse] = {}  # oldest first

    def get_first_page(
        self, result: ua.BrowseResult, page_size: int, request: object
    ) -> ua.BrowseResult:
        """Return at most `page_size` references of `result`, or all if `page_size` is 0.

        At the limit, the oldest continuation point is freed, unless `request` has used them all.
        """
        if not 0 < page_size < len(result.References):
            return result
        if len(self._paused) >= MAX_CONTINUATION_POINTS:
            oldest_point = next(iter(self._paused))
            if self._paused[oldest_point].request is request:
                return ua.BrowseResult(make_status_code(StatusCodes.BadNoContinuationPoints))
            del self._paused[oldest_point]
        return self._make_page(result.References, page_size, request)

    def get_next_page(self, point: bytes | None, release: bool) -> ua.BrowseResult:
        """Continue the operation that returned `point`, or with `release` end it."""
        paused = self._paused.pop(point, None)
        if paused is None:
            return ua.BrowseResult(make_status_code(StatusCodes.BadContinuationPointInvalid))
        return ua.BrowseResult() if release else self._make_page(*paused)

    def _make_page(
        self, references: list[ua.ReferenceDescription], page_size: int, request: object
    ) -> ua.BrowseResult:
        point: Any = None
        if len(references) > page_size:
            point = secrets.token_bytes(16)
            self._paused[point] = _PausedBrowse(references[page_size:], page_size, request)
        return ua.BrowseResult(ua.StatusCode(), point, references[:page_size])
