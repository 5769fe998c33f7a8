"""Prefetching of an iterator in a worker thread."""

from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")


def prefetch_items(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Yield `items`, computing the next one in a thread while the caller uses the current one.

    Closing the generator waits for the pending item. The first item may require reading an entire
    file, so it is computed in the caller's thread, where Ctrl+C can interrupt it.
    """
    item = next(items, None)
    with ThreadPoolExecutor(1) as executor:
        while item is not None:
            future = executor.submit(next, items, None)
            yield item
            item = future.result()
