"""The soft PLC's protocol servers."""
