"""Accounts, roles, login throttling, certificates and the trust list."""
