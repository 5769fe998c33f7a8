import random
from functools import cache
from itertools import combinations, pairwise

import pytest

from edge_diag.drivers.request_planner import CellSpan, RequestLimits, build_block, plan_requests


def generate_case(rng, count):
    spans = {
        CellSpan("DB", rng.randrange(2), rng.randrange(120), rng.choice([1, 2, 4]))
        for _ in range(count)
    }
    blocks = rng.choice([1, 2, 3])
    limits = RequestLimits(rng.randrange(12, 70), rng.choice([0, 9, 99]), blocks, 5 * (blocks > 1))
    return sorted(spans), limits


def satisfies_limits(spans, blocks, limits):
    for block in blocks:
        end = block.span.start
        for span in (spans[index] for index in block.span_indices):
            if (
                span.db != block.span.db
                or not block.span.start <= span.start <= end + limits.max_gap
            ):
                return False
            end = max(end, span.start + span.cell_count)
        if end != block.span.start + block.span.cell_count:
            return False
    used = sum(block.span.cell_count + limits.block_overhead for block in blocks)
    return len(blocks) <= limits.max_blocks and used <= limits.capacity


def find_min_request_count(spans, limits):
    """Try every partition of `spans`."""

    def fits_one_request(first, end):
        return any(
            satisfies_limits(
                spans,
                [build_block(spans, range(*pair)) for pair in pairwise((first, *boundaries, end))],
                limits,
            )
            for count in range(limits.max_blocks)
            for boundaries in combinations(range(first + 1, end), count)
        )

    @cache
    def count_requests_from(first):
        ends = range(first + 1, len(spans) + 1)
        return min(
            (1 + count_requests_from(end) for end in ends if fits_one_request(first, end)),
            default=0,
        )

    return count_requests_from(0)


def test_plan_covers_each_span_once_within_limits():
    rng = random.Random(0)
    for _ in range(300):
        spans, limits = generate_case(rng, 40)
        block_starts = set(rng.sample(range(len(spans)), 3))
        requests = plan_requests(
            spans, range(len(spans)), lambda _, limits=limits: limits, block_starts
        )
        blocks = [block for request in requests for block in request]
        assert [index for block in blocks for index in block.span_indices] == [*range(len(spans))]
        assert all(satisfies_limits(spans, request, limits) for request in requests)
        assert block_starts <= {block.span_indices[0] for block in blocks}


@pytest.mark.slow
def test_plan_uses_minimum_request_count():
    rng = random.Random(1)
    for _ in range(150):
        spans, limits = generate_case(rng, 9)
        requests = plan_requests(spans, range(len(spans)), lambda _, limits=limits: limits)
        assert len(requests) == find_min_request_count(spans, limits)
