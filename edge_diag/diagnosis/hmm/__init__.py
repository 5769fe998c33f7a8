"""Discrete hidden Markov models."""
