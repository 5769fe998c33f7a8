"""The coupled tanks: their physics, scenarios and recordings."""
