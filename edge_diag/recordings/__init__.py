"""The `Recording` type, its readers and the CSV writer."""
