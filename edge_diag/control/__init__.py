"""Controllers: PID, gain scheduling and fuzzy rules."""
