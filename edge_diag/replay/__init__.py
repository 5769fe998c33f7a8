"""Bit-exact verification of recorded history, and comparison of models on it."""
