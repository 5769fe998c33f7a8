import threading

import pytest

from edge_diag.common.prefetch import prefetch_items


def test_prefetch_computes_first_item_in_calling_thread():
    first, second = prefetch_items(threading.current_thread() for _ in range(2))
    assert first is threading.current_thread() is not second


def test_prefetch_raises_error_in_order_and_joins_thread():
    def generate_items():
        yield threading.current_thread()
        yield threading.current_thread()
        raise ValueError

    prefetched = prefetch_items(generate_items())
    _, worker = next(prefetched), next(prefetched)
    with pytest.raises(ValueError):
        next(prefetched)
    assert not worker.is_alive()
