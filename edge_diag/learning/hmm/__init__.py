"""Estimation of discrete HMMs."""
