"""Descriptors, LAMDA classes and the HMM that tracks them."""
