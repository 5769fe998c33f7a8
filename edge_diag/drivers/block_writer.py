"""Write numbered memory in packed requests that change only the declared cells and bits."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from edge_diag.arrays import Bools, Bytes, Floats
from edge_diag.drivers.address import Address
from edge_diag.drivers.block_protocol import BlockProtocol
from edge_diag.drivers.codec import TypeLimits, ValueCodec
from edge_diag.drivers.interface import WriteCheck
from edge_diag.drivers.request_planner import CellSpan, RequestBlock, plan_requests, split_block

MAX_CACHED_PLANS = 8  # most scans write the same points, plus an occasional command


class BlockWriter:
    """Writes `addresses`, which maps each writable point to its address, in write order."""

    def __init__(self, protocol: BlockProtocol, addresses: Mapping[int, Address]) -> None:
        self._protocol = protocol
        self._points = np.array(list(addresses), np.int64)
        self._addresses = list(addresses.values())
        self._spans = [
            CellSpan.from_address(address, whole_cell=False) for address in self._addresses
        ]
        self._type_limits = TypeLimits([address.type for address in self._addresses])
        # Each span has a fixed offset in one buffer, so a contiguous block is a slice of it.
        sizes = [
            span.cell_count * protocol.encoding.get_cell_size(span.area) for span in self._spans
        ]
        self._offsets: list[int] = np.cumsum([0, *sizes]).tolist()
        indices = range(len(sizes))
        self._codec = ValueCodec(indices, self._addresses, self._offsets[:-1], protocol.encoding)
        self._buffer = np.zeros(self._offsets[-1], np.uint8)
        self._plans: dict[bytes, list[list[RequestBlock]]] = {}
        self._block_starts: set[int] = set()
        self._rejected_spans: set[int] = set()

    def reset(self) -> None:
        self._plans.clear()
        self._block_starts.clear()
        self._rejected_spans.clear()

    def write(self, raw: Floats, rejected: Bytes, check_allowed: WriteCheck) -> None:
        values = raw[self._points]
        is_requested, is_in_range = ~np.isnan(values), self._type_limits.contains(values)
        self._codec.encode(np.where(is_in_range, values, 0.0), self._buffer)
        data = self._buffer.tobytes()
        failed = [
            span
            for blocks in self._plan_writes(is_in_range)
            for span in self._write_blocks(blocks, data, check_allowed)
        ]

        is_rejected = ~is_in_range
        is_rejected[failed] = True
        rejected[self._points[is_requested]] = is_rejected[is_requested]
        if any(is_in_range[span] and not is_rejected[span] for span in self._rejected_spans):
            self.reset()  # a rejected span is now accepted, so blocks may be merged again
        self._rejected_spans.update(failed)

    def _plan_writes(self, is_selected: Bools) -> list[list[RequestBlock]]:
        key = is_selected.tobytes()
        requests = self._plans.pop(key, None)
        if requests is None:
            spans = np.flatnonzero(is_selected).tolist()
            # A skipped or overlapping span ends a block.
            block_starts = self._block_starts | {
                span
                for previous, span in pairwise(spans)
                if not self._is_contiguous(previous, span)
            }
            requests = plan_requests(
                self._spans, spans, self._protocol.get_write_limits, block_starts
            )
            if len(self._plans) == MAX_CACHED_PLANS:
                del self._plans[next(iter(self._plans))]
        self._plans[key] = requests
        return requests

    def _is_contiguous(self, first: int, second: int) -> bool:
        previous = self._spans[first]
        return (
            second == first + 1
            and self._spans[second].start == previous.start + previous.cell_count
        )

    def _write_blocks(
        self, blocks: Sequence[RequestBlock], data: bytes, check_allowed: WriteCheck
    ) -> list[int]:
        """Write `blocks` in one request, and return the indices of the rejected spans.

        A rejected block was not written, so sending its halves repeats no write, and one invalid
        address does not block the adjacent ones.
        """
        offsets = self._offsets
        parts = [
            data[offsets[block.span_indices[0]] : offsets[block.span_indices[-1] + 1]]
            for block in blocks
        ]
        results = self._protocol.write([block.span for block in blocks], parts, check_allowed)
        failed: list[int] = []
        for block, reason in zip(blocks, results, strict=True):
            if reason is None:
                continue
            if len(block.span_indices) == 1:
                failed += block.span_indices
                continue
            first, second = split_block(self._spans, block)
            rejected_spans = self._write_blocks([first], data, check_allowed)
            rejected_spans += self._write_blocks([second], data, check_allowed)
            self._block_starts.update(
                index for span in rejected_spans for index in (span, span + 1)
            )
            if not rejected_spans:
                self._block_starts.add(second.span_indices[0])
            self._plans.clear()
            failed += rejected_spans
        return failed
