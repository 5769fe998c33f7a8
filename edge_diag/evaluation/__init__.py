"""Batch diagnosis of recordings, and its metrics."""
