"""The HistoryRead service."""
