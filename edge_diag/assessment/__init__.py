"""Performance assessment of a control loop from its set point, measurement and output."""
