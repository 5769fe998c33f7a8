"""The demos: a simulated plant on a soft PLC, the real service, and a tour of faults."""
