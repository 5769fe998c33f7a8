"""Fuzzy rules from examples, by the method of Wang and Mendel."""
