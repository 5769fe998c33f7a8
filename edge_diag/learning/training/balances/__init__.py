"""Regression of residual descriptors."""
