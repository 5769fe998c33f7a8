"""A booster pump station: its environment, hydraulics, control logic and instruments."""
