"""Backup and restore of a service as one zip file: its config, referenced files and state."""
