"""The schema of the TOML config."""
