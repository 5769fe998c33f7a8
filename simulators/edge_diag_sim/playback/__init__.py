"""A soft PLC that plays a recording, and the config that reads it."""
