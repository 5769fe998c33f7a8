"""The scan history: a short journal, compacted into compressed chunks for each unit."""
