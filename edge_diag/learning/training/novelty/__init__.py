"""The model of normal behaviour, and its thresholds."""
