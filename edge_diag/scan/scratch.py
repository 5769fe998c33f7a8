"""Allocation of the unpublished table columns through which the stages of a scan communicate."""


class ScratchColumns:
    """Allocates columns after a block's published columns. Each scan overwrites them."""

    def __init__(self, published_width: int) -> None:
        self.width = published_width

    def allocate(self, count: int = 1) -> int:
        """Allocate `count` adjacent columns and return the index of the first."""
        self.width += count
        return self.width - count
