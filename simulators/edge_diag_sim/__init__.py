"""Simulated plants and a soft PLC that serves them."""
